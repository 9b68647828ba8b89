package scan

import (
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// examineIfPromoted is examine for a workload that may take only images that are stable upstream.
// The first image that would have been a candidate but for that becomes the result's Awaiting.
func (s *search) examineIfPromoted(ctx context.Context, version update.Version, examine examineFunc) (*update.Candidate, rejection, error) {
	promotion, err := s.promotion(ctx, version)
	if err != nil {
		return nil, rejection{}, err
	}
	if promotion.Stability == update.Stable {
		return examine(ctx, version)
	}
	unpromoted := rejection{reason: "not promoted: " + promotion.Message}
	if promotion.Stability == update.Refused {
		s.sawRefused = true
		return nil, unpromoted, nil
	}
	// An upstream that has refused a higher tag will not go on to try a lower one.
	mayPass := !s.sawRefused || promotion.Stability == update.OnTrial
	isBetter := s.result.Awaiting == nil || s.result.Awaiting.Tag == s.Current.EffectiveTag()
	if !mayPass || !isBetter {
		return nil, unpromoted, nil
	}
	candidate, rejected, err := examine(ctx, version)
	if candidate == nil {
		return nil, rejected, err
	}
	s.result.Awaiting = candidate
	return nil, unpromoted, nil
}

// promotion checks a version against the upstreams. Their pods may report it by one platform's manifest, or by its config.
func (s *search) promotion(ctx context.Context, version update.Version) (update.Promotion, error) {
	p := update.NewPromotable(s.Rule, s.Current, version)
	if promotion := s.Upstreams.Check(p); promotion.Stability != update.Untried || promotion.Problem {
		return promotion, nil
	}
	for _, running := range s.upstreamImages() {
		if running.Tag != version.Tag || running.Repository.Path() != s.repo.Path() || !running.InTemplate {
			continue
		}
		manifest, err := s.manifest(ctx, version.Digest)
		if err != nil {
			return update.Promotion{}, err
		}
		if hasListedBuild(manifest, running.Digest) {
			p.OtherDigests = append(p.OtherDigests, running.Digest)
		}
	}
	if len(p.OtherDigests) > 0 {
		if s.result.OtherDigests == nil {
			s.result.OtherDigests = map[image.Digest][]image.Digest{}
		}
		s.result.OtherDigests[version.Digest] = p.OtherDigests
	}
	return s.Upstreams.Check(p), nil
}

func (s *search) upstreamImages() (all []update.UpstreamImage) {
	for _, upstream := range s.Upstreams {
		all = append(all, upstream.Images...)
	}
	return all
}

// promotableTags keeps the highest candidates, which may be an upstream's image under another name, and
// those lower ones that an upstream has. So the limits of a search cannot hide the stable image of an upstream that is far behind.
func (s *search) promotableTags(candidates []string) []string {
	if len(s.Upstreams) == 0 || len(candidates) <= maxExamined {
		return candidates
	}
	images := s.upstreamImages()
	lower := slices.DeleteFunc(slices.Clone(candidates[maxExamined:]), func(tag string) bool {
		return !slices.ContainsFunc(images, func(i update.UpstreamImage) bool { return i.Tag == tag })
	})
	return slices.Concat(candidates[:maxExamined], lower)
}

// followEarlier is for a followed tag whose present image cannot be deployed. It looks for the newest
// image that the tag has served and that is stable upstream, and stops at the one that the workload runs.
func (s *search) followEarlier(ctx context.Context, tag string) error {
	if len(s.Upstreams) == 0 || !s.Rule.FollowsDigest() {
		return nil
	}
	upstream := s.Upstreams[0]
	images := slices.Clone(upstream.Images)
	for _, digest := range slices.Backward(upstream.OnceStable) {
		images = append(images, update.UpstreamImage{Version: update.Version{Digest: digest}})
	}
	for _, earlier := range images {
		version := update.Version{Tag: tag, Digest: earlier.Digest}
		wasServed := earlier.Tag == tag && upstream.Corresponds(earlier, s.repo) || slices.Contains(s.PendingDigests, earlier.Digest)
		if !wasServed || version.Digest == s.result.Served {
			continue
		}
		if runs, err := s.runsOnly(ctx, version.Digest); runs || err != nil {
			return err
		}
		if s.Upstreams.Check(update.NewPromotable(s.Rule, s.Current, version)).Stability != update.Stable {
			continue
		}
		candidate, err := s.examineEarlier(ctx, version)
		if candidate != nil {
			s.result.Moved = candidate
			s.result.Reason += fmt.Sprintf("; %s is the newest that is stable upstream", version.Digest.Short())
		}
		if candidate != nil || err != nil {
			return err
		}
	}
	return nil
}

// runsOnly reports whether all the images in use are the one with this digest, perhaps under other digests.
func (s *search) runsOnly(ctx context.Context, digest image.Digest) (bool, error) {
	if !slices.ContainsFunc(s.Running, func(r rollout.Sighting) bool { return image.DigestOfImageID(r.ImageID) != digest }) {
		return true, nil
	}
	for _, sighting := range s.Running {
		if same, err := s.Same(ctx, s.Query, digest, sighting); !same || err != nil {
			return false, err
		}
	}
	return true, nil
}

// examineEarlier returns nil for an image that is older than the one in use, as when a person has deployed ahead of the upstream.
func (s *search) examineEarlier(ctx context.Context, version update.Version) (*update.Candidate, error) {
	if digest, err := s.digest(ctx, string(version.Digest)); digest == "" || err != nil {
		return nil, err
	}
	from, to, err := s.runningAndCandidate(ctx, version)
	if err != nil || created(to).Before(created(from)) {
		return nil, err
	}
	candidate, _, err := s.examine(ctx, version)
	return candidate, err
}
