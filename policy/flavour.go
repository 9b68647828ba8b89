package policy

import "strings"

// A tag's flavour is all that is not its version: the prefix, and the suffix
// with every number in it, since -pg16 and -pg17 are different products. Only the
// numbers that this file knows to count builds may change within a flavour.

// checkSuffixChange judges whether the suffix of next keeps the flavour of v.
func (v version) checkSuffixChange(next version) rejection {
	if !differOnlyInNumbers(v.suffix, next.suffix) {
		return rejectSuffix
	}
	why := accepted
	a, b := v.firstSuffixNumber(), next.firstSuffixNumber()
	for ; a.digits != ""; a, b = a.next(), b.next() {
		switch {
		case a.digits == b.digits:
		case a.mayNameOSRelease() && b.mayNameOSRelease():
			return rejectSuffix
		case a.isBuildCounter() && b.isBuildCounter():
		case !sameAlpineMajor(a, b):
			return rejectSuffix
		case compareNatural(b.digits, a.digits) < 0:
			why = rejectOlderAlpine
		}
	}
	return why
}

// differOnlyInNumbers reports whether two suffixes are equal once their numbers are taken out.
func differOnlyInNumbers(a, b string) bool {
	for a != "" && b != "" {
		endA, _ := scanNumbers(a)
		endB, _ := scanNumbers(b)
		switch {
		case endA > 0 && endB > 0:
			a, b = a[endA:], b[endB:]
		case a[0] == b[0]:
			a, b = a[1:], b[1:]
		default:
			return false
		}
	}
	return a == b
}

// hasBuildCounter reports whether the suffix has a build counter, which ties the tag to one image.
func (v version) hasBuildCounter() bool {
	for n := v.firstSuffixNumber(); n.digits != ""; n = n.next() {
		if n.isBuildCounter() {
			return true
		}
	}
	return v.fix != ""
}

// suffixNumber is a number in a suffix, or several with dots between. Past the last one, digits is empty.
type suffixNumber struct {
	suffix string
	// digits is suffix[start:end].
	digits     string
	start, end int
	// afterYear is true if the version is one long number, as in 2024-10-01.
	afterYear bool
}

func (v version) firstSuffixNumber() suffixNumber {
	const yearWidth = 4
	return suffixNumber{suffix: v.suffix, afterYear: v.count == 1 && v.width() >= yearWidth}.next()
}

func (n suffixNumber) next() suffixNumber {
	n.start = n.end + prefixLen(n.suffix[n.end:], func(c byte) bool { return !isDigit(c) })
	length, _ := scanNumbers(n.suffix[n.start:])
	n.end = n.start + length
	n.digits = n.suffix[n.start:n.end]
	return n
}

// label returns the word that the number belongs to: "rc" for -rc1, -rc.1 and -rc-1.
func (n suffixNumber) label() string {
	before := n.suffix[:n.start]
	if before != "" && isSeparator(before[len(before)-1]) {
		before = before[:len(before)-1]
	}
	return before[strings.LastIndexAny(before, "-_.")+1:]
}

// isBuildCounter reports whether the number is known to rise from one build of a flavour to the next.
func (n suffixNumber) isBuildCounter() bool {
	before, after := n.suffix[:n.start], n.suffix[n.end:]
	dotted := strings.Contains(n.digits, ".")
	switch {
	case n.inTimestamp():
		return true
	case after != "" && !isSeparator(after[0]):
		return false // It is part of a word or a hash, as in -32bit.
	case before == "-", before == "_":
		// Dotted numbers are the version of a second product, as in 16-3.4, unless they end in a time.
		return !dotted || len(n.digits)-strings.LastIndexByte(n.digits, '.') > dateWidth
	}
	label := n.label()
	if _, rest, preRelease := cutPreRelease(label); preRelease && rest == "" {
		return true
	}
	if !dotted && isAmbiguousLabel(label) {
		// These count builds in 8u402, 3.14.0a1 and -p1, but name a flavour in -u2204, -a100 and -p310.
		const maxPatchLevel = "19"
		return before == label || label == "p" && strings.HasSuffix(before, label) && compareDigits(n.digits, maxPatchLevel) <= 0
	}
	// One letter needs its number right behind it: -r9 counts builds, and -r-4 may be anything.
	attached := strings.HasSuffix(before, label)
	return !dotted && isCounterLabel(label) && (attached || len(label) > 1)
}

func isAmbiguousLabel(label string) bool { return label == "a" || label == "p" || label == "u" }

func isCounterLabel(label string) bool {
	for _, known := range [...]string{
		"b", "m", "r", "ea", "ce", "ee", "ls", "rev", "build", "milestone",
		"k0s", "k3s", "rke2r", "gke", "eksbuild",
	} {
		if len(label) == len(known) && strings.EqualFold(label, known) {
			return true
		}
	}
	return false
}

// mayNameOSRelease reports whether a bare number reads as a release of Windows or Ubuntu:
// a year such as 2022, or a year and a month of spring or autumn such as 1809 and 2204.
func (n suffixNumber) mayNameOSRelease() bool {
	if len(n.digits) != len("2022") || !strings.HasSuffix(n.suffix[:n.start], "-") || startsWithDate(n.suffix[n.start:]) {
		return false
	}
	switch year, month := n.digits[:2], n.digits[2:]; month {
	case "03", "04", "09", "10":
		return year >= "16" && year < "40"
	}
	return n.digits >= "2016" && n.digits < "2040"
}

// bareNumber returns the 18 of 1.0.2-18 or 1.0.2-18-alpine.
func (v version) bareNumber() string {
	if n := v.firstSuffixNumber(); v.suffix[:n.start] == "-" && prefixLen(n.digits, isDigit) == len(n.digits) {
		return n.digits
	}
	return ""
}

// hasRuntimeNumber reports whether the tags show that the bare number of a version is a runtime's, as in
// 1.0.2-18 beside 1.0.1-18. A counter comes back under another version only if it restarts, and then a -1 is listed.
func hasRuntimeNumber(current version, tags []string) bool {
	const minRuntime, maxRuntime = "8", "99"
	number := current.bareNumber()
	if compareDigits(number, minRuntime) < 0 || compareDigits(number, maxRuntime) > 0 {
		return false
	}
	repeats := false
	for _, tag := range tags {
		v, _ := parseVersion(tag)
		order, place := v.compareNumbers(current)
		otherMajor := order != 0 && place == 0
		switch {
		case otherMajor, v.prefix != current.prefix:
		case v.bareNumber() == "1":
			return false
		case v.bareNumber() == number && order != 0:
			repeats = true
		}
	}
	return repeats
}

// inTimestamp reports whether the number is a date such as 20241001, or a part of one such as 2024-10-01T12-00.
func (n suffixNumber) inTimestamp() bool {
	isTimeByte := func(c byte) bool { return isDigit(c) || isSeparator(c) || c == 'T' }
	if n.end < len(n.suffix) && !isTimeByte(n.suffix[n.end]) && n.suffix[n.end] != 'Z' {
		return false
	}
	if strings.HasSuffix(n.suffix[:n.start], "v") && n.label() == "v" && startsWithDate(n.digits) {
		return true // As in 9.4.57.v20241219.
	}
	for i := n.start; i > 0 && isTimeByte(n.suffix[i-1]); i-- {
		if isSeparator(n.suffix[i-1]) && startsWithDate(n.suffix[i:]) || i == 1 && n.afterYear {
			return true
		}
	}
	return false
}

// startsWithDate recognises 20241001 and 2024-10-01.
func startsWithDate(text string) bool {
	if !strings.HasPrefix(text, "20") {
		return false
	}
	digits := prefixLen(text, isDigit)
	dashed := digits == len("2024") && len(text) >= len("2024-10-01") && text[4] == '-' && text[7] == '-'
	return digits >= len("20241001") || dashed && prefixLen(text[5:], isDigit) == 2
}

// sameAlpineMajor reports whether two numbers are releases of one major version of Alpine.
// Publishers build on the newest two or so, so a tag that kept its Alpine would soon get no updates.
func sameAlpineMajor(a, b suffixNumber) bool {
	majorA, minorA := cutNumber(a.digits)
	majorB, minorB := cutNumber(b.digits)
	return a.label() == "alpine" && majorA == majorB && minorA != "" && minorB != ""
}

// cutFix takes a numbered repair, such as "-security-01", off the text that follows a version's numbers.
func cutFix(text string) (fix, rest string) {
	rest = trimSeparator(text)
	word := rest[:prefixLen(rest, isLetter)]
	switch word {
	case "security", "hotfix", "fix", "patch", "post":
	default:
		return "", text
	}
	rest = trimSeparator(rest[len(word):])
	digits := prefixLen(rest, isDigit)
	if rest = rest[digits:]; digits == 0 || rest != "" && rest[0] != '-' {
		return "", text
	}
	return text[:len(text)-len(rest)], rest
}

// isPreRelease looks at every word of the suffix, since some publishers write 1.0.0-ubi9-rc or 1.0.0-3.beta.
func (v version) isPreRelease() bool {
	for i := range len(v.suffix) {
		if i > 0 && !isSeparator(v.suffix[i]) {
			continue
		}
		if _, _, preRelease := cutPreRelease(v.suffix[i:]); preRelease {
			return true
		}
		rest := trimSeparator(v.suffix[i:])
		word := rest[:prefixLen(rest, isLetter)]
		numberedMilestone := i == 0 && strings.EqualFold(word, "m") && len(rest) > 1 && isDigit(rest[1])
		if word == "ea" || word == "milestone" || numberedMilestone {
			return true
		}
	}
	return false
}

func isSeparator(c byte) bool { return c == '-' || c == '.' || c == '_' }

func trimSeparator(text string) string {
	if text != "" && isSeparator(text[0]) {
		return text[1:]
	}
	return text
}
