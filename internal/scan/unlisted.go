package scan

import (
	"context"
	"errors"
	"slices"
	"time"

	"skeg.dev/skeg/registry"
)

// maxAccessCheckAge is how old an answer may be and still show that the credential has not been revoked.
const maxAccessCheckAge = time.Second

// withoutList returns the tags to choose from when the registry gives no list. A rule that follows its
// tag's digest can go on, with the tags that authenticated webhooks have named. For any other rule it is an error.
//
// Tags from unauthenticated webhooks are left out. The rule accepts such a tag only
// if it is the highest, and that cannot be checked without the list.
func (s *search) withoutList(ctx context.Context, listErr error) ([]string, error) {
	// A 404 is a refusal too, if the repository does serve the current tag.
	hidden := errors.Is(listErr, registry.ErrNotFound) && s.result.Served != ""
	refused := hidden || errors.Is(listErr, registry.ErrDenied)
	if !refused || !s.Follow || !s.Rule.FollowsDigest() {
		return nil, listErr
	}
	// The digest may have come from a cache, while the credential has since been refused altogether.
	current := s.Current.EffectiveTag()
	_, err := s.Registry.Digest(ctx, s.access, s.repo, current, time.Now().Add(-maxAccessCheckAge))
	if stillAbsent := s.result.Served == "" && errors.Is(err, registry.ErrNotFound); err != nil && !stillAbsent {
		return nil, listErr
	}
	s.warn("the registry refuses to list the tags of %s, so only the digest of %s and the tags that authenticated webhooks name are followed; "+
		"let the credential list tags, or set the policy to digest", s.repo, current)
	return slices.Compact(slices.Sorted(slices.Values(s.Announced))), nil
}
