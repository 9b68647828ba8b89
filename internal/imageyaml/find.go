package imageyaml

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"skeg.dev/skeg/image"
)

// candidate is a use as one query sees it.
type candidate struct {
	*imageUse
	place    Place
	evidence evidence
	// possible is false if the use belongs to another workload.
	possible bool
	// matches is true if the place holds one of the query's versions.
	matches bool
}

// Find returns the place that holds a container's image. It returns a *NotFoundError if there is
// none, an *AmbiguousError if none is clearly the container's, and another error if a file that
// matters cannot be read or edited.
func (t *Tree) Find(q Query) (Place, error) {
	if len(q.Images) == 0 {
		return Place{}, errors.New("the query has no image")
	}
	q.Dir = fromRoot(q.Dir)
	q.ValueFiles = slices.Clone(q.ValueFiles)
	for i, name := range q.ValueFiles {
		q.ValueFiles[i] = fromRoot(name)
	}
	find := t.search
	if !q.Key.IsZero() {
		find = t.findKey
	}
	p, err := find(q)
	if err != nil {
		return Place{}, err
	}
	for _, s := range p.fields.scalars() {
		if err := t.cache.file(s.position.file).checkEditable(); err != nil {
			return Place{}, err
		}
	}
	return p, nil
}

func (t *Tree) search(q Query) (Place, error) {
	x, err := t.indexFor(q)
	if err != nil {
		return Place{}, err
	}
	all := t.candidates(q, x)
	// The workload is identified before versions are compared. Otherwise, when a person has changed
	// its version, the search would move on to another environment that still has the old one.
	best := strongest(all)
	matching := onlyMatching(best)
	if len(matching) == 0 {
		return Place{}, noMatch(q, x, all, best)
	}
	if places := placesOf(matching); len(places) > 1 {
		return Place{}, &AmbiguousError{Candidates: places, Reason: "several values hold " + q.Images[0].String()}
	}
	found := matching[0]
	if err := x.checkSkipped(found.evidence); err != nil {
		return Place{}, err
	}
	if reason := cmp.Or(found.whyAmbiguous(), t.reasonShared(q, found.imageUse)); reason != "" {
		return Place{}, &AmbiguousError{Candidates: []Place{found.place}, Reason: reason}
	}
	return found.place, x.checkAnchors(found.place)
}

// indexFor returns the index to search. Known values files make Dir's other values files irrelevant.
func (t *Tree) indexFor(q Query) (*index, error) {
	x := t.cache.index(q.Dir)
	if len(q.ValueFiles) == 0 {
		return x, x.err
	}
	release := t.cache.valueFilesIndex(q)
	if skipped := release.skippedFiles(); len(skipped) > 0 {
		return nil, skipped[0].err
	}
	inManifest := slices.ContainsFunc(x.byRepository[q.Images[0].Repository], func(u *imageUse) bool { return u.name != "" })
	if inManifest && len(release.byRepository[q.Images[0].Repository]) == 0 {
		return x, x.err
	}
	return release, nil
}

func (t *Tree) newCandidate(q Query, u *imageUse) candidate {
	c := candidate{imageUse: u}
	c.place, c.matches = t.read(q, u.fields, u.named)
	c.evidence, c.possible = q.compare(u)
	return c
}

func (t *Tree) candidates(q Query, x *index) []candidate {
	var candidates []candidate
	for _, u := range slices.Concat(x.byRepository[q.Images[0].Repository], x.byRepository[""]) {
		c := t.newCandidate(q, u)
		// A tag without a repository is of interest only if it spells out the workload's version.
		if u.named.Repository != "" {
			candidates = append(candidates, c)
		} else if c.matches && c.possible && t.hasVersion(u.fields) {
			candidates = append(candidates, c)
		}
	}
	return candidates
}

// hasVersion is false for an empty tag, and for a whole image without one, such as a variable.
func (t *Tree) hasVersion(f imageFields) bool {
	held := t.place(f, image.Reference{}).Image
	return held.Tag != "" || held.Digest != ""
}

// strongest returns the possible candidates whose evidence is not a strict subset of another's.
func strongest(candidates []candidate) []candidate {
	var present []evidence
	for _, c := range candidates {
		if c.possible && !slices.Contains(present, c.evidence) {
			present = append(present, c.evidence)
		}
	}
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool {
		return !c.possible || slices.ContainsFunc(present, func(e evidence) bool { return e.isStrictSupersetOf(c.evidence) })
	})
}

func (c candidate) whyAmbiguous() string {
	if c.named.Repository == "" {
		return "a value has the tag of " + c.place.Image.String() + ", but no file names its repository"
	}
	return c.ambiguity
}

func noMatch(q Query, x *index, all, best []candidate) error {
	if len(best) == 0 {
		if err := x.checkSkipped(0); err != nil {
			return err
		}
		if matching := onlyMatching(all); len(matching) > 0 {
			reason := q.Images[0].String() + " is set only for another workload, container, namespace or release"
			return &AmbiguousError{Candidates: placesOf(matching), Reason: reason}
		}
		best = all
	} else if err := x.checkSkipped(best[0].evidence); err != nil {
		return err
	}
	notFound := &NotFoundError{Image: q.Images[0], Where: q.Dir, Others: placesOf(best), NoTagKey: x.withoutTag[q.Images[0].Repository]}
	// A template or a values file may have the registry in another place.
	repository := []byte(path.Base(q.Images[0].Repository.Path()))
	for _, f := range x.skippedFiles() {
		if f.data == nil || bytes.Contains(f.data, repository) {
			notFound.Skipped = append(notFound.Skipped, f.err)
		}
	}
	return notFound
}

func (x *index) skippedFiles() []*file {
	return slices.SortedFunc(maps.Values(x.skipped), func(a, b *file) int { return cmp.Compare(a.path, b.path) })
}

// checkSkipped returns the error of a file that may hold a better place than one with the given
// evidence. A file that was read and does not parse is usually a template, and does not count.
func (x *index) checkSkipped(e evidence) error {
	identified := e&(sameName|sameRelease|sameApplication) != 0
	for _, f := range x.skippedFiles() {
		if isKustomizationFile(f.path) && (!identified || e&sameNamespace == 0) {
			return f.err
		}
		if f.data == nil && !identified {
			return f.err
		}
	}
	return nil
}

// checkAnchors refuses a place whose anchor also sets the version of another repository.
func (x *index) checkAnchors(p Place) error {
	for _, s := range p.fields.scalars() {
		for _, u := range x.byPosition[s.position] {
			other := u.fields.primary()
			// A tag with no repository beside it and no alias on its path is the anchor itself.
			isAnchor := u.named.Repository == "" && !other.aliased
			if u.named.Repository != p.Image.Repository && other.key != p.Key && s.key != other.key && !isAnchor {
				return fmt.Errorf("%s shares a YAML anchor with %s, which is for another image: give each its own value", s.key, other.key)
			}
		}
	}
	return nil
}

// placesOf returns each place once, however many aliases and workloads lead to it.
func placesOf(candidates []candidate) []Place {
	var places []Place
	seen := map[position]bool{}
	for _, c := range candidates {
		if at := c.fields.primary().position; !seen[at] {
			seen[at] = true
			places = append(places, c.place)
		}
	}
	return places
}

func onlyMatching(candidates []candidate) []candidate {
	return slices.DeleteFunc(slices.Clone(candidates), func(c candidate) bool { return !c.matches })
}

// TagState says whether Helm values give a repository a tag.
type TagState int

// The values of TagState. TagSet is also for a repository that the values do not name.
const (
	TagSet TagState = iota
	TagEmpty
	TagMissing
)

// TagOf looks at the values in a directory or a file.
func (t *Tree) TagOf(dir string, repository image.Repository) TagState {
	x := t.cache.index(fromRoot(dir))
	switch {
	case x.withoutTag[repository]:
		return TagMissing
	case slices.ContainsFunc(x.byRepository[repository], func(u *imageUse) bool { return !t.hasVersion(u.fields) }):
		return TagEmpty
	}
	return TagSet
}
