package scan

import (
	"context"
	"fmt"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

const (
	// maxAliases is how many other tags are compared with one digest. Each costs a HEAD request.
	maxAliases = 20
	// sameReleaseGap is how far apart two jobs may build latest and its version from the same source.
	sameReleaseGap = time.Hour
)

// examineTagChange is examine for a move to another tag. Where either tag floats, as 8 and latest do, it also
// makes sure that the move does not go down, lead to a pre-release or restart the pods for nothing.
func (s *search) examineTagChange(ctx context.Context, version update.Version) (*update.Candidate, rejection, error) {
	for _, check := range []func(context.Context, update.Version) (rejection, error){s.checkPreRelease, s.checkFloating, s.checkUnversioned} {
		if rejected, err := check(ctx, version); err != nil || rejected.reason != "" {
			return nil, rejected, err
		}
	}
	return s.examine(ctx, version)
}

// checkPreRelease rejects a short tag, such as 6.0, that is another name for a pre-release.
func (s *search) checkPreRelease(ctx context.Context, version update.Version) (rejection, error) {
	if !s.chosenByOrder(version.Tag) {
		return rejection{}, nil
	}
	var preReleases []string
	s.withTags(func(tags []string) { preReleases = s.Rule.PreReleasesOf(s.Current.EffectiveTag(), version.Tag, tags) })
	alias, err := s.findAlias(ctx, version.Digest, preReleases)
	if alias == "" || err != nil {
		return rejection{}, err
	}
	reason := "the same image as the pre-release " + alias
	s.warn("tag %s is passed over as %s; if that has been released unchanged, change the tag by hand", version.Tag, reason)
	return rejection{reason: reason}, nil
}

// checkFloating rejects a version that the current tag serves already, or has left behind.
func (s *search) checkFloating(ctx context.Context, version update.Version) (rejection, error) {
	if !s.Rule.MayServe(s.Current.EffectiveTag(), version.Tag) {
		return rejection{}, nil
	}
	current, err := s.currentDigest(ctx)
	if err != nil {
		return rejection{}, err
	}
	// This is the answer at an idle poll, and it spends no pull quota.
	if current == version.Digest {
		return s.rejectNotNewer("the same image as"), nil
	}
	from, to, err := s.runningAndCandidate(ctx, version)
	switch {
	case err != nil:
		return rejection{}, err
	case sameImage(from, to, image.Platform{}):
		return s.rejectNotNewer("the same image as"), nil
	case builtBefore(to, created(from)):
		// The floating tag may have been pushed ahead of its full version.
		return s.rejectNotNewer("an older build than"), nil
	}
	return rejection{}, nil
}

// checkUnversioned rejects a move from a tag such as latest if the images show that it goes down.
func (s *search) checkUnversioned(ctx context.Context, version update.Version) (rejection, error) {
	var higher []string
	var unversioned bool
	s.withTags(func(tags []string) {
		higher, unversioned = s.Rule.HigherVersions(s.Current.EffectiveTag(), version.Tag, tags)
	})
	if !unversioned {
		return rejection{}, nil
	}
	current, err := s.currentDigest(ctx)
	if err != nil || current == version.Digest {
		return rejection{}, err
	}
	alias, err := s.findAlias(ctx, current, higher)
	if err != nil {
		return rejection{}, err
	}
	if alias != "" {
		return s.rejectNotNewer("lower than " + alias + ", which is the same image as"), nil
	}
	from, to, err := s.runningAndCandidate(ctx, version)
	switch {
	case err != nil, sameImage(from, to, image.Platform{}):
		return rejection{}, err
	case builtBefore(to, created(from).Add(-sameReleaseGap)):
		return s.rejectNotNewer("an older build than"), nil
	}
	return rejection{}, nil
}

// findAlias returns the first of the tags that serves the digest, or nothing.
func (s *search) findAlias(ctx context.Context, digest image.Digest, tags []string) (string, error) {
	if digest == "" {
		return "", nil
	}
	for _, tag := range tags[:min(len(tags), maxAliases)] {
		if served, err := s.digest(ctx, tag); err != nil || served == digest {
			return tag, err
		}
	}
	return "", nil
}

func (s *search) runningAndCandidate(ctx context.Context, version update.Version) (from, to image.Manifest, err error) {
	if from, err = s.running(ctx); err != nil {
		return from, to, err
	}
	to, err = s.manifest(ctx, version.Digest)
	return from, to, err
}

// builtBefore reports whether the image was built before the limit. It is false
// for a stray, which must not end the search, since a lower tag may still be an update.
func builtBefore(manifest image.Manifest, limit time.Time) bool {
	built := created(manifest)
	return !built.IsZero() && built.Before(limit) && !policy.IsStray(limit, built)
}

// currentDigest returns the pin, or else what the current tag serves now.
func (s *search) currentDigest(ctx context.Context) (image.Digest, error) {
	if s.Current.Digest != "" {
		return s.Current.Digest, nil
	}
	return s.digest(ctx, s.Current.EffectiveTag())
}

// rejectNotNewer ends the search at a candidate that is not above the floating tag.
func (s *search) rejectNotNewer(relation string) rejection {
	reason := fmt.Sprintf("%s the floating tag %s", relation, s.Current.EffectiveTag())
	// A pinned tag moves on with the next release, and force follows the tag as it is.
	if s.Current.Digest == "" && !s.Rule.FollowsDigest() && s.result.Moved == nil {
		reason += ": use policy digest to follow it, or set a full version"
		s.result.Unclear = true
	}
	return rejection{reason: reason, coversLower: true}
}
