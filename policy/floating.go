package policy

import "strings"

// Publishers move a short tag such as 8 or 8.4 to each new release that begins
// with its numbers. Such a tag floats: it is not version 8.0.0.

// semverParts is how many numbers name one release under SemVer.
const semverParts = 3

// dateWidth is the length of 260101. A year, as in 2026.1.0, is shorter.
const dateWidth = 6

// mayFloat is false for a tag that names one build or one day.
func (v version) mayFloat() bool { return !v.hasBuildCounter() && v.width() < dateWidth }

// lacksMinor reports whether patch cannot know which minor version to keep.
func (f *filter) lacksMinor() bool {
	return f.rule.kind == kindPatch && f.current.version.count == 1 && f.current.version.width() < dateWidth
}

// findFloatingMax returns the highest release that the current tag may serve. It applies
// neither ignore-tags nor a range, because the publisher does not. Any suffix counts,
// because 9-slim may serve a release that is listed only as 9.14.1-slim-bookworm.
func (f *filter) findFloatingMax(tags []string) version {
	var highest version
	current := f.current.version
	if !current.mayFloat() {
		return highest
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
		if order, _ := v.compareNumbers(highest); order > 0 {
			highest = v
		}
	}
	return highest
}

func (f *filter) belowFloatingMax(v version) bool {
	if f.floatingMax.count == 0 {
		return false
	}
	order, _ := v.compareNumbers(f.floatingMax)
	return order < 0
}

// findFloatingNumbers returns the numbers that longer tags of the flavour begin with, which are those that float.
func (f *filter) findFloatingNumbers(tags []string) map[string]bool {
	if f.current.version.count <= semverParts {
		return nil
	}
	floating := map[string]bool{}
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		if order, _ := v.compareNumbers(f.current.version); order <= 0 || f.checkFlavour(v) != accepted {
			continue
		}
		for numbers, count := v.numbers, v.count; count > semverParts; count-- {
			numbers = numbers[:strings.LastIndexByte(numbers, '.')]
			floating[numbers] = true
		}
	}
	return floating
}

// checkLength refuses a move to a tag that floats, and one from such a tag that may go down.
func (f *filter) checkLength(v version) rejection {
	shorter := v.count < f.current.version.count
	rebuild := v.count == f.current.version.count && !f.current.version.mayFloat()
	switch {
	case shorter && v.count < semverParts:
		return rejectShort
	case shorter && f.floatingNumbers[v.numbers] && v.mayFloat():
		return rejectFloating
	case f.lacksMinor() && !rebuild:
		return rejectNoMinor
	case f.belowFloatingMax(v):
		return rejectBelowFloating
	}
	return accepted
}
