package imageyaml

import (
	"slices"
	"strings"
)

// reasonShared names the other environments that an edit of the use would change, if there are any.
func (t *Tree) reasonShared(q Query, found *imageUse) string {
	var others []string
	for _, s := range found.fields.scalars() {
		uses := t.cache.index(q.Dir).byPosition[s.position]
		if q.isInherited(s.position.file) {
			for _, u := range t.cache.index(".").byPosition[s.position] {
				// What passes through Dir is the queried workload itself, seen from further out.
				if !slices.ContainsFunc(u.includedBy, q.isInDir) {
					uses = concat(uses, u)
				}
			}
		} else if len(q.ValueFiles) == 0 && q.Namespace != "" {
			// Dir may be the base of an overlay. Only one that sets another namespace is known to be another environment.
			for _, u := range t.cache.index(".").byPosition[s.position] {
				if _, possible := (Query{Namespace: q.Namespace}).compare(u); !possible && len(u.includedBy) > 0 && !q.isInDir(u.includedBy[len(u.includedBy)-1]) {
					uses = concat(uses, u)
				}
			}
		}
		for _, u := range uses {
			if name := q.otherEnvironment(found, u); name != "" && !slices.Contains(others, name) {
				others = append(others, name)
			}
		}
	}
	// When a chart's own values were found, a single file that inherits them may be this workload's.
	environmentKnown := len(found.includedBy) > 0 || len(q.ValueFiles) > 0
	if len(others) == 0 || (len(others) == 1 && !environmentKnown) {
		return ""
	}
	return "the value that holds " + q.Images[0].String() + " is also used by " + summarize(others) +
		"; override it for this environment alone"
}

// isInherited reports whether the workload's own files build on this one, as on a base or on a chart's defaults.
// Environments outside Dir may then use it too.
func (q Query) isInherited(file string) bool {
	if len(q.ValueFiles) > 0 {
		return file != q.ValueFiles[len(q.ValueFiles)-1]
	}
	return !q.isInDir(file)
}

// isInDir reports whether a file is in Dir. The path may end in a document's number.
func (q Query) isInDir(document string) bool {
	file, _, _ := strings.Cut(document, "#")
	return within(q.Dir, file)
}

// otherEnvironment returns a name for the environment of u, or nothing if it is that of found.
func (q Query) otherEnvironment(found, u *imageUse) string {
	if len(u.includedBy) == 0 || slices.Equal(u.includedBy, found.includedBy) {
		return ""
	}
	if len(q.ValueFiles) > 0 {
		isOwnFile := len(u.valuesFiles) > 0 && slices.Contains(q.ValueFiles, u.valuesFiles[len(u.valuesFiles)-1])
		bothHaveApplication := u.application != "" && q.Application != ""
		if q.isApplication(u.application) || (isOwnFile && !bothHaveApplication) {
			return ""
		}
	}
	for _, name := range slices.Backward(u.includedBy) {
		if !slices.Contains(found.includedBy, name) {
			return name
		}
	}
	return u.includedBy[len(u.includedBy)-1]
}
