package helm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/provider/kubernetes"
)

// edit is the difference between one revision and the next.
type edit struct {
	config   json.RawMessage
	manifest string
	// moves has the workload's own containers, and all that share their values.
	moves []move
	// values has the edits of the merged values.
	values *imageyaml.Tree
	keys   []imageyaml.Key
}

// move is the change of one container's image in the manifest.
type move struct {
	container
	to image.Reference
}

// edit returns what the release needs for the workload to have these images. The chart cannot be rendered again,
// since Helm does not store its subcharts. So a container counts as using a value if it has the image that the value holds.
func (r *release) edit(w *kubernetes.Workload, images map[string]image.Reference) (*edit, error) {
	original, err := r.valuesTree()
	if err != nil {
		return nil, err
	}
	e, m := &edit{values: original.Clone()}, r.readManifest()
	for _, name := range slices.Sorted(maps.Keys(images)) {
		c, found := m.find(w.Key, name)
		if to := images[name]; !found || c.Image.Repository != to.Repository {
			return nil, fmt.Errorf("revision %d does not give container %s an image of %s", r.Version, name, to.Name)
		}
		if err := e.add(r.Chart, original, m, move{c, images[name]}, deliver.WriteBackKey(w, name)); err != nil {
			return nil, err
		}
	}
	for _, moved := range e.moves {
		// Whoever can write a release's Secret must not reach another namespace through it.
		if moved.workload.Namespace != w.Key.Namespace {
			return nil, fmt.Errorf("%s shares the value, and is in another namespace", moved.workload)
		}
		if err := m.setImage(moved.container, moved.to); err != nil {
			return nil, fmt.Errorf("edit the manifest of %s: %w", moved.workload, err)
		}
	}
	e.manifest = m.String()
	e.config, err = r.configWith(e.values)
	return e, err
}

// add changes the values of one container, and moves every container that uses them.
func (e *edit) add(ch chart, original *imageyaml.Tree, m *manifest, own move, keys string) error {
	if i := slices.IndexFunc(e.moves, func(earlier move) bool { return earlier.container == own.container }); i >= 0 {
		if !imageyaml.SameVersion(e.moves[i].to, own.to) {
			return fmt.Errorf("container %s shares its value with another that is due to get %s", own.Name, e.moves[i].to)
		}
		return nil
	}
	same := m.withImage(own.Image)
	taken := namedValues(original, same)
	places, err := findValues(original, own.container, keys, taken...)
	if err != nil {
		return err
	}
	var edited []imageyaml.Key
	// The edits for the update's other containers must not hide that those have values of their own.
	onlyOwn := original.Clone()
	for _, place := range places {
		if err := cmp.Or(ch.checkPin(own, place.Key), ch.checkOtherRepositories(original, m, own, place.Key)); err != nil {
			return err
		}
		if err := cmp.Or(e.values.Set(place, own.to), onlyOwn.Set(place, own.to)); err != nil {
			return err
		}
		edited = append(edited, place.Key)
	}
	e.keys = append(e.keys, edited...)
	cannotUse := func(c container) bool {
		return !slices.ContainsFunc(edited, func(key imageyaml.Key) bool { return ch.mayUse(c, key.Path) })
	}
	if cannotUse(own.container) {
		return fmt.Errorf("%s does not take the image of container %s from %s; set it in the release's values", own.template, own.Name, edited[0].Path)
	}
	_, err = findValues(onlyOwn, container{Container: kubernetes.Container{Image: own.Image}}, "")
	hasOtherValues := !errors.As(err, new(*imageyaml.NotFoundError))
	for _, c := range slices.DeleteFunc(same, cannotUse) {
		shares := true
		if c != own.container && hasOtherValues {
			if places, err = findValues(original, c, "", taken...); err != nil {
				return fmt.Errorf("another container has the same image, and may share the value: %w; to move them together, list them all, with commas", err)
			}
			shares = slices.Contains(edited, places[0].Key)
		}
		if shares {
			e.moves = append(e.moves, move{c, c.Image.With(own.to.Tag, own.to.Digest)})
		}
	}
	return nil
}

// movesSince returns the containers in a namespace whose tags or digests differ from those in an earlier revision.
func (r *release) movesSince(earlier *release, namespace string) []move {
	var moves []move
	before := earlier.readManifest()
	for _, c := range r.readManifest().containers {
		if old, found := before.find(c.workload, c.Name); found && old.Image != c.Image && c.workload.Namespace == namespace {
			moves = append(moves, move{old, old.Image.With(c.Image.Tag, c.Image.Digest)})
		}
	}
	return moves
}
