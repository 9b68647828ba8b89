package policy

import "strings"

// version is a tag of the form [prefix-][v]1[.2...][fix][suffix]. Its fields are
// slices of the tag, so parsing allocates nothing. The zero value is "no version".
type version struct {
	prefix  string
	numbers string
	// fix marks a repair of the release with these numbers, such as "-security-01".
	fix    string
	suffix string
	count  int
}

// parseVersion reads a tag as a version, with or without a prefix.
//
// Numbers after a word often belong to a runtime or a distribution, as in python-3.11.
// They are the version only if a v marks them, or if they are three or more and the tag
// has no other dotted numbers that could be the version.
func parseVersion(tag string) (version, bool) {
	if v, ok := parseUnprefixed(tag); ok {
		return v, true
	}
	var marked, plain version
	markedCount, plainCount := 0, 0
	for i := 1; i < len(tag); i++ {
		if tag[i-1] != '-' {
			continue
		}
		v, _ := parseUnprefixed(tag[i:])
		v.prefix = tag[:i]
		switch {
		case v.count < 2: // The number in pr-123 or jdk-21 is no version.
		case isDigit(tag[i]):
			plain, plainCount = v, plainCount+1
		default:
			marked, markedCount = v, markedCount+1
		}
	}
	onlyPlain := markedCount == 0 && plainCount == 1 && !strings.Contains(plain.prefix, ".")
	switch {
	case markedCount == 1 && !replacesVersion(marked.prefix):
		return marked, true
	case onlyPlain && plain.count >= semverParts && !replacesVersion(plain.prefix):
		return plain, true
	}
	return version{}, false
}

// replacesVersion reports whether a word in the prefix stands where the version would. The
// numbers in latest-kafka-3.7.0 are then another product's, unlike those in stable-2.14.10.
func replacesVersion(prefix string) bool {
	first, rest, _ := strings.Cut(prefix, "-")
	return first == latest || isReleaseLineWord(first) && rest != ""
}

func parseUnprefixed(tag string) (version, bool) {
	if startsWithHash(tag) {
		return version{}, false
	}
	tag = trimV(tag)
	end, count := scanNumbers(tag)
	if count == 0 {
		return version{}, false
	}
	fix, suffix := cutFix(tag[end:])
	return version{numbers: tag[:end], fix: fix, suffix: suffix, count: count}, true
}

// startsWithHash keeps the commit 93abc12 from being version 93.
func startsWithHash(tag string) bool {
	n := prefixLen(tag, isHex)
	return n >= minHashLength && prefixLen(tag, isDigit) < n && (n == len(tag) || !isLetter(tag[n]))
}

// scanNumbers measures the dotted numbers at the start of text.
func scanNumbers(text string) (end, count int) {
	for start := 0; ; start = end + 1 {
		n := prefixLen(text[start:], isDigit)
		if n == 0 {
			return end, count
		}
		end, count = start+n, count+1
		if end == len(text) || text[end] != '.' {
			return end, count
		}
	}
}

// cutNumber takes the first of dotted numbers.
func cutNumber(numbers string) (first, rest string) {
	n := prefixLen(numbers, isDigit)
	if n == len(numbers) {
		return numbers, ""
	}
	return numbers[:n], numbers[n+1:]
}

// width counts the digits of the first number.
func (v version) width() int {
	first, _ := cutNumber(v.numbers)
	return max(1, len(trimZeros(first)))
}

// compareNumbers also returns the place of the first number that differs.
// Missing numbers are zero.
func (v version) compareNumbers(other version) (order, place int) {
	for restA, restB := v.numbers, other.numbers; restA != "" || restB != ""; place++ {
		var a, b string
		a, restA = cutNumber(restA)
		b, restB = cutNumber(restB)
		if order = compareDigits(a, b); order != 0 {
			break
		}
	}
	return order, place
}

// extends reports whether v has all the numbers of a shorter version and more, as 8.4.9 has those of 8.
func (v version) extends(short version) bool {
	if v.count <= short.count {
		return false
	}
	order, place := v.compareNumbers(short)
	return order == 0 || place >= short.count
}

// compare is a total order that ignores the prefix. A fix ranks above its
// release. As in SemVer, a suffix ranks below none.
func (v version) compare(other version) int {
	if order, _ := v.compareNumbers(other); order != 0 {
		return order
	}
	if order := compareNatural(v.fix, other.fix); order != 0 {
		return order
	}
	return compareSuffixes(v.suffix, other.suffix)
}

func compareSuffixes(a, b string) int {
	switch {
	case a == b:
		return 0
	case a == "":
		return 1
	case b == "":
		return -1
	}
	return compareTokens(scanner{rest: a, afterNumber: true}, scanner{rest: b, afterNumber: true})
}

// olderThan is like compare, but it is false for two flavours of one release, such as 1.0-alpine and 1.0, or
// 1.0-pg16 and 1.0-pg17.
func (v version) olderThan(other version) bool {
	if v.prefix != other.prefix {
		return false
	}
	if order, _ := v.compareNumbers(other); order != 0 {
		return order < 0
	}
	_, _, preRelease := cutPreRelease(v.suffix)
	return (preRelease || v.checkSuffixChange(other) == accepted) && v.compare(other) < 0
}

// IsArtifact recognises the tags under which cosign and the OCI referrers
// fallback keep signatures, attestations and bills of materials.
func IsArtifact(tag string) bool {
	const digestDigits = 64
	if strings.HasPrefix(tag, "sha256-") || strings.HasPrefix(tag, "sha512-") {
		if prefixLen(tag[len("sha256-"):], isHex) >= digestDigits {
			return true
		}
	}
	return strings.HasSuffix(tag, ".sig") || strings.HasSuffix(tag, ".att") || strings.HasSuffix(tag, ".sbom")
}
