package controller

import (
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// resolve collects the answers that the registry has given, and sends off the
// questions that it has not. It never waits: each reply queues the workload again.
func (p *pass) resolve(ctx context.Context) {
	tracked := p.Tracked()
	p.answers = plan.Answers{}
	p.memory.mu.Lock()
	p.keepLooks(tracked)
	p.takeHints(tracked)
	for _, c := range tracked {
		l := p.memory.look(c.Name)
		if query, covered := p.consult(c, l); covered {
			p.answers[c.Name], l.used = plan.Answer{Query: query, Finding: l.finding}, l.answered
			p.noteBaseline(c, query, l.finding)
		}
	}
	p.memory.mu.Unlock()
	p.warnOfRegistry(ctx)
}

// keepLooks gives each tracked container a look, and its polls.
func (p *pass) keepLooks(tracked []plan.Tracked) {
	m := p.memory
	m.looks = slices.DeleteFunc(m.looks, func(l *look) bool {
		stays := slices.ContainsFunc(tracked, func(c plan.Tracked) bool { return c.Name == l.container })
		if !stays {
			p.poller.Unsubscribe(subject{m, l})
			p.release(l.repository)
		}
		return !stays
	})
	checkNow := m.check != p.Settings.Check && p.Settings.Check != ""
	if p.Invalid == nil {
		m.check = p.Settings.Check
	}
	for _, c := range tracked {
		l := m.look(c.Name)
		if l == nil {
			l = &look{container: c.Name, since: p.SeenAt}
			l.raise(p.started) // The registry client may still hold answers from an earlier term as leader.
			m.looks = append(m.looks, l)
		}
		if checkNow {
			l.check, l.retryAt = true, time.Time{}
			l.raise(p.SeenAt)
		}
		if p.Settings.Poll {
			p.poller.Subscribe(subject{m, l}, c.Image.Repository, p.Settings.Schedule)
		} else {
			p.poller.Unsubscribe(subject{m, l})
		}
	}
}

// consult returns the container's query, and whether the last answer covers it. It asks if an answer is due.
func (p *pass) consult(c plan.Tracked, l *look) (resolve.Query, bool) {
	l.restingSince = time.Time{}
	query, wanted := p.Query(c, p.prompts(c, l))
	if !wanted {
		l.answered, l.finding, l.err = nil, resolve.Finding{}, nil
		return query, false
	}
	covered := l.covers(query)
	if !covered {
		query.Running = p.widen(c, l, query)
	}
	switch {
	case l.busy(), covered && l.err == nil && !l.answered.Since.Before(l.since):
	case p.Now.Before(l.retryAt):
		p.wakeBy(l.retryAt)
	default:
		if covered && len(query.Hints) > 0 && l.finding.HasCandidate() {
			l.raise(p.Now.Add(-time.Second)) // Or a look that other hints keep busy would never be fresh.
		}
		urgent := l.check || len(query.Hints) > 0 || slices.ContainsFunc(p.History, record.Open)
		p.ask(l, &resolve.Request{Query: query, Since: l.since, Urgent: urgent, Absent: p.stillAbsent(l)})
	}
	return query, covered
}

func (p *pass) prompts(c plan.Tracked, l *look) plan.Prompts {
	prompts := plan.Prompts{Hints: p.openHints(l), Check: l.check}
	if l.answered != nil && l.answered.Current == c.Image {
		prompts.Served = l.finding.Served
	}
	if c.Rule.FollowsDigest() && p.HasNoPodsFor(c) {
		prompts.Baseline = p.Baselines.Get(p.UID, c.Name, c.Image)
	}
	for _, u := range p.History.Waiting() {
		// No webhook announces a signature.
		if u.Status.Reason == policy.ReasonAwaitingSignature {
			last, next := lastTick(p.started, u.CreationTimestamp.Time, p.Now)
			l.raise(last)
			p.wakeBy(next)
		}
	}
	return prompts
}

// widen makes sure that the tag is read after whatever it is compared with: a
// pod or a person may know of a push that Skeg does not. It returns the sightings to ask about.
func (p *pass) widen(c plan.Tracked, l *look, query resolve.Query) []rollout.Sighting {
	unseen := l.unseen(query.Running)
	for i := range p.Pods {
		if sighting, _ := p.Pods[i].Sighting(c.Name); slices.Contains(unseen, sighting) {
			l.raise(p.Pods[i].SeenAt)
		}
	}
	if l.answered == nil {
		return query.Running
	}
	if l.answered.Current != c.Image {
		if _, change := p.History.LatestFor(c.Name); change == nil || change.To.Image != c.Image.String() {
			l.raise(p.SeenAt)
		}
		return query.Running
	}
	// The cache and the API server may show different pods for a while. One answer serves both.
	if query.Follow && len(unseen) > 0 && len(l.answered.Running) < 8 {
		return slices.Concat(l.answered.Running, unseen)
	}
	return query.Running
}

func (p *pass) ask(l *look, request *resolve.Request) {
	l.askedAt = time.Now()
	c, m := p.Controller, p.memory
	c.lanes.Submit(c.lifetime, request, func(finding resolve.Finding, err error) {
		retryAt, _ := registry.RetryAt(err)
		m.mu.Lock()
		m.intake.searched(time.Since(l.askedAt))
		l.settle(request, finding, err, retryAt, time.Now())
		m.mu.Unlock()
		c.Changed(m.key)
	})
}

// noteBaseline keeps the first digest seen, and moves it on with each update, so that it is never a way back.
func (p *pass) noteBaseline(c plan.Tracked, query resolve.Query, finding resolve.Finding) {
	// The finding may also tell of sightings that the query no longer has.
	differs := func(s rollout.Sighting) bool { return slices.Contains(finding.Other, s) }
	if !c.Rule.FollowsDigest() || !p.HasNoPodsFor(c) || finding.Served == "" || slices.ContainsFunc(query.Running, differs) {
		return
	}
	if baseline := p.Baselines.Get(p.UID, c.Name, c.Image); len(query.Running) == 0 || baseline != "" && baseline != finding.Served {
		p.Baselines.Put(p.UID, c.Name, c.Image, finding.Served)
	}
}
