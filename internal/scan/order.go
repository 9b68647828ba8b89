package scan

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/tagset"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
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
func (s *search) chooseNewest(ctx context.Context, list registry.Tags, listed []string) (choice policy.Choice, err error) {
	problem := "the registry may have cut its list of tags short, so an old tag could be taken for a new one"
	if list.Warning() == "" {
		problem, err = s.orderTags(ctx, listed)
	}
	if choice = (policy.Choice{Reason: problem, Unclear: true}); problem == "" {
		choice = s.Rule.Choose(s.Current.EffectiveTag(), s.tags, s.Announced)
	}
	if choice.Unclear {
		s.warn("%s", choice.Reason) // A push is left undeployed, so someone has to be told.
	}
	return choice, err
}

// orderTags gives a newest rule the order in which the tags have appeared. It returns why the rule cannot choose, if it cannot.
func (s *search) orderTags(ctx context.Context, listed []string) (problem string, err error) {
	watched := slices.DeleteFunc(slices.Clone(listed), func(tag string) bool { return !s.Rule.Watches(tag) })
	if len(watched) > maxWatchedTags {
		return fmt.Sprintf("policy %s matches %d tags, and can keep track of %d; narrow its pattern, or delete old tags",
			s.Rule, len(watched), maxWatchedTags), nil
	}
	order, seen, ok := s.storedOrder()
	if !ok {
		s.result.TagOrder = &update.TagOrder{Policy: s.Rule.String(), Seen: tagset.Set{}.With(append(watched, s.Current.EffectiveTag())).Encode()}
		s.Rule = s.Rule.WithPushes(nil)
		return "", nil
	}
	arrived, err := s.newTags(ctx, watched, seen)
	if err != nil {
		return "", err
	}
	if len(arrived) > 0 {
		if err := s.addPushes(ctx, &order, arrived); err != nil {
			return "", err
		}
		if len(seen) > len(watched)+maxDeletedTags {
			seen = tagset.Set{}.With(append(watched, s.Current.EffectiveTag()))
		}
		order.Seen = seen.With(arrived).Encode()
		s.result.TagOrder, s.Rule = &order, order.Apply(s.Rule, s.Blocks)
	}
	if order.Skipped > 0 {
		return fmt.Sprintf("%d tags appeared together, and the build dates of at most %d are compared; push again, or set the image yourself",
			order.Skipped, maxDatedTags), nil
	}
	return "", nil
}

// storedOrder returns a copy of the query's order. It is false if there is none that can be read.
func (s *search) storedOrder() (update.TagOrder, tagset.Set, bool) {
	if s.TagOrder == nil {
		return update.TagOrder{}, nil, false
	}
	seen, err := s.TagOrder.Seen.Decode()
	return *s.TagOrder, seen, err == nil
}

// newTags returns the tags that are seen for the first time. The list may lag behind a webhook, or behind a person who has set the image.
func (s *search) newTags(ctx context.Context, watched []string, seen tagset.Set) ([]string, error) {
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
	if len(arrived) > maxDatedTags {
		// The earlier pushes go too, since each of them may be older than one of these that a person then deploys.
		order.Pushes, order.Skipped = nil, len(arrived)
		return nil
	}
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
			pushes = append(pushes, update.Push{Tags: []string{tag}, At: hint.Received})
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

// dateGroup has the tags that their build dates cannot tell apart.
type dateGroup struct {
	tags []string
	// interchangeable is true if their order does not matter, since they all name one image.
	interchangeable bool
}

// datedTag is a tag with what its image says about its age.
type datedTag struct {
	update.Version
	built time.Time
}

// groupByBuildDate returns the tags oldest first.
func (s *search) groupByBuildDate(ctx context.Context, tags []string) (groups []dateGroup, err error) {
	if len(tags) == 1 {
		return []dateGroup{{tags: tags}}, nil
	}
	var dated []datedTag
	for _, tag := range tags {
		digest, err := s.digest(ctx, tag)
		var manifest image.Manifest
		if digest != "" {
			manifest, err = s.manifest(ctx, digest)
		}
		switch {
		case err != nil:
			return nil, err
		case manifest.Digest != "" && len(manifest.Builds) == 0:
			// It holds no image for these nodes, so it must not keep the others waiting.
			groups = append(groups, dateGroup{tags: []string{tag}})
		default:
			dated = append(dated, datedTag{update.Version{Tag: tag, Digest: digest}, created(manifest)})
		}
	}
	return append(groups, groupByDate(dated)...), nil
}

func groupByDate(tags []datedTag) (groups []dateGroup) {
	// A tag without a real date may be the newest of all.
	allKnown := !slices.ContainsFunc(tags, func(t datedTag) bool { return !policy.IsRealBuildDate(t.built) })
	slices.SortFunc(tags, func(a, b datedTag) int { return cmp.Or(a.built.Compare(b.built), cmp.Compare(a.Tag, b.Tag)) })
	for len(tags) > 0 {
		first, n := tags[0], len(tags)
		if i := slices.IndexFunc(tags, func(t datedTag) bool { return t.built.After(first.built) }); i >= 0 && allKnown {
			n = i
		}
		group := dateGroup{interchangeable: first.Digest != ""}
		for _, t := range tags[:n] {
			group.tags, group.interchangeable = append(group.tags, t.Tag), group.interchangeable && t.Digest == first.Digest
		}
		groups, tags = append(groups, group), tags[n:]
	}
	return groups
}
