package scan

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// These bound the requests of one poll, where many high tags cannot be run.
const (
	// maxExamined is how many of the highest tags are looked up anew at every poll.
	maxExamined = 20
	// maxSkipped is how many lower tags may be skipped because they hold no image, as Helm
	// charts do, or are strays (built over a year before the running image).
	maxSkipped = 200
	// skippedMaxAge is how long the cached digest of a skipped tag is used.
	skippedMaxAge = time.Hour
	// maxTried is how many tags are examined in all: the highest ones, and the lower ones that cannot be skipped.
	maxTried = 2 * maxExamined
)

// chooseTag finds the best tag that the policy allows and that can be deployed.
func (s *search) chooseTag(ctx context.Context) error {
	if !s.List {
		return nil
	}
	choice, err := s.listAndChoose(ctx)
	if err != nil {
		return err
	}
	if s.result.Moved == nil && len(s.result.PassedOver) == 0 {
		s.result.Reason, s.result.Unclear = choice.Reason, choice.Unclear
		foundNothing := len(choice.Candidates) == 0 && len(s.result.Warnings) == 0 && s.result.TagOrder == nil
		s.result.NoCandidates = foundNothing && !s.concernsRule(s.hintedTags())
	}
	candidates := s.promotableTags(choice.Candidates)
	// The requests may take long, so do not keep the candidates that the search cannot reach.
	candidates, choice.Candidates = firstOf(candidates, maxTried+maxSkipped+len(s.unlisted)+1), firstOf(choice.Candidates, 1)
	if err := s.tryCandidates(ctx, candidates); err != nil {
		return err
	}
	switch best := s.result.Best; {
	case best != nil && best.Tag == choice.Candidates[0]:
		s.result.Reason = choice.Reason
	case best != nil:
		s.result.Reason = fmt.Sprintf("%s is the highest tag that %s allows and that can be deployed", best.Tag, s.Rule)
	case len(choice.Candidates) > 0 && s.result.Moved == nil:
		passed := s.result.PassedOver[0]
		if s.result.Unclear {
			passed = s.result.PassedOver[len(s.result.PassedOver)-1] // That one ended the search, and its reason has the advice.
		}
		s.result.Reason = fmt.Sprintf("%s is %s", passed.Tag, passed.Reason)
	}
	return nil
}

func firstOf(tags []string, count int) []string { return slices.Clone(tags[:min(count, len(tags))]) }

// tryCandidates walks down the policy's candidates to the first that can be deployed.
func (s *search) tryCandidates(ctx context.Context, candidates []string) error {
	tried, skipped := 0, 0
	for _, tag := range candidates {
		tag = strings.Clone(tag)
		// Hinted tags are not counted, or made-up ones could hide a real one.
		if s.listed.Has(tag) {
			s.Absent = slices.DeleteFunc(s.Absent, func(absent string) bool { return absent == tag })
			if tried == maxTried || skipped == maxSkipped {
				s.warnOfLimit(tag)
				return nil
			}
			if tried >= maxExamined && s.skip(ctx, tag) {
				skipped++
				continue
			}
			tried++
		}
		if done, err := s.tryTag(ctx, tag); done || err != nil {
			return err
		}
	}
	return nil
}

// skip passes over a tag that held a stray or no image when it was last read. It accepts a cached digest, so most
// polls make no request. It returns false on an error, since tryTag then makes the request again and reports it.
func (s *search) skip(ctx context.Context, tag string) bool {
	if _, hinted := s.hint(tag); hinted || s.blockAbove(tag) != nil {
		return false
	}
	digest, err := s.Registry.Digest(ctx, s.access, s.repo, tag, s.Since.Add(-skippedMaxAge))
	if err != nil {
		return false
	}
	manifest, err := s.manifest(ctx, digest)
	if err != nil {
		return false
	}
	reason := noRunnableImage
	if len(manifest.Builds) > 0 {
		running, err := s.running(ctx)
		if err != nil || !s.chosenByOrder(tag) || !policy.IsStray(created(running), created(manifest)) {
			return false
		}
		reason = "a stray: it was built over a year before the running image"
	}
	s.result.PassedOver = append(s.result.PassedOver, policy.Passed{Tag: tag, Reason: reason})
	return true
}

// warnOfLimit says that the search ends before this tag, unless a block rules out the rest anyway.
func (s *search) warnOfLimit(tag string) {
	if s.blockAbove(tag) == nil {
		s.warn("too many of the highest tags of %s cannot be deployed, so lower ones are not tried; "+
			"leave them out with ignore-tags", s.repo)
	}
}

// blockAbove returns a block that covers the tag because it is lower, or nil.
func (s *search) blockAbove(tag string) *update.Block {
	for i, block := range s.Blocks {
		if !block.SparesLowerTags && s.Rule.Lower(tag, block.Tag) {
			return &s.Blocks[i]
		}
	}
	return nil
}

// tryTag reports whether the search is over.
func (s *search) tryTag(ctx context.Context, tag string) (done bool, err error) {
	candidate, rejected, err := s.resolveTag(ctx, tag)
	if err != nil {
		return false, err
	}
	hint, _ := s.hint(tag)
	announcedOther := candidate != nil && hint.Digest != "" && hint.Digest != candidate.Digest
	if rejected.temporary || announcedOther {
		s.awaitTag(tag)
	}
	if candidate == nil {
		s.result.PassedOver = append(s.result.PassedOver, policy.Passed{Tag: tag, Reason: rejected.reason})
	}
	s.result.Best = candidate
	return candidate != nil || rejected.coversLower, nil
}

func (s *search) resolveTag(ctx context.Context, tag string) (*update.Candidate, rejection, error) {
	if block := s.blockAbove(tag); block != nil {
		return nil, rejection{reason: fmt.Sprintf("below %s, which is blocked: %s", block.Tag, block.Why)}, nil
	}
	var digest image.Digest
	var err error
	if !slices.Contains(s.Absent, tag) {
		digest, err = s.digest(ctx, tag)
	}
	if err != nil || digest == "" {
		s.result.Absent = append(s.result.Absent, tag)
		if s.wasRefused(tag) {
			return nil, rejection{reason: refusedByRegistry, temporary: true}, err
		}
		return nil, rejection{reason: "not in the registry yet", temporary: true}, err
	}
	candidate, rejected, err := s.examineIfPromoted(ctx, update.Version{Tag: tag, Digest: digest}, s.examineIfNew)
	if hint, _ := s.hint(tag); candidate == nil && hint.Digest != "" && hint.Digest != digest {
		rejected.temporary = true // The webhook announced another digest, which the registry may serve soon.
	}
	return candidate, rejected, err
}

func (s *search) examineIfNew(ctx context.Context, version update.Version) (*update.Candidate, rejection, error) {
	if left, err := s.hasMovedOnFrom(ctx, version); left && s.blockOf(version) == nil || err != nil {
		return nil, rejection{reason: "an image that the workload has moved on from"}, err
	}
	return s.examineTagChange(ctx, version)
}

func (s *search) hint(tag string) (update.Hint, bool) {
	if i := slices.IndexFunc(s.Hints, func(h update.Hint) bool { return h.Tag == tag }); i >= 0 {
		return s.Hints[i], true
	}
	return update.Hint{}, false
}

func (s *search) hintedTags() []string {
	tags := make([]string, len(s.Hints))
	for i, hint := range s.Hints {
		tags[i] = hint.Tag
	}
	return tags
}

func (s *search) awaitTag(tag string) {
	if _, hinted := s.hint(tag); hinted {
		s.result.AwaitedTags = append(s.result.AwaitedTags, tag)
	}
}
