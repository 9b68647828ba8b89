package imageyaml

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// kustomization has the fields of a kustomization that decide which image a workload gets. Flux and
// Argo CD objects have fields of the same names. Paths start at the repository's root.
type kustomization struct {
	resources, components     []string
	namespace, prefix, suffix string
	patches                   []patch
	images                    []imageOverride
	configMaps                []generatedConfigMap
	charts                    []inflatedChart
	hasGenerators             bool
}

// imageOverride is an entry of images. Its fields have no scalar if it only renames.
type imageOverride struct {
	name   string
	fields imageFields
}

type generatedConfigMap struct {
	name  string
	files []string
}

// inflatedChart is an entry of helmCharts.
type inflatedChart struct {
	key         Key
	release     string
	valuesFiles []string
	values      []setting
}

func kustomizationFileNames() []string {
	return []string{"kustomization.yaml", "kustomization.yml", "Kustomization"}
}

func isKustomizationFile(name string) bool {
	return slices.Contains(kustomizationFileNames(), path.Base(name))
}

func readKustomization(n *node, dir string) *kustomization {
	k := &kustomization{
		resources:     joinAll(dir, append(n.texts("resources"), n.texts("bases")...)),
		components:    joinAll(dir, n.texts("components")),
		namespace:     n.text("namespace"),
		prefix:        n.text("namePrefix"),
		suffix:        n.text("nameSuffix"),
		patches:       readPatches(n, dir),
		hasGenerators: n.get("generators") != nil || n.get("helmCharts") != nil,
	}
	for _, item := range n.get("images").items() {
		k.images = append(k.images, readImageOverride(item))
	}
	for _, item := range n.get("configMapGenerator").items() {
		generated := generatedConfigMap{name: item.text("name")}
		for _, name := range item.texts("files") {
			generated.files = append(generated.files, path.Join(dir, name[strings.Index(name, "=")+1:]))
		}
		k.configMaps = append(k.configMaps, generated)
	}
	for _, item := range n.get("helmCharts").items() {
		k.charts = append(k.charts, inflatedChart{
			key:         item.key(),
			release:     item.text("releaseName"),
			valuesFiles: joinAll(dir, []string{item.text("valuesFile")}),
			values:      readValues(item.get("valuesInline"), nil),
		})
	}
	return k
}

func joinAll(dir string, names []string) []string {
	var joined []string
	for _, name := range names {
		if name != "" {
			joined = append(joined, path.Join(dir, name))
		}
	}
	return joined
}

func readImageOverride(n *node) imageOverride {
	if n.is(yaml.ScalarNode) {
		// Argo CD takes the argument of "kustomize edit set image", which is [OLD=]NEW[:TAG][@DIGEST].
		names, tag, digest := splitImage(n.text())
		oldName, newName, _ := strings.Cut(names, "=")
		o := imageOverride{name: oldName, fields: imageFields{name: newName}}
		if tag != "" || digest != "" {
			o.fields.whole = n.scalar()
		}
		return o
	}
	tag := n.get("newTag").scalar()
	fields := splitFields(n.text("newName"), tag, n.get("digest").scalar())
	if tag.isEmpty() && fields.digest == nil {
		fields.tag = nil
	}
	return imageOverride{name: n.text("name"), fields: fields}
}

// transform applies the namespace, name affixes and images to an object.
func (k *kustomization) transform(o *object) {
	o.namespace = cmp.Or(k.namespace, o.namespace)
	if o.name != "" && k.prefix+k.suffix != "" {
		o.formerNames, o.name = o.names(), k.prefix+o.name+k.suffix
	}
	if len(k.images) == 0 {
		return
	}
	o.containers = slices.Clone(o.containers)
	for i := range o.containers {
		c := &o.containers[i]
		for _, override := range k.images {
			// Kustomize compares names as they are spelled, so nginx is not docker.io/library/nginx.
			if override.name != c.fields.name {
				continue
			}
			if override.fields.primary() != nil {
				c.fields, c.depth = override.fields, len(o.includedBy)
			}
			c.fields.name = cmp.Or(override.fields.name, override.name)
		}
	}
}

// unknownObject stands for the objects of a remote base or a chart, to which any image may apply.
func (k *kustomization) unknownObject() object {
	var o object
	for _, override := range k.images {
		o.containers = append(o.containers, container{fields: imageFields{name: override.name}})
	}
	return o
}
