package policy

import (
	"fmt"
	"slices"
	"strings"
)

// OrdersByPush reports whether the rule takes the tag that was pushed last. It needs WithPushes to tell which that is.
func (r Rule) OrdersByPush() bool { return r.kind == kindNewest }

// Watches reports whether a tag has a place in the order of pushes. That does not depend
// on allow-tags and ignore-tags, so that a change to them cannot make an old tag seem new.
func (r Rule) Watches(tag string) bool {
	return r.kind == kindNewest && r.glob.matches(tag) && (Rule{}).checkExcluded(tag) == accepted
}

// Excludes reports whether the tag can never be a candidate, as because of allow-tags or ignore-tags.
func (r Rule) Excludes(tag string) bool { return r.checkExcluded(tag) != accepted }

// WithPushes returns the rule with the tags that have been seen to arrive, oldest first. The
// order within a group is unknown. Any other tag counts as older than all of them.
func (r Rule) WithPushes(groups [][]string) Rule {
	r.pushes = groups
	return r
}

func (r Rule) pushRank(tag string) int {
	return slices.IndexFunc(r.pushes, func(group []string) bool { return slices.Contains(group, tag) }) + 1
}

// chooseNewest takes candidates that are newest first, and stops at the first two whose order is unknown.
func (r Rule) chooseNewest(current string, candidates []string) Choice {
	if len(candidates) == 0 {
		return Choice{Reason: fmt.Sprintf("policy %s has seen no push since %s, or since Skeg first listed the tags", r.text, current)}
	}
	for i := 1; i < len(candidates); i++ {
		if r.pushRank(candidates[i]) != r.pushRank(candidates[i-1]) {
			continue
		}
		if i == 1 {
			return Choice{Unclear: true, Reason: fmt.Sprintf("%s and %s appeared together, and nothing shows for certain which is newer; "+
				"push again, set the image yourself, or rule the older out with skeg block", candidates[1], candidates[0])}
		}
		candidates = candidates[:i-1]
	}
	return Choice{Candidates: candidates, Reason: candidates[0] + " is the last push that policy " + r.text + " has seen"}
}

// minHashLength is the length of Git's shortest abbreviation.
const minHashLength = 7

// HashWarning says that a glob or regexp rule sorts commit hashes, whose order means nothing. It is empty if it does not.
func (r Rule) HashWarning(tags []string) string {
	if r.kind != kindGlob && r.kind != kindRegexp {
		return ""
	}
	// A sample tells as much as a long list, and this runs at each scan.
	const maxSample = 200
	var sample [][]string
	for i := 0; i < len(tags) && len(sample) < maxSample; i++ {
		if key, ok := r.match(tags[i]); ok && !IsArtifact(tags[i]) {
			sample = append(sample, strings.FieldsFunc(key, func(c rune) bool { return strings.ContainsRune("-_.", c) }))
		}
	}
	hashes, hasLetter := 0, false
	for _, words := range sample {
		if word := strings.TrimPrefix(decidingWord(words, sample), "g"); len(word) >= minHashLength && strings.Trim(word, "0123456789abcdef") == "" {
			hashes, hasLetter = hashes+1, hasLetter || strings.ContainsAny(word, "abcdef")
		}
	}
	if !hasLetter || 2*hashes <= len(sample) {
		return ""
	}
	pattern := "PATTERN"
	if r.kind == kindGlob {
		pattern = strings.Join(r.glob, "*")
	}
	return fmt.Sprintf("policy %s sorts tags that look like commit hashes, so it may choose any old build; newest:%s takes the last one pushed", r.text, pattern)
}

// decidingWord returns the first word of a tag that not all tags have in that place, or else its last.
func decidingWord(words []string, all [][]string) string {
	for i, word := range words {
		if i == len(words)-1 || slices.ContainsFunc(all, func(other []string) bool { return i >= len(other) || other[i] != word }) {
			return word
		}
	}
	return ""
}
