package policy

import (
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
)

// KeelChoice returns the tag that Keel's poll would take under this policy, or
// "" for no update or a policy that Keel lacks. Unlike Choose, it can depend on
// the order of tags, as Keel does.
func (r Rule) KeelChoice(current string, tags []string) string {
	if !r.ChoosesTags() || r.kind == kindSemver || r.kind == kindNewest || current == "" {
		return ""
	}
	for _, tag := range r.keelOrder(tags) {
		if tag == current {
			break
		}
		if r.keelAccepts(current, tag) {
			return tag
		}
	}
	return ""
}

// keelOrder returns the tags that Keel would try, in its order.
func (r Rule) keelOrder(tags []string) []string {
	var tried, others []string
	if r.isPattern() {
		keys := map[string]string{}
		for _, tag := range tags {
			if key, ok := r.match(tag); ok {
				tried, keys[tag] = append(tried, tag), key
			}
		}
		slices.SortStableFunc(tried, func(a, b string) int { return strings.Compare(keys[b], keys[a]) })
		return tried
	}
	versions := map[string]*semver.Version{}
	for _, tag := range tags {
		if v, err := semver.NewVersion(tag); err == nil && (r.kind == kindForce || strings.Contains(tag, ".")) {
			tried, versions[tag] = append(tried, tag), v
		} else if r.kind == kindForce {
			others = append(others, tag)
		}
	}
	slices.SortStableFunc(tried, func(a, b string) int { return versions[b].Compare(versions[a]) })
	return append(tried, others...)
}

func (r Rule) keelAccepts(current, tag string) bool {
	if r.isPattern() {
		return r.kind == kindRegexp || tag > current
	}
	from, errFrom := semver.NewVersion(current)
	to, errTo := semver.NewVersion(tag)
	switch {
	case errFrom != nil || errTo != nil:
		return r.kind == kindForce || current == "latest"
	case !to.GreaterThan(from):
		return false
	case r.kind == kindForce:
		return true
	case r.suffix != suffixAny && to.Prerelease() != from.Prerelease():
		return false
	case r.kind == kindPatch:
		return to.Major() == from.Major() && to.Minor() == from.Minor()
	}
	return r.kind != kindMinor || to.Major() == from.Major()
}
