package update

import (
	"cmp"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// History is one workload's records, oldest first. They are shared with a cache, so copy one before changing it.
type History []*v1alpha1.ImageUpdate

// With returns a copy of the history that has this record, in place of any earlier version of it.
func (h History) With(record *v1alpha1.ImageUpdate) History {
	next := append(h.Without(record.Name), record)
	slices.SortFunc(next, func(a, b *v1alpha1.ImageUpdate) int {
		return cmp.Or(cmp.Compare(a.Spec.Sequence, b.Spec.Sequence), cmp.Compare(a.Name, b.Name))
	})
	return next
}

// Without returns a copy of the history that lacks the named record.
func (h History) Without(name string) History {
	return slices.DeleteFunc(slices.Clone(h), func(record *v1alpha1.ImageUpdate) bool { return record.Name == name })
}

// Get returns the named record, or nil.
func (h History) Get(name string) *v1alpha1.ImageUpdate {
	return last(h, func(record *v1alpha1.ImageUpdate) bool { return record.Name == name })
}

// IsRolling reports whether any of the records is Rolling.
func (h History) IsRolling() bool {
	return slices.ContainsFunc(h, func(record *v1alpha1.ImageUpdate) bool { return record.Status.Phase == v1alpha1.PhaseRolling })
}

// State is all that the cluster knows about one workload's images. Fold computes it, and nothing changes it afterwards.
type State struct {
	Workload
	// Images has one entry for each of the workload's Containers.
	Images []*ImageState
	// All has one entry for each record, oldest first. Updates leaves out the blocks and the baselines.
	All, Updates []*Update
	// Latest is the update that reached the pod template last, or nil.
	Latest *Update
}

// ImageState is what is known about one container's image.
type ImageState struct {
	Container
	// Rule is zero while the settings are invalid.
	Rule policy.Rule
	// Changes has all the recorded changes to this container, oldest first.
	Changes []*Change
	// Last is the change that reached the template last, or nil.
	Last *Change
	// Current is Last if the template still has its image, and nil if someone else has replaced it.
	Current *Change
	// Running is the image that serves. It is zero if no pod is ready.
	Running v1alpha1.Image
	// LastGood is the image that a rollback of the next update would return to. Its digest may be unknown.
	LastGood v1alpha1.Image
	// TagOrder is nil unless the rule orders tags by their pushes and has its baseline. Rule has that order already.
	TagOrder *TagOrder
	// Blocks has the changes whose images must not be deployed, oldest first. That includes the manual blocks.
	Blocks []*Change
	// Retry is the change whose image is due for another try, or nil. That follows
	// skeg retry, a revert under on-revert=reapply, or a resumable timeout.
	Retry *Change
	// Failing is true if this container crashes or cannot start in a pod that has the template's image.
	Failing bool

	// ready has the container's image in each ready pod.
	ready []v1alpha1.Image
	// manualBlocks has all of them, whether or not they are in force, oldest first.
	manualBlocks []*Change
	// baseline is the record that TagOrder comes from.
	baseline *Update
}

// Fold computes the state from a workload and its records. Other code reads these values, and not the records.
func Fold(w Workload, history History) *State {
	s := &State{Workload: w}
	for _, record := range history {
		u := ReadUpdate(record)
		if s.All = append(s.All, u); u.IsUpdate() {
			s.Updates = append(s.Updates, u)
		}
		if u.Delivered() && (s.Latest == nil || u.order() > s.Latest.order()) {
			s.Latest = u
		}
	}
	wentWell := map[string]bool{}
	for _, u := range slices.Backward(s.All) {
		for _, c := range u.Changes {
			c.Outdated = wentWell[c.Name]
			if c.EndedWell() && !u.IsRollback() && !c.Reverted() {
				wentWell[c.Name] = true
			}
		}
	}
	for _, c := range w.Containers {
		s.Images = append(s.Images, s.foldImage(c))
	}
	return s
}

func (s *State) foldImage(c Container) *ImageState {
	img := &ImageState{Container: c}
	img.Rule, _ = s.Settings.Rule(c.Name)
	for _, u := range s.Updates {
		if change := u.Change(c.Name); change != nil {
			img.Changes = append(img.Changes, change)
			if u.Delivered() && (img.Last == nil || u.order() > img.Last.Update.order()) {
				img.Last = change
			}
		}
	}
	if img.Last != nil && img.Last.override == "" && img.templateMatches(img.Last.To) {
		img.Current, img.Last.InPlace = img.Last, true
	}
	s.foldBlocks(img)
	s.foldTagOrder(img)
	img.Retry = img.retry()
	img.ready = s.readyImages(img)
	img.Running = img.running()
	img.LastGood = s.lastGood(img)
	img.Failing = slices.ContainsFunc(s.comparablePods(c), func(pod *rollout.Pod) bool {
		container, _ := pod.Container(c.Name)
		return container.Trouble != nil
	})
	return img
}

func (s *State) foldBlocks(img *ImageState) {
	for _, u := range s.All {
		c := u.Change(img.Name)
		switch {
		case c == nil:
			continue
		case u.IsBlock():
			c.foldManualBlock(img)
			img.manualBlocks = append(img.manualBlocks, c)
		case u.IsUpdate():
			c.foldHealth(img)
		}
		if c.Blocked {
			img.Blocks = append(img.Blocks, c)
		}
	}
}

// History returns the records that the state was computed from.
func (s *State) History() History {
	history := make(History, len(s.All))
	for i, u := range s.All {
		history[i] = u.ImageUpdate
	}
	return history
}

// Image returns the state of the named container, or nil if it is not among the workload's Containers.
func (s *State) Image(container string) *ImageState {
	return last(s.Images, func(img *ImageState) bool { return img.Name == container })
}

// Tracked returns the images that have a policy. There are none while the settings are invalid.
func (s *State) Tracked() []*ImageState {
	if s.Invalid != nil {
		return nil
	}
	return s.Images
}

// tracksAnyOf reports whether any of the update's containers still has a policy.
func (s *State) tracksAnyOf(u *Update) bool {
	return u.AnyChange(func(c *Change) bool { return s.Image(c.Name) != nil })
}

// Update returns the named update, or nil.
func (s *State) Update(name string) *Update {
	return last(s.All, func(u *Update) bool { return u.Name == name })
}

// InStage returns the updates that are in one of these stages, oldest first.
func (s *State) InStage(stages ...Stage) []*Update {
	return filter(s.Updates, func(u *Update) bool { return slices.Contains(stages, u.Stage) })
}

// Pending returns the open updates that have not reached the template, oldest first.
// That includes the Delivering ones, although their phase is Rolling and not Pending.
func (s *State) Pending() []*Update { return s.InStage(Gated, Delivering) }

// HasOpenUpdates reports whether any update has yet to get its verdict.
func (s *State) HasOpenUpdates() bool {
	return slices.ContainsFunc(s.Updates, func(u *Update) bool { return u.Stage != Done })
}

// RollbackOf returns the newest update that rolls this one back, or nil.
func (s *State) RollbackOf(bad *Update) *Update {
	return last(s.Updates, func(u *Update) bool { return u.Spec.RollbackOf == bad.Name })
}

// Pending returns the container's newest change that is open and has not reached the template, or nil.
// One that has passed upstream comes before one that has not, since it goes ahead first.
func (img *ImageState) Pending() *Change {
	pending := filter(img.Changes, func(c *Change) bool { return c.Update.isPending() && !c.hasVerdictInNote() })
	if len(pending) == 0 {
		return nil
	}
	return cmp.Or(last(pending, func(c *Change) bool { return !c.Update.AwaitsUpstream() }), pending[len(pending)-1])
}

// IsFromUpdate reports whether the template has the image of an update, even one whose arrival is not on record yet.
func (img *ImageState) IsFromUpdate() bool {
	return img.Current != nil || slices.ContainsFunc(img.Changes, func(c *Change) bool {
		return c.Update.Stage == Delivering && img.templateMatches(c.To)
	})
}

// templateMatches reports whether the template names this image. An admission webhook may have added the digest.
func (img *ImageState) templateMatches(to v1alpha1.Image) bool {
	spec := img.Spec.String()
	return spec == to.Image || spec == to.Image+"@"+to.Digest
}

// sameRepository reports whether an image is from the repository that the container uses now.
func (img *ImageState) sameRepository(other v1alpha1.Image) bool {
	if name, _, _ := strings.Cut(other.Image, "@"); name == img.Spec.Name+":"+other.Tag {
		return true // This is the usual case, and parsing is slow.
	}
	ref, err := image.Parse(other.Image)
	return err == nil && ref.Repository == img.Spec.Repository
}

// withoutTemporaryPin returns the image as its owner wants it, which is without a pin that Skeg added for one update only.
func (img *ImageState) withoutTemporaryPin() image.Reference {
	if img.Last != nil && img.Last.TemporaryPin && img.templateMatches(img.Last.To) {
		return img.Spec.With(img.Spec.Tag, "")
	}
	return img.Spec
}

func (img *ImageState) retry() *Change {
	for _, c := range slices.Backward(img.Changes) {
		resumes := c.resumable() && c.RolloutFailed && c.override == ""
		switch {
		case c.restoresGoodImage(), c.Update.isPending():
			continue
		case c.retried(), c.override == overrideReapply, resumes:
			return c
		case c.Update.Delivered(), c.Blocked:
			return nil // This change cancels or has used up any earlier retry.
		}
	}
	return nil
}

// filter returns the items that pass the test.
func filter[T any](items []T, test func(T) bool) []T {
	var found []T
	for _, item := range items {
		if test(item) {
			found = append(found, item)
		}
	}
	return found
}

// last returns the last item that passes the test, or nil.
func last[T any](items []*T, test func(*T) bool) *T {
	for _, item := range slices.Backward(items) {
		if test(item) {
			return item
		}
	}
	return nil
}
