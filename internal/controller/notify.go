package controller

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/rollout"
)

// offerAgainAfter covers a notifier whose queue was full.
const offerAgainAfter = time.Minute

// delivery is one notice to one receiver.
type delivery struct{ notice, receiver string }

type sending struct {
	offered time.Time
	done    bool
	// logTail is kept out of the record: those who may read records need not be allowed to read logs.
	logTail string
}

// announce adds a notice to a record that is about to be saved, unless it has that one already.
// So a notice is stored in the same write as the state that it tells of.
func (p *pass) announce(u *v1alpha1.ImageUpdate, e event, reason, detail string) {
	if slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Event == string(e) && n.Reason == reason }) {
		return
	}
	notice := v1alpha1.Notice{Event: string(e), Reason: reason, At: metav1.NewTime(p.Now).Rfc3339Copy(), Detail: record.Message(detail)}
	if e.level() != "" {
		notice.Undelivered = p.Notifier.Receivers(p.compose(u, notice))
	}
	u.Status.Notices = append(u.Status.Notices, notice)
}

// keepLogTail reads the culprit's log for a failure's notice, before a rollback removes the pod.
func (p *pass) keepLogTail(ctx context.Context, u *v1alpha1.ImageUpdate, outcome rollout.Outcome) {
	if p.FailureLogLines == 0 || outcome.Container == "" || outcome.Verdict != rollout.Failed && outcome.Verdict != rollout.TimedOut {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	tail, err := p.Inspector.LogTail(ctx, p.Key.Namespace, outcome.Pod, outcome.Container, p.FailureLogLines)
	if err != nil {
		p.logger().WithError(err).Debug("the notice will have no log lines")
	}
	notice := u.Status.Notices[len(u.Status.Notices)-1]
	for _, receiver := range notice.Undelivered {
		p.memory.sending(delivery{noticeID(u, notice), receiver}, func(s *sending) { s.logTail = tail })
	}
}

// notify hands the stored notices to the notifier, and strikes off those that it has delivered.
func (p *pass) notify(ctx context.Context) error {
	if p.DryRun {
		return nil
	}
	pending := false
	for _, u := range p.History {
		if !slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return len(n.Undelivered) > 0 }) {
			continue
		}
		pending = true
		u = u.DeepCopy()
		p.offer(u)
		if _, err := p.save(ctx, u); err != nil {
			return err
		}
	}
	if !pending {
		p.memory.mu.Lock()
		p.memory.outbox = nil
		p.memory.mu.Unlock()
	}
	return nil
}

// offer sends what is due of a record's notices, and removes from it the receivers that have theirs.
func (p *pass) offer(u *v1alpha1.ImageUpdate) {
	for i := range u.Status.Notices {
		notice := &u.Status.Notices[i]
		notice.Undelivered = slices.DeleteFunc(notice.Undelivered, func(receiver string) bool { return p.send(u, *notice, receiver) })
		if len(notice.Undelivered) == 0 {
			notice.Undelivered, notice.Detail = nil, ""
		}
	}
}

// send reports whether the receiver has the notice already.
func (p *pass) send(u *v1alpha1.ImageUpdate, stored v1alpha1.Notice, receiver string) bool {
	id, due := delivery{noticeID(u, stored), receiver}, false
	var state sending
	p.memory.sending(id, func(s *sending) {
		if due = !s.done && p.Now.Sub(s.offered) >= offerAgainAfter; due {
			s.offered = p.Now
		}
		state = *s
	})
	if !state.done {
		p.wakeBy(state.offered.Add(offerAgainAfter))
	}
	if due {
		notice := p.compose(u, stored)
		notice.LogTail = state.logTail
		c, m, key := p.Controller, p.memory, p.Key
		p.Notifier.Send(receiver, notice, func() {
			m.sending(id, func(s *sending) { s.done = true })
			c.Changed(key)
		})
	}
	return state.done
}

func (m *memory) sending(id delivery, change func(*sending)) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.outbox == nil {
		m.outbox = map[delivery]*sending{}
	}
	if m.outbox[id] == nil {
		m.outbox[id] = &sending{}
	}
	change(m.outbox[id])
}
