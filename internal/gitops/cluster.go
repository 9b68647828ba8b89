package gitops

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/provider/kubernetes"
)

const apiTimeout = 30 * time.Second

// Object names a Secret, or an object of Flux or Argo CD.
type Object struct {
	Kind string
	types.NamespacedName
}

// The kinds of Object.
const (
	kindSecret        = "Secret"
	kindKustomization = "Kustomization"
	kindHelmRelease   = "HelmRelease"
	kindGitRepository = "GitRepository"
	kindApplication   = "Application"
)

func (o Object) String() string { return o.Kind + " " + o.NamespacedName.String() }

// Cluster reads and annotates objects.
type Cluster interface {
	// Get returns the object as JSON.
	Get(context.Context, Object) ([]byte, error)
	Annotate(ctx context.Context, o Object, key, value string) error
}

// API is the Cluster at an API server. Its client may be that of any API group.
type API struct{ Client rest.Interface }

// resource returns the path of the object's API group and version, and its resource there.
func (o Object) resource() (prefix, resource string) {
	switch o.Kind {
	case kindKustomization:
		return "/apis/kustomize.toolkit.fluxcd.io/v1", "kustomizations"
	case kindHelmRelease:
		return "/apis/helm.toolkit.fluxcd.io/v2", "helmreleases"
	case kindGitRepository:
		return "/apis/source.toolkit.fluxcd.io/v1", "gitrepositories"
	case kindApplication:
		return "/apis/argoproj.io/v1alpha1", "applications"
	}
	return "/api/v1", "secrets"
}

func (API) request(r *rest.Request, o Object) *rest.Request {
	prefix, resource := o.resource()
	return r.AbsPath(prefix).Namespace(o.Namespace).Resource(resource).Name(o.Name).SetHeader("Accept", runtime.ContentTypeJSON).Timeout(apiTimeout)
}

// Get implements Cluster.
func (a API) Get(ctx context.Context, o Object) ([]byte, error) {
	result := a.request(a.Client.Get(), o).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("read %s: %w", o, err)
	}
	return result.Raw()
}

// Annotate implements Cluster.
func (a API) Annotate(ctx context.Context, o Object, key, value string) error {
	body, err := json.Marshal(map[string]metav1.ObjectMeta{"metadata": {Annotations: map[string]string{key: value}}})
	if err == nil {
		err = a.request(a.Client.Patch(types.MergePatchType), o).Param("fieldManager", kubernetes.ManagerDaemon).Body(body).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("annotate %s: %w", o, err)
	}
	return nil
}

// requestSync asks Flux to fetch a commit, which it then applies, or Argo CD to compare again. Argo CD syncs
// only if the Application says so, since a sync that waits for a person must not be started for them.
func requestSync(ctx context.Context, cluster Cluster, o Object, commit string) error {
	if o.Kind == kindApplication {
		return cluster.Annotate(ctx, o, "argocd.argoproj.io/refresh", "normal")
	}
	return cluster.Annotate(ctx, o, "reconcile.fluxcd.io/requestedAt", "skeg-"+commit)
}
