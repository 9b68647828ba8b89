package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Stage is how far an update has come. This file has every transition between stages, and no other file sets a phase.
//
//	          hold                   deliver              markConverging
//	(new) ----------> Gated ------------------> Delivering ------------> Converging
//	                   |  ^                        |   |                     |
//	                   |  +---- cancelDelivery ----+   |                     |
//	                   v                               v                     v
//	                  end:                            end:                  end:
//	     Rejected, Expired, Superseded       TimedOut, Superseded  Succeeded, Applied, Failed,
//	                                                                  TimedOut, Superseded
//
// A new update that no gate holds starts at Delivering, and one that needs no write to the template at Converging.
// With write-back, an update stays Gated while its pull request is open, and Delivering until its commit has been synced.
// A manual block or a baseline is no update, and is Done from the start.
// Once the pods of a Done update are ready, it soaks. That changes no phase, and is described in soak.go.
type Stage string

// The stages.
const (
	// Gated means that something holds the update, and the workload is untouched. Its phase is Pending.
	Gated Stage = "Gated"
	// Delivering means that the change is on its way to the pod template. Its phase is Rolling.
	Delivering Stage = "Delivering"
	// Converging means that the template has the change, and the pods are being replaced. Its phase is Rolling.
	Converging Stage = "Converging"
	// Done means that the update has a final phase.
	Done Stage = "Done"
)

func stageOf(record *v1alpha1.ImageUpdate) Stage {
	switch status := &record.Status; {
	case record.Spec.Trigger == v1alpha1.TriggerBlock, record.Spec.Trigger == v1alpha1.TriggerBaseline:
		return Done
	case status.Phase == "", status.Phase == v1alpha1.PhasePending:
		return Gated
	case status.Phase != v1alpha1.PhaseRolling:
		return Done
	case status.Rollout == nil:
		return Gated // Only a record that was edited by hand can be Rolling without progress.
	case status.Rollout.Generation == 0:
		return Delivering
	}
	return Converging
}

// hold keeps an update Gated, stores it if it is new, and ends it if the hold has expired.
// It returns false, and changes no record, while the update's delivery has yet to be cancelled.
func (d *decision) hold(u *Update, hold policy.Hold) bool {
	if !d.cancelDelivery(u) {
		return false
	}
	if d.Update(u.Name) == nil && d.dependsOnPods(u) {
		d.needLiveRead()
	}
	d.requeueBy(hold.Until)
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		refreshSpec(record, u)
		setPhase(record, v1alpha1.PhasePending, hold.Reason, hold.Message, d.now)
		if record.Status.HeldUntil = nil; !hold.Until.IsZero() {
			record.Status.HeldUntil = new(storedTime(hold.Until))
		}
		if hold.Reason == policy.ReasonAwaitingApproval {
			setCondition(record, conditionApprovalRequested, hold.Reason, "", d.approvalRequestedAt(u, d.now))
		}
		if hold.Reason == policy.ReasonFrozen {
			stopApprovalClock(record, d.now)
		}
		d.notePromotion(u, record)
		if !hold.Expired {
			d.addNotice(record, EventWaiting, hold.Reason, hold.Message)
		}
	})
	if hold.Expired {
		d.cancelAndEnd(u, v1alpha1.PhaseExpired, hold.Reason, hold.Message)
	}
	return true
}

// deliver moves an update to Delivering, or tries its delivery again. The record is saved before the workload is touched.
func (d *decision) deliver(u *Update) {
	method := d.writeBackMethod()
	if method != "" && len(d.writeFor(u).Images) == 0 {
		method = "" // The source has the image already, so the pods only have to be judged.
	}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		refreshSpec(record, u)
		if ReadUpdate(record).mayBeCancelled() {
			return
		}
		if delete(record.Annotations, writeBackAnnotation); method != "" {
			encodeAnnotation(record, writeBackAnnotation, WriteBack{Method: method})
		}
		if method == policy.WriteBackPullRequest {
			setPhase(record, v1alpha1.PhasePending, ReasonWriteBackWaiting, "a pull request is being opened", d.now)
			record.Status.HeldUntil = nil
			d.notePromotion(u, record)
			d.noteStableOrigin(u, record)
		}
	})
	u = d.Update(u.Name)
	if method != policy.WriteBackPullRequest {
		d.begin(u, d.Pods)
	}
	write := d.writeFor(u)
	if write.isEmpty() {
		// The pods that exist will be judged, so their restarts up to now must not count.
		d.edit(u, func(record *v1alpha1.ImageUpdate) { setEarlierRestarts(record, rollout.CrashingContainers(d.Pods)) })
		d.markConverging(u)
		return
	}
	d.warnBeforeWrite(u, write)
	d.call(Deliver, u)
}

// begin makes an update Delivering. Pods that are newer than the given ones count as replacements.
func (d *decision) begin(u *Update, pods []rollout.Pod) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		if stageOf(record) == Gated {
			record.Status.Rollout = &v1alpha1.Rollout{Order: d.nextOrder()}
			setProgress(record, d.initialProgress(u, pods))
			setPhase(record, v1alpha1.PhaseRolling, string(rollout.ReasonProgressing), "the update has begun", d.now)
			d.notePromotion(u, record)
			d.noteStableOrigin(u, record)
		}
		if newest := rollout.Begin(pods, d.now).NewestPodAtStart; !newest.IsZero() {
			record.Status.Rollout.NewestPodAtStart = new(metav1.NewTime(newest))
		}
		if u.IsRollback() {
			d.addNotice(record, EventRollbackStarted, "", "")
		} else {
			d.addNotice(record, EventStarted, "", "")
		}
	})
}

// beginMerged begins an update that others have let go ahead. Some pods may have it already.
func (d *decision) beginMerged(u *Update) { d.begin(u, d.podsWithoutUpdate(u)) }

// cancelDelivery moves a Delivering update back to Gated, and closes a pull request. It returns false until
// that has been done. It returns true at once if nothing is on its way, or if a commit has put it past stopping.
func (d *decision) cancelDelivery(u *Update) bool {
	if u = d.Update(u.Name); u == nil || !u.mayBeCancelled() {
		return true
	}
	delivery := d.deliveryOf(u)
	if !d.isCancelled(u, delivery) {
		// The backoff after another kind of call must not delay this one.
		if delivery.Kind != Cancel {
			delivery.RetryAt = time.Time{}
		}
		if d.mayCallDeliverer(delivery) {
			d.call(Cancel, u)
		}
		return false
	}
	d.needLiveRead() // The change may have reached the template just before it was cancelled.
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		if u.AwaitsMerge() && delivery.State == DeliveryFailed {
			d.addNotice(record, EventWarning, reasonPullRequestLeftOpen, fmt.Sprintf("close %s yourself, since Skeg could not: %s", u.WriteBack, delivery.Err))
		}
		record.Status.Rollout = nil
		delete(record.Annotations, writeBackAnnotation)
		setPhase(record, v1alpha1.PhasePending, ReasonQueued, "its delivery was cancelled", d.now)
	})
	return true
}

// noteWait shows what an update's delivery waits for. Unless it is the sync, the update gives up its rollout slot.
func (d *decision) noteWait(u *Update, wait policy.Hold) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		setPhase(record, cmp.Or(record.Status.Phase, v1alpha1.PhasePending), wait.Reason, wait.Message, d.now)
		if progress := record.Status.Rollout; progress != nil {
			progress.ClockStopped = wait.Reason != ReasonAwaitingSync
		}
		event := EventWaiting
		if IsWriteBackTrouble(wait.Reason) {
			event = EventWarning
		}
		d.addNotice(record, event, wait.Reason, wait.Message)
	})
}

// noteRefusal shows at once that the delivery was refused, as by an admission policy, and gives up at the deadline.
func (d *decision) noteRefusal(u *Update, cause string) {
	// The time counts from the first refusal, since the delivery may have been slow before it.
	since, timeout := u.Status.Rollout.LastProgressAt.Time, d.Rollout.Timeout(d.Settings.Timeout)
	isFirst := u.Status.Reason != reasonPatchRefused
	if !isFirst && d.now.Sub(since) > timeout && d.now.Sub(d.facts.WatchedSince) > timeout {
		d.end(u, v1alpha1.PhaseTimedOut, reasonPatchRefused, cause)
		return
	}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		if isFirst {
			record.Status.Rollout.LastProgressAt = metav1.NewMicroTime(d.now)
		}
		setPhase(record, v1alpha1.PhaseRolling, reasonPatchRefused, cause, d.now)
		d.addNotice(record, EventWaiting, reasonPatchRefused, cause)
	})
}

// markConverging moves an update to Converging. The pods get their whole timeout, however long the delivery took.
func (d *decision) markConverging(u *Update) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		progress := record.Status.Rollout
		progress.Generation = max(d.Rollout.Generation, 1) // Zero would mean Delivering.
		// A pod that was created from the old template during the delivery must not count as a replacement.
		newest := rollout.Begin(d.podsWithoutUpdate(u), d.now).NewestPodAtStart
		if newest.After(ReadUpdate(record).Progress().NewestPodAtStart) {
			progress.NewestPodAtStart = new(metav1.NewTime(newest))
		}
		for i, c := range u.Changes {
			record.Spec.Containers[i].LastGood = d.lastGoodOnArrival(c)
		}
		progress.StartedAt, progress.LastProgressAt, progress.ClockStopped = storedTime(d.now), metav1.NewMicroTime(d.now), false
		setPhase(record, v1alpha1.PhaseRolling, string(rollout.ReasonProgressing), "the update has begun", d.now)
	})
}

// noteProgress keeps an update Converging, with the pods' progress and what it waits for.
func (d *decision) noteProgress(u *Update, progress rollout.Progress, cause rollout.Cause) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		setProgress(record, progress)
		setPhase(record, v1alpha1.PhaseRolling, string(cause.Reason), cause.Message, d.now)
		if cause.Reason == rollout.ReasonStaleImage {
			setCondition(record, conditionStaleImage, string(cause.Reason), "", d.now)
		}
		if cause.IsTrouble() {
			d.addNotice(record, EventWaiting, string(cause.Reason), cause.Message)
		}
	})
}

// cancelAndEnd gives an update its final phase. If a delivery could still arrive, it only
// starts to cancel that, and a later decision has to call it again.
func (d *decision) cancelAndEnd(u *Update, phase v1alpha1.Phase, reason, message string) {
	if d.cancelDelivery(u) {
		d.end(u, phase, reason, message)
	}
}

// end is cancelAndEnd for an update that is known to have nothing on its way.
func (d *decision) end(u *Update, phase v1alpha1.Phase, reason, message string) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		setPhase(record, phase, reason, message, d.now)
		event := Event(phase)
		if u.IsRollback() && (phase == v1alpha1.PhaseSucceeded || phase == v1alpha1.PhaseApplied) {
			event = EventRolledBack
		}
		d.addNotice(record, event, reason, message)
	})
}

// supersede ends one change of an update that is Converging or committed. The update itself goes on as long as it has another.
func (d *decision) supersede(c *Change, reason, message string) {
	u := d.Update(c.Update.Name)
	if len(u.openChanges()) == 1 {
		d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, reason, message)
		return
	}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		editNote(record, c.Name, func(note *changeNote) {
			note.Phase, note.Reason, note.Message = v1alpha1.PhaseSuperseded, reason, CleanMessage(message)
		})
		if reason != ReasonUnmanaged {
			// The other image replaces every pod again, so the remaining changes get their whole timeout once more.
			record.Status.Rollout.MostAvailable, record.Status.Rollout.LastProgressAt = 0, metav1.NewMicroTime(d.now)
		}
	})
}

// restoreOutcome gives a final phase to an update that was delivered and has lost its status.
// It adds no notice, since the workload has not changed.
func (d *decision) restoreOutcome(u *Update, phase v1alpha1.Phase, evidence string) {
	d.needLiveRead()
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		record.Status.Rollout = &v1alpha1.Rollout{Order: d.nextOrder(), Generation: max(d.Rollout.Generation, 1)}
		setProgress(record, rollout.Progress{Started: d.now, LastProgress: d.now, Wanted: d.Rollout.Replicas})
		setPhase(record, phase, reasonStatusLost, "the record was restored without its status, and "+evidence, d.now)
	})
}

// markRecorded gives a manual block or a baseline its phase, which shows that a daemon has seen it.
func (d *decision) markRecorded(u *Update) {
	if u.Status.Phase == v1alpha1.PhaseRecorded {
		return
	}
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		if !u.IsBlock() {
			setPhase(record, v1alpha1.PhaseRecorded, reasonTagsSeen, "the order in which tags appear is kept here", d.now)
			return
		}
		c := u.Changes[0]
		setPhase(record, v1alpha1.PhaseRecorded, ReasonBlocked, c.BlockCause(), d.now)
		if c.isPlainBlock() {
			d.addNotice(record, EventBlocked, "", c.BlockCause())
		}
	})
}

// verifyLate notes that the pods are ready on changes whose update is Done. The record's phase stays.
func (d *decision) verifyLate(u *Update, changes []*Change, outcome rollout.Outcome) {
	// If the record itself failed and all its failed changes have healed, that goes in its status. Otherwise it goes in the notes.
	isLeftOut := func(c *Change) bool { return c.RolloutFailed && (c.hasVerdictInNote() || !slices.Contains(changes, c)) }
	whole := isFailure(u.Status.Phase) && u.Failure() != nil && !u.AnyChange(isLeftOut)
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		if slices.ContainsFunc(changes, func(c *Change) bool { return c.RolloutFailed }) {
			d.addNotice(record, EventCompletedLate, string(outcome.Reason), outcome.Message)
		}
		if whole {
			record.Status.CompletedLateAt = new(storedTime(d.now))
			setProgress(record, ownProgress(u, outcome.Progress))
			return
		}
		for _, c := range changes {
			editNote(record, c.Name, func(note *changeNote) { note.Verified = true })
		}
	})
}

// failLate marks changes as failed although their update is already Done. The record's phase stays.
func (d *decision) failLate(u *Update, changes []*Change, outcome rollout.Outcome) {
	phase := v1alpha1.Phase(outcome.Verdict)
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		for _, c := range changes {
			editNote(record, c.Name, func(note *changeNote) {
				note.Phase, note.Reason, note.Message, note.Excused = phase, string(outcome.Reason), CleanMessage(outcome.Message), false
			})
		}
		setProgress(record, ownProgress(u, outcome.Progress))
		d.addNotice(record, Event(phase), ReasonFailedLater, outcome.Message)
	})
}

func (c *Change) hasVerdictInNote() bool { return c.note.Phase != "" }

func (s *State) nextOrder() int64 {
	var order int64
	for _, u := range s.Updates {
		if u.Status.Rollout != nil {
			order = max(order, u.order())
		}
	}
	return order + 1
}
