package update

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func (d *decision) status() []ImageStatus {
	base := ImageStatus{Namespace: d.Key.Namespace, Kind: d.Key.Kind, Name: d.Key.Name, Ready: d.ReadyPods(), Wanted: d.Rollout.Replicas}
	var all []ImageStatus
	switch {
	case d.Invalid != nil:
		base.State, base.Reason, base.Why = StateInvalid, ReasonInvalidSettings, d.Invalid.Error()
		if u := last(d.Updates, d.AwaitsRollback); u != nil {
			base.Record, base.Why = u.Name, base.Why+"; the rollback of update "+u.Name+" waits for this"
		}
		all = append(all, base)
	case len(d.Images) == 0 && len(d.Settings.Warnings) > 0:
		base.State, base.Reason, base.Why = StateUntracked, ReasonIgnoredSetting, strings.Join(d.Settings.Warnings, "; ")
		all = append(all, base)
	default:
		drafts := d.nextDrafts()
		for _, img := range d.Images {
			all = append(all, d.imageStatus(base, img, last(drafts, func(next *draft) bool { return next != nil && next.Change(img.Name) != nil })))
		}
	}
	for i := range all {
		st := &all[i]
		st.showFreeze(d.Settings.Gates.Freeze(), d.now)
		for _, text := range []*string{&st.Policy, &st.Running, &st.Available, &st.Reason, &st.Why, &st.RegistryError} {
			*text = sanitize.Line(*text)
		}
	}
	for _, warning := range d.Settings.Warnings {
		all[0].Warnings = append(all[0].Warnings, sanitize.Line(warning))
	}
	return all
}

// showFreeze adds a freeze that is in force, whatever the state is.
func (st *ImageStatus) showFreeze(freeze policy.Freeze, now time.Time) {
	if !freeze.Holds(now) {
		return
	}
	st.Freeze = &policy.Freeze{Until: freeze.Until, By: sanitize.Line(freeze.By), Reason: sanitize.Line(freeze.Reason)}
	switch {
	case st.State == StateCurrent:
		st.State, st.Reason, st.Why, st.HeldUntil = StatePaused, policy.ReasonFrozen, freeze.String(), freeze.Until
	case st.Reason != policy.ReasonFrozen:
		st.AddWhy(freeze.String())
	}
}

// nextDrafts returns what the scans call for, with those that go first at the end. Some may be nil.
func (d *decision) nextDrafts() []*draft {
	var drafts []*draft
	undo := d.rollbackDraft()
	d.forEachScope(func() {
		if drafts = append(drafts, d.awaitedDraft()); undo == nil {
			drafts = append(drafts, d.newestDraft())
		}
	})
	return append(drafts, undo)
}

func (d *decision) imageStatus(st ImageStatus, img *ImageState, next *draft) ImageStatus {
	st.Container, st.Image, st.Policy, st.Running = img.Name, img.Spec.String(), img.Rule.String(), img.short(img.Running)
	st.Result = d.results[img.Name]
	if d.HasNoPodsFor(img) {
		st.Running = img.short(ImageOf(img.Spec, img.Spec.Digest))
	}
	if next != nil {
		st.Next = &Next{ContainerUpdate: next.Change(img.Name).ContainerUpdate, Strategy: next.Spec.Strategy, RollbackOf: next.Spec.RollbackOf}
		st.Next.Hold = d.draftHold(next)
	}
	current, pending := img.Current, img.Pending()
	switch {
	case pending != nil && pending.Update.Stage == Delivering:
		d.showRollout(&st, img, pending)
	case current != nil && (current.IsOpen() || current.RolloutFailed):
		d.showRollout(&st, img, current)
	default:
		d.showIdle(&st, img)
	}
	if current != nil && current.Health == Ready {
		st.Soak = d.Soak(current.Update, d.now)
	}
	if u := d.Update(st.Record); u != nil {
		st.WriteBack = u.WriteBack
	}
	d.showUpstreams(&st, img)
	d.addProblems(&st, img)
	return st
}

// short formats one of the container's images, with the digest only where the tag does not tell them apart.
func (img *ImageState) short(i v1alpha1.Image) string {
	if i.Tag == "" || img.Rule.FollowsDigest() && i.Tag == img.Spec.EffectiveTag() {
		return Short(i.Tag, image.Digest(i.Digest))
	}
	return i.Tag
}

// Short formats a version of the container's image in the same way as its status does.
func (img *ImageState) Short(v Version) string { return img.short(img.imageOf(v)) }

func (st *ImageStatus) showChange(img *ImageState, c *Change, state StatusState) {
	st.State, st.Record, st.Reason, st.Why, st.Available = state, c.Update.Name, c.Reason, c.Message, img.short(c.To)
}

// showRollout describes a change that is under way or has failed.
func (d *decision) showRollout(st *ImageStatus, img *ImageState, c *Change) {
	st.showChange(img, c, StateRolling)
	if c.RolloutFailed {
		st.State = StatusState(c.Phase)
	} else if c.Update.IsStalled() {
		st.State = StateStalled
	} else if c.Reason == ReasonWriteBackWaiting {
		st.State = StateHeld
	}
	st.Ready, st.Wanted, st.OldServing = c.Update.Status.Rollout.Available, c.Update.Status.Rollout.Wanted, d.OldServing(c.Update)
	if c.Regressed {
		st.Ready, st.Wanted = d.ReadyPods(), d.Rollout.Replicas // The record has the counts of its success.
	}
	if st.State != StateRolling && st.OldServing > 0 {
		st.Why = DescribePods(st.OldServing, st.Ready, st.Wanted) + ": " + st.Why
	}
	if c.Update.IsRollback() {
		st.Why = "rollback: " + st.Why
	}
	if pending := img.Pending(); pending != nil && pending != c {
		st.Why += fmt.Sprintf("; %s waits: %s", img.short(pending.To), pending.Message)
	}
}

// IsStalled reports whether the update is under way and has met trouble.
func (u *Update) IsStalled() bool {
	if u.Stage != Done && IsWriteBackTrouble(u.Status.Reason) {
		return true
	}
	return u.Status.Phase == v1alpha1.PhaseRolling && rollout.Cause{Reason: rollout.Reason(u.Status.Reason)}.IsTrouble()
}

// OldServing counts the ready pods that lack one of the update's images.
func (s *State) OldServing(u *Update) (n int32) {
	for _, c := range u.Changes {
		if img := s.Image(c.Name); img != nil && (c.InPlace || u.isPending()) {
			old := filter(img.ready, func(i v1alpha1.Image) bool { return !c.isTarget(i) })
			n = max(n, int32(len(old))) //nolint:gosec // It is a count of pods.
		}
	}
	// A runtime may report the new image under another digest, but the record's count of new pods knows better.
	if progress := u.Status.Rollout; progress != nil && u.Stage == Converging {
		n = min(n, max(0, s.ReadyPods()-progress.Available))
	}
	return n
}

// DescribePods formats the counts of a rollout so that a stalled one does not read as an outage.
func DescribePods(oldServing, ready, wanted int32) string {
	switch oldServing {
	case 0:
		return fmt.Sprintf("%d of %d ready", ready, wanted)
	case 1:
		return fmt.Sprintf("1 old pod serving, %d of %d new ready", ready, wanted)
	}
	return fmt.Sprintf("%d old pods serving, %d of %d new ready", oldServing, ready, wanted)
}

// showIdle describes an image that has no rollout under way.
func (d *decision) showIdle(st *ImageStatus, img *ImageState) {
	switch pending, block := img.Pending(), img.blockToShow(); {
	case pending != nil:
		st.showChange(img, pending, StateHeld)
		hold := d.PendingHold(pending.Update, d.now)
		st.Reason, st.Why, st.HeldUntil = hold.Reason, hold.Message, hold.Until.UTC().Truncate(time.Second)
		if !isHeld(hold) {
			st.State, st.Why = StateAvailable, "the gates are open, and the daemon has not begun the update"
		} else if IsWriteBackTrouble(hold.Reason) {
			st.State = StateStalled
		}
	case st.Next != nil && st.Next.RollbackOf == "":
		d.showAvailable(st, img)
	case block != nil:
		d.showBlock(st, img, block)
	default:
		d.showCurrent(st, img)
	}
	if st.Ready >= st.Wanted && !d.hasStuckPod() {
		return
	}
	// Unready pods replace only a state that has nothing to report, unless no pod is ready and they are failing.
	// A follower nearly always waits for some image, so that is nothing to report.
	cause := rollout.Judge(d.Rollout, d.Pods, rollout.Goal{}, rollout.Begin(d.Pods, d.now), d.now).Cause
	onlyPaused := st.State == StatePaused && st.Available == ""
	if st.State == StateCurrent || onlyPaused {
		st.State, st.Reason, st.Why = StateNotReady, string(cause.Reason), cause.Message
	} else if st.Ready == 0 && cause.IsTrouble() || st.Reason == policy.ReasonAwaitingUpstream {
		st.State, st.Reason, st.Why = StateNotReady, string(cause.Reason), cause.Message+whyAlso+st.Why
	}
}

// hasStuckPod reports whether a pod from the present template fails, or has not become ready within
// the timeout. The pods of an earlier template may meanwhile make up the wanted number.
func (d *decision) hasStuckPod() bool {
	if d.Rollout.Replicas == 0 || !slices.ContainsFunc(d.Pods, func(pod rollout.Pod) bool { return pod.Ready() && !pod.Current }) {
		return false
	}
	return slices.ContainsFunc(d.Pods, func(pod rollout.Pod) bool {
		hasTrouble := slices.ContainsFunc(pod.Containers, func(c rollout.Container) bool { return c.Trouble != nil })
		isOverdue := d.now.Sub(pod.Created) > d.Rollout.Timeout(d.Settings.Timeout)
		return pod.Live() && pod.Current && !pod.Ready() && (hasTrouble || isOverdue)
	})
}

// PendingHold returns what holds a pending update now. The gates are asked afresh, since the record lags behind a vote.
func (s *State) PendingHold(u *Update, now time.Time) policy.Hold {
	if s.Invalid != nil {
		return policy.Hold{Reason: ReasonInvalidSettings, Message: s.Invalid.Error()}
	}
	hold := s.gateHoldWithoutScan(u, now)
	// Only the daemon knows whether these still hold. The caller may not be allowed to read the Namespace that has a freeze.
	daemonReasons := []string{ReasonQueued, ReasonStrategyCannotWork, ReasonRegistryUnavailable, policy.ReasonFrozen}
	daemonKnows := u.IsProposed() || slices.Contains(daemonReasons, u.Status.Reason)
	if !isHeld(hold) && daemonKnows {
		return policy.Hold{Reason: u.Status.Reason, Message: u.Status.Message}
	}
	return hold
}

func (d *decision) showAvailable(st *ImageStatus, img *ImageState) {
	st.State, st.Available = StateAvailable, img.short(st.Next.To)
	switch hold := st.Next.Hold; {
	case hold.Reason == policy.ReasonAwaitingApproval:
		// There is no record to vote on yet, and so no deadline.
		st.State, st.Reason = StateHeld, hold.Reason
		st.Why = "it needs approval, which can be given once the daemon has found it; skeg check makes the daemon look now"
	case isHeld(hold):
		st.State, st.Reason, st.Why, st.HeldUntil = StateHeld, hold.Reason, hold.Message, hold.Until.UTC()
	case d.Settings.Poll:
		st.Why = "due at the next poll"
	default:
		st.Why = st.Available + " is available; waiting for a webhook, or skeg check"
	}
}

func (d *decision) showCurrent(st *ImageStatus, img *ImageState) {
	st.State = StateCurrent
	if img.Current != nil {
		st.Record = img.Current.Update.Name
	}
	if result := d.results[img.Name]; result != nil {
		if st.Why = result.Reason; result.Unclear {
			st.Reason = ReasonUnclearTag
		}
	} else if !d.Settings.Poll {
		st.Why = "not polled, so a newer image waits for a webhook, or skeg check"
	}
	switch {
	case img.Spec.EffectiveTag() == "":
		st.State, st.Reason = StateUntracked, ReasonIgnoredSetting
		st.Why = "the image has a digest and no tag, so there is nothing to follow; add the tag to it"
	case d.Settings.Gates.Paused():
		st.State, st.Reason, st.Why = StatePaused, string(rollout.ReasonPaused), "updates are paused"
	}
}

// addProblems adds what must show whatever the state is.
func (d *decision) addProblems(st *ImageStatus, img *ImageState) {
	c := img.Current
	if request := d.requestedRollback(img); request != nil {
		c = request
	}
	awaitsRollback := c != nil && d.AwaitsRollback(c.Update)
	nextIsRollback := st.Next != nil && st.Next.RollbackOf != ""
	if c != nil && c.Update.RollbackDelay() != "" {
		st.Why += "; " + c.Update.RollbackDelay()
	} else if awaitsRollback || nextIsRollback {
		st.AddWhy("a rollback is due")
	}
	pinMissing := img.Spec.Digest != "" && img.missingPinRecord() != nil
	if result := d.results[img.Name]; result != nil && result.knowsPin(img) {
		pinMissing = result.PinMissing
	}
	if pinMissing && st.State.rank() > StateUnpullable.rank() {
		st.State, st.Reason = StateUnpullable, ReasonPinMissing
		st.Why = strings.TrimSuffix(img.pinMissingMessage()+whyAlso+st.Why, whyAlso)
	}
	switch st.RegistryError = d.registryProblem(img.Name); {
	case st.RegistryError == "", st.Reason == ReasonRegistryUnavailable:
	case st.State == StateCurrent:
		st.State, st.Reason, st.Why = StateUnknown, ReasonRegistryUnavailable, st.RegistryError
	case !strings.Contains(st.Why, st.RegistryError):
		st.Why += "; the registry fails too: " + st.RegistryError
	}
}
