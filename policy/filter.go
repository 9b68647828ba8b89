package policy

import (
	"strings"

	"skeg.dev/skeg/image"
)

// refusal is why a tag is no candidate. Each is a constant, so that refusing
// allocates nothing.
type refusal string

const (
	accepted        refusal = ""
	refuseNoTag     refusal = "the image has a digest and no tag"
	refuseFixedTag  refusal = "the policy keeps the current tag"
	refuseInvalid   refusal = "not a valid tag"
	refuseArtifact  refusal = "a signature or other artifact"
	refuseIgnored   refusal = "matches ignore-tags"
	refuseNoMatch   refusal = "does not match the pattern"
	refuseNoVersion refusal = "not a version"
	refuseLower     refusal = "lower than the current tag"
	refuseEqual     refusal = "ranks the same as the current tag"
	refuseDate      refusal = "looks like a date or a hash"
	refuseShort     refusal = "has fewer numbers than the current tag"
	refuseBare      refusal = "a bare number beside dotted versions"
	refuseSuffix    refusal = "has another suffix than the current tag"
	refuseUnstable  refusal = "not a stable version"
	refuseMajor     refusal = "a new major version"
	refuseMinor     refusal = "a new minor version"
	refuseRange     refusal = "outside the range"
	refuseUnvouched refusal = "not named by an authenticated webhook"
)

// ranked is a tag with what it is compared by: a version, or a pattern's key.
type ranked struct {
	tag     string
	key     string
	version version
}

// filter judges tags against one current tag.
type filter struct {
	rule    Rule
	current ranked
	// ordered is false if the current tag has no place in the rule's order.
	ordered bool
	// From a tag that is no version: the suffix to look for, and whether the
	// repository has dotted versions with it.
	suffix string
	dotted bool
}

func (r Rule) newFilter(current string, tags []string) filter {
	f := filter{rule: r, current: ranked{tag: current}}
	if r.isPattern() {
		f.current.key, f.ordered = r.match(current)
		return f
	}
	if f.current.version, f.ordered = parseVersion(current); !f.ordered && r.ChoosesTags() && r.kind != kindForce {
		f.suffix = namedVariant(current, tags)
		for _, tag := range tags {
			v, _ := parseVersion(tag)
			f.dotted = f.dotted || v.count > 1 && f.wantsSuffix(v.suffix) && v.width() < dateWidth
		}
	}
	return f
}

// namedVariant finds the suffix that a tag such as "alpine" or "stable-alpine"
// stands for, so that leaving it does not change the image's base as well.
func namedVariant(current string, tags []string) string {
	longest := ""
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		name, dashed := strings.CutPrefix(v.suffix, "-")
		if !dashed || len(v.suffix) <= len(longest) || name == "latest" {
			continue
		}
		if _, _, preRelease := cutPreRelease(v.suffix); !preRelease && (current == name || strings.HasSuffix(current, v.suffix)) {
			longest = v.suffix
		}
	}
	return longest
}

func (f *filter) judge(tag string) (ranked, refusal) {
	entry := ranked{tag: tag}
	var why refusal
	switch {
	case f.current.tag == "":
		return entry, refuseNoTag
	case isArtifact(tag):
		return entry, refuseArtifact
	case !f.rule.ChoosesTags():
		return entry, refuseFixedTag
	case f.rule.isPattern():
		entry.key, why = f.judgeByPattern(tag)
	default:
		entry.version, why = f.judgeAsVersion(tag)
	}
	if why == accepted {
		why = f.rule.screen(tag)
	}
	return entry, why
}

// screen refuses what nothing can make a candidate.
func (r Rule) screen(tag string) refusal {
	if !image.ValidTag(tag) { // Nothing else that a registry lists may reach a pod spec.
		return refuseInvalid
	}
	if isArtifact(tag) {
		return refuseArtifact
	}
	for _, g := range r.ignore {
		if g.matches(tag) {
			return refuseIgnored
		}
	}
	return accepted
}

func (f *filter) judgeByPattern(tag string) (string, refusal) {
	key, ok := f.rule.match(tag)
	if !ok {
		return "", refuseNoMatch
	}
	if f.ordered {
		return key, mustRise(compareNatural(key, f.current.key))
	}
	if order, related := f.rule.compareOutsider(tag, f.current.tag); related {
		return key, mustRise(order)
	}
	return key, accepted
}

func mustRise(order int) refusal {
	switch {
	case order < 0:
		return refuseLower
	case order == 0:
		return refuseEqual
	}
	return accepted
}

func (f *filter) judgeAsVersion(tag string) (version, refusal) {
	v, ok := parseVersion(tag)
	var why refusal
	switch {
	case f.rule.kind == kindForce && (!ok || !f.ordered):
		why = refuseUnvouched
	case !ok:
		why = refuseNoVersion
	case f.ordered:
		why = f.judgeStep(v)
	default:
		why = f.judgeFirstVersion(v)
	}
	if why == accepted && f.rule.kind == kindSemver && !f.rule.inRange(v) {
		why = refuseRange
	}
	return v, why
}

// judgeStep judges the move from the current version to another.
func (f *filter) judgeStep(v version) refusal {
	const dateGap = 3
	current := f.current.version
	order, place := v.compareNumbers(current)
	switch {
	case order < 0:
		return refuseLower
	case v.width() >= current.width()+dateGap:
		return refuseDate
	case f.rule.suffix == suffixSame && v.suffix != current.suffix,
		f.rule.suffix == suffixVariant && !sameVariant(v.suffix, current.suffix):
		return refuseSuffix
	case v.count < current.count:
		return refuseShort
	case order == 0:
		return mustRise(compareSuffixes(v.suffix, current.suffix))
	case place == 0 && (f.rule.kind == kindPatch || f.rule.kind == kindMinor):
		return refuseMajor
	case place == 1 && f.rule.kind == kindPatch:
		return refuseMinor
	}
	return accepted
}

// dateWidth is the length of 260101. A year, as in 2026.1.0, is shorter.
const dateWidth = 6

// judgeFirstVersion judges the move from a tag that is no version.
func (f *filter) judgeFirstVersion(v version) refusal {
	switch {
	case v.suffix != "" && f.suffix == "":
		return refuseUnstable
	case !f.wantsSuffix(v.suffix):
		return refuseSuffix
	case v.width() >= dateWidth:
		return refuseDate
	case v.count == 1 && f.dotted:
		return refuseBare
	}
	return accepted
}

func (f *filter) wantsSuffix(suffix string) bool {
	return suffix == f.suffix || f.rule.suffix != suffixSame && sameVariant(suffix, f.suffix)
}
