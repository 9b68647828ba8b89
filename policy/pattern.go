package policy

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"
)

// glob is a pattern split at its stars, which are its only wildcards.
type glob []string

func parseGlob(pattern string) (glob, error) {
	parts := strings.Split(pattern, "*")
	literal := strings.Join(parts, "")
	if pattern == "" || prefixLen(literal, isTagByte) != len(literal) {
		return nil, errors.New(`want a glob of letters, digits, ".", "-" and "_", with * as the only wildcard`)
	}
	return parts, nil
}

func (g glob) matches(tag string) bool {
	if len(g) == 1 {
		return tag == g[0]
	}
	rest, ok := strings.CutPrefix(tag, g[0])
	for i := 1; ok && i < len(g)-1; i++ {
		_, rest, ok = strings.Cut(rest, g[i])
	}
	return ok && strings.HasSuffix(rest, g[len(g)-1])
}

func parseGlobs(text string) ([]glob, error) {
	var globs []glob
	for pattern := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
		g, err := parseGlob(pattern)
		if err != nil {
			return nil, err
		}
		globs = append(globs, g)
	}
	return globs, nil
}

// maxRegexpSize bounds the memory and time that one workload can claim: counted
// repeats make a short expression compile to a long program.
const maxRegexpSize = 2000

func parseRegexp(pattern string) (*regexp.Regexp, error) {
	const want = "want an RE2 regular expression"
	if pattern == "" {
		return nil, errors.New(want)
	}
	tree, err := syntax.Parse(pattern, syntax.Perl)
	if cause := (*syntax.Error)(nil); errors.As(err, &cause) {
		return nil, fmt.Errorf("%s: %s", want, cause.Code)
	}
	if err == nil && regexpSize(tree) > maxRegexpSize {
		return nil, fmt.Errorf("%s of at most %d steps, repeats written out", want, maxRegexpSize)
	}
	return regexp.Compile(pattern)
}

func regexpSize(tree *syntax.Regexp) int {
	size := 1
	if tree.Op == syntax.OpLiteral {
		size = len(tree.Rune)
	}
	for _, sub := range tree.Sub {
		size += regexpSize(sub)
	}
	if tree.Op == syntax.OpRepeat {
		size *= max(1, tree.Min, tree.Max)
	}
	return size
}

// match returns the part of a tag that a glob or regexp policy compares, or its rank under a newest policy.
func (r Rule) match(tag string) (key string, ok bool) {
	switch {
	case r.kind == kindNewest:
		return strconv.Itoa(r.pushRank(tag)), r.glob.matches(tag)
	case r.kind == kindGlob:
		return tag, r.glob.matches(tag)
	case !r.regexp.MatchString(tag):
		return "", false
	case r.compareGroup <= 0:
		return tag, true
	}
	at := r.regexp.FindStringSubmatchIndex(tag)
	if at[2*r.compareGroup] < 0 {
		return "", true
	}
	return tag[at[2*r.compareGroup]:at[2*r.compareGroup+1]], true
}

// compareUnmatched orders two tags of which one does not match the pattern.
// 2.0 is above glob:1.* and b-10 above glob:b-0*, but latest is unrelated.
func (r Rule) compareUnmatched(a, b string) (order int, related bool) {
	_, isVersionA := parseUnprefixed(a)
	_, isVersionB := parseUnprefixed(b)
	if isVersionA && isVersionB {
		return compareNatural(a, b), true
	}
	n := strings.IndexAny(a, "0123456789")
	if r.compareGroup > 0 || n <= 0 || len(b) <= n || a[:n] != b[:n] || !isDigit(b[n]) {
		return 0, false
	}
	return compareNatural(a, b), true
}
