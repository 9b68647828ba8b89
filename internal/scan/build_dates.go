package scan

import (
	"cmp"
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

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
		switch t, runnable, err := s.dateOf(ctx, tag); {
		case err != nil:
			return nil, err
		case runnable:
			dated = append(dated, t)
		default:
			// A tag with no image has no build date. It goes first, so that the others can still be put in order.
			groups = append(groups, dateGroup{tags: []string{tag}})
		}
	}
	return append(groups, groupByDate(dated)...), nil
}

// dateOf reads a tag's build date. Runnable is false if the tag is known to hold no image for the workload's nodes.
func (s *search) dateOf(ctx context.Context, tag string) (dated datedTag, runnable bool, err error) {
	digest, err := s.digest(ctx, tag)
	var manifest image.Manifest
	if digest != "" {
		manifest, err = s.manifest(ctx, digest)
	}
	return datedTag{update.Version{Tag: tag, Digest: digest}, created(manifest)}, manifest.Digest == "" || len(manifest.Builds) > 0, err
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
