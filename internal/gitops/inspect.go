package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// Inspector previews updates and checks access for the command line, and writes nothing. It keeps the last branch,
// so that consecutive workloads on that branch share one fetch.
type Inspector struct {
	writer *Writer
	last   *checkout
}

// NewInspector returns an Inspector for one command. It is not safe for concurrent use.
func NewInspector(options Options) *Inspector { return &Inspector{writer: New(options)} }

func (i *Inspector) open(ctx context.Context, w *kubernetes.Workload, container kubernetes.Container) (*target, error) {
	t, err := i.writer.targetOf(ctx, w, map[string]image.Reference{container.Name: container.Image})
	if err != nil {
		return nil, err
	}
	if i.last == nil || i.last.target.access != t.access || i.last.target.branch != t.branch {
		if i.last != nil {
			i.last.close()
		}
		i.last, err = i.writer.openCheckout(ctx, t)
	}
	return t, classify(err)
}

// Preview finds the value of a container. If to is not zero, it also returns the diff of an update to that image.
// Committed has the images that Skeg has committed, and that have yet to be synced.
func (i *Inspector) Preview(ctx context.Context, w *kubernetes.Workload, container kubernetes.Container, to image.Reference, committed ...image.Reference) (deliver.Preview, error) {
	t, err := i.open(ctx, w, container)
	if err != nil {
		return deliver.Preview{}, err
	}
	preview := deliver.Preview{Repository: t.remote.String(), Branch: i.last.branch}
	if err := i.last.fetch(ctx, 1); err != nil {
		return preview, err
	}
	running := container.Image
	known := append([]image.Reference{running, running.With(running.Tag, ""), cmp.Or(to, running)}, committed...)
	place, err := findPlace(i.last.tree, w, t.source, container.Name, known)
	if err != nil {
		return preview, err
	}
	if preview.Key = place.Key.String(); to != (image.Reference{}) {
		edited := i.last.newChanges()
		err = edited.apply([]edit{{container: container.Name, place: place, to: to}})
		preview.Diff = edited.Diff()
	}
	return preview, err
}

// CheckAccess returns an error unless the workload's credentials may push and, if it needs to, use the forge. It pushes nothing.
func (i *Inspector) CheckAccess(ctx context.Context, w *kubernetes.Workload, container kubernetes.Container) error {
	if _, err := i.open(ctx, w, container); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, gitTimeout)
	defer cancel()
	err := i.last.remote.CheckWriteAccess(ctx)
	if errors.Is(err, git.ErrRefused) && settingsOf(w).Secret == "" {
		return fmt.Errorf("%w; set skeg.dev/git-secret", err)
	}
	if err != nil || w.Settings.WriteBackMethod() != policy.WriteBackPullRequest {
		return err
	}
	if err := i.last.openForge(ctx); err != nil {
		return err
	}
	return i.last.forge.CheckAccess(ctx)
}

// FindInCheckout returns the value that a container's updates would change in a local checkout.
// Dir stands in for git-path. The manifest's version need not be the one that runs, since an overlay may set another.
func FindInCheckout(tree *imageyaml.Tree, dir string, w *kubernetes.Workload, container kubernetes.Container) (imageyaml.Key, error) {
	place, err := findPlace(tree, w, source{dir: cmp.Or(settingsOf(w).Path, dir)}, container.Name, []image.Reference{container.Image})
	if place.Key.IsZero() {
		return place.Key, err
	}
	// Some values can be found and not changed, as when an anchor gives them to another image too.
	return place.Key, tree.Clone().Set(place, container.Image.With(container.Image.EffectiveTag()+"-next", ""))
}
