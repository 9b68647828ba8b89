package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/policy"
)

// listAndChoose returns what the rule makes of the repository's tags and the hinted ones.
func (s *search) listAndChoose(ctx context.Context) (choice policy.Choice, err error) {
	fetches := s.prefetch(ctx)
	err = s.list(ctx)
	fetches.Wait()
	if s.result.TagsSum = s.listed.Sum(); err != nil {
		if s.unlisted, err = s.withoutList(ctx, err); err != nil {
			return policy.Choice{}, err
		}
		return s.Rule.Choose(s.Current.EffectiveTag(), s.unlisted, s.Announced), nil
	}
	if s.lastChoiceStands() {
		return policy.Choice{Reason: s.Last.Reason, Unclear: s.Last.Unclear}, nil
	}
	s.warnOfList()
	for _, tag := range slices.Concat(s.hintedTags(), s.Announced, s.Held) {
		if !slices.Contains(s.unlisted, tag) && !s.listed.Has(tag) {
			s.unlisted = append(s.unlisted, tag)
		}
	}
	if s.Rule.OrdersByPush() {
		return s.chooseNewest(ctx)
	}
	s.withTags(func(tags []string) {
		// The rule goes through its list several times, so it gets only the tags that make a difference to it.
		concerns := s.Rule.Concerns(s.Current.EffectiveTag())
		tags = slices.DeleteFunc(tags, func(tag string) bool { return !concerns(tag) })
		if warning := s.Rule.HashWarning(tags); warning != "" {
			s.warn("%s", warning)
		}
		choice = s.Rule.Choose(s.Current.EffectiveTag(), tags, s.Announced)
	})
	return choice, nil
}

// list sets s.listed, which Resolve releases.
func (s *search) list(ctx context.Context) error {
	tags, err := s.Registry.Tags(ctx, s.access, s.repo, s.Since)
	if err != nil {
		return err
	}
	if err := s.largeLists.hold(s.repo, tags); err != nil {
		return fmt.Errorf("list tags of %q: %w", s.repo, err)
	}
	s.listed = tags
	return nil
}

// lastChoiceStands reports whether the last scan found no candidate, and nothing that has changed since concerns the rule.
func (s *search) lastChoiceStands() bool {
	if s.Last == nil || !s.Last.NoCandidates {
		return false
	}
	changes, known := s.listed.ChangesSince(s.Last.TagsSum)
	return known && !s.concernsRule(append(changes, s.hintedTags()...))
}

func (s *search) concernsRule(tags []string) bool {
	followsWebhooks := s.Rule.FollowsDigest() && len(s.Announced) > 0
	return followsWebhooks || slices.ContainsFunc(slices.Concat(tags, s.Announced, s.Held), s.Rule.Concerns(s.Current.EffectiveTag()))
}

func (s *search) warnOfList() {
	if warning := s.listed.Warning(); warning != "" {
		s.warn("%s", warning)
	}
	if current := s.Current.EffectiveTag(); !s.Follow && current != "" && !s.listed.Has(current) {
		s.warnOfMissingTag(current)
	}
}

// prefetch reads the likely winner and the running image while the tags are being listed.
// The registry client keeps the answers, and any error shows again when they are needed.
func (s *search) prefetch(ctx context.Context) *sync.WaitGroup {
	var fetches sync.WaitGroup
	if len(s.Hints) == 0 {
		return &fetches
	}
	likely := s.Rule.Choose(s.Current.EffectiveTag(), s.hintedTags(), s.Announced).Candidates
	if len(likely) == 0 || len(s.Blocks) > 0 {
		return &fetches
	}
	// Prefetch only in a hint's first scan, since each Fetch counts as a pull and the scan may be repeated for minutes.
	if hint, ok := s.hint(likely[0]); ok && s.Since.Sub(hint.Received) < time.Second && !slices.Contains(s.Absent, hint.Tag) {
		fetches.Go(func() { _, _ = s.Registry.Fetch(ctx, s.access, s.repo, likely[0], s.Since, s.nodePlatforms()) })
		fetches.Go(func() { s.prefetchRunning(ctx) })
	}
	return &fetches
}

// prefetchRunning fetches the running image's manifest by tag, which saves the HEAD request that s.running would make first.
func (s *search) prefetchRunning(ctx context.Context) {
	if s.Current.Digest != "" || len(s.result.Other) > 0 {
		_, _ = s.running(ctx)
		return
	}
	_, _ = s.Registry.Fetch(ctx, s.access, s.repo, s.Current.EffectiveTag(), time.Time{}, s.nodePlatforms())
}
