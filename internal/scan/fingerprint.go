package scan

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/registry"
)

// fingerprint is the tag-list hash and the digests behind a "no update" result. As long as it is unchanged, the same
// query would get the same result. One check serves all the workloads that have the same fingerprint.
type fingerprint struct {
	repository image.Repository
	// These three are a registry.Access in a form that can be compared.
	namespace, serviceAccount, secrets string
	// tagsSum is zero unless the tags were listed, and followed is empty unless a tag was followed.
	tagsSum  uint64
	followed string
	served   image.Digest
	// pin is empty unless the template names a digest that the followed tag does not serve.
	pin image.Digest
}

// fingerprintOf returns a result's fingerprint. There is none if the result depends on
// more than the list of tags and the current tag's digest.
func fingerprintOf(q update.Query, r *update.Result) (fingerprint, bool) {
	asksMore := len(q.Hints) > 0 || len(q.Announced) > 0 || len(q.Eligible) > 0 || q.Restore != update.Version{}
	// An image that was passed over may be deployable at the next poll, although no tag has changed.
	examined := r.HasCandidate() || len(r.PassedOver) > 0 || len(r.Other) > 0 || r.PinMissing || r.TagOrder != nil
	// A pod template may name a secret with a space in it, which the joined list could not represent.
	hasSpace := slices.ContainsFunc(q.Access.Secrets, func(name string) bool { return strings.ContainsFunc(name, unicode.IsSpace) })
	complete := q.List == (r.TagsSum != 0) && q.Follow == (r.Served != "")
	f := fingerprint{
		repository: q.Current.Repository, tagsSum: r.TagsSum, served: r.Served,
		namespace: q.Access.Namespace, serviceAccount: q.Access.ServiceAccount, secrets: strings.Join(q.Access.Secrets, " "),
	}
	if q.Current.Digest != r.Served {
		f.pin = q.Current.Digest
	}
	if q.Follow {
		f.followed = q.Current.EffectiveTag()
	}
	return f, complete && !asksMore && !examined && !hasSpace
}

// isUnchanged reports whether the registry still gives this fingerprint, and is false on an error.
// The registry client caches the response for the full scan that follows.
func (r Resolver) isUnchanged(ctx context.Context, f fingerprint, since time.Time) (bool, error) {
	access := registry.Access{Namespace: f.namespace, ServiceAccount: f.serviceAccount, Secrets: strings.Fields(f.secrets)}
	if f.followed != "" {
		if served, err := r.Registry.Digest(ctx, access, f.repository, f.followed, since); err != nil || served != f.served {
			return false, err
		}
	}
	if f.pin != "" {
		if _, err := r.Registry.Digest(ctx, access, f.repository, string(f.pin), since.Add(-maxPinCheckAge)); err != nil {
			return false, err
		}
	}
	if f.tagsSum == 0 {
		return true, nil
	}
	tags, err := r.Registry.Tags(ctx, access, f.repository, since)
	return err == nil && tags.Sum() == f.tagsSum, err
}
