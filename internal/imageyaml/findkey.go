package imageyaml

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// findKey returns the place that the query's key names. The key overrules doubts about which
// workload a value is for, but the value must still hold one of the query's versions.
func (t *Tree) findKey(q Query) (Place, error) {
	nodes, err := t.resolveKey(q)
	if err != nil {
		return Place{}, fmt.Errorf("find %s: %w", q.Key, err)
	}
	deployed := t.cache.index(q.Dir)
	if len(q.ValueFiles) > 0 {
		deployed = t.cache.valueFilesIndex(q)
	}
	var all []candidate
	anchors := deployed
	for _, n := range nodes {
		x := deployed
		if len(x.byPosition[n.scalar().position]) == 0 {
			x = t.cache.index(n.file)
			anchors = x
		}
		all = append(all, t.keyCandidates(q, n, x)...)
	}
	if best := strongest(all); len(best) > 0 {
		all = best
	}
	places := placesOf(onlyMatching(all))
	switch len(places) {
	case 0:
		return Place{}, &NotFoundError{Image: q.Images[0], Where: q.Key.String(), Others: placesOf(all)}
	case 1:
		return places[0], anchors.checkAnchors(places[0])
	}
	return Place{}, &AmbiguousError{Candidates: places, Reason: q.Key.String() + " names several values"}
}

// resolveKey returns the scalars that the key leads to.
func (t *Tree) resolveKey(q Query) ([]*node, error) {
	steps, err := parsePath(q.Key.Path)
	if err != nil {
		return nil, err
	}
	name, dir := q.Key.File, q.Dir
	if t.cache.isFile(dir) {
		dir = path.Dir(dir)
	}
	if inDir := path.Join(dir, name); !t.cache.isFile(name) && t.cache.isFile(inDir) {
		name = inDir
	}
	documents, err := t.cache.parsed(name)
	if err != nil {
		return nil, err
	}
	var nodes []*node
	for i, root := range rootNodes(name, documents) {
		if q.Key.Document == 0 || q.Key.Document == i+1 {
			nodes = append(nodes, root.follow(steps)...)
		}
	}
	return nodes, nil
}

// follow returns the scalars at a path. For a mapping it takes the scalar that holds the version.
func (n *node) follow(steps []step) []*node {
	if n == nil {
		return nil
	}
	if len(steps) == 0 {
		if n.is(yaml.ScalarNode) {
			return []*node{n}
		}
		for _, key := range []string{"newTag", "tag", "imageTag", "digest", "image", "reference", "value"} {
			if child := n.get(key); child != nil {
				return child.follow(nil)
			}
		}
		return nil
	}
	s := steps[0]
	if s.kind == mappingKey {
		return n.get(s.key).follow(steps[1:])
	}
	var nodes []*node
	for i, item := range n.items() {
		selected := s.index == i
		if s.kind == listSelector {
			selected = item.text(s.key) == s.value
		}
		if selected {
			nodes = append(nodes, item.follow(steps[1:])...)
		}
	}
	return nodes
}

// keyCandidates prefers what the index knows of a scalar, since other files may add a digest.
func (t *Tree) keyCandidates(q Query, n *node, x *index) []candidate {
	s, repository := n.scalar(), q.Images[0].Repository
	known := x.byPosition[s.position]
	uses := slices.DeleteFunc(slices.Clone(known), func(u *imageUse) bool { return u.named.Repository != repository })
	if len(uses) == 0 {
		u := &imageUse{fields: guessFields(n)}
		if i := slices.IndexFunc(known, func(u *imageUse) bool { return u.fields.primary().key == s.key }); i >= 0 {
			u = known[i]
		}
		// A template may add the registry, so only the last element must agree.
		if u.fields.name != "" && path.Base(u.fields.name) != path.Base(repository.Path()) {
			return nil
		}
		uses = []*imageUse{u}
	}
	var candidates []candidate
	for _, u := range uses {
		candidates = append(candidates, t.newCandidate(q, u))
	}
	return candidates
}

// guessFields reads a scalar under an unconventional key by its form.
func guessFields(n *node) imageFields {
	s := n.scalar()
	beforeDigest, _, _ := strings.Cut(s.text, "@")
	switch {
	case isDigest(s.text):
		return imageFields{digest: s}
	case strings.ContainsAny(beforeDigest, ":/"):
		return wholeFields(s)
	}
	return splitFields("", s, n.parent.get("digest").scalar())
}
