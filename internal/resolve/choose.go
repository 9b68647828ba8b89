package resolve

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// mostExamined bounds the requests of one poll, where many high tags cannot be run.
const mostExamined = 20

// chooseTag walks down the policy's candidates to the first that can be deployed.
func (s *search) chooseTag(ctx context.Context) error {
	if !s.List {
		return nil
	}
	tags, listed, err := s.listTags(ctx)
	if err != nil {
		return err
	}
	choice := s.Rule.Choose(s.Current.EffectiveTag(), tags, s.Vouched)
	if s.found.Moved == nil && len(s.found.Passed) == 0 {
		s.found.Reason = choice.Reason
	}
	examined := 0
	for i, tag := range choice.Candidates {
		// Hinted tags are not counted, or made-up ones could hide a real one.
		if _, isListed := slices.BinarySearch(tags[:listed], tag); isListed {
			examined++
			s.Absent = slices.DeleteFunc(s.Absent, func(absent string) bool { return absent == tag })
		}
		if examined > mostExamined {
			break
		}
		if s.found.Best, err = s.tryTag(ctx, strings.Clone(tag)); err != nil {
			return err
		}
		if s.found.Best != nil {
			s.found.Reason = choice.Reason
			if i > 0 {
				s.found.Reason = fmt.Sprintf("%s is the highest tag that %s allows and that can be deployed", tag, s.Rule)
			}
			return nil
		}
	}
	if len(choice.Candidates) > 0 && s.found.Moved == nil {
		s.found.Reason = fmt.Sprintf("%s is %s", s.found.Passed[0].Tag, s.found.Passed[0].Reason)
	}
	return nil
}

// listTags returns the registry's tags, how many they are, and after them the hinted ones that it lacks.
func (s *search) listTags(ctx context.Context) (tags []string, listed int, err error) {
	defer s.prefetch(ctx).Wait()
	list, err := s.Registry.Tags(ctx, s.Access, s.repo, s.Since)
	if err != nil {
		tags, err = s.withoutList(ctx, err)
		return tags, 0, err
	}
	tags, s.found.listed = list.List(), list.Sum()
	listed = len(tags)
	if warning := list.Warning(); warning != "" {
		s.warn("%s", warning)
	}
	if current := s.Current.EffectiveTag(); !s.Follow && current != "" && !slices.Contains(tags, current) {
		s.warn("the current tag %s is not in the registry", s.Current.With(current, ""))
	}
	for _, tag := range slices.Concat(s.hintedTags(), s.Vouched) {
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, listed, nil
}

// prefetch reads the likely winner and the running image while the tags are being listed.
// The registry client keeps the answers, and any error shows again when they are needed.
func (s *search) prefetch(ctx context.Context) *sync.WaitGroup {
	var fetches sync.WaitGroup
	if len(s.Hints) == 0 {
		return &fetches
	}
	likely := s.Rule.Choose(s.Current.EffectiveTag(), s.hintedTags(), s.Vouched).Candidates
	if len(likely) == 0 || len(s.Blocks) > 0 {
		return &fetches
	}
	// Only at the first look: each Fetch spends a pull, and a kept hint is asked about for minutes.
	if hint, ok := s.hint(likely[0]); ok && s.Since.Sub(hint.Received) < time.Second && !slices.Contains(s.Absent, hint.Tag) {
		fetches.Go(func() { _, _ = s.Registry.Fetch(ctx, s.Access, s.repo, likely[0], s.Since, s.nodePlatforms()) })
		fetches.Go(func() { s.prefetchRunning(ctx) })
	}
	return &fetches
}

// prefetchRunning saves the round trip that running spends on a HEAD.
func (s *search) prefetchRunning(ctx context.Context) {
	if s.Current.Digest != "" || len(s.found.Other) > 0 {
		_, _ = s.running(ctx)
		return
	}
	_, _ = s.Registry.Fetch(ctx, s.Access, s.repo, s.Current.EffectiveTag(), time.Time{}, s.nodePlatforms())
}

func (s *search) tryTag(ctx context.Context, tag string) (*Candidate, error) {
	candidate, against, err := s.resolveTag(ctx, tag)
	if err != nil {
		return nil, err
	}
	hint, _ := s.hint(tag)
	if against.mayPass || candidate != nil && cmp.Or(hint.Digest, candidate.Digest) != candidate.Digest {
		s.awaitTag(tag)
	}
	if candidate == nil {
		s.found.Passed = append(s.found.Passed, policy.Passed{Tag: tag, Reason: against.reason})
	}
	return candidate, nil
}

func (s *search) resolveTag(ctx context.Context, tag string) (*Candidate, objection, error) {
	for _, block := range s.Blocks {
		if !block.Only && s.Rule.Lower(tag, block.Tag) {
			return nil, objection{reason: fmt.Sprintf("below %s, which is blocked: %s", block.Tag, block.Why)}, nil
		}
	}
	var digest image.Digest
	var err error
	if !slices.Contains(s.Absent, tag) {
		digest, err = s.digest(ctx, tag)
	}
	if err != nil || digest == "" {
		s.found.Absent = append(s.found.Absent, tag)
		return nil, objection{reason: "not served by the registry yet", mayPass: true}, err
	}
	candidate, against, err := s.examine(ctx, Version{tag, digest})
	if hint, _ := s.hint(tag); candidate == nil && cmp.Or(hint.Digest, digest) != digest {
		against.mayPass = true // The announced image is another.
	}
	return candidate, against, err
}

func (s *search) hint(tag string) (Hint, bool) {
	if i := slices.IndexFunc(s.Hints, func(h Hint) bool { return h.Tag == tag }); i >= 0 {
		return s.Hints[i], true
	}
	return Hint{}, false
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
		s.found.Awaited = append(s.found.Awaited, tag)
	}
}
