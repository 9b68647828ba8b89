package policy

import (
	"cmp"
	"slices"
	"strings"
)

// Choice is what a rule makes of a repository's tags.
type Choice struct {
	// Candidates are the tags that the rule allows, best first.
	Candidates []string
	// Reason says why the first is the best, or why there is none.
	Reason string
	// Unclear is true if there is no candidate because the names of the tags do not tell
	// which move is safe. That lasts until someone acts, so the reason should be shown.
	Unclear bool
}

// Passed is a tag that is no candidate.
type Passed struct{ Tag, Reason string }

// Choose returns the tags that may replace the current one. The order of tags
// means nothing. WebhookTags are the tags that authenticated webhooks named, newest
// first; only force uses them.
func (r Rule) Choose(current string, tags, webhookTags []string) Choice {
	switch {
	case current == "":
		return Choice{Reason: string(rejectNoTag)}
	case !r.ChoosesTags():
		return Choice{Reason: string(rejectFixedTag)}
	}
	f := r.newFilter(current, tags)
	candidates := f.candidates(tags)
	if r.kind == kindNewest {
		return r.chooseNewest(current, candidates)
	}
	if r.kind == kindForce && len(webhookTags) > 0 {
		named := f.webhookCandidates(webhookTags)
		if candidates = f.mergeWebhookCandidates(named, candidates); len(named) > 0 && slices.Contains(named, candidates[0]) {
			return Choice{Candidates: candidates, Reason: "an authenticated webhook named " + candidates[0]}
		}
	}
	if len(candidates) > 0 {
		return Choice{Candidates: candidates, Reason: candidates[0] + " is the highest tag that policy " + r.text + " allows from " + current}
	}
	if f.needsWebhook() {
		return Choice{Reason: "policy force follows " + current + ", and leaves it only for a tag that an authenticated webhook names"}
	}
	if reason := f.unclearReason(tags); reason != "" {
		return Choice{Reason: reason + f.similarTagNote(tags), Unclear: true}
	}
	return Choice{Reason: "policy " + r.text + " allows no tag above " + current + f.similarTagNote(tags)}
}

func (f *filter) candidates(tags []string) []string {
	var entries []parsedTag
	for _, tag := range tags {
		if entry, why := f.check(tag); why == accepted {
			entries = append(entries, entry)
		}
	}
	if len(entries) == 0 {
		return nil
	}
	slices.SortFunc(entries, f.compareBestFirst)
	return tagsOf(entries)
}

func tagsOf(entries []parsedTag) []string {
	names := make([]string, len(entries))
	for i := range entries {
		names[i] = entries[i].tag
	}
	return slices.Compact(names)
}

// compareBestFirst is a strict total order on tags, so that no list order shows through.
func (f *filter) compareBestFirst(a, b parsedTag) int {
	if order := b.version.compare(a.version); order != 0 {
		return order
	}
	if order := compareNatural(b.key, a.key); order != 0 {
		return order
	}
	return cmp.Or(
		cmp.Compare(f.formatDistance(a), f.formatDistance(b)),
		cmp.Compare(len(a.tag), len(b.tag)),
		strings.Compare(a.tag, b.tag),
	)
}

// formatDistance grows as a tag is written less like the current one.
func (f *filter) formatDistance(entry parsedTag) int {
	const otherPrefix = 1000 // It outweighs any difference in length.
	score := 2 * (entry.version.count - f.current.version.count)
	if !f.ordered {
		// The fullest form is the one that its publisher will not move.
		score = -score
	}
	if entry.hasV() != f.current.hasV() {
		score++
	}
	if entry.version.prefix != f.current.version.prefix {
		score += otherPrefix
	}
	return score
}

func (t parsedTag) hasV() bool {
	unprefixed := t.tag[len(t.version.prefix):]
	return trimV(unprefixed) != unprefixed
}

// webhookCandidates returns the webhook tags that force may take, newest first.
//
// Once the list reaches the current tag or an older version, the workload has
// moved past that push, and an earlier one counts only if it is a higher
// version. Otherwise two pushes would replace each other for ever.
func (f *filter) webhookCandidates(webhookTags []string) []string {
	var named []string
	reachedCurrent := false
	for _, tag := range webhookTags {
		v, isVersion := parseVersion(tag)
		ordered := isVersion && f.ordered && v.prefix == f.current.version.prefix
		switch {
		case tag == f.current.tag:
			reachedCurrent = true
		case f.rule.checkExcluded(tag) != accepted || slices.Contains(named, tag):
		case ordered && f.isDowngrade(v):
			reachedCurrent = true
		case !reachedCurrent || ordered && f.current.version.olderThan(v):
			named = append(named, tag)
		}
	}
	return named
}

// isDowngrade is true in more cases than olderThan. A webhook may name another flavour,
// but not 1.0-pg16 after 1.0-pg17, nor a version below what a short tag may serve.
func (f *filter) isDowngrade(v version) bool {
	current := f.current.version
	order, _ := v.compareNumbers(current)
	lowerSuffix := order == 0 && differOnlyInNumbers(v.suffix, current.suffix) && v.compare(current) < 0
	return v.olderThan(current) || lowerSuffix || f.belowFloatingMax(v)
}

// mergeWebhookCandidates puts the webhook tags first. If they are all versions, it sorts by version instead, because
// a higher one would follow at the next poll anyway, at the cost of a second rollout.
func (f *filter) mergeWebhookCandidates(named, higher []string) []string {
	all := slices.Concat(named, slices.DeleteFunc(higher, func(tag string) bool { return slices.Contains(named, tag) }))
	for _, tag := range named {
		if v, ok := parseVersion(tag); !ok || v.prefix != f.current.version.prefix {
			return all
		}
	}
	slices.SortStableFunc(all, func(a, b string) int {
		versionA, _ := parseVersion(a)
		versionB, _ := parseVersion(b)
		order, _ := versionB.compareNumbers(versionA)
		return order
	})
	return all
}

// PassedOver returns each tag that is no candidate and why, highest first, with
// those that the rule cannot rank at the end. The current tag is left out.
func (r Rule) PassedOver(current string, tags []string) []Passed {
	type rejected struct {
		parsedTag
		unranked int
		why      rejection
	}
	f := r.newFilter(current, tags)
	var all []rejected
	for _, tag := range tags {
		entry, why := f.check(tag)
		if why == accepted || tag == current {
			continue
		}
		if entry.key == "" && entry.version.count == 0 {
			all = append(all, rejected{parsedTag{tag: tag, key: tag}, 1, why})
		} else {
			all = append(all, rejected{entry, 0, why})
		}
	}
	slices.SortFunc(all, func(a, b rejected) int {
		return cmp.Or(a.unranked-b.unranked, f.compareBestFirst(a.parsedTag, b.parsedTag))
	})
	passed := make([]Passed, len(all))
	for i, entry := range all {
		passed[i] = Passed{entry.tag, string(entry.why)}
	}
	return slices.Compact(passed)
}
