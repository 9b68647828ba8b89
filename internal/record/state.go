package record

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

// Open reports whether the record has no verdict yet.
func Open(u *v1alpha1.ImageUpdate) bool {
	return u.Status.Phase == v1alpha1.PhasePending || u.Status.Phase == v1alpha1.PhaseRolling
}

// Written reports whether the update has reached the workload.
func Written(u *v1alpha1.ImageUpdate) bool {
	return u.Status.Rollout != nil && u.Status.Rollout.Generation != 0
}

// IsRollback reports whether the record undoes another.
func IsRollback(u *v1alpha1.ImageUpdate) bool { return u.Spec.RollbackOf != "" }

// Good reports whether the update ended well, and nobody has taken it back.
func Good(u *v1alpha1.ImageUpdate) bool {
	phase := u.Status.Phase
	ended := phase == v1alpha1.PhaseSucceeded || phase == v1alpha1.PhaseApplied || u.Status.CompletedLateAt != nil
	return ended && !Asked(u, v1alpha1.ActionRollback)
}

// Failed reports whether the rollout failed or timed out, and has not completed since.
func Failed(u *v1alpha1.ImageUpdate) bool {
	return (u.Status.Phase == v1alpha1.PhaseFailed || u.Status.Phase == v1alpha1.PhaseTimedOut) && u.Status.CompletedLateAt == nil
}

// Bad reports whether the record's image is known to do harm.
func Bad(u *v1alpha1.ImageUpdate) bool {
	return !IsRollback(u) && (Asked(u, v1alpha1.ActionRollback) || Failed(u) && !Retried(u) && !Resumable(u))
}

// conditionResumable marks a timeout that says nothing against the image.
const conditionResumable = "Resumable"

// SetResumable marks a record that has just timed out as one that blocks nothing, and that a new record takes up again.
func SetResumable(u *v1alpha1.ImageUpdate) {
	meta.SetStatusCondition(&u.Status.Conditions, metav1.Condition{
		Type: conditionResumable, Status: metav1.ConditionTrue, Reason: u.Status.Reason, LastTransitionTime: *u.Status.FinishedAt,
	})
}

// Resumable reports whether the record was marked so, and has neither completed nor been taken back since.
func Resumable(u *v1alpha1.ImageUpdate) bool {
	return Failed(u) && meta.IsStatusConditionTrue(u.Status.Conditions, conditionResumable) && !Asked(u, v1alpha1.ActionRollback)
}

// Blocks reports whether the record keeps its image from being tried again.
func Blocks(u *v1alpha1.ImageUpdate) bool {
	if IsRollback(u) || Retried(u) {
		return false
	}
	override := u.Status.Override
	return Bad(u) || u.Status.Phase == v1alpha1.PhaseRejected || u.Status.Phase == v1alpha1.PhaseExpired ||
		override != nil && override.Reverted && !override.Reapply
}

// Retried reports whether someone has lifted the record's block.
func Retried(u *v1alpha1.ImageUpdate) bool { return Asked(u, v1alpha1.ActionRetry) }

// Asked reports whether the record's last request is for this action.
func Asked(u *v1alpha1.ImageUpdate, action v1alpha1.Action) bool {
	return LastRequest(u).Action == action
}

// LastRequest returns the request that holds, or the zero one.
func LastRequest(u *v1alpha1.ImageUpdate) v1alpha1.Request {
	if n := len(u.Spec.Requests); n > 0 {
		return u.Spec.Requests[n-1]
	}
	return v1alpha1.Request{}
}

// Change returns the record's change to a container. It is nil if there is none, or no record.
func Change(u *v1alpha1.ImageUpdate, container string) *v1alpha1.ContainerUpdate {
	if u == nil {
		return nil
	}
	for i := range u.Spec.Containers {
		if u.Spec.Containers[i].Name == container {
			return &u.Spec.Containers[i]
		}
	}
	return nil
}

// Digests returns the digests of the record's targets, which a vote must name.
func Digests(u *v1alpha1.ImageUpdate) []string {
	digests := make([]string, len(u.Spec.Containers))
	for i, change := range u.Spec.Containers {
		digests[i] = change.To.Digest
	}
	return digests
}

// Voters names those who voted this way on the record's very digests.
func Voters(u *v1alpha1.ImageUpdate, decision v1alpha1.Decision) []string {
	var voters []string
	for _, vote := range u.Spec.Votes {
		if vote.Decision == decision && slices.Equal(vote.Digests, Digests(u)) {
			voters = append(voters, vote.By)
		}
	}
	return voters
}
