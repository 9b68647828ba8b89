package imageyaml

import (
	"path"
	"strings"
)

const argoOverridePrefix = ".argocd-source"

// source is a directory or chart that a Flux Kustomization or an Argo CD Application deploys,
// together with what that object overrides.
type source struct {
	// dir is empty for a chart from a Helm repository.
	dir         string
	application string
	// namespace is the default for objects that have none.
	namespace string
	overrides *kustomization

	isHelm     bool
	release    string
	valueFiles []string
	values     []setting
}

func (s source) setsImages() bool {
	return len(s.overrides.images)+len(s.overrides.patches)+len(s.values)+len(s.valueFiles) > 0
}

func readFluxSource(spec *node) source {
	s := source{dir: fromRoot(spec.text("path"))}
	s.overrides = readKustomization(spec, s.dir)
	s.overrides.namespace = spec.text("targetNamespace")
	return s
}

func readArgoSources(application *node) []source {
	spec := application.get("spec")
	nodes := spec.get("sources").items()
	if len(nodes) == 0 {
		nodes = []*node{spec.get("source")}
	}
	var sources []source
	for _, n := range nodes {
		dir := n.text("path")
		if dir != "" {
			dir = fromRoot(dir)
		}
		s := readArgoSource(n, dir)
		s.application, s.namespace = application.text("metadata", "name"), spec.text("destination", "namespace")
		sources = append(sources, s)
	}
	return sources
}

func readArgoSource(n *node, dir string) source {
	helm := n.get("helm")
	s := source{dir: dir, overrides: readKustomization(n.get("kustomize"), dir), isHelm: helm != nil, release: helm.text("releaseName")}
	for _, name := range helm.texts("valueFiles") {
		if strings.HasPrefix(name, "$") || strings.HasPrefix(name, "/") {
			_, fromSourceRoot, _ := strings.Cut(name, "/")
			s.valueFiles = append(s.valueFiles, fromRoot(fromSourceRoot))
		} else if dir != "" {
			s.valueFiles = append(s.valueFiles, path.Join(dir, name))
		}
	}
	// Argo CD ignores values when valuesObject is set.
	values := helm.get("valuesObject")
	if values == nil {
		values = helm.get("values")
	}
	s.values = readValues(values, nil)
	for _, parameter := range helm.get("parameters").items() {
		if steps, err := parsePath(parameter.text("name")); err == nil {
			s.values = append(s.values, readValues(parameter.get("value"), steps)...)
		}
	}
	return s
}

// isArgoOverrideFile recognizes .argocd-source.yaml and .argocd-source-APP.yaml, which Argo CD
// merges into the source of the Applications that deploy their directory.
func isArgoOverrideFile(name string) bool {
	return strings.HasPrefix(path.Base(name), argoOverridePrefix) && path.Ext(name) == ".yaml"
}

func readArgoOverride(root *node) object {
	s := readArgoSource(root, path.Dir(root.file))
	suffix := strings.TrimPrefix(path.Base(root.file), argoOverridePrefix)
	s.application = strings.TrimPrefix(strings.TrimSuffix(suffix, ".yaml"), "-")
	return object{key: root.key(), sources: []source{s}}
}
