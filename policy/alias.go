package policy

import (
	"cmp"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
)

// An image often has several tags. Their digests show whether a candidate is really a downgrade or a pre-release.
// The methods here name the tags whose digests are worth comparing before a move.

// HigherVersions is for a current tag that is no version, such as latest. It returns the
// tags of any flavour that are above the candidate, likeliest first. If the current tag serves
// one of those, the candidate is a downgrade. The result ok is false for any other current tag.
func (r Rule) HigherVersions(current, candidate string, tags []string) (higher []string, ok bool) {
	f := r.newFilter(current, tags)
	if !f.unversioned.allowed {
		return nil, false
	}
	to, _ := parseVersion(candidate)
	var entries []parsedTag
	for _, tag := range tags {
		v, _ := parseUnprefixed(tag)
		order, _ := v.compareNumbers(to)
		if order > 0 && v.width() < dateWidth && image.ValidTag(tag) {
			entries = append(entries, parsedTag{tag: tag, version: v})
		}
	}
	// A tag most likely serves the highest release that has the words of its variant, and few others.
	priority := func(v version) int {
		switch {
		case !hasEveryWord(v.suffix, to.suffix):
			return 2
		case v.isPreRelease():
			return 1
		}
		return 0
	}
	slices.SortFunc(entries, func(a, b parsedTag) int {
		lower, _ := b.version.compareNumbers(a.version)
		return cmp.Or(priority(a.version)-priority(b.version), lower, compareWordCounts(a, b), strings.Compare(a.tag, b.tag))
	})
	return tagsOf(entries), true
}

// PreReleasesOf returns the pre-releases that a short candidate may be another name for, as
// 6.0 may be for 6.0-alpha2, likeliest first. A full version has none, because a project may
// release its last candidate unchanged. Nor are there any where pre-releases are wanted.
func (r Rule) PreReleasesOf(current, candidate string, tags []string) []string {
	from, _ := parseVersion(current)
	to, isVersion := parseVersion(candidate)
	wanted := r.suffix == suffixAny || from.isPreRelease() || to.isPreRelease()
	if r.isPattern() || !isVersion || to.count >= semverParts || wanted {
		return nil
	}
	var entries []parsedTag
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		order, _ := v.compareNumbers(to)
		sameRelease := v.prefix == to.prefix && (order == 0 || v.extends(to))
		if sameRelease && v.isPreRelease() && hasEveryWord(v.suffix, to.suffix) && image.ValidTag(tag) {
			entries = append(entries, parsedTag{tag: tag, version: v})
		}
	}
	// Fewer words mean a flavour that is closer to the candidate's.
	slices.SortFunc(entries, func(a, b parsedTag) int {
		return cmp.Or(compareWordCounts(a, b), b.version.compare(a.version), strings.Compare(a.tag, b.tag))
	})
	return tagsOf(entries)
}

func hasEveryWord(suffix, words string) bool {
	for word := range strings.SplitSeq(words, "-") {
		if !strings.Contains(suffix, word) {
			return false
		}
	}
	return true
}

func compareWordCounts(a, b parsedTag) int {
	return strings.Count(a.tag, "-") - strings.Count(b.tag, "-")
}
