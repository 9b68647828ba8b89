package gitops

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/internal/deliver"
)

// fluxObject has the fields that are used of a Kustomization, a HelmRelease or a GitRepository.
type fluxObject struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Path      string                                             `json:"path"`
		SourceRef struct{ Kind, Namespace, Name string }             `json:"sourceRef"`
		URL       string                                             `json:"url"`
		Ref       struct{ Branch, Tag, SemVer, Name, Commit string } `json:"ref"`
	} `json:"spec"`
}

// followHelmRelease leads to the HelmRelease's own manifest, which has the values. Its source has only the chart.
func (f *finder) followHelmRelease(ctx context.Context, s subject, o Object, depth int) (source, error) {
	release, err := read[fluxObject](ctx, f, o)
	if err != nil {
		return source{}, err
	}
	found, err := f.followParent(ctx, s, o, &release.Metadata, depth)
	found.release = cmp.Or(found.release, o.Name)
	return found, err
}

func (f *finder) followKustomization(ctx context.Context, s subject, o Object, depth int) (source, error) {
	kustomization, err := read[fluxObject](ctx, f, o)
	if err != nil {
		return source{}, err
	}
	labels := kustomization.Metadata.Labels
	deploysItself := labels["kustomize.toolkit.fluxcd.io/name"] == o.Name && labels["kustomize.toolkit.fluxcd.io/namespace"] == o.Namespace
	if !deploysItself && f.setsImage(o, s) {
		return f.followParent(ctx, s, o, &kustomization.Metadata, depth)
	}
	ref := kustomization.Spec.SourceRef
	if ref.Kind != kindGitRepository {
		return source{}, deliver.Refused(fmt.Errorf("%s syncs from the %s %s, and not from Git", o, ref.Kind, ref.Name))
	}
	syncer := Object{kindGitRepository, types.NamespacedName{Namespace: cmp.Or(ref.Namespace, o.Namespace), Name: ref.Name}}
	repository, err := read[fluxObject](ctx, f, syncer)
	if err != nil {
		return source{}, err
	}
	// Each of these overrides the next, and Flux's default is master whatever the repository's is.
	revision := repository.Spec.Ref
	found := source{url: repository.Spec.URL, branch: cmp.Or(revision.Branch, "master"), dir: cleanPath(kustomization.Spec.Path), syncer: syncer}
	if branch, ok := strings.CutPrefix(revision.Name, "refs/heads/"); ok && revision.Commit == "" {
		found.branch = branch
	} else if fixed := cmp.Or(revision.Commit, revision.Name, revision.SemVer, revision.Tag); fixed != "" {
		found.fixedRevision = fmt.Sprintf("%s follows %q and no branch", syncer, fixed)
	}
	return found, nil
}
