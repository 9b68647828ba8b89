package store

import (
	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/informer"
)

// compactRecord returns a copy for the cache that takes less memory. It drops only
// the managed fields, which an update without them leaves as they are.
func compactRecord(from *v1alpha1.ImageUpdate) *v1alpha1.ImageUpdate {
	u := from.DeepCopy() // It also frees the page that the record came in, and its lists' spare room.
	spec, status := &u.Spec, &u.Status
	u.ManagedFields = nil
	informer.Intern(&u.APIVersion, &u.Kind, &u.Namespace, &spec.Workload.Kind, &spec.Workload.Name, &spec.By,
		&status.Reason, &status.Message, &status.Summary.Workload, &status.Summary.From, &status.Summary.To)
	// The baselines of workloads that watch the same tags are alike, and can be large.
	for key, value := range u.Annotations {
		informer.Intern(&value)
		u.Annotations[key] = value
	}
	for i := range u.OwnerReferences {
		owner := &u.OwnerReferences[i]
		informer.Intern(&owner.APIVersion, &owner.Kind, &owner.Name)
		informer.Intern(&owner.UID)
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		for _, image := range []*v1alpha1.Image{&c.From, &c.To, &c.LastGood} {
			informer.Intern(&image.Image, &image.Tag, &image.Digest)
		}
	}
	for i := range status.Notices {
		informer.Intern(&status.Notices[i].Event, &status.Notices[i].Reason)
	}
	for i := range status.Conditions {
		informer.Intern(&status.Conditions[i].Type, &status.Conditions[i].Reason)
	}
	return u
}
