package policy

import (
	"slices"
	"strings"
)

const latest = "latest"

// unversionedFilter says which versions may follow a tag that is no version.
type unversionedFilter struct {
	// allowed is false for a word such as "stable" or "lts-alpine". It names a
	// release line, and no list of tags tells which versions belong to that.
	allowed bool
	// suffix is the variant that the tag names, if any.
	suffix string
	// hasDottedVersions is true if the repository has dotted versions with that suffix.
	hasDottedVersions bool
}

func (r Rule) newUnversionedFilter(current string, tags []string) unversionedFilter {
	var s unversionedFilter
	switch variant := strings.TrimPrefix(current, latest+"-"); {
	case current == latest:
		s.allowed = true
	case hasVariant(tags, variant) && (r.kind == kindAll || !namesReleaseLine(variant)):
		s.allowed, s.suffix = true, "-"+variant
	case r.kind == kindAll:
		s.allowed, s.suffix = true, longestVariant(tags, current)
	default:
		return s
	}
	for _, tag := range tags {
		v, _ := parseUnprefixed(tag)
		s.hasDottedVersions = s.hasDottedVersions || v.count > 1 && s.check(v) == accepted
	}
	return s
}

// isReleaseLineWord reports whether publishers commonly use the word for a release line or a branch.
func isReleaseLineWord(word string) bool {
	switch word {
	case latest, "stable", "oldstable", "unstable", "lts", "mainline", "current", "release", "production", "prod",
		"main", "master", "trunk", "head", "develop", "devel", "edge", "nightly", "weekly", "canary", "next",
		"testing", "staging", "rolling", "experimental":
		return true
	}
	return false
}

// namesReleaseLine reports whether any word of a tag names a release line, as in lts-alpine.
// A listed 1.0.0-stable does not show that the line still ends at 1.0.0.
func namesReleaseLine(tag string) bool {
	return slices.ContainsFunc(strings.Split(tag, "-"), isReleaseLineWord)
}

// endsInVariant reports whether the numbers after a prefix are known to be part of a
// variant, as those of kafka-3.7.0 and arm64-kafka-3.7.0 are beside 1.2.3-kafka-3.7.0.
func endsInVariant(tags []string, tag, prefix string) bool {
	for i := range len(prefix) {
		if (i == 0 || tag[i-1] == '-') && hasVariant(tags, tag[i:]) {
			return true
		}
	}
	return false
}

// hasVariant reports whether some release has exactly this name as its suffix.
func hasVariant(tags []string, name string) bool {
	for _, tag := range tags {
		if name != "" && strings.HasSuffix(tag, name) && variantOf(tag) == name {
			return true
		}
	}
	return false
}

// longestVariant finds the suffix that a tag such as "stable-alpine" ends in, so
// that leaving its release line does not change the image's base as well.
func longestVariant(tags []string, current string) string {
	for i := range len(current) {
		if current[i] == '-' && hasVariant(tags, current[i+1:]) {
			return current[i:]
		}
	}
	return ""
}

// variantOf returns "alpine" for 1.2.3-alpine, and nothing for a pre-release.
func variantOf(tag string) string {
	v, _ := parseUnprefixed(tag)
	name, dashed := strings.CutPrefix(v.suffix, "-")
	if _, _, preRelease := cutPreRelease(v.suffix); !dashed || preRelease || name == latest {
		return ""
	}
	return name
}

func (s unversionedFilter) check(v version) rejection {
	switch {
	case !s.allowed:
		return rejectReleaseLine
	case v.prefix != "":
		return rejectPrefix
	case v.fix != "", v.suffix != "" && s.suffix == "":
		return rejectUnstable
	case v.suffix != s.suffix:
		return rejectSuffix
	case v.width() >= dateWidth:
		return rejectDate
	case v.count == 1 && s.hasDottedVersions:
		return rejectBareNumber
	}
	return accepted
}
