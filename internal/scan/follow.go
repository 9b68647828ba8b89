package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// follow compares what the current tag serves with what runs.
func (s *search) follow(ctx context.Context) error {
	tag := s.Current.EffectiveTag()
	if !s.Follow || tag == "" {
		return nil
	}
	served, err := s.digest(ctx, tag)
	if err != nil {
		return err
	}
	if served == "" {
		s.noteMissing(tag)
		return nil
	}
	s.result.Served, s.result.Reason = served, fmt.Sprintf("tag %s has not moved", tag)
	if len(s.Running) == 0 {
		s.result.Reason = fmt.Sprintf("tag %s points to %s; there is no pod to compare it with", tag, served.Short())
	}
	if err := s.partitionRunning(ctx); err != nil {
		return err
	}
	if hint, ok := s.hint(tag); ok && !s.servesHint(hint) {
		s.awaitTag(tag)
	}
	if len(s.result.Other) == 0 {
		return nil
	}
	if !s.Rule.Allows(tag) {
		s.result.Reason = fmt.Sprintf("tag %s moved to %s, but allow-tags does not allow it", tag, served.Short())
		return nil
	}
	moved, rejected, err := s.examineIfPromoted(ctx, update.Version{Tag: tag, Digest: served}, s.examine)
	s.result.Moved, s.result.Reason = moved, fmt.Sprintf("tag %s moved to %s", tag, served.Short())
	if rejected.reason != "" {
		s.result.Reason += ", but it is " + rejected.reason
		s.result.PassedOver = append(s.result.PassedOver, policy.Passed{Tag: tag, Reason: rejected.reason})
	}
	if rejected.temporary {
		s.awaitTag(tag)
	}
	if moved == nil && err == nil {
		return s.followEarlier(ctx, tag)
	}
	return err
}

// noteMissing says why the current tag leads to no image.
func (s *search) noteMissing(tag string) {
	s.awaitTag(tag)
	if s.wasRefused(tag) {
		s.result.Reason = fmt.Sprintf("the registry refuses to serve tag %s", tag)
		return
	}
	s.result.Reason = fmt.Sprintf("tag %s is not in the registry", tag)
	s.warnOfMissingTag(tag)
}

func (s *search) warnOfMissingTag(tag string) {
	s.warn("the current tag %s is not in the registry", s.Current.With(tag, ""))
}

// servesHint reports whether the followed tag serves what a hint announced or, failing that, something new.
func (s *search) servesHint(hint update.Hint) bool {
	switch {
	case hint.Digest != "":
		return hint.Digest == s.result.Served
	case hint.Before != "":
		return hint.Before != s.result.Served
	}
	return len(s.result.Other) > 0
}

func (s *search) partitionRunning(ctx context.Context) error {
	for _, sighting := range s.Running {
		same, err := s.isServed(ctx, sighting)
		switch {
		case err != nil:
			return err
		case same:
			s.result.Same = append(s.result.Same, sighting)
		default:
			s.result.Other = append(s.result.Other, sighting)
		}
	}
	return nil
}

// isServed reads no manifest while the digests are equal, so an idle poll spends no pull quota.
func (s *search) isServed(ctx context.Context, sighting rollout.Sighting) (bool, error) {
	digest := image.DigestOfImageID(sighting.ImageID)
	if digest == s.result.Served {
		return true, nil
	}
	if len(s.Platforms) == 0 {
		return s.isServedWithoutNodes(ctx, sighting)
	}
	served, err := s.manifest(ctx, s.result.Served)
	if err != nil || hasReadBuild(served, digest) {
		return err == nil, err
	}
	// A new index can wrap an unchanged image, and containerd then reports either.
	running, err := s.manifest(ctx, digest)
	if err != nil {
		return false, err
	}
	if running.Digest == "" {
		running = s.manifestElsewhere(ctx, sighting.ImageID, s.Platforms)
	}
	return sameImage(running, served, sighting.Platform), nil
}

// manifestElsewhere covers a node that first pulled the same image from another repository.
func (s *search) manifestElsewhere(ctx context.Context, imageID string, platforms []image.Platform) image.Manifest {
	ref, err := image.Parse(strings.TrimPrefix(imageID, "docker-pullable://"))
	if err != nil || ref.Digest == "" || ref.Repository == s.repo {
		return image.Manifest{}
	}
	// The workload may have no access there. The digest then counts as another image.
	manifest, _ := s.Registry.Manifest(ctx, s.access, ref.Repository, ref.Digest, platforms)
	return manifest
}

// hasReadBuild reports whether the digest is the manifest or the config of one of the builds that were read.
func hasReadBuild(manifest image.Manifest, digest image.Digest) bool {
	return slices.ContainsFunc(manifest.Builds, func(b image.Build) bool { return b.Manifest == digest || b.Config == digest })
}

// sameImage compares the builds for one platform, or for all if it is zero.
func sameImage(running, served image.Manifest, platform image.Platform) bool {
	compared := false
	for _, build := range running.Builds {
		if platform != (image.Platform{}) && build.Platform != platform && len(running.Builds) > 1 {
			continue
		}
		compared = true
		if !hasReadBuild(served, build.Config) {
			return false
		}
	}
	return compared
}
