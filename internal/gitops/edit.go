package gitops

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/provider/kubernetes"
)

// edit is the change of one value.
type edit struct {
	container string
	place     imageyaml.Place
	to        image.Reference
	// unexpected says why the place cannot be taken for the workload's present image. It is nil if it can.
	unexpected error
}

// findPlace returns the value that holds one of these images. If the workload's one value has another version, it returns that with the error.
func findPlace(tree *imageyaml.Tree, w *kubernetes.Workload, from source, container string, images []image.Reference) (imageyaml.Place, error) {
	query := imageyaml.Query{
		Dir: from.dir, ValueFiles: from.valueFiles, Release: from.release, Application: from.application,
		Kind: string(w.Key.Kind), Namespace: w.Key.Namespace, Name: w.Key.Name, Container: container, Images: images, EmptyTag: true,
	}
	if text := deliver.WriteBackKey(w, container); text != "" {
		key, err := imageyaml.ParseKey(text)
		if err != nil {
			return imageyaml.Place{}, err
		}
		query.Key = key
	}
	place, err := tree.Find(query)
	if absent, ok := errors.AsType[*imageyaml.NotFoundError](err); ok && len(absent.Others) == 1 {
		place = absent.Others[0]
	}
	if err != nil {
		err = deliver.Refused(fmt.Errorf("container %s: %w", container, err))
	}
	return place, err
}

// findEdits returns the edits that the tree still needs for the job.
func findEdits(tree *imageyaml.Tree, j *job) ([]edit, error) {
	var edits []edit
	for _, container := range slices.Sorted(maps.Keys(j.Images)) {
		place, err := findPlace(tree, j.Workload, j.source, container, j.Known[container])
		if place.Key.IsZero() {
			return nil, err
		}
		if to := j.Images[container]; !isSameVersion(place.Image, to) {
			edits = append(edits, edit{container, place, to, err})
		}
	}
	return edits, nil
}

func isSameVersion(a, b image.Reference) bool {
	return a.EffectiveTag() == b.EffectiveTag() && a.Digest == b.Digest
}

// instead returns what the edits' places hold, spelled as the workload spells its images.
func instead(edits []edit) map[string]image.Reference {
	held := map[string]image.Reference{}
	for _, e := range edits {
		held[e.container] = e.to.With(e.place.Image.Tag, e.place.Image.Digest)
	}
	return held
}

// changes is a tree with the edits of one or more jobs.
type changes struct {
	*imageyaml.Tree
	written map[imageyaml.Key]image.Reference
}

func newChanges(tree *imageyaml.Tree) *changes {
	return &changes{Tree: tree, written: map[imageyaml.Key]image.Reference{}}
}

// apply makes all of the edits, or none. It never changes the tree that it started from.
func (c *changes) apply(edits []edit) error {
	tree, written := c.Clone(), map[imageyaml.Key]image.Reference{}
	for _, e := range edits {
		for _, earlier := range []map[imageyaml.Key]image.Reference{c.written, written} {
			if other, ok := earlier[e.place.Key]; ok && !isSameVersion(other, e.to) {
				return &deliver.WaitError{Message: fmt.Sprintf("%s is shared with a container that is due to get %s", e.place.Key, other)}
			}
		}
		if err := tree.Set(e.place, e.to); err != nil {
			return deliver.Refused(fmt.Errorf("container %s: %w", e.container, err))
		}
		written[e.place.Key] = e.to
	}
	c.Tree = tree
	maps.Copy(c.written, written)
	return nil
}
