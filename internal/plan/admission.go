package plan

import (
	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
)

// AsAdmitted returns a copy of the record that names its images as the API server stored Skeg's patch, or nil if
// it does so already. Mutating admission may move an image to another registry.
func (s Situation) AsAdmitted(u *v1alpha1.ImageUpdate) *v1alpha1.ImageUpdate {
	var admitted *v1alpha1.ImageUpdate
	// The record lacks the generation of its patch if the process ended just after sending that.
	patchWasLast := record.Written(u) && u.Status.Rollout.Generation == s.State.Generation || !record.Written(u) && record.Restarted(s.Workload, u)
	for i, change := range u.Spec.Containers {
		container, _ := s.Container(change.Name)
		// A field that admission has changed still belongs to the manager that wrote it.
		bySkeg := patchWasLast || container.Writer.Manager == kubernetes.ManagerDaemon
		if !bySkeg || !wasRewritten(change, container.Image) {
			continue
		}
		if admitted == nil {
			admitted = u.DeepCopy()
		}
		stored := &admitted.Spec.Containers[i]
		stored.To.Image = container.Image.String()
		// A rollback would be rewritten in the same way, and looks for the last good image where pods will pull it.
		if good, err := image.Parse(change.LastGood.Image); err == nil {
			stored.LastGood.Image = container.Image.With(good.Tag, good.Digest).String()
		}
	}
	return admitted
}

// wasRewritten reports whether the stored image is the change's target under another name.
func wasRewritten(change v1alpha1.ContainerUpdate, stored image.Reference) bool {
	written, err := image.Parse(change.To.Image)
	if err != nil || stored.Name == "" || stored.String() == change.From.Image {
		return false
	}
	sameVersion := stored.EffectiveTag() == change.To.Tag && (stored.Digest == "" || string(stored.Digest) == change.To.Digest)
	return sameVersion && stored.Name != written.Name
}
