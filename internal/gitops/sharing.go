package gitops

import (
	"cmp"
	"context"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// sharing knows which containers with settings get their image from which value of a checkout.
type sharing struct {
	finder    *finder
	workloads []*kubernetes.Workload
	users     map[sharedImage]map[imageyaml.Location][]user
}

// sharedImage is an image as one namespace's directory holds it.
type sharedImage struct {
	held           image.Reference
	namespace, dir string
}

type user struct {
	workload  kubernetes.Key
	container string
}

// checkEdits returns why the job may not make its edits, and sets j.sharedWith. A value that several workloads share
// changes only once all of them are due for the update, since it would otherwise bypass the gates of the others.
// A rollback does not wait.
func (c *checkout) checkEdits(ctx context.Context, j *job, edits []edit) error {
	j.sharedWith = nil
	for _, e := range edits {
		if e.unexpected != nil {
			return e.unexpected
		}
		if j.Update.IsRollback() {
			continue
		}
		users, err := c.usersOf(ctx, j, e.place)
		if err != nil {
			return err
		}
		for _, other := range users {
			if _, isOwn := j.Images[other.container]; !isOwn || other.workload != j.Workload.Key {
				shared := update.SharedValue{Value: e.place.Key.String(), To: e.to, Workload: update.Key(other.workload), Container: other.container}
				j.sharedWith = append(j.sharedWith, shared)
			}
		}
	}
	return deliver.CheckSharing(c.writer.Workloads.State, j.Update.WriteBack.Method, j.sharedWith)
}

func (c *checkout) usersOf(ctx context.Context, j *job, place imageyaml.Place) ([]user, error) {
	if c.sharing == nil {
		all := c.writer.Workloads.Workloads()
		slices.SortFunc(all, func(a, b *kubernetes.Workload) int { return compareKeys(a.Key, b.Key) })
		c.sharing = &sharing{finder: c.writer.newFinder(), workloads: all, users: map[sharedImage]map[imageyaml.Location][]user{}}
	}
	id := sharedImage{place.Image, j.Workload.Key.Namespace, j.dir}
	if users, known := c.sharing.users[id]; known {
		return users[locate(c.snapshot, place)], nil
	}
	users := map[imageyaml.Location][]user{}
	for _, w := range c.sharing.workloads {
		for _, container := range w.Containers {
			if container.Image.Repository != place.Image.Repository {
				continue
			}
			value, err := c.valueOf(ctx, j, w, container, place.Image)
			if err != nil {
				return nil, err
			}
			users[value] = append(users[value], user{w.Key, container.Name})
		}
	}
	c.sharing.users[id] = users
	return users[locate(c.snapshot, place)], nil
}

func compareKeys(a, b kubernetes.Key) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

// valueOf returns the value in this checkout that gives the container this image. It is zero if there is none.
func (c *checkout) valueOf(
	ctx context.Context, j *job, w *kubernetes.Workload, container kubernetes.Container, held image.Reference,
) (imageyaml.Location, error) {
	from, err := c.sharing.finder.sourceOf(ctx, w, map[string]image.Reference{container.Name: container.Image})
	switch {
	case deliver.IsRefused(err) && w.Key.Namespace == j.Workload.Key.Namespace:
		from = j.source // A neighbour whose source is unknown may well come from the same files.
	case deliver.IsRefused(err):
		return imageyaml.Location{}, nil
	case err != nil:
		return imageyaml.Location{}, err
	}
	if !isSameRepository(c.target.remote.String(), from.url) || cmp.Or(from.branch, c.branches.Default) != c.branch {
		return imageyaml.Location{}, nil
	}
	// The container's own image comes first, so that a workload on another version finds its own value, and not this one.
	place, _ := findPlace(c.tree, w, from, container.Name, []image.Reference{container.Image, held})
	return locate(c.snapshot, place), nil
}

// locate returns the same location for a value, whichever alias or symbolic link has led to it.
func locate(snapshot *git.Snapshot, place imageyaml.Place) imageyaml.Location {
	at := place.Location()
	if file, err := snapshot.Resolve(at.File); err == nil {
		at.File = file
	}
	return at
}
