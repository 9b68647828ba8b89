// Package record keeps ImageUpdates: it stores them, and reads a workload's history from them.
package record

import (
	"cmp"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
)

// kept is how many records a workload keeps, beyond those that still matter.
const kept = 10

// History is one workload's records, oldest first. They are shared: copy one before changing it.
type History []*v1alpha1.ImageUpdate

// newHistory puts records in order.
func newHistory(records []*v1alpha1.ImageUpdate) History {
	return slices.SortedFunc(slices.Values(records), func(a, b *v1alpha1.ImageUpdate) int {
		return cmp.Or(cmp.Compare(a.Spec.Sequence, b.Spec.Sequence), cmp.Compare(a.Name, b.Name))
	})
}

// With returns the history with this record added, or in place of its earlier version.
func (h History) With(u *v1alpha1.ImageUpdate) History {
	others := slices.DeleteFunc(slices.Clone(h), func(old *v1alpha1.ImageUpdate) bool { return old.Name == u.Name })
	return newHistory(append(others, u))
}

// Where returns the records that pass a test.
func (h History) Where(test func(*v1alpha1.ImageUpdate) bool) History {
	var found History
	for _, u := range h {
		if test(u) {
			found = append(found, u)
		}
	}
	return found
}

// Waiting returns the open records that have not reached the workload.
func (h History) Waiting() History {
	return h.Where(func(u *v1alpha1.ImageUpdate) bool { return Open(u) && !Written(u) })
}

// Latest returns the record that reached the workload last, or nil.
func (h History) Latest() *v1alpha1.ImageUpdate {
	var latest *v1alpha1.ImageUpdate
	for _, u := range h {
		if Written(u) && (latest == nil || u.Status.Rollout.Order > latest.Status.Rollout.Order) {
			latest = u
		}
	}
	return latest
}

// LatestFor returns the record that changed a container last, and that change. Both may be nil.
func (h History) LatestFor(container string) (*v1alpha1.ImageUpdate, *v1alpha1.ContainerUpdate) {
	latest := h.Where(func(u *v1alpha1.ImageUpdate) bool { return Change(u, container) != nil }).Latest()
	return latest, Change(latest, container)
}

// Rolling returns the rollout in progress, or nil.
func (h History) Rolling() *v1alpha1.ImageUpdate {
	if latest := h.Latest(); latest != nil && Open(latest) {
		return latest
	}
	return nil
}

// Reopened returns the record whose image may be tried again and has not been, or nil.
func (h History) Reopened(container string) *v1alpha1.ImageUpdate {
	for _, u := range slices.Backward(h) {
		if Change(u, container) == nil || IsRollback(u) || Open(u) && !Written(u) {
			continue
		}
		if override := u.Status.Override; Retried(u) || override == nil && Resumable(u) || override != nil && override.Reapply {
			return u
		}
		if Written(u) || Blocks(u) {
			break
		}
	}
	return nil
}

// NextOrder returns the Order of the next rollout.
func (h History) NextOrder() int64 {
	var order int64
	for _, u := range h {
		if u.Status.Rollout != nil {
			order = max(order, u.Status.Rollout.Order)
		}
	}
	return order + 1
}

// Surplus returns the old records that nothing depends on any more.
func (h History) Surplus() History {
	if len(h) <= kept {
		return nil
	}
	return h[:len(h)-kept].Where(func(u *v1alpha1.ImageUpdate) bool {
		undelivered := slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return len(n.Undelivered) > 0 })
		return !Open(u) && !undelivered && !slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool {
			latest, _ := h.LatestFor(c.Name)
			return latest == u || h.Reopened(c.Name) == u || Blocks(u) && !h.MovedOn(u, c.Name)
		})
	})
}

// MovedOn reports whether a later update of the container went well, which leaves u's block behind.
func (h History) MovedOn(u *v1alpha1.ImageUpdate, container string) bool {
	return slices.ContainsFunc(h, func(later *v1alpha1.ImageUpdate) bool {
		return later.Spec.Sequence > u.Spec.Sequence && Change(later, container) != nil &&
			Good(later) && !IsRollback(later) && !Blocks(later)
	})
}
