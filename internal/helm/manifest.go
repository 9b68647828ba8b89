package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// documentSeparator is what Helm puts between the objects of a manifest.
const documentSeparator = "\n---\n"

// manifest is what a revision has rendered.
type manifest struct {
	documents []string
	// containers are those of the workloads that Skeg can update.
	containers []container
}

// container is a container or an image volume in a manifest.
type container struct {
	kubernetes.Container
	workload kubernetes.Key
	document int
	// template is the file that has rendered it, such as templates/web.yaml or charts/db/templates/db.yaml. It may be empty.
	template string
}

func updatableKind(name rollout.Kind) (kubernetes.KindInfo, bool) {
	for _, kind := range kubernetes.Kinds() {
		if kind.Name == name && kind.Updatable {
			return kind, true
		}
	}
	return kubernetes.KindInfo{}, false
}

// readManifest skips the documents that it cannot read. Helm has accepted them, so they are no workloads that Skeg knows.
func (r *release) readManifest() *manifest {
	m := &manifest{documents: strings.Split(r.Manifest, documentSeparator)}
	for i, document := range m.documents {
		var u unstructured.Unstructured
		if !strings.Contains(document, "containers") || yaml.Unmarshal([]byte(document), &u) != nil {
			continue
		}
		kind, known := updatableKind(rollout.Kind(u.GetKind()))
		fields, _, _ := unstructured.NestedMap(u.Object, kind.TemplatePath...)
		var template corev1.PodTemplateSpec
		if !known || u.GroupVersionKind().Group != kind.Resource.Group || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &template) != nil {
			continue
		}
		meta := &metav1.ObjectMeta{Namespace: cmp.Or(u.GetNamespace(), r.secret.Namespace), Name: u.GetName()}
		w := kubernetes.Draft(kind.Name, meta, &template, policy.Defaults{})
		for _, c := range w.Containers {
			m.containers = append(m.containers, container{c, w.Key, i, templateOf(document)})
		}
	}
	return m
}

// templateOf reads the comment that Helm puts before each document, and drops the chart's name from it.
func templateOf(document string) string {
	_, source, _ := strings.Cut(document, "# Source: ")
	source, _, _ = strings.Cut(source, "\n")
	_, template, _ := strings.Cut(source, "/")
	return template
}

func (m *manifest) find(workload kubernetes.Key, name string) (container, bool) {
	i := slices.IndexFunc(m.containers, func(c container) bool { return c.workload == workload && c.Name == name })
	if i < 0 {
		return container{}, false
	}
	return m.containers[i], true
}

// setImage changes only the bytes of the container's image.
func (m *manifest) setImage(c container, to image.Reference) error {
	const file = "manifest.yaml"
	kind, _ := updatableKind(c.workload.Kind)
	list, field := listOf(c.Role)
	path := fmt.Sprintf("%s.spec.%s[name=%s].%s", strings.Join(kind.TemplatePath, "."), list, c.Name, strings.Join(field, "."))
	tree := imageyaml.NewTree(imageyaml.MemoryFiles{file: []byte(m.documents[c.document])})
	place, err := tree.Find(imageyaml.Query{Dir: ".", Key: imageyaml.Key{File: file, Path: path}, Images: []image.Reference{c.Image}})
	if err == nil {
		err = tree.Set(place, to)
	}
	for _, change := range tree.Changes() {
		m.documents[c.document] = string(change.After)
	}
	return err
}

func (m *manifest) String() string { return strings.Join(m.documents, documentSeparator) }

// listOf names the list in a pod spec that has a container of this role, and the path to the image in its entry.
func listOf(role policy.Role) (list string, imageField []string) {
	switch role {
	case policy.RoleInit, policy.RoleSidecar:
		return "initContainers", []string{"image"}
	case policy.RoleVolume:
		return "volumes", []string{"image", "reference"}
	default:
		return "containers", []string{"image"}
	}
}

func (m *manifest) withImage(ref image.Reference) []container {
	return slices.DeleteFunc(slices.Clone(m.containers), func(c container) bool {
		return c.Image.Repository != ref.Repository || !imageyaml.SameVersion(c.Image, ref)
	})
}
