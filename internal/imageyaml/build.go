package imageyaml

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
)

// maxBuildSteps bounds kustomizations that include each other many times over.
const maxBuildSteps = 100_000

// builder follows kustomizations as "kustomize build" does, but keeps only what concerns images.
type builder struct {
	cache *cache
	index *index
	// active has the kustomizations that are being built, to stop at a cycle.
	active []string
	steps  int
}

// read returns a file, and notes in the index if it cannot be used.
func (b *builder) read(name string) *file {
	f := b.cache.file(name)
	if f.err != nil && !errors.Is(f.err, fs.ErrNotExist) {
		b.index.skipped[name] = f
	}
	return f
}

// kustomizationIn returns the directory's kustomization file, or nil.
func (b *builder) kustomizationIn(dir string) *file {
	for _, name := range kustomizationFileNames() {
		if name = path.Join(dir, name); b.cache.isFile(name) {
			return b.read(name)
		}
	}
	return nil
}

// build applies a kustomization. Objects are given only to a component, which changes those of the
// kustomization that includes it.
func (b *builder) build(f *file, objects []object) []object {
	if f.kustomization == nil || slices.Contains(b.active, f.path) || b.index.err != nil {
		return objects
	}
	b.active = append(b.active, f.path)
	defer func() { b.active = b.active[:len(b.active)-1] }()

	k := f.kustomization
	incomplete := k.hasGenerators || len(k.resources)+len(objects) == 0
	for _, resource := range k.resources {
		more, found := b.resource(resource)
		objects = append(objects, more...)
		incomplete = incomplete || !found
	}
	objects = b.customize(k, append(objects, b.generate(k)...), incomplete)
	if b.steps += 1 + len(objects); b.steps > maxBuildSteps {
		b.index.err = fmt.Errorf("build %q: the kustomizations include more than %d objects", f.path, maxBuildSteps)
		return nil
	}
	return objects
}

// resource returns the objects of a file or directory. It finds none for a URL.
func (b *builder) resource(name string) (objects []object, found bool) {
	if b.cache.isFile(name) {
		f := b.read(name)
		return f.objects, f.err == nil
	}
	f := b.kustomizationIn(name)
	if f == nil {
		return nil, false
	}
	return includeIn(f.path, b.build(f, nil)), f.err == nil
}

func includeIn(name string, objects []object) []object {
	for i := range objects {
		objects[i].includedBy = concat(objects[i].includedBy, name)
	}
	return objects
}

func (b *builder) generate(k *kustomization) []object {
	var objects []object
	for _, generated := range k.configMaps {
		configMap := object{kind: "ConfigMap", name: generated.name}
		files := slices.DeleteFunc(slices.Clone(generated.files), func(name string) bool { return !isYAMLFile(name) })
		if len(files) > 0 {
			var values []setting
			for _, name := range files {
				values = append(values, b.read(name).values...)
			}
			configMap.layers = []layer{{settings: values}}
		}
		objects = append(objects, configMap)
	}
	for _, chart := range k.charts {
		layers := []layer{{settings: b.fileValues(chart.valuesFiles)}, {settings: chart.values}}
		objects = append(objects, object{key: chart.key, kind: "HelmRelease", name: chart.release, layers: layers})
	}
	return objects
}

// customize applies components, patches and transformers, in kustomize's order. Incomplete means
// that there are more objects than the repository shows.
func (b *builder) customize(k *kustomization, objects []object, incomplete bool) []object {
	for _, dir := range k.components {
		if f := b.kustomizationIn(dir); f != nil {
			objects = b.build(f, objects)
		}
	}
	for _, p := range k.patches {
		if p.file != "" {
			f := b.read(p.file)
			p.objects, p.operations = f.objects, f.operations
			if b.index.skipped[p.file] != nil {
				p.whyUnreadable = f.err.Error()
			}
		}
		for i := range objects {
			objects[i].ambiguity = cmp.Or(p.whyUnreadable, objects[i].ambiguity)
		}
		objects = p.apply(objects)
	}
	if incomplete || slices.ContainsFunc(objects, func(o object) bool { return o.kind == "" }) {
		objects = append(objects, k.unknownObject())
	}
	for i := range objects {
		k.transform(&objects[i])
	}
	return objects
}
