package policy

// Concerns returns a test of whether a tag's arrival or removal could change what Choose returns for the current tag.
// It errs towards true. A caller can skip Choose, which reads the whole list, if no changed tag passes the test.
func (r Rule) Concerns(current string) func(tag string) bool {
	if r.isPattern() {
		return func(tag string) bool {
			_, matches := r.match(tag)
			return matches || tag == current
		}
	}
	from, ordered := parseVersion(current)
	if !ordered || from.prefix != "" || from.bareNumber() != "" {
		return func(string) bool { return true } // Any other tag may show what such a name means.
	}
	return func(tag string) bool { return r.concernsVersion(from, tag) }
}

func (r Rule) concernsVersion(from version, tag string) bool {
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
