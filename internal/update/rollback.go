package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// rollback is one container's return from a bad image.
type rollback struct {
	img *ImageState
	bad *Change
	to  v1alpha1.Image
}

// isChosen reports whether a person has named the image to return to.
func (r *rollback) isChosen() bool { return r.bad.Update.IsBlock() }

// dueRollback returns the rollback that a container needs, or nil. Served is what its tag serves, if that is known.
func (s *State) dueRollback(img *ImageState, served image.Digest) *rollback {
	if len(img.committed()) > 0 {
		return nil // A later commit replaces the image as soon as a rollback could.
	}
	if request := s.requestedRollback(img); request != nil {
		return &rollback{img, request, request.LastGood}
	}
	c := img.Current
	if c == nil || c.restoresGoodImage() || s.proposedChoice(img) != nil {
		return nil
	}
	if c.Health == Failed && !s.triedRollback(c) {
		healed := !c.Regressed && s.succeededAfter(c)
		automatic := s.autoRollbackEnabled(s.rollsBackByDefault(c)) && !healed
		if automatic || c.RollbackRequested {
			return &rollback{img, c, img.LastGood}
		}
	}
	if img.Spec.Digest != "" || !img.Rule.FollowsDigest() || !s.autoRollbackEnabled(true) {
		return nil
	}
	// The followed tag may have moved back to an image that is known to be bad, which every new pod would pull.
	bad := last(img.Changes, func(earlier *Change) bool {
		undo := s.RollbackOf(earlier.Update)
		gaveUp := undo != nil && (undo.Failure() != nil || undo.isOpenOrDeclinedInGit())
		return earlier != c && earlier.Blocked && earlier.isBad() && earlier.To.Digest == string(served) && !gaveUp
	})
	if bad == nil {
		return nil
	}
	return &rollback{img, bad, img.LastGood}
}

// triedRollback reports whether the change's rollback has been written, or has failed to be.
// To try one again and again would keep a fix from going ahead.
func (s *State) triedRollback(bad *Change) bool {
	return slices.ContainsFunc(s.Updates, func(u *Update) bool {
		return u.undoes(bad.Update, bad.Name) && (u.Delivered() || u.Failure() != nil || u.isOpenOrDeclinedInGit())
	})
}

// isOpenOrDeclinedInGit reports whether the update's pull request is open, or a person has
// rejected it, or has reverted its commit before the sync.
func (u *Update) isOpenOrDeclinedInGit() bool {
	revertedInGit := !u.Delivered() && u.AnyChange((*Change).Reverted)
	return u.AwaitsMerge() || u.Status.Phase == v1alpha1.PhaseRejected && u.WriteBack.PullRequest != 0 || revertedInGit
}

// succeededAfter reports whether a later update has found the pods ready since this one failed. The first
// release did not note that on a failed record whose image was still in the template.
func (s *State) succeededAfter(c *Change) bool {
	failed, isBareMovedTag := c.Update, c.movesTag() && !strings.Contains(c.To.Image, "@")
	return slices.ContainsFunc(s.Updates, func(u *Update) bool {
		if u.IsRollback() && isBareMovedTag {
			return false // It may have returned to pods that pulled the tag before it moved.
		}
		isLater := u.Delivered() && u.order() > failed.order() && !u.Status.FinishedAt.Before(failed.Status.FinishedAt)
		return u.Status.Phase == v1alpha1.PhaseSucceeded && isLater
	})
}

// autoRollbackEnabled reports whether the settings call for an automatic rollback.
func (s *State) autoRollbackEnabled(byDefault bool) bool {
	if s.Invalid != nil || s.Settings.Gates.Paused() {
		return false
	}
	if s.Settings.OnFailure == "" {
		return byDefault
	}
	return s.Settings.OnFailure == policy.OnFailureRollback
}

// rollsBackByDefault is true for a moved tag, since every pod that restarts would pull the bad image.
func (s *State) rollsBackByDefault(c *Change) bool {
	switch rollout.Reason(c.Reason) {
	case rollout.ReasonEvictionBlocked:
		// A rollback replaces the pods through the template, which would bypass the disruption budget.
		return false
	case rollout.ReasonStaleImage:
		// The nodes still run the old image, so a rollback is not worth another outage.
		if rollout.RetryCausesOutage(s.Rollout, s.usesTerminateStrategy()) {
			return false
		}
	default:
	}
	return c.Update.AnyChange(func(sibling *Change) bool { return sibling.InPlace && sibling.LastGood.Tag == sibling.To.Tag })
}

// canRestore reports whether the rollback has an earlier image to ask the registry for.
func (s *State) canRestore(r *rollback) bool {
	if s.Rollout.Paused || r.to.Tag == "" || !r.bad.differsFrom(r.to) || !r.img.sameRepository(r.to) || r.img.ManualBlockOf(VersionOf(r.to)) != nil {
		return false
	}
	if r.to.Digest == "" {
		return r.isChosen() || !s.Settings.Gates.Pins() // With no digest on record, the old tag could lead past a gate.
	}
	_, err := image.ParseDigest(r.to.Digest)
	return err == nil
}

func (d *decision) dueRollbackOf(img *ImageState) *rollback {
	return d.dueRollback(img, d.facts.Scans[img.Name].Triggers.Served)
}

// expectsRollback reports whether the container is due to be rolled back, and nothing is known to prevent that for good.
func (d *decision) expectsRollback(img *ImageState) bool {
	if slices.ContainsFunc(img.committed(), func(c *Change) bool { return c.Reason != ReasonNotSynced }) {
		return true
	}
	r := d.dueRollbackOf(img)
	return r != nil && d.rollbackHold(r).Reason != reasonRollbackImpossible
}

// rollbackHold says why a rollback cannot start. It is zero if it can, or if the registry's answer is only on its way.
func (d *decision) rollbackHold(r *rollback) policy.Hold {
	impossible := r.bad.Update.isRollbackImpossible()
	if result := d.results[r.img.Name]; result != nil {
		impossible = result.Restore == nil
	}
	switch block := r.img.ManualBlockOf(VersionOf(r.to)); {
	case d.Rollout.Paused:
		return policy.Hold{Reason: string(rollout.ReasonPaused), Message: "no rollback begins while the " + string(d.Key.Kind) + " is paused"}
	case block != nil:
		return policy.Hold{Reason: reasonRollbackImpossible, Message: fmt.Sprintf(
			"cannot roll back %s: its last good image, %s, is blocked: %s; name another with skeg rollback --to",
			r.img.Name, r.img.short(r.to), block.BlockCause())}
	case impossible, !d.canRestore(r):
		return policy.Hold{Reason: reasonRollbackImpossible, Message: fmt.Sprintf(
			"cannot roll back %s: the registry has no earlier image to return to (last good: %s, digest %s)",
			r.img.Name, r.to.Image, cmp.Or(r.to.Digest, "unknown"))}
	case d.restoreFor(r) != nil:
	case d.Invalid != nil:
		return policy.Hold{Reason: ReasonInvalidSettings, Message: "the rollback waits until the settings are valid: " + d.Invalid.Error()}
	case d.registryProblem(r.img.Name) != "":
		return policy.Hold{Reason: ReasonRegistryUnavailable, Message: "the rollback waits for the registry: " + d.registryProblem(r.img.Name)}
	}
	return policy.Hold{}
}

// restoreFor returns the image that the rollback can write now, or nil.
func (d *decision) restoreFor(r *rollback) *Restore {
	if !d.canRestore(r) {
		return nil
	}
	if result := d.results[r.img.Name]; result != nil {
		return result.Restore
	}
	if !r.isChosen() && d.maySkipRegistry(r.img.Name, r.to) && !r.bad.Update.isRollbackImpossible() {
		return &Restore{Digest: image.Digest(r.to.Digest)}
	}
	return nil
}

// maySkipRegistry reports whether a rollback may go ahead although the registry cannot be asked. An image that was
// pinned in the template can be written again as it was. But it may not pull, so it must not replace every ready pod at once.
func (d *decision) maySkipRegistry(container string, good v1alpha1.Image) bool {
	// A record that has lost its status does not show whether its image came by a patch.
	mayUseWriteBack := d.Latest != nil && (d.Latest.WriteBack.Method != "" || d.Latest.Status.Reason == reasonStatusLost)
	if d.Invalid != nil && mayUseWriteBack {
		return false // Nobody knows where to write it, and the workload's source would undo a patch.
	}
	wasPinned := strings.Contains(good.Image, "@")
	cannotAsk := d.Invalid != nil || d.registryProblem(container) != ""
	replacesAll := d.Rollout.Recreate || d.Rollout.MaxUnavailable >= d.Rollout.Replicas || rollout.RetryCausesOutage(d.Rollout, d.usesTerminateStrategy())
	return wasPinned && cannotAsk && (!replacesAll || d.ReadyPods() == 0)
}

// needsConfirmation reports whether a change may start only on a fresh scan.
func (d *decision) needsConfirmation(c *Change) bool {
	return !c.Update.IsRollback() || !d.maySkipRegistry(c.Name, c.LastGood)
}

// dueRollbacks returns the containers' rollbacks.
func (d *decision) dueRollbacks() []*rollback {
	var due []*rollback
	for _, img := range d.Images {
		if r := d.dueRollbackOf(img); r != nil {
			due = append(due, r)
		}
	}
	return due
}

// rollbackDraft returns the rollback of the newest bad update that has a container which can go back now, or nil.
func (d *decision) rollbackDraft() *draft {
	due := d.dueRollbacks()
	for _, bad := range slices.Backward(d.All) {
		spec := v1alpha1.ImageUpdateSpec{Trigger: v1alpha1.TriggerRollback, RollbackOf: bad.Name}
		for _, r := range due {
			if restore := d.restoreFor(r); r.bad.Update == bad && restore != nil {
				spec.Containers = append(spec.Containers, d.rollbackChange(r, restore))
				spec.By = cmp.Or(spec.By, r.bad.Request.By)
			}
		}
		if spec.Containers != nil {
			return d.newDraft(spec, false)
		}
	}
	return nil
}

// rollbackChange returns the change that a rollback makes. It pins the good digest, unless the good image
// had no pin, has a different tag that still serves it, and no gate requires a pin.
func (s *State) rollbackChange(r *rollback, restore *Restore) v1alpha1.ContainerUpdate {
	good, from := r.to, r.bad.To.Digest
	if r.isChosen() {
		good, from = r.img.chosenImage(r.to, restore.Digest), cmp.Or(string(r.img.TemplateDigest()), from)
	}
	before, _ := image.Parse(good.Image)
	to := r.img.Spec.With(good.Tag, restore.Digest)
	if before.Digest == "" && restore.TagServesIt && good.Tag != r.img.Spec.EffectiveTag() && !s.Settings.Gates.Pins() {
		to.Digest = ""
	}
	return v1alpha1.ContainerUpdate{
		Name: r.img.Name, From: ImageOf(r.img.Spec, image.Digest(from)), To: ImageOf(to, restore.Digest), LastGood: good,
		TemporaryPin: to.Digest != "" && before.Digest == "",
	}
}

// advanceRollback starts a rollback that is due, and reports whether updates have to wait for one.
func (d *decision) advanceRollback() bool {
	d.noteRollbackDelays()
	awaited := false
	for _, r := range d.dueRollbacks() {
		// Containers that changed together go back together, unless a registry keeps one waiting for too long.
		if d.canRestore(r) && d.restoreFor(r) == nil && d.waitForResult(r.img.Name) {
			awaited = true
		}
	}
	draft := d.rollbackDraft()
	if awaited || draft == nil {
		return awaited
	}
	untracked := filter(d.Update(draft.Spec.RollbackOf).Changes, func(c *Change) bool {
		return d.Image(c.Name) == nil && c.Phase != v1alpha1.PhaseSuperseded
	})
	if d.start(draft.Update) && len(untracked) > 0 {
		d.edit(draft.Update, func(record *v1alpha1.ImageUpdate) {
			d.addNotice(record, EventWarning, reasonRollbackImpossible, "cannot roll back "+describeChanges(untracked)+": the container has no policy now")
		})
	}
	return true
}

// noteRollbackDelays stores on each bad update why its rollback does not start, and removes that once it no longer holds.
func (d *decision) noteRollbackDelays() {
	due := d.dueRollbacks()
	for _, u := range d.All {
		own := filter(due, func(r *rollback) bool { return r.bad.Update == u })
		stored := u.condition(conditionRollbackDelayed)
		if len(own) == 0 && stored != nil {
			d.edit(u, func(record *v1alpha1.ImageUpdate) {
				meta.RemoveStatusCondition(&record.Status.Conditions, conditionRollbackDelayed)
			})
		}
		if len(own) == 0 || slices.ContainsFunc(own, func(r *rollback) bool { return !isHeld(d.rollbackHold(r)) }) {
			continue
		}
		hold := d.rollbackHold(own[0])
		if stored != nil && stored.Reason == hold.Reason {
			continue
		}
		d.edit(u, func(record *v1alpha1.ImageUpdate) {
			setCondition(record, conditionRollbackDelayed, hold.Reason, hold.Message, d.now)
			reason := reasonRollbackDelayed
			if hold.Reason == reasonRollbackImpossible {
				reason = reasonRollbackImpossible
			}
			d.addNotice(record, EventWarning, reason, hold.Message)
		})
	}
}

// RollbackDelay says why the update's rollback has not started. It is empty if the daemon has found no cause.
func (u *Update) RollbackDelay() string {
	if condition := u.condition(conditionRollbackDelayed); condition != nil {
		return condition.Message
	}
	return ""
}

// RollbackImpossible says why the daemon has refused the update's rollback, or has found no image to return to. It is empty otherwise.
func (u *Update) RollbackImpossible() string {
	if u.isRollbackImpossible() {
		return u.RollbackDelay()
	}
	return u.RollbackRefusal()
}

// isRollbackImpossible reports whether the daemon last found no earlier image to return to.
func (u *Update) isRollbackImpossible() bool {
	condition := u.condition(conditionRollbackDelayed)
	return condition != nil && condition.Reason == reasonRollbackImpossible
}

// AwaitsRollback reports whether a rollback of the update is due, has not been written, and is not known to be impossible.
func (s *State) AwaitsRollback(u *Update) bool { return u.AnyChange(s.ChangeAwaitsRollback) }

// ChangeAwaitsRollback is AwaitsRollback for one of the update's changes.
func (s *State) ChangeAwaitsRollback(c *Change) bool {
	img := s.Image(c.Name)
	if img == nil || c.Update.isRollbackImpossible() {
		return false
	}
	return c.InPlace && s.dueRollback(img, "") != nil || s.requestedRollback(img) == c
}

// DueRequest returns the record in which a person has asked for the container's rollback, for as long as that is due.
func (s *State) DueRequest(img *ImageState) *Update {
	if r := s.dueRollback(img, ""); r != nil && r.bad.RollbackRequested && !r.bad.Update.isRollbackImpossible() {
		return r.bad.Update
	}
	return nil
}

// HasBegunRollback reports whether an update rolls back this container's part of the bad one.
func (s *State) HasBegunRollback(bad *Update, container string) bool {
	return slices.ContainsFunc(s.Updates, func(u *Update) bool { return u.undoes(bad, container) })
}

func (u *Update) undoes(bad *Update, container string) bool {
	return u.Spec.RollbackOf == bad.Name && u.Change(container) != nil
}
