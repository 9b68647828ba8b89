package update

import (
	"cmp"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
)

// maxEarlierCandidates bounds the candidates that wait for their minimum age in one workload.
const maxEarlierCandidates = 50

// endRejectedOrUntracked ends the pending updates that someone has rejected, or whose containers have all lost their policy.
func (d *decision) endRejectedOrUntracked() {
	for _, u := range d.Pending() {
		if against := u.Voters(v1alpha1.DecisionReject); len(against) > 0 && u.Stage == Gated {
			d.cancelAndEnd(u, v1alpha1.PhaseRejected, reasonVotedDown, "rejected by "+strings.Join(against, ", "))
		} else if !d.tracksAnyOf(u) {
			d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, ReasonUnmanaged, d.unmanagedMessage())
		}
	}
}

// advance starts the next rollback or update, if one may start, and brings the pending records up to date.
func (d *decision) advance() {
	if d.advanceRollback() {
		return
	}
	if d.Invalid != nil {
		// A write-back to Git cannot be cancelled now, since only valid settings say which repository it went to.
		for _, u := range filter(d.InStage(Delivering), func(u *Update) bool { return !u.WriteBack.Method.UsesGit() }) {
			d.cancelDelivery(u)
		}
		return
	}
	if slices.ContainsFunc(d.upstreams(), func(u Upstream) bool { return u.Unread }) {
		return // The watch of another cluster has just started.
	}
	handled := true
	d.forEachScope(func() {
		d.plan.ResultsHandled = false
		d.advanceScope()
		handled = handled && d.plan.ResultsHandled
	})
	d.plan.ResultsHandled = handled
}

func (d *decision) advanceScope() {
	for _, u := range d.uncommitted() {
		// Wait out a short registry failure, since superseding a pending update would discard its votes.
		if u.AnyChange(func(c *Change) bool { return d.waitForResult(c.Name) }) {
			return
		}
	}
	if d.holdAwaited() {
		d.advanceNewest()
	}
}

// advanceNewest starts or holds the update to the best candidates, and then handles the other pending updates.
func (d *decision) advanceNewest() {
	newest := d.newestDraft()
	if newest != nil && d.waitForOtherContainers(newest.Update) {
		return
	}
	if d.holdFlapping(newest) {
		d.plan.ResultsHandled = true
		d.advanceOtherPending(d.Flapping())
		return
	}
	if newest != nil && d.isPartOfPending(newest) {
		newest = nil
	}
	if newest == nil {
		d.plan.ResultsHandled = true
		d.advanceOtherPending(nil)
		return
	}
	hold := d.draftHold(newest)
	if !isHeld(hold) {
		d.plan.ResultsHandled = d.start(newest.Update)
		if d.plan.ResultsHandled && d.Update(newest.Name).AwaitsMerge() {
			d.advanceOtherPending(newest.Update)
		}
		return
	}
	d.plan.ResultsHandled = d.hold(newest.Update, hold)
	if d.plan.ResultsHandled {
		d.advanceOtherPending(newest.Update)
	}
}

// start delivers an update that nothing holds. It returns false if the update must first wait
// for a fresh scan or for another delivery to be cancelled. Its record is not saved then.
func (d *decision) start(u *Update) bool {
	for _, other := range d.InStage(Delivering) {
		if other.Name != u.Name && !d.cancelDelivery(other) {
			return false
		}
	}
	stored := d.Update(u.Name)
	if stored != nil && stored.mayBeCancelled() {
		switch {
		case d.needsNewDelivery(stored, u):
			d.cancelDelivery(u)
			return false
		case stored.AwaitsMerge():
			d.edit(u, func(record *v1alpha1.ImageUpdate) {
				refreshSpec(record, u)
				d.noteStableOrigin(u, record)
			})
			return true
		case !d.mayCallDeliverer(d.deliveryOf(u)):
			return true
		}
	}
	if !d.ensureFresh(filter(u.Changes, d.needsConfirmation)) || !d.confirmPromotion(u) {
		return false
	}
	if d.dependsOnPods(u) {
		d.needLiveRead()
	}
	d.plan.Needs.Slot = d.needsSlot(u)
	d.deliver(u)
	return true
}

// needsNewDelivery reports whether an update is on its way by another method than the settings name
// now, or whether its pull request has another image reference than the draft.
func (s *State) needsNewDelivery(stored, draft *Update) bool {
	sameReferences := slices.EqualFunc(stored.Changes, draft.Changes, func(a, b *Change) bool { return a.To == b.To })
	return stored.WriteBack.Method != s.writeBackMethod() || stored.IsProposed() && !sameReferences
}

// dependsOnPods reports whether stale pods in the cache could have led to this update.
// A workload that has no pods and wants none needs no live read, since the write to it is conditional.
func (d *decision) dependsOnPods(u *Update) bool {
	if d.Rollout.Replicas > 0 {
		return true
	}
	return len(d.Pods) > 0 && u.AnyChange((*Change).movesTag)
}

// needsSlot reports whether the update counts towards the limit on concurrent
// rollouts. A rollback does not, since it must not wait, and neither does an update that restarts no pod.
// A pull request takes none, since people choose when to merge it.
func (d *decision) needsSlot(u *Update) bool {
	return d.facts.MaxRollouts > 0 && !u.IsRollback() && d.Rollout.Replicas > 0 && d.writeBackMethod() != policy.WriteBackPullRequest
}

// isPartOfPending reports whether the draft equals a pending update, minus the containers that have no scan result.
// While that update is held or being delivered, the draft must not replace it, since its votes would be lost.
func (d *decision) isPartOfPending(draft *draft) bool {
	return d.Update(draft.Name) == nil && slices.ContainsFunc(d.uncommitted(), func(u *Update) bool {
		answered := filter(u.Changes, func(c *Change) bool { return !d.lacksResult(c.Name) })
		held := isHeld(d.gateHoldWithoutScan(u, d.now))
		return slices.EqualFunc(answered, draft.Changes, (*Change).sameTarget) && (held || d.isUnderWay(u))
	})
}

// advanceOtherPending handles the pending updates other than newest, which is held or nil. It supersedes those that are no
// longer wanted. With min-age set, the earlier candidates stay pending, and it starts the newest one that nothing holds.
func (d *decision) advanceOtherPending(newest *Update) {
	var queue []*Update
	var awaited *Update
	if draft := d.awaitedDraft(); draft != nil {
		awaited = draft.Update
	}
	for i, u := range d.uncommitted() {
		switch promotion := d.promotion(u); {
		case newest != nil && u.Name == newest.Name, awaited != nil && u.Name == awaited.Name:
		case u.AnyChange(func(c *Change) bool { return d.lacksResult(c.Name) }):
			d.holdWithoutResult(u)
		case d.keepsPullRequest(u, newest):
		case i < maxEarlierCandidates && d.keepsAwaiting(u, promotion):
			d.holdForUpstream(u, promotion)
		case i < maxEarlierCandidates && promotion.Stability == Stable && d.keepsEarlierCandidate(u, newest):
			queue = append(queue, u)
		default:
			reason, message := d.supersedeReason(u, cmp.Or(newest, awaited))
			d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, reason, message)
		}
	}
	mayStart := true
	for _, u := range slices.Backward(queue) {
		switch hold := d.gateHold(u, "", d.now); {
		case u.Status.Reason == policy.ReasonAwaitingSignature && hold.Reason == policy.ReasonTooYoung:
			d.requeueBy(hold.Until) // Its signature is checked again once it is old enough.
		case isHeld(hold):
			d.hold(u, hold)
		case mayStart:
			mayStart = !d.advanceEarlierCandidate(u)
		}
	}
}

// advanceEarlierCandidate starts, holds or supersedes an earlier candidate, according to its scan result.
// It returns true if this candidate goes next, so that no older one may start.
func (d *decision) advanceEarlierCandidate(u *Update) bool {
	draft, withdrawn := d.earlierDraft(u)
	if withdrawn {
		d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, reasonNoLongerWanted, "while it waited, the image was withdrawn or went ahead in another update")
	}
	if draft == nil {
		return false
	}
	if hold := d.draftHold(draft); isHeld(hold) {
		d.hold(draft.Update, hold)
		return hold.Reason != policy.ReasonAwaitingSignature
	}
	d.start(draft.Update)
	return true
}

// holdWithoutResult refreshes the reason of a pending update that has no scan result.
// The reason is the gate that holds it, or else the registry's failure.
func (d *decision) holdWithoutResult(u *Update) {
	hold := d.gateHoldWithoutScan(u, d.now)
	for _, c := range u.Changes {
		if problem := d.registryProblem(c.Name); problem != "" && !isHeld(hold) && !d.isUnderWay(u) {
			hold = policy.Hold{Reason: ReasonRegistryUnavailable, Message: "container " + c.Name + ": " + problem}
		}
	}
	// The text of an error may differ at each try, which must not cost a write each time.
	alreadyShown := hold.Reason == ReasonRegistryUnavailable && u.Status.Reason == hold.Reason
	if isHeld(hold) && !alreadyShown {
		d.hold(u, hold)
	}
}

// keepsEarlierCandidate reports whether an earlier candidate keeps its place while newer ones wait, or are refused.
func (d *decision) keepsEarlierCandidate(u, newest *Update) bool {
	// A record that is newer than the newest candidate's is for a push that has been taken back.
	takenBack := newest != nil && u.Spec.Sequence > newest.Spec.Sequence
	if d.Settings.Gates.MinAge() == 0 || takenBack || u.IsRollback() || u.Status.Reason == policy.ReasonTagFlapping {
		return false
	}
	return d.overtakenBy(u) == nil && !u.AnyChange(func(c *Change) bool {
		result := d.results[c.Name]
		if result == nil {
			return true
		}
		return result.Best == nil && len(result.Other) == 0 // The container is up to date.
	})
}

// overtakenBy returns a newer update that has gone ahead for one of this update's containers, or nil.
func (s *State) overtakenBy(u *Update) *Update {
	return last(s.Updates, func(later *Update) bool {
		overlaps := u.AnyChange(func(c *Change) bool { return later.Change(c.Name) != nil })
		wentAhead := later.Delivered() || later.AwaitsSync() || later.AwaitsMerge()
		return later.Spec.Sequence > u.Spec.Sequence && wentAhead && !later.IsRollback() && overlaps
	})
}

func (d *decision) supersedeReason(u, newest *Update) (reason, message string) {
	switch successor := cmp.Or(d.overtakenBy(u), newest); {
	case successor != nil:
		return ReasonNewerImage, replacedByPrefix + successor.Name
	case u.Status.Reason == policy.ReasonTagFlapping:
		return reasonFlappedBack, "the flapping tag has stopped on the image that already runs"
	case u.WriteBack.Method != "" && u.WriteBack.Method != d.writeBackMethod():
		return reasonNoLongerWanted, "the write-back setting has changed, so a new record takes over if the change is still due"
	}
	return reasonNoLongerWanted, "the policy no longer calls for this update"
}
