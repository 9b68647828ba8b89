package scan

import (
	"context"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

// listAndChoose returns what the rule makes of the repository's tags and the hinted ones, and the tags that the registry lists.
func (s *search) listAndChoose(ctx context.Context) (choice policy.Choice, listed []string, err error) {
	fetches := s.prefetch(ctx)
	list, err := s.Registry.Tags(ctx, s.access, s.repo, s.Since)
	fetches.Wait()
	if s.result.TagsSum = list.Sum(); err != nil {
		if s.tags, err = s.withoutList(ctx, err); err != nil {
			return policy.Choice{}, nil, err
		}
		return s.Rule.Choose(s.Current.EffectiveTag(), s.tags, s.Announced), nil, nil
	}
	if s.lastChoiceStands(list) {
		return policy.Choice{Reason: s.Last.Reason, Unclear: s.Last.Unclear}, nil, nil
	}
	listed = list.List()
	s.warnOfList(list, listed)
	s.tags = slices.Clip(listed)
	for _, tag := range slices.Concat(s.hintedTags(), s.Announced, s.Held) {
		if _, isListed := slices.BinarySearch(listed, tag); !isListed && !slices.Contains(s.tags[len(listed):], tag) {
			s.tags = append(s.tags, tag)
		}
	}
	if s.Rule.OrdersByPush() {
		choice, err = s.chooseNewest(ctx, list, listed)
		return choice, listed, err
	}
	concerned := s.concernedTags()
	if warning := s.Rule.HashWarning(concerned); warning != "" {
		s.warn("%s", warning)
	}
	return s.Rule.Choose(s.Current.EffectiveTag(), concerned, s.Announced), listed, nil
}

// concernedTags leaves out the tags that make no difference to the rule, which goes through its list several times.
func (s *search) concernedTags() (concerned []string) {
	concerns := s.Rule.Concerns(s.Current.EffectiveTag())
	for _, tag := range s.tags {
		if concerns(tag) {
			concerned = append(concerned, tag)
		}
	}
	return concerned
}

// lastChoiceStands reports whether the last scan found no candidate, and nothing that has changed since concerns the rule.
func (s *search) lastChoiceStands(list registry.Tags) bool {
	if s.Last == nil || !s.Last.NoCandidates {
		return false
	}
	changes, known := list.ChangesSince(s.Last.TagsSum)
	return known && !s.concernsRule(append(changes, s.hintedTags()...))
}

func (s *search) concernsRule(tags []string) bool {
	followsWebhooks := s.Rule.FollowsDigest() && len(s.Announced) > 0
	return followsWebhooks || slices.ContainsFunc(slices.Concat(tags, s.Announced, s.Held), s.Rule.Concerns(s.Current.EffectiveTag()))
}

func (s *search) warnOfList(list registry.Tags, listed []string) {
	if warning := list.Warning(); warning != "" {
		s.warn("%s", warning)
	}
	current := s.Current.EffectiveTag()
	if _, isListed := slices.BinarySearch(listed, current); !s.Follow && current != "" && !isListed {
		s.warn("the current tag %s is not in the registry", s.Current.With(current, ""))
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
