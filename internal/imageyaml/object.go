package imageyaml

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
)

// object is what one Kubernetes object says about images. Kustomizations change copies of it, so
// its slices are never modified in place.
type object struct {
	// key names the object's document.
	key                   Key
	kind, name, namespace string
	// formerNames has the names from before each prefix or suffix, since patches may use them.
	formerNames []string
	// includedBy has the kustomizations that the object has passed through, innermost first.
	includedBy []string
	// application is the Argo CD Application that deploys the object, if that is known.
	application string
	// ambiguity says why the object may differ from what kustomize builds.
	ambiguity string

	containers []container
	layers     []layer
	release    helmRelease
	sources    []source
}

// container is a container or an image volume.
type container struct {
	name string
	// pointer is the end of the image's JSON pointer, such as /containers/0/image.
	pointer string
	fields  imageFields
	// depth is the length of the object's includedBy when the version was set.
	depth int
}

// helmRelease has the fields of a Flux HelmRelease that tell which values it gets.
type helmRelease struct {
	name, targetNamespace string
	// chart and valuesFiles are set only for a chart in a Git repository.
	chart       string
	valuesFiles []string
	configMaps  []string
}

func readObjects(n *node) []object {
	o := object{key: n.key(), kind: n.text("kind"), name: n.text("metadata", "name"), namespace: n.text("metadata", "namespace")}
	group, _, _ := strings.Cut(n.text("apiVersion"), "/")
	switch {
	case o.kind == "CustomResourceDefinition":
		return nil
	case o.kind == "List":
		var objects []object
		for _, item := range n.get("items").items() {
			objects = append(objects, readObjects(item)...)
		}
		return objects
	case o.kind == "ConfigMap":
		if values := n.get("data", valuesFileName); values != nil {
			o.layers = []layer{{settings: readValues(values, nil)}}
		}
	case o.kind == "HelmRelease":
		o.layers = []layer{{settings: readValues(n.get("spec", "values"), nil)}}
		o.release = readHelmRelease(n.get("spec"))
	case o.kind == "Kustomization" && group == "kustomize.toolkit.fluxcd.io":
		o.sources = []source{readFluxSource(n.get("spec"))}
	case o.kind == "Application" && group == "argoproj.io":
		o.sources = readArgoSources(n)
	default:
		o.containers = readContainers(n)
	}
	return []object{o}
}

// readContainers looks at any depth, as kustomize does, which covers CronJobs and custom resources.
// It leaves out the expressions of a Helm template, whose image is in the values.
func readContainers(n *node) []container {
	var containers []container
	for _, child := range n.children() {
		var imagePath []string
		switch child.step.key {
		case "containers", "initContainers":
			imagePath = []string{"image"}
		case "volumes":
			imagePath = []string{"image", "reference"}
		default:
			containers = append(containers, readContainers(child)...)
			continue
		}
		for i, item := range child.items() {
			if value := item.get(imagePath...).scalar(); value != nil && !strings.Contains(value.text, "{{") {
				pointer := "/" + child.step.key + "/" + strconv.Itoa(i) + "/" + strings.Join(imagePath, "/")
				containers = append(containers, container{name: item.text("name"), pointer: pointer, fields: wholeFields(value)})
			}
		}
	}
	return containers
}

func readHelmRelease(spec *node) helmRelease {
	release := helmRelease{name: spec.text("releaseName"), targetNamespace: spec.text("targetNamespace")}
	if chart := spec.get("chart", "spec"); chart.text("sourceRef", "kind") == "GitRepository" {
		release.chart, release.valuesFiles = fromRoot(chart.text("chart")), chart.texts("valuesFiles")
	}
	for _, from := range spec.get("valuesFrom").items() {
		if from.text("kind") == "ConfigMap" && from.text("targetPath") == "" {
			release.configMaps = append(release.configMaps, from.text("name"))
		}
	}
	return release
}

func (r helmRelease) merge(patch helmRelease) helmRelease {
	r.name = cmp.Or(patch.name, r.name)
	r.targetNamespace = cmp.Or(patch.targetNamespace, r.targetNamespace)
	if patch.configMaps != nil {
		r.configMaps = patch.configMaps
	}
	return r
}

// names returns the object's name and its former names.
func (o *object) names() []string { return concat(o.formerNames, o.name) }

// concat appends to a copy, because copies of an object share their slices.
func concat[T any](s []T, more ...T) []T { return append(slices.Clip(s), more...) }
