package resolve

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry"
)

// Calm is all that an answer of "nothing new" rests on. While the registry
// bears it out, the same query would get the same answer. One check serves equal calms.
type Calm struct {
	repository image.Repository
	// These three are a registry.Access in a form that can be compared.
	namespace, serviceAccount, secrets string
	// listed is zero unless the tags were listed, and followed is empty unless a tag was.
	listed   uint64
	followed string
	served   image.Digest
	// pin is empty unless the template names a digest that the followed tag does not serve.
	pin image.Digest
}

// CalmOf is false for an answer that rests on more than the list of tags and the current tag's digest.
func CalmOf(q Query, f Finding) (Calm, bool) {
	asksMore := len(q.Hints) > 0 || len(q.Vouched) > 0 || q.Restore != Version{} || q.Queued != Version{}
	// An image that was passed over may be fit at the next look, though no tag has changed.
	examined := f.HasCandidate() || len(f.Passed) > 0 || len(f.Other) > 0 || f.PinMissing
	// Kubernetes lets a pod template name a secret that none could be called.
	splits := slices.ContainsFunc(q.Access.Secrets, func(name string) bool { return strings.ContainsFunc(name, unicode.IsSpace) })
	calm := Calm{
		repository: q.Current.Repository, listed: f.listed, served: f.Served,
		namespace: q.Access.Namespace, serviceAccount: q.Access.ServiceAccount, secrets: strings.Join(q.Access.Secrets, " "),
	}
	if q.Current.Digest != f.Served {
		calm.pin = q.Current.Digest
	}
	if q.Follow {
		calm.followed = q.Current.EffectiveTag()
	}
	return calm, !asksMore && !examined && !splits && q.List == (f.listed != 0) && q.Follow == (f.Served != "")
}

// holds is false on an error too. The registry client keeps the reply for the full search that follows.
func (r Resolver) holds(ctx context.Context, calm Calm, since time.Time) bool {
	access := registry.Access{Namespace: calm.namespace, ServiceAccount: calm.serviceAccount, Secrets: strings.Fields(calm.secrets)}
	if calm.followed != "" {
		if served, err := r.Registry.Digest(ctx, access, calm.repository, calm.followed, since); err != nil || served != calm.served {
			return false
		}
	}
	if calm.pin != "" {
		if _, err := r.Registry.Digest(ctx, access, calm.repository, string(calm.pin), since.Add(-maxPinAge)); err != nil {
			return false
		}
	}
	if calm.listed == 0 {
		return true
	}
	tags, err := r.Registry.Tags(ctx, access, calm.repository, since)
	return err == nil && tags.Sum() == calm.listed
}
