package imageyaml

import (
	"cmp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	valuesFileName = "values.yaml"
	chartFileName  = "Chart.yaml"
)

// imagePart is the part of an image that a Helm value sets.
type imagePart int

const (
	noPart imagePart = iota
	registryPart
	repositoryPart
	// namePart is a repository's last element, a repository, or a whole image.
	namePart
	tagPart
	digestPart
	partCount
)

// setting is a Helm value that may be part of an image.
type setting struct {
	// parent is the path, within the values, of the mapping that describes the image.
	parent []step
	part   imagePart
	value  *scalar
}

// layer is one source of a release's values.
type layer struct {
	settings []setting
	// depth is the length of the object's includedBy when the layer was added.
	depth int
}

// readValues returns the settings at or under a node, whose path within the values is given.
func readValues(n *node, at []step) []setting {
	if n.is(yaml.ScalarNode) && len(at) > 0 {
		if parent, part := classify(at); part != noPart {
			return []setting{{parent: parent, part: part, value: n.scalar()}}
		}
	}
	var settings []setting
	for _, child := range n.children() {
		settings = append(settings, readValues(child, concat(at, child.step))...)
	}
	return settings
}

func classify(at []step) ([]step, imagePart) {
	parent, key, parentKey := at[:len(at)-1], at[len(at)-1].key, ""
	if len(parent) > 0 {
		parentKey = parent[len(parent)-1].key
	}
	switch key {
	case "registry", "imageRegistry":
		return parent, registryPart
	case "repository", "repo", "imageRepository":
		return parent, repositoryPart
	case "image", "imageName":
		return parent, namePart
	case "tag", "imageTag":
		return parent, tagPart
	case "digest", "imageDigest":
		return parent, digestPart
	}
	if key == "name" && isImageKey(parentKey) {
		return parent, namePart
	}
	if isImageKey(key) || parentKey == "images" {
		return at, namePart
	}
	return nil, noPart
}

func isImageKey(key string) bool { return key == "image" || strings.HasSuffix(key, "Image") }

// valuesImage is an image in merged values.
type valuesImage struct {
	parent []step
	parts  [partCount]*scalar
	// layers has the index of the layer that set each part.
	layers [partCount]int
}

// mergeValues merges layers that are given lowest priority first.
func mergeValues(layers []layer) []*valuesImage {
	var images []*valuesImage
	byPath := map[string]*valuesImage{}
	for i, l := range layers {
		for _, s := range l.settings {
			at := formatPath(s.parent)
			if byPath[at] == nil {
				byPath[at] = &valuesImage{parent: s.parent}
				images = append(images, byPath[at])
			}
			byPath[at].parts[s.part], byPath[at].layers[s.part] = s.value, i
		}
	}
	// By Bitnami's widely copied convention, global.imageRegistry replaces every registry key.
	if global := byPath["global"]; global != nil && !global.parts[registryPart].isEmpty() {
		for _, v := range images {
			if v.parts[registryPart] != nil {
				v.parts[registryPart] = global.parts[registryPart]
			}
		}
	}
	return images
}

// fields returns the image's scalars, and the index of the layer that sets its version.
func (v *valuesImage) fields() (imageFields, int) {
	var elements []string
	last := noPart
	for part := registryPart; part <= namePart; part++ {
		if !v.parts[part].isEmpty() {
			elements, last = append(elements, strings.TrimSuffix(v.parts[part].text, "/")), part
		}
	}
	if last <= registryPart {
		elements = nil
	}
	name, tag, digest := splitImage(strings.Join(elements, "/"))
	fields := splitFields(name, v.parts[tagPart], v.parts[digestPart])
	switch {
	case tag != "" || digest != "":
		return imageFields{name: name, whole: v.parts[last]}, v.layers[last]
	case fields.tag != nil:
		return fields, v.layers[tagPart]
	case fields.digest == nil && last == namePart && v.parts[last].key.endsWith("image"):
		return imageFields{name: name, whole: v.parts[last]}, v.layers[last]
	}
	return fields, v.layers[digestPart]
}

// component returns the name under which the values describe the image, such as "worker" for
// worker.image, images.worker and workerImage.
func (v *valuesImage) component() string {
	for _, s := range slices.Backward(v.parent) {
		if name := cmp.Or(s.value, s.key); name != "" && name != "image" && name != "images" {
			return strings.ToLower(strings.TrimSuffix(name, "Image"))
		}
	}
	return ""
}

func (k Key) endsWith(key string) bool { return k.Path == key || strings.HasSuffix(k.Path, "."+key) }
