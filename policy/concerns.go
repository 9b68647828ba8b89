package policy

// Concerns reports whether a tag's arrival or removal could change what Choose returns for the current tag, if no webhook
// has named a tag. It errs towards true. That spares a rule the whole list when a large repository gets a tag for someone else.
func (r Rule) Concerns(current, tag string) bool {
	if r.isPattern() {
		_, matches := r.match(tag)
		return matches || tag == current
	}
	from, ordered := parseVersion(current)
	if !ordered || from.prefix != "" || from.bareNumber() != "" {
		return true // Any other tag may show what such a name means.
	}
	v, isVersion := parseVersion(tag)
	switch order, place := v.compareNumbers(from); {
	case !isVersion, order < 0:
		return false
	case order == 0, v.extends(from):
		return true
	default:
		return r.checkLevel(place) == accepted && (r.kind != kindSemver || r.inRange(v))
	}
}
