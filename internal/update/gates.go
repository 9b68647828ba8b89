package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// draftHold returns what keeps a draft from starting. As everywhere in this package, the zero Hold means that nothing does.
func (d *decision) draftHold(draft *draft) policy.Hold {
	promotion := d.promotion(draft.Update)
	switch hold := d.gateHold(draft.Update, draft.signatureError, d.now); {
	case promotion.Stability != Stable:
		return promotion.hold(d.now)
	case isHeld(hold):
		return hold
	case draft.strategyProblem != "":
		return policy.Hold{Reason: ReasonStrategyCannotWork, Message: draft.strategyProblem}
	case d.needsSlot(draft.Update) && !d.facts.SlotFree:
		return policy.Hold{Reason: ReasonQueued, Message: fmt.Sprintf("waiting for another rollout to finish, as max-concurrent-rollouts is %d", d.facts.MaxRollouts)}
	}
	return policy.Hold{}
}

func isHeld(hold policy.Hold) bool { return hold.Reason != "" }

// gateHoldWithoutScan evaluates the gates without a scan result. It takes the signature as invalid if the record's reason says so.
func (s *State) gateHoldWithoutScan(u *Update, now time.Time) policy.Hold {
	if u.AwaitsUpstream() && s.IsFollower() {
		// Only the daemon can read every upstream, so use the message that it last stored.
		until := cmp.Or(u.Status.HeldUntil, &metav1.Time{})
		return Promotion{Message: u.Status.Message, Until: until.Time}.hold(now)
	}
	if u.Status.Reason != policy.ReasonAwaitingSignature {
		return s.gateHold(u, "", now)
	}
	hold := s.gateHold(u, u.Status.Message, now)
	if hold.Reason == policy.ReasonAwaitingSignature {
		hold.Message = u.Status.Message
	}
	return hold
}

// gateHold returns the first gate that holds the update. No gate holds a rollback.
// SignatureError says why its signature is not valid, if it is not.
func (s *State) gateHold(u *Update, signatureError string, now time.Time) policy.Hold {
	if u.IsRollback() {
		return policy.Hold{}
	}
	// Stored times are rounded down to a second, and a gate must not open early.
	approvalRequestedAt := s.approvalRequestedAt(u, now).Add(time.Second)
	candidate := policy.Candidate{
		FirstSeen: s.firstSeen(u).Add(time.Second), AskedAt: approvalRequestedAt, Unverified: signatureError, SteadyUntil: s.steadyUntil(u),
	}
	for _, vote := range u.Spec.Votes {
		// A daemon that was down at the deadline finds late votes. One from the future only shows that a clock is wrong.
		late := vote.At.After(approvalRequestedAt.Add(s.Settings.Gates.ApprovalDeadline())) && !vote.At.After(now)
		if vote.Decision == v1alpha1.DecisionApprove && u.countsVote(vote) && !late {
			candidate.Approvers = append(candidate.Approvers, vote.By)
		}
	}
	// A window says when a pull request may be opened. People choose when to merge it.
	if hold, held := s.Settings.Gates.Hold(candidate, now); held && (hold.Reason != policy.ReasonWindowClosed || !u.AwaitsMerge()) {
		return hold
	}
	if s.Rollout.Paused {
		return policy.Hold{Reason: string(rollout.ReasonPaused), Message: "the " + string(s.Key.Kind) + " is paused"}
	}
	return policy.Hold{}
}

// approvalRequestedAt is when people were first asked to approve. Another gate may have held the record long before that.
func (s *State) approvalRequestedAt(u *Update, now time.Time) time.Time {
	if condition := u.condition(conditionApprovalRequested); condition != nil && condition.Status == metav1.ConditionTrue {
		return condition.LastTransitionTime.Time
	} else if condition != nil {
		return now.Truncate(time.Second)
	}
	// The first release stored this time only in the notice.
	for _, notice := range u.Status.Notices {
		if notice.Reason == policy.ReasonAwaitingApproval {
			return notice.At.Time
		}
	}
	return now.Truncate(time.Second)
}

// stopApprovalClock has the deadline for approvals start afresh after a freeze, since nobody approves during one.
func stopApprovalClock(record *v1alpha1.ImageUpdate, now time.Time) {
	if meta.IsStatusConditionTrue(record.Status.Conditions, conditionApprovalRequested) {
		meta.SetStatusCondition(&record.Status.Conditions, metav1.Condition{
			Type: conditionApprovalRequested, Status: metav1.ConditionFalse, Reason: policy.ReasonFrozen, LastTransitionTime: storedTime(now),
		})
	}
}

// firstSeen is when the youngest of the update's images was first seen.
func (s *State) firstSeen(u *Update) time.Time {
	if resumed := s.resumed(u); resumed != nil {
		return resumed.CreationTimestamp.Time
	}
	var youngest time.Time
	for _, c := range u.Changes {
		seen := u.CreationTimestamp.Time
		for _, earlier := range s.Updates {
			// An image keeps its age when its record is split, or replaced while it waits for an upstream.
			same := earlier.Change(c.Name)
			keepsAge := len(earlier.Changes) > 1 || s.IsFollower() && !earlier.Delivered()
			if same != nil && keepsAge && same.sameTarget(c) && earlier.CreationTimestamp.Time.Before(seen) {
				seen = earlier.CreationTimestamp.Time
			}
		}
		if seen.After(youngest) {
			youngest = seen
		}
	}
	return youngest
}

// resumed returns the timed-out update that this one continues, or nil. That
// update passed the gates with the same images, so its votes and its age carry over.
func (s *State) resumed(u *Update) *Update {
	img := s.Image(u.Changes[0].Name)
	if img == nil || img.Retry == nil || img.Retry.override != "" {
		return nil
	}
	if earlier := img.Retry.Update; img.Retry.resumable() && slices.Equal(earlier.Digests(), u.Digests()) {
		return earlier
	}
	return nil
}

// Eligible returns the pending updates that have reached their minimum age and that no gate holds, newest first.
// Their signatures are not taken into account, since only a scan can check those.
func (s *State) Eligible(now time.Time) []*Update {
	if s.Settings.Gates.MinAge() == 0 {
		return nil
	}
	eligible := filter(s.Pending(), func(u *Update) bool {
		passed := !u.AwaitsUpstream() || s.promotionOf(u, s.upstreams(), nil).Stability == Stable
		return !u.IsRollback() && !u.AwaitsSync() && passed && !isHeld(s.gateHold(u, "", now))
	})
	slices.Reverse(eligible)
	return eligible
}

func (s *State) eligibleVersions(img *ImageState, now time.Time) []Version {
	var versions []Version
	for _, u := range s.Eligible(now) {
		if c := u.Change(img.Name); c != nil && !slices.Contains(versions, c.target()) {
			versions = append(versions, c.target())
		}
	}
	return versions
}
