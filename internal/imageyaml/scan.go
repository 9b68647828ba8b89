package imageyaml

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
)

// maxDirectories bounds a walk, in case the Files follow links in a cycle.
const maxDirectories = 100_000

// group is objects that are deployed together: a kustomization's, or one directory's plain files.
type group struct {
	dir     string
	objects []object
}

// contents are the files under a directory, by role.
type contents struct {
	kustomizations []*file
	// plain has the YAML files that are not in or under the directory of a kustomization.
	plain       []string
	directories int
}

func isYAMLFile(name string) bool { return path.Ext(name) == ".yaml" || path.Ext(name) == ".yml" }

// scan returns the groups and the values files in a directory or file.
func (b *builder) scan(dir string) (groups []group, valuesFiles []*file) {
	found := b.contentsOf(dir)
	included := map[string]bool{}
	for _, f := range found.kustomizations {
		if k := f.kustomization; k != nil {
			for _, name := range slices.Concat(k.resources, k.components) {
				included[name] = name != path.Dir(f.path) || included[name]
			}
			for _, p := range k.patches {
				included[p.file] = true
			}
		}
	}
	for _, f := range found.kustomizations {
		if root := path.Dir(f.path); !included[root] {
			groups = append(groups, group{root, includeIn(f.path, b.build(f, nil))})
		}
	}
	byDir := map[string]int{}
	for _, name := range found.plain {
		if included[name] {
			continue
		}
		f := b.read(name)
		if f.isValues {
			valuesFiles = append(valuesFiles, f)
		}
		if _, exists := byDir[path.Dir(name)]; !exists {
			byDir[path.Dir(name)], groups = len(groups), append(groups, group{dir: path.Dir(name)})
		}
		g := &groups[byDir[path.Dir(name)]]
		g.objects = append(g.objects, f.objects...)
	}
	return groups, valuesFiles
}

func (b *builder) contentsOf(dir string) contents {
	var found contents
	switch {
	case !b.cache.isFile(dir):
		b.walk(dir, &found, true, false)
	case isKustomizationFile(dir):
		found.kustomizations = []*file{b.read(dir)}
	default:
		found.plain = []string{dir}
	}
	return found
}

func (b *builder) walk(dir string, found *contents, isTop, inKustomization bool) {
	entries, err := b.cache.list(dir)
	if found.directories++; found.directories > maxDirectories {
		err = fmt.Errorf("there are more than %d directories", maxDirectories)
	}
	if err != nil {
		b.index.err = cmp.Or(b.index.err, fmt.Errorf("list %q: %w", dir, err))
		return
	}
	f := b.kustomizationIn(dir)
	if f != nil {
		found.kustomizations, inKustomization = append(found.kustomizations, f), true
	}
	// When the search starts at a kustomization, only what that includes is deployed.
	descend := !isTop || f == nil
	for _, entry := range entries {
		name := path.Join(dir, entry.Name)
		switch {
		case !entry.IsDir && isArgoOverrideFile(name):
			found.plain = append(found.plain, name)
		case strings.HasPrefix(entry.Name, "."), entry.Name == chartFileName:
		case entry.IsDir && descend && !b.isChartExtra(name):
			b.walk(name, found, false, inKustomization)
		case !entry.IsDir && !inKustomization && isYAMLFile(name):
			found.plain = append(found.plain, name)
		}
	}
}

// isChartExtra recognizes the directories of a chart that hold test values and CRDs.
func (b *builder) isChartExtra(dir string) bool {
	return slices.Contains([]string{"ci", "crds", "tests"}, path.Base(dir)) && b.isChart(path.Dir(dir))
}

// followSources replaces the groups that a Flux or Argo CD object deploys by what that object makes
// of them. It leaves the searched directory only for an object that overrides images.
func (b *builder) followSources(dir string, groups []group) []group {
	var followed []group
	var deployed []string
	for _, g := range groups {
		for _, o := range g.objects {
			for _, s := range o.sources {
				if s.dir == "" || b.isHelmSource(s) {
					continue
				}
				// Flux's own Kustomization deploys the directory that it is in, and tells nothing new.
				isInside := within(dir, s.dir) && !within(s.dir, o.key.File)
				if s.setsImages() || isInside {
					followed = append(followed, b.deploy(o, s))
					deployed = append(deployed, s.dir)
				}
			}
		}
	}
	for i, g := range groups {
		if slices.ContainsFunc(deployed, func(dir string) bool { return within(dir, g.dir) }) {
			groups[i].objects = slices.DeleteFunc(g.objects, func(o object) bool { return o.sources == nil })
		}
	}
	return append(groups, followed...)
}

// deploy returns the objects of a source. If its directory is missing, it is in another repository.
func (b *builder) deploy(owner object, s source) group {
	var objects []object
	_, err := b.cache.list(s.dir)
	if err == nil {
		groups, _ := b.scan(s.dir)
		for _, g := range groups {
			objects = append(objects, slices.DeleteFunc(g.objects, func(o object) bool { return o.sources != nil })...)
		}
	}
	objects = includeIn(owner.key.document(), b.customize(s.overrides, objects, len(objects) == 0))
	for i := range objects {
		o := &objects[i]
		o.includedBy = concat(o.includedBy, owner.includedBy...)
		o.application, o.namespace = s.application, cmp.Or(o.namespace, s.namespace)
		o.ambiguity = cmp.Or(o.ambiguity, owner.ambiguity)
	}
	return group{s.dir, objects}
}

// document returns the key's text without its path.
func (k Key) document() string {
	k.Path = ""
	return strings.TrimSuffix(k.String(), ":")
}
