// Package poll says when a repository is due for a poll. It sends no requests itself.
package poll

import (
	"maps"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// Poller wakes subscribers on their schedules. Those with the same repository
// and schedule share one timer and one instant, and so one request.
type Poller[K comparable] struct {
	due func(subscribers []K, at time.Time)

	callbacks sync.WaitGroup
	mu        sync.Mutex
	groups    map[groupKey]*group[K]
	groupOf   map[K]*group[K]
}

type groupKey struct {
	repository image.Repository
	schedule   string
}

type group[K comparable] struct {
	groupKey
	schedule policy.Schedule
	timer    *time.Timer
	members  map[K]struct{}
}

// New returns a poller that calls due with the subscribers that share a repository, when their time has come.
func New[K comparable](due func(subscribers []K, at time.Time)) *Poller[K] {
	return &Poller[K]{due: due, groups: map[groupKey]*group[K]{}, groupOf: map[K]*group[K]{}}
}

// Subscribe sets a subscriber's repository and schedule, in place of any that it had.
func (p *Poller[K]) Subscribe(subscriber K, repository image.Repository, schedule policy.Schedule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted := groupKey{repository, schedule.String()}
	if g := p.groupOf[subscriber]; g != nil && g.groupKey == wanted {
		return
	}
	p.removeLocked(subscriber)
	g := p.groups[wanted]
	if g == nil {
		g = &group[K]{groupKey: wanted, schedule: schedule, members: map[K]struct{}{}}
		g.timer = time.AfterFunc(g.untilNext(), func() { p.fire(g) })
		p.groups[wanted] = g
	}
	g.members[subscriber], p.groupOf[subscriber] = struct{}{}, g
}

// Unsubscribe ends a subscriber's polls.
func (p *Poller[K]) Unsubscribe(subscriber K) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.removeLocked(subscriber)
}

// Stop ends all polls, and waits for the calls of due that have begun.
func (p *Poller[K]) Stop() {
	defer p.callbacks.Wait()
	p.mu.Lock()
	defer p.mu.Unlock()
	for subscriber := range p.groupOf {
		p.removeLocked(subscriber)
	}
}

func (p *Poller[K]) removeLocked(subscriber K) {
	g := p.groupOf[subscriber]
	if g == nil {
		return
	}
	delete(p.groupOf, subscriber)
	if delete(g.members, subscriber); len(g.members) == 0 {
		g.timer.Stop()
		delete(p.groups, g.groupKey)
	}
}

func (p *Poller[K]) fire(g *group[K]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if members := slices.Collect(maps.Keys(g.members)); len(members) > 0 {
		g.timer.Reset(g.untilNext())
		p.callbacks.Go(func() { p.due(members, time.Now()) })
	}
}

// untilNext looks a little ahead: a timer can fire just before its instant by the wall clock.
func (g *group[K]) untilNext() time.Duration {
	return time.Until(g.schedule.Next(time.Now().Add(10*time.Millisecond), g.repository))
}
