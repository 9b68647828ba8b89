package policy

import (
	"slices"

	"skeg.dev/skeg/image"
)

// rejection is why a tag is no candidate. Each is a constant, so that refusing
// allocates nothing.
type rejection string

const (
	accepted            rejection = ""
	rejectNoTag         rejection = "the image has a digest and no tag"
	rejectFixedTag      rejection = "the policy keeps the current tag"
	rejectInvalid       rejection = "not a valid tag"
	rejectArtifact      rejection = "a signature or other artifact"
	rejectIgnored       rejection = "matches ignore-tags"
	rejectNotAllowed    rejection = "not among allow-tags"
	rejectNotNew        rejection = "not known to be pushed after the current tag"
	rejectNoMatch       rejection = "does not match the pattern"
	rejectNoVersion     rejection = "not a version"
	rejectLower         rejection = "lower than the current tag"
	rejectEqual         rejection = "ranks the same as the current tag"
	rejectDate          rejection = "looks like a date or a hash"
	rejectShort         rejection = "has fewer numbers than the current tag"
	rejectBareNumber    rejection = "a bare number beside dotted versions"
	rejectSuffix        rejection = "has another suffix than the current tag"
	rejectPrefix        rejection = "has another prefix than the current tag"
	rejectOlderAlpine   rejection = "built on an older Alpine than the current tag"
	rejectFloating      rejection = "a short name for a longer version"
	rejectBelowFloating rejection = "may be lower than the version that the current tag points to"
	rejectNoMinor       rejection = "the current tag names no minor version to keep"
	rejectReleaseLine   rejection = "may be of another release line than the current tag"
	rejectUnstable      rejection = "not a stable version"
	rejectMajor         rejection = "a new major version"
	rejectMinor         rejection = "a new minor version"
	rejectRange         rejection = "outside the range"
	rejectNoWebhook     rejection = "not named by an authenticated webhook"
)

// parsedTag is a tag with what it is compared by: a version, or a pattern's key.
type parsedTag struct {
	tag     string
	key     string
	version version
}

// filter judges tags against one current tag.
type filter struct {
	rule    Rule
	current parsedTag
	// ordered is false if the current tag has no place in the rule's order.
	ordered bool
	// unversioned is for a current tag that is no version.
	unversioned unversionedFilter
	// floatingMax is the highest listed version that a short current tag may serve, if there is any.
	floatingMax version
	// hasRuntimeNumber is true if the number straight after the current version is a runtime's, and no build counter.
	hasRuntimeNumber bool
	// floatingNumbers has the numbers that listed versions begin with, where a candidate may be shorter than the current tag.
	floatingNumbers map[string]bool
}

func (r Rule) newFilter(current string, tags []string) filter {
	f := filter{rule: r, current: parsedTag{tag: current}}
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
		f.current.version, f.hasRuntimeNumber = v, hasRuntimeNumber(v, tags)
		f.floatingMax, f.floatingNumbers = f.findFloatingMax(tags), f.findFloatingNumbers(tags)
	case r.kind != kindForce:
		f.unversioned = r.newUnversionedFilter(current, tags)
	}
	return f
}

func (f *filter) check(tag string) (parsedTag, rejection) {
	entry := parsedTag{tag: tag}
	var why rejection
	switch {
	case f.current.tag == "":
		return entry, rejectNoTag
	case IsArtifact(tag):
		return entry, rejectArtifact
	case !f.rule.ChoosesTags():
		return entry, rejectFixedTag
	case f.rule.isPattern():
		entry.key, why = f.checkPattern(tag)
	default:
		entry.version, why = f.checkVersion(tag)
	}
	if why == accepted {
		why = f.rule.checkExcluded(tag)
	}
	return entry, why
}

// checkExcluded rejects a tag that can never be a candidate, even if a webhook names it.
func (r Rule) checkExcluded(tag string) rejection {
	if !image.ValidTag(tag) { // Nothing else that a registry lists may reach a pod spec.
		return rejectInvalid
	}
	if IsArtifact(tag) {
		return rejectArtifact
	}
	if !r.Allows(tag) {
		return rejectNotAllowed
	}
	for _, g := range r.ignore {
		if g.matches(tag) {
			return rejectIgnored
		}
	}
	return accepted
}

// Allows reports whether allow-tags lets the rule deploy a tag. It is true if that is not set.
func (r Rule) Allows(tag string) bool {
	return len(r.allow) == 0 || slices.ContainsFunc(r.allow, func(g glob) bool { return g.matches(tag) })
}

func (f *filter) checkPattern(tag string) (string, rejection) {
	key, ok := f.rule.match(tag)
	if !ok {
		return "", rejectNoMatch
	}
	if f.rule.kind == kindNewest {
		if f.rule.Lower(f.current.tag, tag) {
			return key, accepted
		}
		return key, rejectNotNew
	}
	if f.ordered {
		return key, requireHigher(compareNatural(key, f.current.key))
	}
	if order, related := f.rule.compareUnmatched(tag, f.current.tag); related {
		return key, requireHigher(order)
	}
	return key, accepted
}

func requireHigher(order int) rejection {
	switch {
	case order < 0:
		return rejectLower
	case order == 0:
		return rejectEqual
	}
	return accepted
}

func (f *filter) checkVersion(tag string) (version, rejection) {
	v, ok := parseVersion(tag)
	var why rejection
	switch {
	case f.needsWebhook(), f.rule.kind == kindForce && !ok:
		why = rejectNoWebhook
	case !ok:
		why = rejectNoVersion
	case f.ordered:
		why = f.checkUpgrade(v)
	default:
		why = f.unversioned.check(v)
	}
	if why == accepted && f.rule.kind == kindSemver && !f.rule.inRange(v) {
		why = rejectRange
	}
	return v, why
}

// needsWebhook reports whether force follows the current tag until a webhook names another.
// Force has no version limit, and in a tag such as cuda-12.1.0 the numbers may be a runtime's version, not the image's.
func (f *filter) needsWebhook() bool {
	hasOtherPrefixThanV := f.current.version.prefix != "" && !f.current.hasV()
	return f.rule.kind == kindForce && (!f.ordered || hasOtherPrefixThanV)
}

// checkUpgrade judges the move from the current version to another.
func (f *filter) checkUpgrade(v version) rejection {
	current := f.current.version
	order, place := v.compareNumbers(current)
	switch {
	case order < 0:
		return rejectLower
	case f.looksLikeDate(v):
		return rejectDate
	}
	if why := f.checkFlavour(v); why != accepted {
		return why
	}
	if why := f.checkLength(v); why != accepted {
		return why
	}
	if order > 0 {
		return f.rule.checkLevel(place)
	}
	// Some publishers build 1.2.3-hotfix.1 before 1.2.3, so a release never moves to its own fix.
	if v.fix != "" && current.fix == "" {
		return rejectEqual
	}
	return requireHigher(v.compare(current))
}

func (f *filter) looksLikeDate(v version) bool {
	const dateGap = 3
	return v.width() >= f.current.version.width()+dateGap
}

// checkLevel judges a rise of the number at this place, counted from zero.
func (r Rule) checkLevel(place int) rejection {
	switch {
	case place == 0 && (r.kind == kindPatch || r.kind == kindMinor):
		return rejectMajor
	case place == 1 && r.kind == kindPatch:
		return rejectMinor
	}
	return accepted
}

// checkFlavour applies match-pre-release.
func (f *filter) checkFlavour(v version) rejection {
	current := f.current.version
	dropsPrefix := f.rule.suffix == suffixAny && v.prefix == ""
	switch {
	case v.prefix != current.prefix && !dropsPrefix:
		return rejectPrefix
	case f.rule.suffix == suffixAny, v.fix == current.fix && v.suffix == current.suffix:
		return accepted
	case f.rule.suffix == suffixSame, v.fix != "" && current.fix == "":
		return rejectSuffix
	case f.hasRuntimeNumber && v.bareNumber() != current.bareNumber():
		return rejectSuffix
	}
	return current.checkSuffixChange(v)
}
