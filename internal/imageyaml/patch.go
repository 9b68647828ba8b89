package imageyaml

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// patch is a strategic merge patch, which has objects, or a JSON patch, which has operations.
type patch struct {
	// file is empty for an inline patch.
	file       string
	target     *patchTarget
	objects    []object
	operations []operation
	// whyUnreadable is set if the patch may change an image in a way that cannot be seen.
	whyUnreadable string
}

type patchTarget struct {
	kind            string
	name, namespace *regexp.Regexp
	hasSelector     bool
}

// operation is a step of a JSON patch that sets an image or Helm values.
type operation struct {
	pointer string
	image   *scalar
	values  []setting
}

func readPatches(kustomization *node, dir string) []patch {
	var patches []patch
	for _, item := range kustomization.get("patchesStrategicMerge").items() {
		if name := item.text(); name != "" && !isInlinePatch(name) {
			patches = append(patches, patch{file: path.Join(dir, name)})
		} else {
			patches = append(patches, readInlinePatch(item))
		}
	}
	for _, item := range append(kustomization.get("patches").items(), kustomization.get("patchesJson6902").items()...) {
		p := readInlinePatch(item.get("patch"))
		p.target = readPatchTarget(item.get("target"))
		if name := item.text("path"); name != "" {
			p.file = path.Join(dir, name)
		}
		patches = append(patches, p)
	}
	return patches
}

// isInlinePatch tells a patch from a file's name, since patchesStrategicMerge takes both.
func isInlinePatch(text string) bool { return strings.ContainsAny(text, "\n{") }

// readInlinePatch reads a patch that the parser has expanded. One that is still text is not a single YAML document.
func readInlinePatch(n *node) patch {
	switch {
	case n.is(yaml.MappingNode):
		return patch{objects: readObjects(n)}
	case strings.Contains(strings.ToLower(n.text()), "image"):
		return patch{whyUnreadable: "an inline patch in " + n.file + " mentions an image, but is not one YAML document"}
	}
	return patch{operations: readOperations(n)}
}

func readPatchTarget(n *node) *patchTarget {
	if n == nil {
		return nil
	}
	pattern := func(key string) *regexp.Regexp {
		if n.text(key) == "" {
			return nil
		}
		// Kustomize rejects an invalid pattern, so what it matches here does not matter.
		compiled, _ := regexp.Compile("^(?:" + n.text(key) + ")$")
		return compiled
	}
	return &patchTarget{
		kind: n.text("kind"), name: pattern("name"), namespace: pattern("namespace"),
		hasSelector: n.text("labelSelector")+n.text("annotationSelector") != "",
	}
}

func readOperations(list *node) []operation {
	var operations []operation
	for _, item := range list.items() {
		if op := item.text("op"); op != "add" && op != "replace" {
			continue
		}
		o := operation{pointer: item.text("path"), image: item.get("value").scalar()}
		if rest, found := strings.CutPrefix(o.pointer+"/", "/spec/values/"); found {
			var at []step
			for key := range strings.FieldsFuncSeq(rest, func(r rune) bool { return r == '/' }) {
				at = append(at, step{key: key})
			}
			o.values = readValues(item.get("value"), at)
		}
		operations = append(operations, o)
	}
	return operations
}

func (t *patchTarget) matches(o *object) bool {
	if t.kind != "" && t.kind != o.kind {
		return false
	}
	if t.namespace != nil && o.namespace != "" && !t.namespace.MatchString(o.namespace) {
		return false
	}
	return t.name == nil || slices.ContainsFunc(o.names(), t.name.MatchString)
}

// isPatchFor reports whether a patch without a target names the object.
func (o *object) isPatchFor(other *object) bool {
	if o.kind != other.kind || (o.name != other.name && !slices.Contains(other.formerNames, o.name)) {
		return false
	}
	return o.namespace == "" || other.namespace == "" || o.namespace == other.namespace
}

// apply returns the patched objects. A patch for an object that is not among them is added, because
// it then applies to an object of a remote base.
func (p patch) apply(objects []object) []object {
	if p.target != nil {
		for i := range objects {
			if p.target.matches(&objects[i]) {
				p.applyToTarget(&objects[i])
			}
		}
		return objects
	}
	for _, from := range p.objects {
		found := false
		for i := range objects {
			if from.isPatchFor(&objects[i]) {
				objects[i].merge(from)
				found = true
			}
		}
		if !found {
			objects = append(objects, from)
		}
	}
	return objects
}

func (p patch) applyToTarget(o *object) {
	changed := false
	for _, from := range p.objects {
		changed = o.merge(from) || changed
	}
	for _, op := range p.operations {
		changed = o.applyOperation(op) || changed
	}
	if changed && p.target.hasSelector {
		o.ambiguity = "a patch that sets an image selects its targets by label or annotation"
	}
}

// merge applies a strategic merge patch, and reports whether it set an image.
func (o *object) merge(from object) bool {
	changed := len(from.containers) > 0
	o.containers = slices.Clone(o.containers)
	for _, c := range from.containers {
		i := slices.IndexFunc(o.containers, func(old container) bool { return old.name == c.name })
		if i < 0 {
			i, o.containers = len(o.containers), append(o.containers, container{name: c.name})
		}
		o.containers[i].fields, o.containers[i].depth = c.fields, len(o.includedBy)
	}
	for _, l := range from.layers {
		o.layers = concat(o.layers, layer{settings: l.settings, depth: len(o.includedBy)})
		changed = changed || len(l.settings) > 0
	}
	o.release = o.release.merge(from.release)
	if slices.ContainsFunc(from.sources, source.setsImages) {
		o.ambiguity = "a patch in " + from.key.File + " changes the images of " + o.kind + " " + o.name
	}
	return changed
}

// applyOperation reports whether the operation set an image.
func (o *object) applyOperation(op operation) bool {
	if len(op.values) > 0 {
		return o.merge(object{layers: []layer{{settings: op.values}}})
	}
	for _, c := range o.containers {
		if op.image != nil && c.pointer != "" && strings.HasSuffix(op.pointer, c.pointer) {
			return o.merge(object{containers: []container{{name: c.name, fields: wholeFields(op.image)}}})
		}
	}
	return false
}
