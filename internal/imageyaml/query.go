package imageyaml

import (
	"path"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
)

// Query describes the container whose image is wanted. Paths start at the repository's root.
type Query struct {
	// Dir is the directory, or the one file, to search.
	Dir string
	// ValueFiles are the release's Helm values files, lowest priority first. They apply on top of
	// Dir's values.yaml, and the last that sets the tag wins. Missing ones are ignored.
	ValueFiles []string
	// Key, if it is set, names the place and replaces the search. Its file is looked for in the root, and then in Dir.
	Key Key

	Kind, Namespace, Name, Container string
	// Release names the Helm release or HelmRelease, and Application the Argo CD Application, if known.
	Release, Application string

	// Images are the versions of one repository that the place may hold, the running one first.
	Images []image.Reference
	// EmptyTag makes an empty or null tag count as the running one, as with a chart's appVersion.
	EmptyTag bool
}

// evidence is the set of ways in which a use is known to be the queried container's.
type evidence uint8

const (
	sameName evidence = 1 << iota
	sameContainer
	sameNamespace
	sameRelease
	sameApplication
)

// isStrictSupersetOf reports whether e has all of other and more. Different kinds of evidence are not
// ranked against each other, because that would be a guess.
func (e evidence) isStrictSupersetOf(other evidence) bool { return e != other && e&other == other }

// compare returns what speaks for a use, and false if the use belongs to something else.
func (q Query) compare(u *imageUse) (evidence, bool) {
	var found evidence
	possible := true
	check := func(kind evidence, want, have string, equal bool) {
		switch {
		case want == "" || have == "" || strings.Contains(have, "${") || strings.Contains(have, "{{"):
		case equal:
			found |= kind
		default:
			possible = false
		}
	}
	check(0, q.Kind, u.kind, strings.EqualFold(q.Kind, u.kind))
	check(sameName, q.Name, u.name, q.Name == u.name)
	check(sameContainer, q.Container, u.container, q.Container == u.container)
	check(sameNamespace, q.Namespace, u.namespace, q.Namespace == u.namespace)
	check(sameApplication, q.Application, u.application, q.isApplication(u.application))
	if found&sameApplication == 0 {
		check(sameRelease, q.Release, strings.Join(u.releases, ""), slices.Contains(u.releases, q.Release))
	}
	return found | q.namingEvidence(u), possible
}

// namingEvidence uses the conventions of Helm values, which say nothing certain about workloads.
func (q Query) namingEvidence(u *imageUse) evidence {
	var found evidence
	if u.component != "" && strings.HasSuffix("-"+q.Name, "-"+u.component) {
		found |= sameName
	}
	if u.component != "" && q.Container == u.component {
		found |= sameContainer
	}
	if u.namespace == "" && len(u.valuesFiles) == 1 {
		name := strings.TrimSuffix(path.Base(u.valuesFiles[0]), path.Ext(u.valuesFiles[0]))
		if name == "values-"+q.Namespace || name == "values."+q.Namespace {
			found |= sameNamespace
		}
	}
	return found
}

// isApplication allows for NAMESPACE_NAME, which Argo CD uses outside its own namespace.
func (q Query) isApplication(name string) bool {
	return name != "" && (q.Application == name || strings.HasSuffix(q.Application, "_"+name))
}

// read returns what the fields hold now, and whether that is one of the query's versions.
func (t *Tree) read(q Query, f imageFields, named image.Reference) (Place, bool) {
	if named.Repository != q.Images[0].Repository {
		named = q.Images[0]
	}
	p := t.place(f, named)
	if q.EmptyTag && f.tag != nil && t.text(f.tag) == "" {
		p.Image.Tag = q.Images[0].EffectiveTag()
	}
	return p, slices.ContainsFunc(q.Images, p.holds)
}
