package update

import (
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/provider/rollout"
)

// warningInterval is how often an object's Events are read while a rollout waits for it. The first read comes after half of that.
const warningInterval = 10 * time.Second

// kubeletDelay is how long the kubelets get to report after an outage of the API server. They retry every ten seconds.
const kubeletDelay = 15 * time.Second

// ObjectWarning is the last Warning Event of a pod or a workload. Failed mounts and probes show nowhere else.
type ObjectWarning struct {
	UID    string
	ReadAt time.Time
	// Text is empty if there is no such Event.
	Text string
	At   time.Time
}

// judge compares the pods with the goal, and records the outcome for each of the goal's changes.
// It returns the outcome if the rollout goes on, and otherwise nil.
func (d *decision) judge() *rollout.Outcome {
	g := d.currentGoal()
	if len(g.changes) == 0 {
		return nil
	}
	if !g.isOpen() {
		d.judgeLate(g)
		return nil
	}
	outcome := rollout.Judge(d.Rollout, d.Pods, d.rolloutGoal(g), g.progress(), d.now)
	if d.mayHideCrash(outcome) {
		return nil
	}
	d.requeueBy(outcome.Recheck)
	d.addWarningEvent(&outcome)
	open := updatesOf(filter(g.changes, (*Change).IsOpen))
	d.warnOfOutage(d.updateForOutage(g, outcome.Outage), outcome.Outage)
	if outcome.Verdict == rollout.Rolling {
		for _, u := range open {
			d.noteProgress(u, ownProgress(u, outcome.Progress), outcome.Cause)
		}
		return &outcome
	}
	// A cache that shows a write for the first time is as recent as that write, which is enough if there are no pods.
	justDelivered := d.stored.Update(g.lead.Name) != nil && d.stored.Update(g.lead.Name).Stage == Delivering
	if !justDelivered || d.Rollout.Replicas > 0 || d.Rollout.Kind == rollout.KindDaemonSet {
		d.needLiveRead()
	}
	if isFailure(v1alpha1.Phase(outcome.Verdict)) {
		d.fail(g, outcome)
		return nil
	}
	for _, u := range open {
		d.conclude(u, outcome)
	}
	d.verifyDone(g, outcome)
	return nil
}

// mayHideCrash reports whether the pods seem to have outlived a crash while the kubelets may not have reported
// the next one yet. It then requeues the workload for when they will have.
func (d *decision) mayHideCrash(outcome rollout.Outcome) bool {
	caughtUp := d.facts.WatchedSince.Add(kubeletDelay)
	if outcome.Verdict != rollout.Succeeded || outcome.Progress.CrashedAfter == 0 || !d.now.Before(caughtUp) {
		return false
	}
	d.requeueBy(caughtUp)
	return true
}

func (d *decision) warnOfOutage(u *Update, outage rollout.Cause) {
	if outage.Reason != "" {
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			d.addNotice(record, EventWarning, reasonWorkloadDown, "no pod is ready: "+outage.Message)
		})
	}
}

// updateForOutage returns the open update that a warning about the outage belongs to.
func (d *decision) updateForOutage(g goal, outage rollout.Cause) *Update {
	if c := last(g.changes, func(c *Change) bool { return c.IsOpen() && c.Name == outage.Container }); c != nil {
		return c.Update
	}
	return g.lead
}

// conclude gives an open update the pods' verdict.
func (d *decision) conclude(u *Update, outcome rollout.Outcome) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) { setProgress(record, ownProgress(u, outcome.Progress)) })
	resumes := outcome.Verdict == rollout.TimedOut && outcome.Reason == rollout.ReasonEvictionBlocked && d.wouldResume(d.Update(u.Name))
	d.cancelAndEnd(u, v1alpha1.Phase(outcome.Verdict), string(outcome.Reason), outcome.Message)
	if outcome.Verdict == rollout.Succeeded {
		d.startSoak(u.Name)
	}
	if resumes {
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			setCondition(record, conditionResumable, string(outcome.Reason), "", d.now)
		})
	}
}

// fail blames a failure on the updates whose containers caused it, or on all open ones if the pods do not show which.
// The other open updates wait if the culprits are about to be rolled back. Otherwise they fail too, but block nothing.
func (d *decision) fail(g goal, outcome rollout.Outcome) {
	culprits := d.culprits(g, outcome.Cause)
	if len(culprits) == 0 {
		culprits = filter(g.changes, (*Change).IsOpen)
	}
	d.plan.Culprit = rollout.ContainerKey{Pod: outcome.Pod, Container: outcome.Container}
	blamed := updatesOf(culprits)
	for _, u := range blamed {
		if u.Stage == Converging && slices.ContainsFunc(culprits, func(c *Change) bool { return c.Update == u && c.IsOpen() }) {
			d.conclude(u, outcome)
		}
	}
	d.failUntested(culprits, outcome)
	waits := slices.ContainsFunc(culprits, func(c *Change) bool { return d.expectsRollback(d.Image(c.Name)) })
	for _, u := range updatesOf(filter(g.changes, (*Change).IsOpen)) {
		switch {
		case d.Update(u.Name).Stage != Converging:
		case waits:
			cause := rollout.Cause{Reason: outcome.Reason, Message: "waiting for the rollback of container " + culprits[0].Name}
			d.noteProgress(u, ownProgress(u, outcome.Progress), cause)
		default:
			d.excuse(u, culprits[0], outcome)
		}
	}
}

// excuse fails an update because of another update's container. Its own images are not blocked.
func (d *decision) excuse(u *Update, culprit *Change, outcome rollout.Outcome) {
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		for _, c := range u.openChanges() {
			editNote(record, c.Name, func(note *changeNote) { note.Excused = true })
		}
	})
	outcome.Message += fmt.Sprintf("; that image is from update %s, so this update is not blocked", culprit.Update.Name)
	d.conclude(u, outcome)
}

// culprits returns the goal's changes whose containers are in trouble in the pod that the cause names.
func (d *decision) culprits(g goal, cause rollout.Cause) []*Change {
	index := slices.IndexFunc(d.Pods, func(pod rollout.Pod) bool { return pod.Name == cause.Pod })
	if index < 0 {
		return nil
	}
	mayBeBlamed := func(c *Change) bool { return c.IsOpen() || c.isUntested() }
	inTrouble := filter(g.changes, func(c *Change) bool {
		container, _ := d.Pods[index].Container(c.Name)
		return (mayBeBlamed(c) || c.Health == Failed) && (c.Name == cause.Container || container.Trouble != nil)
	})
	// A rollback's image has run well before. If it is in trouble now, another container's new image is the likelier cause.
	isNew := func(c *Change) bool { return !c.Update.IsRollback() }
	if suspects := filter(filter(g.changes, isNew), mayBeBlamed); len(inTrouble) > 0 && len(suspects) > 0 && !slices.ContainsFunc(inTrouble, isNew) {
		return suspects
	}
	return inTrouble
}

// isUntested reports whether the change is Done although no pod has put its image to the test.
func (c *Change) isUntested() bool {
	endedWithoutFailure := !c.IsOpen() && !c.RolloutFailed
	untested := endedWithoutFailure || c.note.Excused
	return untested && c.Health == Unverified && c.Update.Status.Rollout.MostAvailable == 0
}

// judgeLate goes on watching changes whose updates are Done. Their pods may become ready after a failure, or
// crash when a workload that had none is scaled up. Nothing is evicted for them, and only a rollout that was cut short has a timeout.
func (d *decision) judgeLate(g goal) {
	goal := d.rolloutGoal(g)
	goal.WatchedSince, goal.FailFast = d.now, false
	goal.Terminate = true // Otherwise the old pods of an OnDelete workload would hide a failure of the new ones.
	cutShort, stuckSince := d.cutShort(g)
	if cutShort != nil {
		goal.WatchedSince = times.Later(d.facts.WatchedSince, stuckSince)
	}
	outcome := rollout.Judge(d.Rollout, d.Pods, goal, g.progress(), d.now)
	if d.ReadyPods() > 0 || cutShort != nil {
		d.requeueBy(outcome.Recheck)
	}
	if cutShort != nil {
		d.warnOfOutage(cutShort.Update, outcome.Outage)
	}
	culprits := d.culprits(g, outcome.Cause)
	timedOut := outcome.Verdict == rollout.TimedOut && slices.Contains(culprits, cutShort)
	if (outcome.Verdict == rollout.Failed || timedOut) && d.failUntested(culprits, outcome) {
		d.plan.Culprit = rollout.ContainerKey{Pod: outcome.Pod, Container: outcome.Container}
		return
	}
	if d.mayHideCrash(outcome) || d.verifyDone(g, outcome) {
		return
	}
	if outcome.Progress.CrashedAfter > g.progress().CrashedAfter {
		d.edit(g.lead, func(record *v1alpha1.ImageUpdate) { setCrashedAfter(record, outcome.Progress.CrashedAfter) })
	}
	// Once a pod has been available on an image, a later crash may have any cause.
	for _, u := range updatesOf(filter(g.changes, func(c *Change) bool { return c.isUntested() && outcome.Progress.Available > 0 })) {
		d.edit(u, func(record *v1alpha1.ImageUpdate) { record.Status.Rollout.MostAvailable = outcome.Progress.Available })
	}
}

// cutShort returns a change whose rollout ended because its container lost its policy, if the policy is back and a pod of that
// rollout is still not ready. It also returns since when. A pod that turned unready after the rollout's deadline may have any cause.
func (d *decision) cutShort(g goal) (change *Change, stuckSince time.Time) {
	for _, c := range filter(g.changes, func(c *Change) bool { return c.Reason == ReasonUnmanaged && c.isUntested() }) {
		deadline := c.Update.Progress().LastProgress.Add(d.Rollout.Timeout(d.Settings.Timeout))
		for i := range d.Pods {
			pod := &d.Pods[i]
			container, _ := pod.Container(c.Name)
			since := times.Later(pod.Created, pod.UnreadySince)
			if pod.Live() && pod.Current && !pod.Ready() && !container.Ready && since.Before(deadline) {
				change, stuckSince = c, times.Earlier(stuckSince, since)
			}
		}
	}
	return change, stuckSince
}

// failUntested fails the untested changes among the culprits, and reports whether there were any.
func (d *decision) failUntested(culprits []*Change, outcome rollout.Outcome) bool {
	untested := filter(culprits, (*Change).isUntested)
	for _, u := range updatesOf(untested) {
		d.needLiveRead()
		// Containers that changed together are blamed together, since one's new image can make the other crash.
		d.failLate(u, filter(u.Changes, func(c *Change) bool { return c.InPlace && c.isUntested() }), outcome)
	}
	return len(untested) > 0
}

// verifyDone marks the goal's changes that already have a verdict as
// verified, if the pods are ready. It reports whether there were any.
func (d *decision) verifyDone(g goal, outcome rollout.Outcome) bool {
	verified := filter(g.changes, func(c *Change) bool {
		partlyReady := outcome.Reason == rollout.ReasonPartitioned && c.RolloutFailed
		mayBeVerified := !c.IsOpen() && !c.Regressed && d.isRequired(g, c)
		return mayBeVerified && (outcome.Verdict == rollout.Succeeded || partlyReady)
	})
	for _, u := range updatesOf(verified) {
		d.needLiveRead()
		d.verifyLate(u, filter(verified, func(c *Change) bool { return c.Update == u }), outcome)
		if outcome.Verdict == rollout.Succeeded {
			d.startSoak(u.Name)
		}
	}
	return len(verified) > 0
}

// failDeleted ends the rollouts of a workload that has been deleted, and closes its pull requests.
func (d *decision) failDeleted() {
	for _, u := range d.InStage(Converging) {
		d.conclude(u, rollout.Judge(d.Rollout, nil, rollout.Goal{}, u.Progress(), d.now))
	}
	for _, u := range filter(d.Updates, (*Update).IsProposed) {
		d.call(Cancel, u)
	}
}

// endMovedTags ends each open change whose tag serves another image now, if no update to that image will take over.
func (d *decision) endMovedTags() {
	if !d.plan.ResultsHandled {
		return
	}
	for _, img := range d.Tracked() {
		c, result := img.Current, d.results[img.Name]
		if c == nil || !c.IsOpen() || result == nil || img.Pending() != nil {
			continue
		}
		if _, moved := d.target(c); moved.Reason == ReasonTagMoved {
			d.supersede(c, ReasonTagMoved, moved.Message)
		}
	}
}

// addWarningEvent adds the last Warning Event to a cause that the pods' status does not explain.
func (d *decision) addWarningEvent(outcome *rollout.Outcome) {
	uid, warning := d.objectToInspect(*outcome), d.facts.Warning
	if uid == "" {
		return
	}
	// Most waits are over within seconds, so the first read is put off.
	due := outcome.Progress.LastProgress.Add(warningInterval / 2)
	if warning.UID == uid {
		due = warning.ReadAt.Add(warningInterval)
	}
	justRead := warning.UID == uid && d.now.Sub(warning.ReadAt) < time.Second
	neededForVerdict := outcome.Verdict != rollout.Rolling && !justRead
	if !d.now.Before(due) || neededForVerdict {
		d.plan.Needs.WarningOf = uid
	}
	d.requeueBy(due)
	if warning.UID != uid || warning.Text == "" || warning.At.Before(outcome.Progress.Started) {
		return
	}
	outcome.Message += "; " + warning.Text
	if uid == string(d.UID) {
		outcome.Reason = rollout.ReasonPodsNotCreated
	}
}

// objectToInspect returns the UID of the pod or workload whose Events may say more, if there is one.
func (d *decision) objectToInspect(outcome rollout.Outcome) string {
	var live int32
	for i := range d.Pods {
		pod := &d.Pods[i]
		if outcome.Reason == rollout.ReasonPodNotReady && pod.Name == outcome.Pod {
			return pod.UID
		}
		if pod.Live() {
			live++
		}
	}
	if outcome.Reason == rollout.ReasonProgressing && live < d.Rollout.Replicas {
		return string(d.UID)
	}
	return ""
}
