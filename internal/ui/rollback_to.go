package ui

import (
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
)

// version is an update.Version in JSON.
type version struct {
	Tag    string       `json:"tag"`
	Digest image.Digest `json:"digest,omitempty"`
}

// containerImage is what a container has now. The digest tells two builds of one tag apart, and may be unknown.
type containerImage struct {
	Container string       `json:"container"`
	Image     string       `json:"image"`
	Digest    image.Digest `json:"digest,omitempty"`
}

func presentImage(img *update.ImageState) containerImage {
	return containerImage{img.Name, img.Spec.String(), img.TemplateDigest()}
}

// earlierVersion is a version in the workload's history that some of its containers can go back to.
type earlierVersion struct {
	From []containerImage `json:"from"`
	To   version          `json:"to"`
	// Blocks has what the rollback would block.
	Blocks []blockedImage `json:"blocks"`
	// ReplacedAt is when the last update away from the version began. It may be unknown.
	ReplacedAt time.Time `json:"replacedAt,omitzero"`
	// WasGood is true if the version has ended well, or was the last good image of an update.
	WasGood bool         `json:"wasGood"`
	Actions []actionKind `json:"actions"`
}

// earlierVersions returns the possible rollbacks, by container and then most recent first.
func earlierVersions(w *client.Workload, v viewer) []earlierVersion {
	versions := []earlierVersion{}
	for _, img := range w.Tracked() {
		for _, to := range img.RollbackChoices() {
			group := goBackTogether(w, img, to)
			isListed := func(e earlierVersion) bool { return e.To == version(to) && e.From[0].Container == group[0].Name }
			if slices.ContainsFunc(versions, isListed) {
				continue
			}
			if e, err := describeVersion(w, group, to); err == nil {
				e.ReplacedAt, e.WasGood = versionHistory(img, to)
				if v.denial(w.Key.Namespace, actionRollbackTo) == "" {
					e.Actions = append(e.Actions, actionRollbackTo)
				}
				versions = append(versions, e)
			}
		}
	}
	return versions
}

// goBackTogether returns the containers that go back with this one, itself included, as an init container and its
// application must. One of the same repository stays if it is there already, or is on another line of tags.
func goBackTogether(w *client.Workload, img *update.ImageState, to update.Version) []*update.ImageState {
	return slices.DeleteFunc(slices.Clone(w.Tracked()), func(other *update.ImageState) bool {
		switch {
		case other == img:
			return false
		case other.Spec.Repository != img.Spec.Repository:
			return true
		case other.Spec.EffectiveTag() == to.Tag && presentImage(other).Digest == to.Digest:
			return true
		}
		return other.Spec.EffectiveTag() != img.Spec.EffectiveTag() && !slices.Contains(other.EarlierImages(), to)
	})
}

func choicesOf(group []*update.ImageState, to update.Version) []update.RollbackChoice {
	return mapSlice(group, func(img *update.ImageState) update.RollbackChoice {
		// The registry is asked only when someone acts. Until then, the pods show best what the tag serves.
		return update.RollbackChoice{Container: img.Name, To: to, Served: presentImage(img).Digest}
	})
}

func describeVersion(w *client.Workload, group []*update.ImageState, to update.Version) (earlierVersion, error) {
	record, err := w.NewRollbackTo(choicesOf(group, to), "", w.Now)
	if err != nil {
		return earlierVersion{}, err
	}
	blocks := mapSlice(update.ReadUpdate(record).Changes, func(c *update.Change) blockedImage { return describeBlockedImage(w, c) })
	return earlierVersion{From: mapSlice(group, presentImage), To: version(to), Blocks: blocks, Actions: []actionKind{}}, nil
}

// versionHistory returns when the container last moved away from a version, and whether that version ran well.
func versionHistory(img *update.ImageState, v update.Version) (replacedAt time.Time, wasGood bool) {
	for _, c := range img.Changes {
		if !c.Update.Delivered() {
			continue
		}
		if update.VersionOf(c.From) == v {
			replacedAt = c.Update.Status.Rollout.StartedAt.UTC()
		}
		if update.VersionOf(c.To) == v {
			wasGood = c.EndedWell()
		} else if update.VersionOf(c.LastGood) == v {
			wasGood = true
		}
	}
	return replacedAt, wasGood
}

// rollbackChoices returns what a rollback-to asks for. It refuses unless the containers have the images that the person saw.
func (a action) rollbackChoices() ([]update.RollbackChoice, error) {
	w, to := a.workload, update.Version(a.To)
	var first *update.ImageState
	for _, seen := range a.From {
		img := w.Image(seen.Container)
		if img == nil || w.Invalid != nil {
			return nil, w.CheckRollbackTo(update.RollbackChoice{Container: seen.Container})
		}
		if present := presentImage(img); present != seen {
			return nil, update.Refuse("container %s now has %s, which is not the image that you saw; look at it again",
				img.Name, update.Short(img.Spec.EffectiveTag(), present.Digest))
		}
		if first == nil && slices.Contains(img.EarlierImages(), to) {
			first = img
		}
	}
	if first == nil {
		return nil, update.Refuse("%s is not in the workload's history; skeg rollback --to takes other versions too",
			update.Short(to.Tag, to.Digest))
	}
	group := goBackTogether(w, first, to)
	if !slices.Equal(mapSlice(group, presentImage), a.From) {
		return nil, update.Refuse("the containers that go back together are %v, and the request must name just those, in that order",
			mapSlice(group, func(img *update.ImageState) string { return img.Name }))
	}
	choices := choicesOf(group, to)
	_, err := w.NewRollbackTo(choices, a.voter, w.Now)
	return choices, err
}

func (p *Page) rollBackTo(ctx context.Context, actor client.Actor, a action) (*update.Update, error) {
	choices, err := a.rollbackChoices()
	if err != nil {
		return nil, err
	}
	registries := client.Client{Registry: p.options.Registry, Resolver: scan.Resolver{Registry: p.options.Registry}}
	if err := registries.PrepareRollback(ctx, a.workload, choices); err != nil {
		return nil, err
	}
	// The registry may have taken seconds, in which the workload may have got an image that the person has not seen.
	key, exists := a.workload.Key, false
	if a.workload, exists = p.getWorkload(key); !exists {
		return nil, update.Refuse("%s is no longer tracked", key)
	}
	if _, err := a.rollbackChoices(); err != nil {
		return nil, err
	}
	return actor.RollbackTo(ctx, a.workload.State, choices)
}
