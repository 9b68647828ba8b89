package gitops

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/provider/kubernetes"
)

// DefaultArgoCDNamespace is where Argo CD's own manifests install it.
const DefaultArgoCDNamespace = "argocd"

type application struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Source  applicationSource   `json:"source"`
		Sources []applicationSource `json:"sources"`
	} `json:"spec"`
	Status struct {
		Resources []kubernetes.Key `json:"resources"`
	} `json:"status"`
}

type applicationSource struct {
	RepoURL, Path, TargetRevision, Chart, Ref string
	Helm                                      struct{ ValueFiles []string }
}

func (f *finder) applicationNamed(text string) Object {
	if namespace, name, ok := strings.Cut(text, "_"); ok {
		return Object{kindApplication, types.NamespacedName{Namespace: namespace, Name: name}}
	}
	return Object{kindApplication, types.NamespacedName{Namespace: f.ArgoCDNamespace, Name: text}}
}

// applicationHas reports whether the Application exists, and lists the workload among its resources.
func (f *finder) applicationHas(ctx context.Context, o Object, key kubernetes.Key) bool {
	app, err := read[application](ctx, f, o)
	return err == nil && slices.Contains(app.Status.Resources, key)
}

func (f *finder) followApplication(ctx context.Context, s subject, o Object, depth int) (source, error) {
	app, err := read[application](ctx, f, o)
	if err != nil {
		return source{}, err
	}
	candidates := app.gitSources()
	if f.setsImage(o, s) || len(candidates) == 0 {
		found, err := f.followParent(ctx, s, o, &app.Metadata, depth)
		found.application = o.Name
		return found, err
	}
	if len(candidates) > 1 {
		return source{}, deliver.Refused(fmt.Errorf("%s has %d sources in Git", o, len(candidates)))
	}
	candidates[0].syncer, candidates[0].application = o, o.Name
	return candidates[0], nil
}

// gitSources returns the places in Git that may have the image. Values files from another source come after a chart's own.
func (app *application) gitSources() []source {
	all := app.Spec.Sources
	if len(all) == 0 {
		all = []applicationSource{app.Spec.Source}
	}
	var found []source
	for _, from := range all {
		place := from.inGit()
		for _, file := range from.Helm.ValueFiles {
			ref, rest, _ := strings.Cut(file, "/")
			i := slices.IndexFunc(all, func(other applicationSource) bool { return other.Ref != "" && "$"+other.Ref == ref })
			switch {
			case i >= 0:
				if other := all[i].inGit(); other.url != place.url || other.branch != place.branch {
					place, place.dir = other, cleanPath(rest)
				}
				place.valueFiles = append(place.valueFiles, cleanPath(rest))
			case strings.HasPrefix(file, "/"):
				place.valueFiles = append(place.valueFiles, cleanPath(file))
			case place.url == from.RepoURL:
				place.valueFiles = append(place.valueFiles, cleanPath(from.Path, file))
			}
		}
		// A chart from a Helm repository has no path, and neither has a source that only lends its files to another.
		valuesAreElsewhere := place.url != from.RepoURL
		onlyLendsFiles := from.Path == "" && from.Ref != ""
		hasPath := from.Chart == "" && !onlyLendsFiles
		if valuesAreElsewhere || hasPath {
			found = append(found, place)
		}
	}
	return found
}

func (s applicationSource) inGit() source {
	found := source{url: s.RepoURL, branch: strings.TrimPrefix(s.TargetRevision, "refs/heads/"), dir: cleanPath(s.Path)}
	if found.branch == "HEAD" {
		found.branch = ""
	}
	return found
}
