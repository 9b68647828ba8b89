package kubernetes

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Origin names what has deployed an object, as its labels and annotations say. Each part may be empty.
type Origin struct {
	// Kustomization and HelmRelease are Flux's.
	Kustomization, HelmRelease types.NamespacedName
	// Application is Argo CD's, as NAME or NAMESPACE_NAME.
	Application string
	// Instance is the label that Argo CD used before version 3. Charts set it too, so it may name no Application.
	Instance string
	// Release is Helm's.
	Release types.NamespacedName
}

// OriginOf reads the marks on an object of this kind. It returns nil if there are none.
func OriginOf(kind string, meta *metav1.ObjectMeta) *Origin {
	named := func(marks map[string]string, prefix string) types.NamespacedName {
		if marks[prefix+"name"] == "" {
			return types.NamespacedName{}
		}
		return types.NamespacedName{Namespace: cmp.Or(marks[prefix+"namespace"], meta.Namespace), Name: marks[prefix+"name"]}
	}
	origin := Origin{
		Kustomization: named(meta.Labels, "kustomize.toolkit.fluxcd.io/"), HelmRelease: named(meta.Labels, "helm.toolkit.fluxcd.io/"),
		Application: meta.Labels["argocd.argoproj.io/instance"], Instance: meta.Labels["app.kubernetes.io/instance"],
		Release: named(meta.Annotations, "meta.helm.sh/release-"),
	}
	// An ID that names another object was copied from that one.
	application, object, _ := strings.Cut(meta.Annotations["argocd.argoproj.io/tracking-id"], ":")
	if strings.HasSuffix(object, "/"+kind+":"+meta.Namespace+"/"+meta.Name) {
		origin.Application = application
	}
	if origin == (Origin{}) {
		return nil
	}
	return &origin
}
