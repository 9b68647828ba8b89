package policy

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
)

type kind uint8

const (
	kindNever kind = iota
	kindPatch
	kindMinor
	kindMajor
	kindAll
	kindSemver
	kindGlob
	kindRegexp
	kindDigest
	kindForce
	kindNewest
)

// suffixMatch says which suffixes a candidate may have.
type suffixMatch string

const (
	suffixSame    suffixMatch = "true"
	suffixVariant suffixMatch = "variant"
	suffixAny     suffixMatch = "false"
)

// Rule is the policy of one container or image volume. The zero Rule allows nothing.
type Rule struct {
	Container string
	// Role tells a volume from a container of the same name.
	Role Role

	text          string
	kind          kind
	matchTag      bool
	suffix        suffixMatch
	constraints   *semver.Constraints
	glob          glob
	regexp        *regexp.Regexp
	compareGroup  int // of the regexp's "compare" group; positive if it has one
	allow, ignore []glob
	// pushes has the tags that a newest rule has seen arrive, oldest first. Those in one group came together.
	pushes [][]string
}

var errPolicy = errors.New("want patch, minor, major, all, semver:RANGE, glob:PATTERN, regexp:PATTERN, newest:PATTERN, digest, force or never")

func parsePolicy(text string) (Rule, error) {
	word, argument, hasArgument := strings.Cut(text, ":")
	word, argument = strings.ToLower(trimInvisible(word)), trimInvisible(argument)
	if hasArgument {
		return parsePatternPolicy(word, argument)
	}
	kind, ok := map[string]kind{
		"": kindNever, "never": kindNever, "patch": kindPatch, "minor": kindMinor, "major": kindMajor,
		"all": kindAll, "digest": kindDigest, "force": kindForce,
	}[word]
	if !ok {
		return Rule{}, errPolicy
	}
	return Rule{text: word, kind: kind}, nil
}

func parsePatternPolicy(word, argument string) (Rule, error) {
	r := Rule{text: word + ":" + argument}
	var err error
	switch word {
	case "semver":
		r.kind = kindSemver
		if r.constraints, err = semver.NewConstraint(argument); err != nil {
			err = errors.New(`want a range such as "semver:>=1.2 <2", "semver:~1.4" or "semver:1.x"`)
		}
	case "glob":
		r.kind = kindGlob
		r.glob, err = parseGlob(argument)
	case "newest":
		r.kind = kindNewest
		r.glob, err = parseGlob(argument)
	case "regexp":
		r.kind = kindRegexp
		if r.regexp, err = parseRegexp(argument); err == nil {
			r.compareGroup = r.regexp.SubexpIndex("compare")
		}
	default:
		err = errPolicy
	}
	return r, err
}

// String returns the policy as it would be written in an annotation.
func (r Rule) String() string {
	if r.kind == kindNever {
		return "never"
	}
	return r.text
}

// FollowsDigest reports whether a new digest under the current tag is an update.
func (r Rule) FollowsDigest() bool { return r.kind == kindDigest || r.kind == kindForce }

// ChoosesTags reports whether the rule can move to another tag.
func (r Rule) ChoosesTags() bool {
	return r.kind != kindNever && r.kind != kindDigest && (r.kind != kindForce || !r.matchTag)
}

func (r Rule) isPattern() bool {
	return r.kind == kindGlob || r.kind == kindRegexp || r.kind == kindNewest
}

// Lower reports whether tag a is strictly lower than tag b in the rule's order.
// It is false if they cannot be compared, as with two flavours of one release.
func (r Rule) Lower(a, b string) bool {
	if !r.ChoosesTags() {
		return false
	}
	if r.kind == kindNewest {
		return r.pushRank(a) < r.pushRank(b)
	}
	if r.isPattern() {
		keyA, matchA := r.match(a)
		keyB, matchB := r.match(b)
		if matchA && matchB {
			return compareNatural(keyA, keyB) < 0
		}
		order, related := r.compareUnmatched(a, b)
		return related && order < 0
	}
	versionA, okA := parseVersion(a)
	versionB, okB := parseVersion(b)
	if !okA || !okB {
		return false
	}
	// Where any flavour will do, a prefix may be dropped, but not exchanged for another.
	comparablePrefixes := versionA.prefix == versionB.prefix || versionA.prefix == "" || versionB.prefix == ""
	if r.suffix == suffixAny && comparablePrefixes {
		return versionA.compare(versionB) < 0
	}
	return versionA.olderThan(versionB)
}

// MayServe reports whether the current tag may be another name for the image of
// a candidate, or for a newer one, as 8 may be for 8.4.9. The names do not tell
// then whether the candidate is an update; only the images can.
func (r Rule) MayServe(current, candidate string) bool {
	if !r.ChoosesTags() || r.isPattern() {
		return false
	}
	from, ordered := parseVersion(current)
	if !ordered {
		return r.kind == kindAll && current != latest
	}
	to, _ := parseVersion(candidate)
	return from.mayFloat() && to.extends(from)
}

// inRange tests the first three numbers alone. To SemVer "-alpine" would be a
// pre-release, which no plain range admits.
func (r Rule) inRange(v version) bool {
	var parts [3]uint64
	for i, rest := 0, v.numbers; i < len(parts) && rest != ""; i++ {
		var digits string
		var err error
		digits, rest = cutNumber(rest)
		if parts[i], err = strconv.ParseUint(digits, 10, 64); err != nil {
			return false
		}
	}
	return r.constraints.Check(semver.New(parts[0], parts[1], parts[2], "", ""))
}

// IsStray reports whether a candidate was built over a year before the running
// image, as an abandoned 20.04.1 beside 5.2.3 is. An unknown date, or the fixed
// one of a reproducible build, proves nothing.
func IsStray(running, candidate time.Time) bool {
	return IsRealBuildDate(candidate) && candidate.AddDate(1, 0, 0).Before(running)
}

// IsRealBuildDate is false for a date that is missing, or that is from before there were container images.
func IsRealBuildDate(built time.Time) bool {
	const firstImageYear = 2013
	return built.Year() >= firstImageYear
}
