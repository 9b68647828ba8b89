package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// refusedByRegistry is the reason to reject an image that the registry blocks.
const refusedByRegistry = "refused by the registry"

// noRunnableImage is the reason to reject a tag that holds something else, such as a Helm chart.
const noRunnableImage = "no image that the workload's nodes can run"

// rejection says why an image cannot be deployed. Its reason completes the sentence "TAG is ...".
type rejection struct {
	reason string
	// temporary is true if the registry may yet serve what is missing.
	temporary bool
	// coversLower is true if no lower tag can be an update either.
	coversLower bool
}

type examineFunc func(context.Context, update.Version) (*update.Candidate, rejection, error)

// examine returns the version as a candidate, or why it cannot be one.
func (s *search) examine(ctx context.Context, version update.Version) (*update.Candidate, rejection, error) {
	if block := s.blockOf(version); block != nil {
		return nil, rejection{reason: "blocked: " + block.Why}, nil
	}
	manifest, err := s.manifest(ctx, version.Digest)
	if err != nil {
		return nil, rejection{}, err
	}
	// A block may have the digest that a pod reports, which can be that of one platform's manifest or of the config.
	isPart := func(b update.Block) bool { return b.Digest != "" && hasReadBuild(manifest, b.Digest) }
	if i := slices.IndexFunc(s.Blocks, isPart); i >= 0 {
		return nil, rejection{reason: "blocked: " + s.Blocks[i].Why}, nil
	}
	if manifest.Digest == "" && s.registryRefuses(ctx, version.Digest) {
		s.warnOfRefusal(version.Tag)
		return nil, rejection{reason: refusedByRegistry, temporary: true}, nil
	}
	if len(manifest.Builds) == 0 {
		return nil, rejection{reason: noRunnableImage, temporary: true}, nil
	}
	running, err := s.running(ctx)
	if err != nil {
		return nil, rejection{}, err
	}
	s.result.RunningDigest = running.Digest
	if platform, lacking := s.lackingPlatform(manifest, running); lacking {
		return nil, rejection{reason: fmt.Sprintf("not built for %s", platform), temporary: true}, nil
	}
	if rejected, err := s.checkPodPlatforms(ctx, manifest); err != nil || rejected.reason != "" {
		return nil, rejected, err
	}
	if built := created(manifest); s.chosenByOrder(version.Tag) && policy.IsStray(created(running), built) {
		reason := fmt.Sprintf("a stray: it was built on %s, over a year before the running image", built.Format(time.DateOnly))
		s.warn("tag %s is passed over as %s", version.Tag, reason)
		return nil, rejection{reason: reason}, nil
	}
	return s.candidate(ctx, version), rejection{}, nil
}

// blockOf returns the block of exactly this image, or nil.
func (s *search) blockOf(version update.Version) *update.Block {
	if i := slices.IndexFunc(s.Blocks, func(b update.Block) bool { return b.Matches(version) }); i >= 0 {
		return &s.Blocks[i]
	}
	return nil
}

// registryRefuses tells a blocked manifest from a missing one, just after it could not be read.
// The registry client still has that answer, so this costs no request.
func (s *search) registryRefuses(ctx context.Context, digest image.Digest) bool {
	_, err := s.Registry.Manifest(ctx, s.access, s.repo, digest, s.nodePlatforms())
	return errors.Is(err, registry.ErrBlocked)
}

// chosenByOrder reports whether the tag is a candidate because of its name. It is false for the current tag, for a tag that was seen to
// be pushed, for one that an authenticated webhook named under force, and for a person's choice. Such an image may be of any age.
func (s *search) chosenByOrder(tag string) bool {
	wasAnnounced := s.Rule.FollowsDigest() && slices.Contains(s.Announced, tag)
	wasChosen := s.RestoreCheck != nil && tag == s.Restore.Tag
	return tag != s.Current.EffectiveTag() && !s.Rule.OrdersByPush() && !wasAnnounced && !wasChosen
}

// hasMovedOnFrom reports whether the container has left the image behind, and only a webhook makes it a candidate.
func (s *search) hasMovedOnFrom(ctx context.Context, version update.Version) (bool, error) {
	left := slices.DeleteFunc(slices.Clone(s.Left), func(v update.Version) bool { return v.Tag != version.Tag })
	if len(left) == 0 || s.Rule.Lower(s.Current.EffectiveTag(), version.Tag) {
		return false, nil
	}
	// If no record has the tag's digest, nothing shows that this one is new.
	left = slices.DeleteFunc(left, func(v update.Version) bool { return v.Digest == "" })
	if len(left) == 0 || slices.Contains(left, version) {
		return true, nil
	}
	// A pod may have reported the digest of one platform's manifest, or that of the config.
	manifest, err := s.manifest(ctx, version.Digest)
	for _, v := range left {
		var included bool
		if err == nil {
			included, err = s.hasBuildOrConfig(ctx, manifest, v.Digest)
		}
		if included {
			return true, nil
		}
	}
	return false, err
}

// lackingPlatform finds a platform of the workload's nodes that the image is not built for.
// One that the running image lacks too is no loss: the pods cannot be running there.
func (s *search) lackingPlatform(manifest, running image.Manifest) (image.Platform, bool) {
	needed := slices.DeleteFunc(slices.Clone(s.Platforms), func(p image.Platform) bool {
		// A pod may report its own platform's manifest, which tells nothing of the others.
		return !hasPlatform(running, p) && !slices.ContainsFunc(s.Running, func(r rollout.Sighting) bool { return r.Platform == p })
	})
	if len(needed) == 0 {
		needed = s.Platforms
	}
	for _, platform := range needed {
		if !hasPlatform(manifest, platform) {
			return platform, true
		}
	}
	return image.Platform{}, false
}

// running returns the manifest of the image in use, or a zero one if retention has removed it.
func (s *search) running(ctx context.Context) (image.Manifest, error) {
	if s.Current.Digest != "" {
		return s.manifest(ctx, s.Current.Digest)
	}
	if len(s.result.Other) > 0 {
		return s.manifest(ctx, image.DigestOfImageID(s.result.Other[0].ImageID))
	}
	// An answer of any age will do, and a HEAD spends no pull quota.
	digest, err := s.Registry.Digest(ctx, s.access, s.repo, s.Current.EffectiveTag(), time.Time{})
	if errors.Is(err, registry.ErrNotFound) {
		return image.Manifest{}, nil
	} else if err != nil {
		return image.Manifest{}, err
	}
	return s.manifest(ctx, digest)
}

func created(manifest image.Manifest) time.Time {
	if len(manifest.Builds) == 0 {
		return time.Time{}
	}
	return manifest.Builds[0].Created
}

func hasPlatform(manifest image.Manifest, platform image.Platform) bool {
	return slices.ContainsFunc(manifest.Builds, func(b image.Build) bool { return b.Platform == platform })
}
