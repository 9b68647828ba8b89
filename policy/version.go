package policy

import "strings"

// version is a tag of the form [v]1[.2...][suffix]. Its fields are slices of
// the tag, so parsing allocates nothing. The zero value is "no version".
type version struct {
	numbers string
	suffix  string
	count   int
}

func parseVersion(tag string) (version, bool) {
	if startsWithHash(tag) {
		return version{}, false
	}
	tag = trimV(tag)
	end, count := spanNumbers(tag)
	if count == 0 {
		return version{}, false
	}
	return version{numbers: tag[:end], suffix: tag[end:], count: count}, true
}

// startsWithHash keeps the commit 93abc12 from being version 93.
func startsWithHash(tag string) bool {
	const shortestHash = 7
	n := span(tag, isHex)
	return n >= shortestHash && span(tag, isDigit) < n && (n == len(tag) || !isLetter(tag[n]))
}

// spanNumbers measures the dotted numbers at the start of text.
func spanNumbers(text string) (end, count int) {
	for start := 0; ; start = end + 1 {
		n := span(text[start:], isDigit)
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
	n := span(numbers, isDigit)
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

// compare is a total order. As in SemVer, a suffix ranks below none.
func (v version) compare(other version) int {
	if order, _ := v.compareNumbers(other); order != 0 {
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

// older is compare without the arbitrary part: 1.0-alpine is not older than 1.0.
func (v version) older(other version) bool {
	if order, _ := v.compareNumbers(other); order != 0 {
		return order < 0
	}
	_, _, preRelease := cutPreRelease(v.suffix)
	return (preRelease || sameVariant(v.suffix, other.suffix)) && compareSuffixes(v.suffix, other.suffix) < 0
}

// sameVariant reports whether two suffixes differ in nothing but their numbers.
func sameVariant(a, b string) bool {
	for a != "" && b != "" {
		endA, _ := spanNumbers(a)
		endB, _ := spanNumbers(b)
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

// isArtifact recognises the tags under which cosign and the OCI referrers
// fallback keep signatures, attestations and bills of materials.
func isArtifact(tag string) bool {
	const digestDigits = 64
	if strings.HasPrefix(tag, "sha256-") || strings.HasPrefix(tag, "sha512-") {
		if span(tag[len("sha256-"):], isHex) >= digestDigits {
			return true
		}
	}
	return strings.HasSuffix(tag, ".sig") || strings.HasSuffix(tag, ".att") || strings.HasSuffix(tag, ".sbom")
}
