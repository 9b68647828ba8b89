package resolve

import (
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry"
)

// Calm is all that an answer of "nothing new" rests on. While the registry
// bears it out, the same query would get the same answer.
type Calm struct {
	repository image.Repository
	access     registry.Access
	// listed is zero unless the tags were listed, and followed is empty unless a tag was.
	listed   uint64
	followed string
	served   image.Digest
}

// CalmOf is false for an answer that rests on more than the list of tags and the current tag's digest.
func CalmOf(q Query, f Finding) (Calm, bool) {
	asksMore := len(q.Hints) > 0 || len(q.Vouched) > 0 || q.Restore != Version{} || q.Queued != Version{}
	// An image that was passed over may be fit at the next look, though no tag has changed.
	examined := f.Best != nil || f.Moved != nil || len(f.Passed) > 0 || len(f.Other) > 0
	calm := Calm{repository: q.Current.Repository, access: q.Access, listed: f.listed, served: f.Served}
	if q.Follow {
		calm.followed = q.Current.EffectiveTag()
	}
	return calm, !asksMore && !examined && q.List == (f.listed != 0) && q.Follow == (f.Served != "")
}

// Equal reports whether one check serves both.
func (c Calm) Equal(other Calm) bool {
	a, b := c.access, other.access
	return c.repository == other.repository && c.listed == other.listed && c.followed == other.followed && c.served == other.served &&
		a.Namespace == b.Namespace && a.ServiceAccount == b.ServiceAccount && slices.Equal(a.Secrets, b.Secrets)
}

// holds is false on an error too. The registry client keeps the reply for the full search that follows.
func (r Resolver) holds(ctx context.Context, calm Calm, since time.Time) bool {
	if calm.followed != "" {
		if served, err := r.Registry.Digest(ctx, calm.access, calm.repository, calm.followed, since); err != nil || served != calm.served {
			return false
		}
	}
	if calm.listed == 0 {
		return true
	}
	tags, err := r.Registry.Tags(ctx, calm.access, calm.repository, since)
	return err == nil && tags.Sum() == calm.listed
}
