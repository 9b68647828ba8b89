// Package plan decides what to do with one workload, given its records and what
// the registry serves. It does no I/O, and the command line shares it with the daemon.
package plan

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// Situation is all that the cluster knows of a workload at one time.
type Situation struct {
	kubernetes.Snapshot
	History record.History
	Now     time.Time
}

// Tracked is a container with its rule.
type Tracked struct {
	kubernetes.Container
	Rule policy.Rule
}

// Answer is what the registry says about one container.
type Answer struct {
	Query   resolve.Query
	Finding resolve.Finding
}

// Answers has an Answer for each container that has one, by name.
type Answers map[string]Answer

// Tracked returns the containers that have a rule and a valid image.
func (s Situation) Tracked() []Tracked {
	var all []Tracked
	for _, container := range s.Containers {
		if rule, ok := s.Settings.Rule(container.Name); ok && container.Image.Repository != "" {
			all = append(all, Tracked{container, rule})
		}
	}
	return all
}

// Shows reports whether the workload's template has all the record's images.
func (s Situation) Shows(u *v1alpha1.ImageUpdate) bool {
	for _, change := range u.Spec.Containers {
		if !s.ShowsChange(change) {
			return false
		}
	}
	return true
}

// ShowsChange reports whether the workload's template has one container's image.
func (s Situation) ShowsChange(change v1alpha1.ContainerUpdate) bool {
	container, ok := s.Container(change.Name)
	// An admission webhook may have added the digest.
	return ok && slices.Contains([]string{change.To.Image, change.To.Image + "@" + change.To.Digest}, container.Image.String())
}

// standing returns the last update of a container, if its image is still in place.
func (s Situation) standing(container string) (*v1alpha1.ImageUpdate, *v1alpha1.ContainerUpdate) {
	u, change := s.History.LatestFor(container)
	if u == nil || !s.ShowsChange(*change) {
		return nil, nil
	}
	return u, change
}

// unpinned returns the container's image as its owner wants it: without a pin that a rollback added.
func (s Situation) unpinned(container kubernetes.Container) image.Reference {
	if _, change := s.standing(container.Name); change != nil && change.TemporaryPin {
		return container.Image.With(container.Image.Tag, "")
	}
	return container.Image
}

func (s Situation) terminates() bool { return s.Settings.Strategy == policy.StrategyTerminate }

func describe(ref image.Reference, digest image.Digest) v1alpha1.Image {
	return v1alpha1.Image{Image: ref.String(), Tag: ref.EffectiveTag(), Digest: string(digest)}
}

func versionOf(i v1alpha1.Image) resolve.Version {
	return resolve.Version{Tag: i.Tag, Digest: image.Digest(i.Digest)}
}

// sameRepository guards against a record that is about another image than the container now has.
func sameRepository(i v1alpha1.Image, container kubernetes.Container) bool {
	ref, err := image.Parse(i.Image)
	return err == nil && ref.Repository == container.Image.Repository
}
