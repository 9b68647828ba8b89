package policy

import "skeg.dev/skeg/image"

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
	refusePrefix    refusal = "has another prefix than the current tag"
	refuseAlpine    refusal = "built on an older Alpine than the current tag"
	refuseFloating  refusal = "a short name for a longer version"
	refuseServed    refusal = "may be lower than what the current tag serves"
	refuseNoMinor   refusal = "the current tag names no minor version to keep"
	refuseLine      refusal = "may be of another release line than the current tag"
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
	// start is for a current tag that is no version.
	start start
	// ceiling is the highest listed version that a short current tag may serve, if there is any.
	ceiling version
	// keepsNumber is true if the number straight after the current version is a runtime's, and no build counter.
	keepsNumber bool
	// extended has the numbers that listed versions begin with, where a candidate may be shorter than the current tag.
	extended map[string]bool
}

func (r Rule) newFilter(current string, tags []string) filter {
	f := filter{rule: r, current: ranked{tag: current}}
	if !r.ChoosesTags() {
		return f
	}
	if r.isPattern() {
		f.current.key, f.ordered = r.match(current)
		return f
	}
	v, isVersion := parseVersion(current)
	f.ordered = isVersion && !endsInVariant(tags, current, v.prefix)
	switch {
	case f.ordered:
		f.current.version, f.keepsNumber = v, hasRuntimeNumber(v, tags)
		f.ceiling, f.extended = f.findCeiling(tags), f.findExtended(tags)
	case r.kind != kindForce:
		f.start = r.findStart(current, tags)
	}
	return f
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
	case f.needsWebhook(), f.rule.kind == kindForce && !ok:
		why = refuseUnvouched
	case !ok:
		why = refuseNoVersion
	case f.ordered:
		why = f.judgeStep(v)
	default:
		why = f.start.judge(v)
	}
	if why == accepted && f.rule.kind == kindSemver && !f.rule.inRange(v) {
		why = refuseRange
	}
	return v, why
}

// needsWebhook reports whether force follows the current tag until a webhook names another.
// Force has no limit, and the numbers in a tag such as cuda-12.1.0 may be a runtime's.
func (f *filter) needsWebhook() bool {
	unmarked := f.current.version.prefix != "" && !f.current.hasV()
	return f.rule.kind == kindForce && (!f.ordered || unmarked)
}

// judgeStep judges the move from the current version to another.
func (f *filter) judgeStep(v version) refusal {
	current := f.current.version
	order, place := v.compareNumbers(current)
	switch {
	case order < 0:
		return refuseLower
	case f.looksLikeDate(v):
		return refuseDate
	}
	if why := f.judgeFlavour(v); why != accepted {
		return why
	}
	if why := f.judgeLength(v); why != accepted {
		return why
	}
	if order > 0 {
		return f.rule.judgeLevel(place)
	}
	// Some publishers build 1.2.3-hotfix.1 before 1.2.3, so a release never moves to its own fix.
	if v.fix != "" && current.fix == "" {
		return refuseEqual
	}
	return mustRise(v.compare(current))
}

func (f *filter) looksLikeDate(v version) bool {
	const dateGap = 3
	return v.width() >= f.current.version.width()+dateGap
}

// judgeLevel judges a rise of the number at this place, counted from zero.
func (r Rule) judgeLevel(place int) refusal {
	switch {
	case place == 0 && (r.kind == kindPatch || r.kind == kindMinor):
		return refuseMajor
	case place == 1 && r.kind == kindPatch:
		return refuseMinor
	}
	return accepted
}

// judgeFlavour applies match-pre-release.
func (f *filter) judgeFlavour(v version) refusal {
	current := f.current.version
	dropsPrefix := f.rule.suffix == suffixAny && v.prefix == ""
	switch {
	case v.prefix != current.prefix && !dropsPrefix:
		return refusePrefix
	case f.rule.suffix == suffixAny, v.fix == current.fix && v.suffix == current.suffix:
		return accepted
	case f.rule.suffix == suffixSame, v.fix != "" && current.fix == "":
		return refuseSuffix
	case f.keepsNumber && v.bareNumber() != current.bareNumber():
		return refuseSuffix
	}
	return current.leadsTo(v)
}
