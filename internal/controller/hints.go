package controller

import (
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
)

const (
	// hintLifetime is how long a registry gets to serve what was announced. Geo-replication takes minutes.
	hintLifetime = 15 * time.Minute
	// hintPatience is how long a hint stays in the inbox for a workload that cannot reach its registry.
	hintPatience = time.Hour
)

// hintID names one version of a hint.
type hintID struct {
	repository image.Repository
	tag        string
	received   int64
}

func idOf(hint image.Hint) hintID { return hintID{hint.Repository, hint.Tag, hint.Received.UnixNano()} }

// hintState is what one container has made of a hint.
type hintState struct {
	resolve.Hint
	// arrived is by this process's clock, where Received may be by another's.
	arrived time.Time
	settled bool
}

// Hinted says that a webhook has announced a push.
func (c *Controller) Hinted(hint image.Hint) {
	for _, key := range c.Cache.Tracking(hint.Repository) {
		c.Changed(key)
	}
}

// openHints returns the hints that still concern a container, and schedules the looks that they call for.
func (p *pass) openHints(l *look) []resolve.Hint {
	var open []resolve.Hint
	for _, state := range l.hints {
		if state.settled {
			continue
		}
		last, next := lastTick(p.started, state.arrived, p.Now)
		if l.err == nil && !slices.Contains(l.finding.Awaited, state.Tag) {
			last = state.arrived // The registry has it, and the workload only waits its turn.
		}
		l.raise(last)
		p.wakeBy(next)
		open = append(open, state.Hint)
	}
	return open
}

// takeHints brings the looks up to date with the inbox. They all get the same
// hints, or one could settle for the whole workload what another has not seen.
func (p *pass) takeHints(tracked []plan.Tracked) {
	m := p.memory
	retargeted := slices.ContainsFunc(tracked, func(c plan.Tracked) bool { return m.look(c.Name).repository != c.Image.Repository })
	if until := m.intake.closedUntil(); p.Now.Before(until) && !retargeted {
		p.wakeBy(until)
		return
	}
	news, read := false, map[image.Repository][]image.Hint{}
	for _, c := range tracked {
		l := m.look(c.Name)
		if l.repository != c.Image.Repository {
			p.release(l.repository)
			l.repository = c.Image.Repository
		}
		if _, ok := read[l.repository]; !ok {
			read[l.repository] = p.Inbox.Hints(l.repository)
		}
		news = p.giveHints(c, l, read[l.repository]) || news
	}
	if news {
		m.intake.note(p.Now)
	}
}

// giveHints reports whether any of the hints is new to the look.
func (p *pass) giveHints(c plan.Tracked, l *look, hints []image.Hint) (news bool) {
	if slices.EqualFunc(l.hints, hints, func(state hintState, hint image.Hint) bool { return idOf(state.Hint.Hint) == idOf(hint) }) {
		return false
	}
	known := map[hintID]hintState{}
	for _, state := range l.hints {
		known[idOf(state.Hint.Hint)] = state
	}
	l.hints = nil
	for _, hint := range hints {
		state, ok := known[idOf(hint)]
		if !ok {
			state = hintState{Hint: resolve.Hint{Hint: hint, Before: p.servedBefore(c, l, hint.Tag)}, arrived: p.hints.arrival(hint)}
			// Gitea announces a tag in lower case.
			state.settled = !c.Rule.ChoosesTags() && !strings.EqualFold(hint.Tag, c.Image.EffectiveTag())
			news, l.retryAt = true, time.Time{}
		}
		l.hints = append(l.hints, state)
	}
	return news
}

// stillAbsent returns the hinted tags that were not there at their last tick, and so need no request.
func (p *pass) stillAbsent(l *look) []string {
	var tags []string
	for _, state := range l.hints {
		if !slices.Contains(l.finding.Absent, state.Tag) {
			continue
		}
		if last, _ := lastTick(p.started, state.arrived, p.Now); !last.After(l.answered.Since) {
			tags = append(tags, state.Tag)
		}
	}
	return tags
}

func (p *pass) servedBefore(c plan.Tracked, l *look, tag string) image.Digest {
	if l.answered != nil && l.answered.Current.EffectiveTag() == tag && l.finding.Served != "" {
		return l.finding.Served
	}
	for _, u := range slices.Backward(p.History) {
		if change := record.Change(u, c.Name); change != nil && change.To.Tag == tag && !record.IsRollback(u) {
			return image.Digest(change.To.Digest)
		}
	}
	return ""
}

// settlePrompts lets go of the hints and checks that have had their effect.
func (p *pass) settlePrompts() {
	p.memory.mu.Lock()
	open := map[hintID]bool{}
	for _, l := range p.memory.looks {
		answer, answered := p.answers[l.container]
		// An answer that calls for a rollback has not looked for a better tag.
		answered = answered && l.upToDate() && answer.Finding.Restore == nil
		l.check = l.check && !answered
		for i := range l.hints {
			state := &l.hints[i]
			age, id := p.Now.Sub(state.Received), idOf(state.Hint.Hint)
			switch {
			case state.settled:
			case answered && (age > hintLifetime || !slices.Contains(answer.Finding.Awaited, state.Tag)):
				state.settled = slices.Contains(answer.Query.Hints, state.Hint)
			case l.err != nil && age > hintPatience:
				state.settled, l.check = true, true
			}
			open[id] = open[id] || !state.settled
		}
	}
	p.memory.mu.Unlock()
	for id, stillOpen := range open {
		if !stillOpen {
			p.hints.settle(id, p.Key)
		}
	}
}
