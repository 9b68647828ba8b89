package resolve

import (
	"context"
	"fmt"

	"skeg.dev/skeg/image"
)

// examineStep is examine for a move to another tag. From a floating tag, such as 8,
// it first makes sure that the move neither goes down nor restarts the pods for nothing.
func (s *search) examineStep(ctx context.Context, version Version) (*Candidate, objection, error) {
	if !s.Rule.MayServe(s.Current.EffectiveTag(), version.Tag) {
		return s.examine(ctx, version)
	}
	current, err := s.currentDigest(ctx)
	if err != nil {
		return nil, objection{}, err
	}
	// This is the answer at an idle poll, and it spends no pull quota.
	if current == version.Digest {
		return nil, s.noUpdate("the same image as"), nil
	}
	candidate, against, err := s.examine(ctx, version)
	if candidate == nil || err != nil {
		return nil, against, err
	}
	from, err := s.running(ctx)
	if err != nil {
		return nil, objection{}, err
	}
	to, err := s.manifest(ctx, version.Digest)
	switch {
	case err != nil:
		return nil, objection{}, err
	case sameImage(from, to, image.Platform{}):
		return nil, s.noUpdate("the same image as"), nil
	case !created(to).IsZero() && created(to).Before(created(from)):
		// The floating tag may have been pushed ahead of its full version.
		return nil, s.noUpdate("an older build than"), nil
	}
	return candidate, objection{}, nil
}

// currentDigest returns the pin, or else what the current tag serves now.
func (s *search) currentDigest(ctx context.Context) (image.Digest, error) {
	if s.Current.Digest != "" {
		return s.Current.Digest, nil
	}
	return s.digest(ctx, s.Current.EffectiveTag())
}

// noUpdate ends the search at a candidate that is not above the floating tag.
func (s *search) noUpdate(relation string) objection {
	reason := fmt.Sprintf("%s the floating tag %s", relation, s.Current.EffectiveTag())
	// A pinned tag moves on with the next release, and force follows the tag as it is.
	if s.Current.Digest == "" && !s.Rule.FollowsDigest() && s.found.Moved == nil {
		reason += ": use policy digest to follow it, or set a full version"
		s.found.Unclear = true
	}
	return objection{reason: reason, coversLower: true}
}
