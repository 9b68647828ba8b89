package kubernetes

import (
	"bytes"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"skeg.dev/skeg/policy"
)

// Writer is a field manager.
type Writer struct {
	Manager string
	// ByHand is true for kubectl's rollout undo, set image, edit and patch, but not for its apply.
	ByHand bool
}

// The tools that keep a cluster equal to a source of their own.
const (
	ToolHelm   = "Helm"
	ToolArgoCD = "Argo CD"
	ToolFlux   = "Flux"
)

// Tool returns the deployment tool that goes by this manager's name, if one does.
func (w Writer) Tool() string {
	switch {
	case w.Manager == "helm":
		return ToolHelm
	case strings.HasPrefix(w.Manager, "argocd"):
		return ToolArgoCD
	case w.Manager == "kustomize-controller", w.Manager == "helm-controller":
		return ToolFlux
	}
	return ""
}

func deployedBy(meta *metav1.ObjectMeta) string {
	switch {
	case meta.Annotations["argocd.argoproj.io/tracking-id"] != "", meta.Labels["argocd.argoproj.io/instance"] != "":
		return ToolArgoCD
	case meta.Labels["kustomize.toolkit.fluxcd.io/name"] != "", meta.Labels["helm.toolkit.fluxcd.io/name"] != "":
		return ToolFlux
	case meta.Annotations["meta.helm.sh/release-name"] != "":
		return ToolHelm
	}
	return ""
}

// readWriters notes who owns each image field. Of several owners it takes the latest to write.
func (w *Workload) readWriters(entries []metav1.ManagedFieldsEntry, templatePath []string) {
	latest := make([]metav1.Time, len(w.Containers))
	for _, entry := range entries {
		var owned fieldpath.Set
		if entry.FieldsV1 == nil || entry.Time == nil || owned.FromJSON(bytes.NewReader(entry.FieldsV1.GetRawBytes())) != nil {
			continue
		}
		for i, container := range w.Containers {
			if owned.Has(imagePath(templatePath, container)) && !entry.Time.Before(&latest[i]) {
				latest[i], w.Containers[i].Writer = *entry.Time, Writer{Manager: entry.Manager, ByHand: isByHand(entry)}
			}
		}
	}
}

func isByHand(entry metav1.ManagedFieldsEntry) bool {
	switch entry.Manager {
	case "kubectl", "kubectl-rollout", "kubectl-set", "kubectl-edit", "kubectl-patch":
		// Server-side apply goes by the plain name "kubectl" too.
		return entry.Operation == metav1.ManagedFieldsOperationUpdate
	}
	return false
}

func imagePath(templatePath []string, container Container) fieldpath.Path {
	var path fieldpath.Path
	for _, field := range templatePath {
		path = append(path, fieldpath.PathElement{FieldName: &field})
	}
	path = append(path, fieldpath.MakePathOrDie("spec", podSpecField(container.Role), fieldpath.KeyByFields("name", container.Name), "image")...)
	if container.Role == policy.RoleVolume {
		path = append(path, fieldpath.MakePathOrDie("reference")...)
	}
	return path
}

// podSpecField names the field of a pod spec that holds containers of this role.
func podSpecField(role policy.Role) string {
	switch role {
	case policy.RoleInit, policy.RoleSidecar:
		return "initContainers"
	case policy.RoleVolume:
		return "volumes"
	default:
		return "containers"
	}
}
