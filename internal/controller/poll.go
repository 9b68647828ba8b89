package controller

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
)

// Nearly every poll finds nothing new. Such a poll costs one comparison for all
// the workloads that rest on the same answer, and no pass over any of them.

// subject is one container of one workload.
type subject struct {
	*memory
	*look
}

// sleeper is a resting look, with the answer that it rested on when its poll fell due.
type sleeper struct {
	subject
	restedOn *resolve.Request
}

// longestRest is a safeguard: a change that wakes nobody, such as a node's new label, is seen at a poll after this long.
const longestRest = 5 * time.Minute

// rest notes that only news from the registry or the cluster can give the next pass anything to do.
func (p *pass) rest() {
	if !p.decided || !p.wake.IsZero() || slices.ContainsFunc(p.History, record.Open) {
		return
	}
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	for _, l := range p.memory.looks {
		if l.upToDate() && !l.check {
			l.restingSince = p.Now
		}
	}
}

func (c *Controller) pollDue(subjects []subject, at time.Time) {
	resting := map[resolve.Calm][]sleeper{}
	for _, s := range subjects {
		s.mu.Lock()
		switch calm, rests := s.calm(); {
		case !rests:
			c.rouse(s, at)
		case !s.checking:
			s.checking, resting[calm] = true, append(resting[calm], sleeper{s, s.answered})
		}
		s.mu.Unlock()
	}
	for calm, sleepers := range resting {
		c.lanes.Check(c.lifetime, calm, at, func(holds bool) {
			for _, s := range sleepers {
				c.checked(s, at, holds)
			}
		})
	}
}

func (l *look) calm() (resolve.Calm, bool) {
	if l.restingSince.IsZero() {
		return resolve.Calm{}, false
	}
	return resolve.CalmOf(l.answered.Query, l.finding)
}

// checked lets a sleeper rest on if its answer still holds.
func (c *Controller) checked(s sleeper, at time.Time, holds bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.checking = false
	if !holds || s.restingSince.IsZero() || s.answered != s.restedOn {
		c.rouse(s.subject, at)
		return
	}
	s.raise(at)
	s.answered.Since = s.since
	if at.Sub(s.restingSince) > longestRest {
		c.Changed(s.key)
	}
}

// rouse has a pass ask the registry anew.
func (c *Controller) rouse(s subject, at time.Time) {
	s.raise(at)
	s.restingSince, s.retryAt = time.Time{}, time.Time{} // A host that said to wait is spared by the registry client.
	c.Changed(s.key)
}
