package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

const (
	// maxWatchedTags keeps a baseline well within the size that Kubernetes allows for annotations.
	maxWatchedTags = 20000
	// maxDeletedTags is how many tags are remembered after they have left the list. A list that
	// lacks some tags for a moment must not make them seem new when they come back.
	maxDeletedTags = 1000
	// maxDatedTags is how many tags that appear together are put in order by their build dates, which costs requests for each.
	maxDatedTags = 100
)

// chooseNewest is Rule.Choose for a newest rule, which first needs the order of the tags.
func (s *search) chooseNewest(ctx context.Context) (choice policy.Choice, err error) {
	problem := "the registry may have cut its list of tags short, so an old tag could be taken for a new one"
	if s.listed.Warning() == "" {
		problem, err = s.orderTags(ctx)
	}
	if choice = (policy.Choice{Reason: problem, Unclear: true}); problem == "" {
		s.withTags(func(tags []string) { choice = s.Rule.Choose(s.Current.EffectiveTag(), tags, s.Announced) })
	}
	if choice.Unclear {
		s.warn("%s", choice.Reason) // A push is left undeployed, so someone has to be told.
	}
	return choice, err
}

// orderTags gives a newest rule the order in which the tags have appeared. It returns why the rule cannot choose, if it cannot.
func (s *search) orderTags(ctx context.Context) (problem string, err error) {
	var watched []string
	s.withTags(func(tags []string) {
		listed := tags[:len(tags)-len(s.unlisted)]
		watched = slices.Clone(slices.DeleteFunc(listed, func(tag string) bool { return !s.Rule.Watches(tag) }))
	})
	if len(watched) > maxWatchedTags {
		return fmt.Sprintf("policy %s matches %d tags, and can keep track of %d; narrow its pattern, or delete old tags",
			s.Rule, len(watched), maxWatchedTags), nil
	}
	order, seen, ok := s.storedOrder()
	if !ok {
		s.result.TagOrder = &update.TagOrder{Policy: s.Rule.String(), Seen: update.TagSet{}.With(append(watched, s.Current.EffectiveTag())).Encode()}
		s.Rule = s.Rule.WithPushes(nil)
		return "", nil
	}
	arrived, err := s.newTags(ctx, watched, seen)
	if err != nil {
		return "", err
	}
	if err := s.addPushes(ctx, &order, arrived); err != nil {
		return "", err
	}
	if changed := s.markUnlisted(&order); changed || len(arrived) > 0 {
		if len(arrived) > 0 && len(seen) > len(watched)+maxDeletedTags {
			seen = update.TagSet{}.With(append(watched, s.Current.EffectiveTag()))
		}
		order.Seen = seen.With(arrived).Encode()
		s.result.TagOrder, s.Rule = &order, order.Apply(s.Rule, s.Blocks)
	}
	if order.Doubtful != "" && order.Doubtful != s.Current.EffectiveTag() {
		s.warn("tag %s is not deployed, since it appeared while the registry's list was behind, and may be older than the push before it; "+
			"if it is the newest, push again or set the image yourself", order.Doubtful)
	}
	if order.Skipped > 0 {
		return fmt.Sprintf("%d tags appeared together, and the build dates of at most %d are compared; push again, or set the image yourself",
			order.Skipped, maxDatedTags), nil
	}
	return "", nil
}

// storedOrder returns a copy of the query's order. It is false if there is none that can be read.
func (s *search) storedOrder() (update.TagOrder, update.TagSet, bool) {
	if s.TagOrder == nil {
		return update.TagOrder{}, nil, false
	}
	seen, err := s.TagOrder.Seen.Decode()
	return *s.TagOrder, seen, err == nil
}

// newTags returns the tags that are seen for the first time. The list may lag behind a webhook, or behind a person who has set the image.
func (s *search) newTags(ctx context.Context, watched []string, seen update.TagSet) ([]string, error) {
	var arrived []string
	for _, tag := range watched {
		if !seen.Has(tag) {
			arrived = append(arrived, strings.Clone(tag))
		}
	}
	current := s.Current.EffectiveTag()
	for _, tag := range append(s.hintedTags(), current) {
		if !s.Rule.Watches(tag) || seen.Has(tag) || slices.Contains(arrived, tag) {
			continue
		}
		var digest image.Digest
		if !slices.Contains(s.Absent, tag) {
			var err error
			if digest, err = s.digest(ctx, tag); err != nil {
				return nil, err
			}
		}
		if digest != "" {
			arrived = append(arrived, tag)
		} else if tag != current {
			s.result.Absent = append(s.result.Absent, tag)
			s.awaitTag(tag)
		}
	}
	return arrived, nil
}

// addPushes puts tags that one scan has found at their places in the order.
func (s *search) addPushes(ctx context.Context, order *update.TagOrder, arrived []string) error {
	// A tag that cannot be a candidate needs no place, unless the container has it.
	arrived = slices.DeleteFunc(slices.Clone(arrived), func(tag string) bool { return s.Rule.Excludes(tag) && tag != s.Current.EffectiveTag() })
	if len(arrived) == 0 {
		return nil
	}
	if len(arrived) > maxDatedTags {
		// The earlier pushes go too, since each of them may be older than one of these that a person then deploys.
		order.Pushes, order.Skipped = nil, len(arrived)
		return nil
	}
	arrived, err := s.withoutDoubtful(ctx, order, arrived)
	if err != nil {
		return err
	}
	return s.placePushes(ctx, order, arrived)
}

// markUnlisted notes whether the list has the last push, and reports whether that has changed. A hinted tag is asked for until it has.
func (s *search) markUnlisted(order *update.TagOrder) (changed bool) {
	if len(order.Pushes) == 0 {
		return false
	}
	order.Pushes = slices.Clone(order.Pushes)
	last := &order.Pushes[len(order.Pushes)-1]
	isListed := s.listed.Has(last.Tags[0])
	// A tag that was listed once and is gone says nothing about the list's delay.
	isNew := !slices.ContainsFunc(s.TagOrder.Pushes, func(p update.Push) bool { return p.Tags[0] == last.Tags[0] })
	was := last.Unlisted
	if last.Unlisted = !isListed && (was || isNew); last.Unlisted {
		s.awaitTag(last.Tags[0])
	}
	return last.Unlisted != was
}

// withoutDoubtful drops the tags that may be older than the last push, if the list was behind when that was found.
// A tag counts as later if it was built later. If the dates do not tell, it takes a webhook.
func (s *search) withoutDoubtful(ctx context.Context, order *update.TagOrder, arrived []string) (later []string, err error) {
	if len(order.Pushes) == 0 || !order.Pushes[len(order.Pushes)-1].Unlisted {
		return arrived, nil
	}
	last, _, err := s.dateOf(ctx, order.Pushes[len(order.Pushes)-1].Tags[0])
	for i := 0; i < len(arrived) && err == nil; i++ {
		var next datedTag
		next, _, err = s.dateOf(ctx, arrived[i])
		_, isLater := s.hint(next.Tag)
		if policy.IsRealBuildDate(last.built) && policy.IsRealBuildDate(next.built) && !next.built.Equal(last.built) {
			isLater = next.built.After(last.built)
		}
		if isLater || next.Tag == s.Current.EffectiveTag() {
			later = append(later, next.Tag)
		} else {
			order.Doubtful = next.Tag
		}
	}
	return later, err
}

func (s *search) placePushes(ctx context.Context, order *update.TagOrder, arrived []string) error {
	groups, err := s.groupByBuildDate(ctx, arrived)
	if err != nil {
		return err
	}
	if announced := s.announcedPushes(arrived); len(announced) == len(arrived) {
		if !contradicts(groups, announced) {
			for _, push := range announced {
				order.Insert(push)
			}
			return nil
		}
		// Either a build was cached, or a webhook was repeated after a later one.
		groups = []dateGroup{{tags: arrived}}
	}
	for _, group := range groups {
		size := len(group.tags)
		if group.interchangeable {
			size = 1
		}
		for tags := range slices.Chunk(group.tags, size) {
			order.Append(update.Push{Tags: tags, At: s.Since})
		}
	}
	return nil
}

// announcedPushes returns a push for each of the tags that a webhook has named, oldest first.
func (s *search) announcedPushes(tags []string) (pushes []update.Push) {
	for _, tag := range tags {
		if hint, ok := s.hint(tag); ok {
			pushes = append(pushes, update.Push{Tags: []string{tag}, At: cmp.Or(hint.FirstReceived, hint.Received)})
		}
	}
	slices.SortStableFunc(pushes, func(a, b update.Push) int { return a.At.Compare(b.At) })
	return pushes
}

// contradicts reports whether the build dates rule out the last of the announced pushes as the newest.
func contradicts(byDate []dateGroup, announced []update.Push) bool {
	if len(announced) < 2 {
		return false
	}
	return !slices.Contains(byDate[len(byDate)-1].tags, announced[len(announced)-1].Tags[0])
}
