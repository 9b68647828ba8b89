package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// maxParents bounds the walk from an object to the one that has deployed it, since Flux deploys itself.
const maxParents = 4

var errNoOrigin = errors.New("neither Flux nor Argo CD has left its mark on it")

// source says where in Git a workload is described.
type source struct {
	url string
	// branch is empty for the repository's default one.
	branch, dir string
	// fixedRevision says why the tool follows no branch, if it does not.
	fixedRevision string
	// These narrow the search for the value.
	valueFiles           []string
	release, application string
	// syncer is the object to ask for a sync. It may be zero.
	syncer Object
}

// finder follows workloads to their sources. It reads each object once.
type finder struct {
	Options
	objects map[Object][]byte
}

func (o Options) newFinder() *finder { return &finder{Options: o, objects: map[Object][]byte{}} }

func read[T any](ctx context.Context, f *finder, o Object) (value T, err error) {
	if f.objects[o] == nil {
		if f.objects[o], err = f.Cluster.Get(ctx, o); apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			return value, deliver.Refused(err)
		} else if err != nil {
			return value, err
		}
	}
	if json.Unmarshal(f.objects[o], &value) != nil {
		return value, deliver.Refused(fmt.Errorf("read %s: it has an unknown format", o))
	}
	return value, nil
}

func settingsOf(w *kubernetes.Workload) *policy.WriteBack {
	return cmp.Or(w.Settings.WriteBack, &policy.WriteBack{})
}

// sourceOf returns the source that the settings name. What they leave out comes from Flux or Argo CD.
func (f *finder) sourceOf(ctx context.Context, w *kubernetes.Workload, images map[string]image.Reference) (source, error) {
	settings := settingsOf(w)
	found, err := f.follow(ctx, subject{w.Key, images}, w.Origin, 0)
	hasAll := settings.URL != "" && settings.Branch != "" && settings.Path != ""
	switch {
	case err == nil:
	case settings.URL != "" && errors.Is(err, errNoOrigin), hasAll && deliver.IsRefused(err):
		found = source{}
	default:
		// To guess the default branch of a workload that a tool syncs from elsewhere could change another environment.
		return source{}, fmt.Errorf("find the workload's repository: %w; set skeg.dev/git-url, git-branch and git-path", err)
	}
	if settings.URL != "" && !isSameRepository(settings.URL, found.url) {
		found = source{}
	}
	if settings.Branch == "" && found.fixedRevision != "" {
		return source{}, deliver.Refused(fmt.Errorf("%s, so no commit would reach the workload; set skeg.dev/git-branch if one does", found.fixedRevision))
	}
	if settings.Path != "" && settings.Path != found.dir {
		found.valueFiles = nil
	}
	found.url, found.branch, found.dir = cmp.Or(settings.URL, found.url), cmp.Or(settings.Branch, found.branch), cmp.Or(settings.Path, found.dir, ".")
	if w.Origin != nil {
		found.release = cmp.Or(found.release, w.Origin.HelmRelease.Name, w.Origin.Release.Name)
	}
	return found, nil
}

// isSameRepository ignores the host, since a tool in the cluster may reach the server by another name or protocol.
func isSameRepository(setting, found string) bool {
	url, err := git.ParseURL(setting)
	found = strings.ToLower(strings.TrimSuffix(strings.TrimRight(found, "/"), ".git"))
	name := strings.ToLower(url.Path())
	return err == nil && (strings.HasSuffix(found, "/"+name) || strings.HasSuffix(found, ":"+name))
}

// subject is the workload whose source is wanted, with the images that are to be changed, by container.
type subject struct {
	key    kubernetes.Key
	images map[string]image.Reference
}

// follow returns the source of an object that has this origin.
func (f *finder) follow(ctx context.Context, s subject, origin *kubernetes.Origin, depth int) (source, error) {
	switch {
	case origin == nil:
	case depth > maxParents:
		return source{}, deliver.Refused(errors.New("its tools deploy each other in a circle"))
	case origin.HelmRelease.Name != "":
		return f.followHelmRelease(ctx, s, Object{kindHelmRelease, origin.HelmRelease}, depth)
	case origin.Kustomization.Name != "":
		return f.followKustomization(ctx, s, Object{kindKustomization, origin.Kustomization}, depth)
	case origin.Application != "":
		return f.followApplication(ctx, s, f.applicationNamed(origin.Application), depth)
	case origin.Instance != "" && depth == 0 && f.applicationHas(ctx, f.applicationNamed(origin.Instance), s.key):
		return f.followApplication(ctx, s, f.applicationNamed(origin.Instance), depth)
	}
	return source{}, deliver.Refused(errNoOrigin)
}

// followParent returns the source of an object that sets the image itself.
func (f *finder) followParent(ctx context.Context, s subject, o Object, meta *metav1.ObjectMeta, depth int) (source, error) {
	parent, err := f.follow(ctx, s, kubernetes.OriginOf(o.Kind, meta), depth+1)
	if err != nil {
		return source{}, fmt.Errorf("%s has the values: %w", o, err)
	}
	return parent, nil
}

// setsImage reports whether an object that has been read holds one of the images in its own fields.
func (f *finder) setsImage(o Object, s subject) bool {
	tree := imageyaml.NewTree(imageyaml.MemoryFiles{"object.yaml": f.objects[o]})
	for container, ref := range s.images {
		query := imageyaml.Query{Dir: ".", Kind: string(s.key.Kind), Namespace: s.key.Namespace, Name: s.key.Name, Container: container, Images: []image.Reference{ref}}
		if o.Kind == kindApplication {
			query.Application = o.Name
		}
		_, err := tree.Find(query)
		if absent, ok := errors.AsType[*imageyaml.NotFoundError](err); !ok || len(absent.Others) > 0 {
			return true
		}
	}
	return false
}

// cleanPath makes a tool's path start at the repository's root.
func cleanPath(parts ...string) string { return cmp.Or(path.Join("/", path.Join(parts...))[1:], ".") }
