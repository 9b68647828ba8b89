package gitops

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/provider/kubernetes"
)

// sharing knows which tracked containers get their image from which value of a checkout.
type sharing struct {
	finder *finder
	users  map[image.Reference]map[imageyaml.Key][]user
}

type user struct {
	workload  kubernetes.Key
	container string
}

// checkEdits returns why the job may not make its edits. A value that several tracked workloads share
// moves only once all of them want it to, or one's update would carry another past its gates. A rollback does not wait.
func (c *checkout) checkEdits(ctx context.Context, j *job, edits []edit) error {
	for _, e := range edits {
		if e.unexpected != nil {
			return e.unexpected
		}
		if j.Update.IsRollback() {
			continue
		}
		users, err := c.usersOf(ctx, e.place)
		if err != nil {
			return err
		}
		for _, other := range users {
			state := c.writer.Workloads.State(other.workload)
			if _, isOwn := j.Images[other.container]; state == nil || isOwn && other.workload == j.Workload.Key {
				continue
			}
			if obstacle := state.WriteBackObstacle(other.container, e.to); obstacle != "" {
				return &deliver.WaitError{Message: fmt.Sprintf("container %s of %s shares %s, and %s", other.container, other.workload, e.place.Key, obstacle)}
			}
		}
	}
	return nil
}

func (c *checkout) usersOf(ctx context.Context, place imageyaml.Place) ([]user, error) {
	if c.sharing == nil {
		c.sharing = &sharing{finder: c.writer.newFinder(), users: map[image.Reference]map[imageyaml.Key][]user{}}
	}
	held := place.Image
	if users, known := c.sharing.users[held]; known {
		return users[place.Key], nil
	}
	users := map[imageyaml.Key][]user{}
	for _, key := range slices.SortedFunc(slices.Values(c.writer.Workloads.Tracking(held.Repository)), compareKeys) {
		w := cmp.Or(c.writer.Workloads.Workload(key), &kubernetes.Workload{})
		for _, container := range w.Containers {
			value, err := c.valueOf(ctx, w, container, held)
			if err != nil {
				return nil, err
			}
			users[value] = append(users[value], user{key, container.Name})
		}
	}
	c.sharing.users[held] = users
	return users[place.Key], nil
}

func compareKeys(a, b kubernetes.Key) int { return cmp.Compare(a.String(), b.String()) }

// valueOf returns the value in this checkout that gives the container this image. It is zero if there is none.
func (c *checkout) valueOf(ctx context.Context, w *kubernetes.Workload, container kubernetes.Container, held image.Reference) (imageyaml.Key, error) {
	if container.Image.Repository != held.Repository {
		return imageyaml.Key{}, nil
	}
	from, err := c.sharing.finder.sourceOf(ctx, w, map[string]image.Reference{container.Name: container.Image})
	if deliver.IsRefused(err) {
		return imageyaml.Key{}, nil
	} else if err != nil {
		return imageyaml.Key{}, err
	}
	if !isSameRepository(c.target.remote.String(), from.url) || cmp.Or(from.branch, c.branches.Default) != c.branch {
		return imageyaml.Key{}, nil
	}
	// The container's own image comes first, so that a workload on another version finds its own value, and not this one.
	place, _ := findPlace(c.tree, w, from, container.Name, []image.Reference{container.Image, held})
	return place.Key, nil
}
