package controller

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
)

// freshFor is how long after the registry has answered Skeg may still start a rollout or evict on its word.
const freshFor = 5 * time.Second

// fresh reports whether the registry has just confirmed these containers. If not, it asks.
func (p *pass) fresh(changes []v1alpha1.ContainerUpdate) bool {
	p.memory.mu.Lock()
	defer p.memory.mu.Unlock()
	tracked := slices.DeleteFunc(p.Tracked(), func(c plan.Tracked) bool {
		return !slices.ContainsFunc(changes, func(change v1alpha1.ContainerUpdate) bool { return change.Name == c.Name })
	})
	looks := make([]*look, len(tracked))
	for i, c := range tracked {
		looks[i] = p.memory.look(c.Name)
	}
	stale := func(l *look) bool { return !l.freshAmong(looks, p.Now) }
	// One that waits out a failure cannot join in, and each of the others' answers would only start the next round.
	engaged := func(l *look) bool { return l.busy() || p.Now.Before(l.retryAt) }
	// Slow answers that were renewed in turns would never be fresh at one time.
	renewAll := slices.ContainsFunc(looks, stale) && !slices.ContainsFunc(looks, engaged)
	all := true
	for i, l := range looks {
		_, answered := p.answers[l.container]
		all = all && answered && l.err == nil && l.used == l.answered && !stale(l)
		if renewAll || stale(l) && !l.busy() {
			// A second's slack lets workloads that roll together share the request.
			l.raise(p.Now.Add(-time.Second))
			p.consult(tracked[i], l)
		}
	}
	return all
}

// freshAmong is true if the look's answer has just come, or was asked for no earlier than a slower one that has.
func (l *look) freshAmong(looks []*look, now time.Time) bool {
	return l.answered != nil && slices.ContainsFunc(looks, func(other *look) bool {
		return other.answered != nil && now.Before(other.freshUntil) && !l.answered.Since.Before(other.answered.Since)
	})
}
