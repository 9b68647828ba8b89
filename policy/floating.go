package policy

import "strings"

// Publishers move a short tag such as 8 or 8.4 to each new release that begins
// with its numbers. Such a tag floats: it is not version 8.0.0.

// fullCount is how many numbers name one release under SemVer.
const fullCount = 3

// dateWidth is the length of 260101. A year, as in 2026.1.0, is shorter.
const dateWidth = 6

// mayFloat is false for a tag that names one build or one day.
func (v version) mayFloat() bool { return !v.namesBuild() && v.width() < dateWidth }

// lacksMinor reports whether patch cannot know which minor version to keep.
func (f *filter) lacksMinor() bool {
	return f.rule.kind == kindPatch && f.current.version.count == 1 && f.current.version.width() < dateWidth
}

// findCeiling returns the highest release that the current tag may serve. It heeds
// neither ignore-tags nor a range, because the publisher does not. Any suffix counts,
// because 9-slim may serve a release that is listed only as 9.14.1-slim-bookworm.
func (f *filter) findCeiling(tags []string) version {
	var ceiling version
	current := f.current.version
	if !current.mayFloat() {
		return ceiling
	}
	for _, tag := range tags {
		// This spares nearly every tag the parsing.
		if strings.Count(tag, ".") < current.count || !strings.Contains(tag, current.numbers) {
			continue
		}
		v, _ := parseVersion(tag)
		otherProduct := v.prefix != current.prefix && v.prefix != ""
		unreleased := v.isPreRelease() && !current.isPreRelease()
		if !v.extends(current) || otherProduct || unreleased {
			continue
		}
		if order, _ := v.compareNumbers(ceiling); order > 0 {
			ceiling = v
		}
	}
	return ceiling
}

func (f *filter) belowCeiling(v version) bool {
	if f.ceiling.count == 0 {
		return false
	}
	order, _ := v.compareNumbers(f.ceiling)
	return order < 0
}

// findExtended returns the numbers that longer tags of the flavour begin with, which are those that float.
func (f *filter) findExtended(tags []string) map[string]bool {
	if f.current.version.count <= fullCount {
		return nil
	}
	extended := map[string]bool{}
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		if order, _ := v.compareNumbers(f.current.version); order <= 0 || f.judgeFlavour(v) != accepted {
			continue
		}
		for numbers, count := v.numbers, v.count; count > fullCount; count-- {
			numbers = numbers[:strings.LastIndexByte(numbers, '.')]
			extended[numbers] = true
		}
	}
	return extended
}

// judgeLength refuses a move to a tag that floats, and one from such a tag that may go down.
func (f *filter) judgeLength(v version) refusal {
	shorter := v.count < f.current.version.count
	rebuild := v.count == f.current.version.count && !f.current.version.mayFloat()
	switch {
	case shorter && v.count < fullCount:
		return refuseShort
	case shorter && f.extended[v.numbers] && v.mayFloat():
		return refuseFloating
	case f.lacksMinor() && !rebuild:
		return refuseNoMinor
	case f.belowCeiling(v):
		return refuseServed
	}
	return accepted
}
