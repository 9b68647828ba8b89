package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

const (
	// resendAfter covers a notifier whose queue was full.
	resendAfter    = time.Minute
	logTailTimeout = 5 * time.Second
)

// outbox has the stored notices that have been handed to the notifier.
type outbox map[outboxKey]*outgoing

type outboxKey struct{ notice, receiver string }

type outgoing struct {
	sentAt    time.Time
	delivered atomic.Bool
	// logTail is kept out of the record, since those who may read records may not be allowed to read logs.
	logTail string
}

// readLogTail reads the log for the notice of a failure, before a rollback removes the pod.
func (r *reconciler) readLogTail(ctx context.Context, culprit rollout.ContainerKey) {
	if r.FailureLogLines == 0 || culprit.Container == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, logTailTimeout)
	defer cancel()
	var err error
	if r.logTail, err = r.Inspector.LogTail(ctx, r.snapshot.Key.Namespace, culprit.Pod, culprit.Container, r.FailureLogLines); err != nil {
		r.log().WithError(err).Debug("the notice will have no log lines")
	}
}

// previous returns the status that a record had before this save. A record that is created again has had one too.
func (r *reconciler) previous(record *v1alpha1.ImageUpdate) v1alpha1.ImageUpdateStatus {
	for _, history := range []update.History{r.history, r.ws.memory.Rolling} {
		if stored := history.Get(record.Name); stored != nil {
			return stored.Status
		}
	}
	return v1alpha1.ImageUpdateStatus{}
}

// newNotices returns the part of the record's own list that has not been saved yet.
func (r *reconciler) newNotices(record *v1alpha1.ImageUpdate) []v1alpha1.Notice {
	return record.Status.Notices[min(len(r.previous(record).Notices), len(record.Status.Notices)):]
}

func (r *reconciler) addReceivers(record *v1alpha1.ImageUpdate) {
	notices := r.newNotices(record)
	for i := range notices {
		if notice := r.compose(record, notices[i]); notice.Level != "" {
			notices[i].Undelivered = r.Notifier.Receivers(notice)
		}
	}
}

// flushNotices sends the stored notices, and saves which receivers have got theirs.
func (r *reconciler) flushNotices(ctx context.Context) error {
	if !slices.ContainsFunc(r.history, update.HasUndeliveredNotices) {
		r.ws.outbox = nil
	}
	for _, stored := range r.history {
		if !update.HasUndeliveredNotices(stored) {
			continue
		}
		record := stored.DeepCopy()
		if r.sendNotices(record) {
			if err := r.save(ctx, record); err != nil {
				return err
			}
		}
	}
	return nil
}

// sendNotices sends what is due. It removes the receivers that have got their notices, and reports whether there were any.
func (r *reconciler) sendNotices(record *v1alpha1.ImageUpdate) (changed bool) {
	for i := range record.Status.Notices {
		notice := &record.Status.Notices[i]
		before := len(notice.Undelivered)
		notice.Undelivered = slices.DeleteFunc(notice.Undelivered, func(receiver string) bool { return r.send(r.compose(record, *notice), receiver) })
		if changed = changed || len(notice.Undelivered) < before; len(notice.Undelivered) == 0 {
			notice.Undelivered, notice.Detail = nil, ""
		}
	}
	return changed
}

// send reports whether the receiver has got the notice already.
func (r *reconciler) send(notice notify.Notice, receiver string) bool {
	if r.ws.outbox == nil {
		r.ws.outbox = outbox{}
	}
	out := r.ws.outbox[outboxKey{notice.ID, receiver}]
	if out == nil {
		out = &outgoing{}
		if r.ws.outbox[outboxKey{notice.ID, receiver}] = out; notice.Level == notify.LevelError {
			out.logTail = r.logTail
		}
	}
	if out.delivered.Load() {
		return true
	}
	if r.now.Sub(out.sentAt) >= resendAfter {
		out.sentAt, notice.LogTail = r.now, out.logTail
		c, key := r.Controller, r.snapshot.Key
		r.Notifier.Send(receiver, notice, func() {
			out.delivered.Store(true)
			c.Changed(key)
		})
	}
	r.requeueBy(out.sentAt.Add(resendAfter))
	return false
}

func (r *reconciler) compose(record *v1alpha1.ImageUpdate, stored v1alpha1.Notice) notify.Notice {
	a := update.ReadUpdate(record).Announcement(stored)
	n := r.newNotice(a.Level, a.Headline, stored)
	n.ID = strings.TrimSuffix(fmt.Sprintf("%s.%s.%s", record.UID, stored.Event, stored.Reason), ".")
	n.Record, n.Next = record.Name, a.Next
	for _, c := range a.Changes {
		n.Changes = append(n.Changes, notify.Change{
			Container: c.Name, From: c.From.Image, To: c.To.Image, FromDigest: image.Digest(c.From.Digest), ToDigest: image.Digest(c.To.Digest),
		})
	}
	if progress := record.Status.Rollout; a.IsVerdict {
		n.Ready, n.Wanted, n.Took = progress.Available, progress.Wanted, stored.At.Sub(progress.StartedAt.Time)
	}
	if n.Level == notify.LevelSuccess {
		n.ReleaseNotes = r.snapshot.Settings.ReleaseNotes
	}
	return n
}

func (r *reconciler) newNotice(level update.Level, headline string, n v1alpha1.Notice) notify.Notice {
	key := r.snapshot.Key
	return notify.Notice{
		Level: notify.Level(level), Headline: headline, Time: n.At.Time, Event: n.Event, Reason: n.Reason, Detail: n.Detail,
		Kind: string(key.Kind), Namespace: key.Namespace, Name: key.Name, Channels: r.snapshot.Settings.Notify,
	}
}
