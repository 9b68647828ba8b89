package controller

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
)

// Nearly every poll finds nothing new. Such a poll costs one comparison for all
// the workloads that rest on the same answer, and no pass over any of them.

// sleeper is a resting look, with the answer that it rested on when its poll fell due.
type sleeper struct {
	subject
	answered *resolve.Request
}

// calmGroup is the sleepers that one check serves.
type calmGroup struct {
	calm     resolve.Calm
	sleepers []sleeper
}

// rest notes that only news from the registry or the cluster can give the next pass anything to do.
func (p *pass) rest() {
	if !p.decided || !p.wake.IsZero() || slices.ContainsFunc(p.History, record.Open) {
		return
	}
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	for _, l := range p.memory.looks {
		l.resting = l.upToDate() && !l.check
	}
}

func (c *Controller) pollDue(subjects []subject, at time.Time) {
	var all []calmGroup
	for _, s := range subjects {
		calm, answered := c.calmOf(s)
		if answered == nil {
			c.pollResult(sleeper{subject: s}, at, false)
			continue
		}
		i := slices.IndexFunc(all, func(g calmGroup) bool { return g.calm.Equal(calm) })
		if i < 0 {
			i, all = len(all), append(all, calmGroup{calm: calm})
		}
		all[i].sleepers = append(all[i].sleepers, sleeper{s, answered})
	}
	for _, g := range all {
		c.lanes.Check(c.lifetime, g.calm, at, func(holds bool) {
			for _, s := range g.sleepers {
				c.pollResult(s, at, holds)
			}
		})
	}
}

// calmOf returns a nil request unless the subject rests on a calm.
func (c *Controller) calmOf(s subject) (calm resolve.Calm, answered *resolve.Request) {
	c.withLook(s, func(l *look) {
		if l.resting {
			var calms bool
			if calm, calms = resolve.CalmOf(l.answered.Query, l.finding); calms {
				answered = l.answered
			}
		}
	})
	return calm, answered
}

// pollResult lets a sleeper rest if its answer still holds, and else has its workload looked at.
func (c *Controller) pollResult(s sleeper, at time.Time, holds bool) {
	c.withLook(s.subject, func(l *look) {
		l.raise(at)
		if holds = holds && l.resting && l.answered == s.answered; holds {
			l.answered.Since = l.since
		} else {
			l.resting, l.retryAt = false, time.Time{} // A host that said to wait is spared by the registry client.
		}
	})
	if !holds {
		c.Changed(s.key)
	}
}

func (c *Controller) withLook(s subject, use func(*look)) {
	m := c.recall(s.key)
	if m == nil {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if l := m.look(s.container); l != nil {
		use(l)
	}
}
