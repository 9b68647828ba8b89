package update

import (
	"reflect"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// CompactQuery is a Query in a form that suits a cache. The daemon keeps one for every
// container, and most of those are idle. Their queries take a third of the memory in this form.
type CompactQuery struct {
	Current image.Reference
	Running []rollout.Sighting

	// rule is shared with the workload's settings.
	rule         *policy.Rule
	access       Access
	platforms    []image.Platform
	ready        []rollout.Sighting
	list, follow bool
	// whole is set if the query has more than these fields can hold.
	whole *Query
}

// Compact returns one of this workload's queries in its compact form.
func (s *State) Compact(q Query) CompactQuery {
	c := CompactQuery{
		Current: q.Current, Running: q.Running,
		access: q.Access, platforms: q.Platforms, ready: q.Ready, list: q.List, follow: q.Follow,
	}
	for i := range s.Settings.Rules {
		if s.Settings.Rules[i].Container == q.Rule.Container {
			c.rule = &s.Settings.Rules[i]
		}
	}
	if !reflect.DeepEqual(c.Expand(), q) {
		c.whole = new(q)
	}
	return c
}

// Expand returns the query that was made compact.
func (c CompactQuery) Expand() Query {
	if c.whole != nil {
		return *c.whole
	}
	q := Query{
		Current: c.Current, Running: c.Running,
		Access: c.access, Platforms: c.platforms, Ready: c.ready, List: c.list, Follow: c.follow,
	}
	if c.rule != nil {
		q.Rule = *c.rule
	}
	return q
}
