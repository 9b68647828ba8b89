package gitops

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/provider/kubernetes"
)

// edit is the change of one value.
type edit struct {
	container string
	place     imageyaml.Place
	to        image.Reference
	// unexpected is the error of Find if the place holds a version that Skeg does not know for the workload, else nil.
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
		if to := j.Images[container]; !imageyaml.SameVersion(place.Image, to) {
			edits = append(edits, edit{container, place, to, err})
		}
	}
	return edits, nil
}

// heldImages returns what the edits' places hold, spelled as the workload spells its images.
func heldImages(edits []edit) map[string]image.Reference {
	held := map[string]image.Reference{}
	for _, e := range edits {
		held[e.container] = e.to.With(e.place.Image.Tag, e.place.Image.Digest)
	}
	return held
}

// changes is a tree with the edits of one or more jobs.
type changes struct {
	*imageyaml.Tree
	snapshot *git.Snapshot
	written  []writtenValue
}

type writtenValue struct {
	edit
	at imageyaml.Location
}

func (c *checkout) newChanges() *changes { return &changes{Tree: c.tree, snapshot: c.snapshot} }

// apply makes all of the edits, or none. It never changes the tree that it started from.
func (c *changes) apply(edits []edit) error {
	tree, written := c.Clone(), slices.Clone(c.written)
	for _, e := range edits {
		next := writtenValue{e, locate(c.snapshot, e.place)}
		for _, earlier := range written {
			if err := next.checkAfter(earlier); err != nil {
				return err
			}
		}
		if err := tree.Set(e.place, e.to); err != nil {
			return deliver.Refused(fmt.Errorf("container %s: %w", e.container, err))
		}
		written = append(written, next)
	}
	c.Tree, c.written = tree, written
	return nil
}

// checkAfter returns a WaitError if the two values cannot be written in one commit.
func (v writtenValue) checkAfter(earlier writtenValue) error {
	switch path := earlier.place.Location().File; {
	case v.at == earlier.at && !imageyaml.SameVersion(earlier.to, v.to):
		return &deliver.WaitError{Message: fmt.Sprintf("%s is shared with a container that is due to get %s", v.place.Key, earlier.to)}
	case v.at.File == earlier.at.File && v.place.Location().File != path:
		return &deliver.WaitError{Message: fmt.Sprintf("%s is in a file that is also being changed as %s", v.place.Key, path)}
	}
	return nil
}
