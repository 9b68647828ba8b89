package update

import (
	"cmp"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
)

// maxQueued bounds the candidates that wait for their minimum age in one workload.
const maxQueued = 50

// observeVotes ends the pending updates that someone has rejected, or whose containers have all lost their policy.
func (d *decision) observeVotes() {
	for _, u := range d.Pending() {
		tracked := slices.ContainsFunc(u.Changes, func(c *Change) bool { return d.Image(c.Name) != nil })
		if against := u.Voters(v1alpha1.DecisionReject); len(against) > 0 && u.Stage == Gated {
			d.finish(u, v1alpha1.PhaseRejected, reasonVotedDown, "rejected by "+strings.Join(against, ", "))
		} else if !tracked {
			d.finish(u, v1alpha1.PhaseSuperseded, ReasonUnmanaged, d.unmanagedMessage())
		}
	}
}

// advance starts the next rollback or update, if one may start, and brings the pending records up to date.
func (d *decision) advance() {
	if d.advanceRollback() {
		return
	}
	if d.Invalid != nil {
		for _, u := range d.InStage(Delivering) {
			d.withdraw(u)
		}
		return
	}
	for _, u := range d.Pending() {
		// A short registry failure must not cost a pending update its votes.
		if slices.ContainsFunc(u.Changes, func(c *Change) bool { return d.awaits(c.Name) }) {
			return
		}
	}
	newest := d.newestDraft()
	if newest != nil && d.awaitsSiblings(newest.Update) {
		return
	}
	if d.holdFlapping(newest) {
		d.plan.Settled = true
		return
	}
	if newest != nil && d.isPartOfPending(newest) {
		newest = nil
	}
	if newest == nil {
		d.plan.Settled = true
		d.advanceQueue(nil)
		return
	}
	hold, held := d.holdOf(newest)
	if !held {
		d.plan.Settled = d.start(newest.Update)
	} else if d.plan.Settled = d.hold(newest.Update, hold); d.plan.Settled {
		d.advanceQueue(newest.Update)
	}
}

// start delivers an update that nothing holds. It is false if that has to wait, with nothing put on record.
func (d *decision) start(u *Update) bool {
	for _, other := range d.InStage(Delivering) {
		if other.Name != u.Name && !d.withdraw(other) {
			return false
		}
	}
	if delivery := d.deliveryOf(u); u.Stage == Delivering && !d.mayCall(delivery) {
		return true
	}
	if !d.restoresWithoutRegistry(u) && !d.isFresh(u.Changes) {
		return false
	}
	if d.dependsOnPods(u) {
		d.needLiveRead()
	}
	d.plan.Needs.Slot = d.needsSlot(u)
	d.deliver(u)
	return true
}

// dependsOnPods reports whether stale pods in the cache could have led to this update.
// A workload that has no pods and wants none needs no live read, since the write to it is conditional.
func (d *decision) dependsOnPods(u *Update) bool {
	return d.Rollout.Replicas > 0 || len(d.Pods) > 0 && slices.ContainsFunc(u.Changes, (*Change).movesTag)
}

// needsSlot is false for a rollback, which must not wait, and where no pod will restart.
func (d *decision) needsSlot(u *Update) bool {
	return d.facts.MaxRollouts > 0 && !u.IsRollback() && d.Rollout.Replicas > 0
}

// isPartOfPending reports whether the draft is only what is left of a pending update while another container's
// registry fails. That update keeps its votes for as long as it would have to wait anyway.
func (d *decision) isPartOfPending(draft *draft) bool {
	return d.Update(draft.Name) == nil && slices.ContainsFunc(d.Pending(), func(u *Update) bool {
		answered := filter(u.Changes, func(c *Change) bool { return !d.isUnanswered(c.Name) })
		_, held := d.recordedHold(u, d.now)
		return slices.EqualFunc(answered, draft.Changes, (*Change).sameTarget) && (held || d.deliveryOf(u).isUnderWay())
	})
}

// advanceQueue goes through the pending updates other than the newest, which is held or nil. It ends those that
// are no longer wanted. Under min-age earlier candidates stay, and it starts the newest of them that nothing holds.
func (d *decision) advanceQueue(newest *Update) {
	var queue []*Update
	for i, u := range d.Pending() {
		switch {
		case newest != nil && u.Name == newest.Name:
		case slices.ContainsFunc(u.Changes, func(c *Change) bool { return d.isUnanswered(c.Name) }):
			d.holdUnanswered(u)
		case i < maxQueued && d.staysQueued(u, newest):
			queue = append(queue, u)
		default:
			reason, message := d.whyUnwanted(u, newest)
			d.finish(u, v1alpha1.PhaseSuperseded, reason, message)
		}
	}
	mayStart := true
	for _, u := range slices.Backward(queue) {
		hold, held := d.gateHold(u, "", d.now)
		switch {
		case held && u.Status.Reason == policy.ReasonAwaitingSignature && hold.Reason == policy.ReasonTooYoung:
			d.requeueBy(hold.Until) // Its signature is checked again once it is old enough.
		case held:
			d.hold(u, hold)
		case mayStart:
			mayStart = !d.advanceQueued(u)
		}
	}
}

// advanceQueued acts on the registry's word about an earlier candidate. It reports whether that one has the next turn.
func (d *decision) advanceQueued(u *Update) bool {
	draft, withdrawn := d.queuedDraft(u)
	if withdrawn {
		d.finish(u, v1alpha1.PhaseSuperseded, reasonNoLongerWanted, "while it waited, the image was withdrawn or went ahead in another update")
	}
	if draft == nil {
		return false
	}
	if hold, held := d.holdOf(draft); held {
		d.hold(draft.Update, hold)
		return hold.Reason != policy.ReasonAwaitingSignature
	}
	d.start(draft.Update)
	return true
}

// holdUnanswered keeps a pending update whose registry fails, with a reason that is true now.
func (d *decision) holdUnanswered(u *Update) {
	hold, held := d.recordedHold(u, d.now)
	for _, c := range u.Changes {
		if problem := d.registryProblem(c.Name); problem != "" && !held && !d.deliveryOf(u).isUnderWay() {
			hold, held = policy.Hold{Reason: ReasonRegistryUnavailable, Message: "container " + c.Name + ": " + problem}, true
		}
	}
	// The text of an error may differ at each try, which must not cost a write each time.
	if held && (hold.Reason != ReasonRegistryUnavailable || u.Status.Reason != hold.Reason) {
		d.hold(u, hold)
	}
}

// staysQueued reports whether an earlier candidate keeps its place while newer ones wait, or are refused.
func (d *decision) staysQueued(u, newest *Update) bool {
	// A record that is newer than the newest candidate's is for a push that has been taken back.
	takenBack := newest != nil && u.Spec.Sequence > newest.Spec.Sequence
	if d.Settings.Gates.MinAge() == 0 || takenBack || u.IsRollback() || u.Status.Reason == policy.ReasonTagFlapping {
		return false
	}
	return d.overtakenBy(u) == nil && !slices.ContainsFunc(u.Changes, func(c *Change) bool {
		result := d.results[c.Name]
		return result == nil || result.Best == nil && len(result.Other) == 0
	})
}

// overtakenBy returns a newer update that has reached one of this update's containers, or nil.
func (s *State) overtakenBy(u *Update) *Update {
	return last(s.Updates, func(later *Update) bool {
		overlaps := slices.ContainsFunc(u.Changes, func(c *Change) bool { return later.Change(c.Name) != nil })
		return later.Spec.Sequence > u.Spec.Sequence && later.Delivered() && !later.IsRollback() && overlaps
	})
}

func (d *decision) whyUnwanted(u, newest *Update) (reason, message string) {
	switch successor := cmp.Or(d.overtakenBy(u), newest); {
	case successor != nil:
		return ReasonNewerImage, "replaced by " + successor.Name
	case u.Status.Reason == policy.ReasonTagFlapping:
		return reasonFlappedBack, "the tag has come to rest on the image that runs"
	}
	return reasonNoLongerWanted, "the policy no longer calls for this update"
}
