package policy

import "fmt"

// unclearReason explains a choice with no candidate that is not simply up to date. It is empty for one that is.
func (f *filter) unclearReason(tags []string) string {
	current := f.current.tag
	switch {
	case f.rule.isPattern(), f.unversioned.allowed:
		return ""
	case !f.ordered:
		return current + " is no version and may name a release line: " +
			"use policy digest to follow it, or glob: or regexp: to order tags like it"
	}
	other, floats := f.findOtherFlavour(tags)
	switch {
	case other != "":
		return fmt.Sprintf("tags of the form of %s have stopped getting releases, while others go on to %s: "+
			"change the tag by hand if one of those will do", current, other)
	case !floats || f.rule.FollowsDigest():
		return ""
	case f.lacksMinor() && !f.current.version.mayFloat():
		return current + " names no minor version for policy patch to keep: use policy minor, or set a full version"
	case f.lacksMinor():
		return current + " is a floating tag, and names no minor version for policy patch to keep: " + floatingAdvice
	}
	return fmt.Sprintf("%s is a floating tag, and policy %s allows no tag that is sure to be above the version that it points to: %s",
		current, f.rule.text, floatingAdvice)
}

const floatingAdvice = "use policy digest to follow it, or set a full version"

// findOtherFlavour returns the highest release that only its flavour keeps from being
// a candidate, unless the current flavour has got as far. It also reports whether the current tag floats.
func (f *filter) findOtherFlavour(tags []string) (other string, floats bool) {
	current := f.current.version
	short := current.count < semverParts && current.mayFloat() || f.lacksMinor()
	ownHighest, otherHighest := current, parsedTag{}
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		order, place := v.compareNumbers(current)
		switch {
		case order < 0, v.prefix != current.prefix:
		case short && v.extends(current):
			floats = true
		case order == 0, !f.isNextRelease(v, place):
		case f.checkFlavour(v) == accepted:
			if v.compare(ownHighest) > 0 {
				ownHighest = v
			}
		case f.rule.checkExcluded(tag) == accepted:
			otherHighest = f.better(otherHighest, parsedTag{tag: tag, version: v})
		}
	}
	if order, _ := otherHighest.version.compareNumbers(ownHighest); order <= 0 {
		return "", floats
	}
	return otherHighest.tag, floats
}

// better returns the better of two tags. The first may be zero, which loses.
func (f *filter) better(best, entry parsedTag) parsedTag {
	if best.tag == "" || f.compareBestFirst(entry, best) < 0 {
		return entry
	}
	return best
}

// isNextRelease reports whether the policy would take a version that is higher at this place, but for its flavour.
func (f *filter) isNextRelease(v version, place int) bool {
	if f.rule.checkLevel(place) != accepted || f.looksLikeDate(v) || v.isPreRelease() {
		return false
	}
	inRange := f.rule.kind != kindSemver || f.rule.inRange(v)
	return inRange && v.count >= min(semverParts, f.current.version.count)
}

// similarTagNote names the highest tag that differs from the current one only by a higher number in
// its suffix. The names do not tell whether that is a new build, as -vendor2 is, or another flavour, as -pg17 is.
func (f *filter) similarTagNote(tags []string) string {
	current := f.current.version
	if current.suffix == "" {
		return ""
	}
	var highest parsedTag
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		sameRelease := v.prefix == current.prefix && v.numbers == current.numbers
		if !sameRelease || !differOnlyInNumbers(v.suffix, current.suffix) || v.compare(current) <= 0 {
			continue
		}
		if f.checkFlavour(v) != rejectSuffix || f.rule.checkExcluded(tag) != accepted {
			continue
		}
		highest = f.better(highest, parsedTag{tag: tag, version: v})
	}
	if highest.tag == "" {
		return ""
	}
	return "; " + highest.tag + " may be another flavour: to take it, change the tag by hand or use a glob: or regexp: policy"
}
