package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// observeTemplate records what others have done to the images that Skeg wrote, and ends the changes that are gone.
func (d *decision) observeTemplate() {
	for _, img := range d.Tracked() {
		d.noteOverride(d.Image(img.Name))
	}
	d.noteUndoneRestart()
	for _, u := range d.InStage(Converging) {
		for _, c := range u.openChanges() {
			d.endIfGone(d.Update(u.Name).Change(c.Name))
		}
	}
}

// endIfGone ends an open change that is no longer in the template. The other changes of its update go on.
func (d *decision) endIfGone(c *Change) {
	img := d.Image(c.Name)
	switch {
	case c.InPlace:
	case img == nil:
		d.supersede(c, ReasonUnmanaged, d.unmanagedMessage())
	case img.Last != c && img.Last.Update.IsRollback():
		d.supersede(c, ReasonRolledBack, "rolled back by "+img.Last.Update.Name)
	case img.Last != c:
		d.supersede(c, ReasonNewerImage, replacedByPrefix+img.Last.Update.Name)
	case len(c.Update.openChanges()) > 1 && !d.isBeingDelivered(img):
		// It is not known yet whether this is a revert, but the verdict on the other changes must not wait for that.
		d.needLiveRead()
		d.supersede(c, reasonChangedByOther, img.overrideMessage())
	}
}

func (s *State) unmanagedMessage() string {
	return fmt.Sprintf("the %s no longer has a policy for this image", s.Key.Kind)
}

// isBeingDelivered reports whether a call that writes the container's image has yet to return.
func (d *decision) isBeingDelivered(img *ImageState) bool {
	c := last(img.Changes, func(c *Change) bool { return c.Update.Stage == Delivering })
	return c != nil && !c.Update.AwaitsSync() && d.deliveryOf(c.Update).State == DeliveryRunning
}

// noteOverride records that someone else has replaced Skeg's last change. After a revert, further edits change nothing.
func (d *decision) noteOverride(img *ImageState) {
	c := img.Last
	if c == nil || c.Reverted() || img.templateMatches(c.To) || d.isBeingDelivered(img) {
		return
	}
	if c.replacement == img.Spec.String() {
		return // This edit is on record already.
	}
	var served image.Digest
	if result := d.results[img.Name]; result != nil {
		served = result.Served
	} else if img.Spec.Digest != "" && img.Rule.FollowsDigest() {
		return // Only the registry can tell whether this pin is older.
	}
	d.needLiveRead() // The cache does not keep the field managers.
	kind, reason, message := overrideReplaced, reasonChangedByOther, img.overrideMessage()
	if !img.isOwnWrite() && img.revertsChange(c, served) {
		kind, reason = overrideReverted, ReasonReverted
		if d.mayReapply(c, img.Writer) {
			kind = overrideReapply
		}
		message = d.revertMessage(img, kind)
	}
	d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
		d.setOverride(record, img, kind)
		if kind != overrideReplaced {
			d.addNotice(record, EventReverted, reason, message)
		}
	})
	if c.IsOpen() {
		d.supersede(c, reason, message)
	}
}

// setOverride stores one container's override. Status.Override has one image for each container, and one kind for them all.
// So a record of several containers also keeps each one's kind in its notes.
func (d *decision) setOverride(record *v1alpha1.ImageUpdate, img *ImageState, kind overrideKind) {
	override := &v1alpha1.Override{Manager: img.Writer.Manager, At: storedTime(d.now)}
	var kinds []overrideKind
	for _, c := range ReadUpdate(record).Changes {
		if c.Name == img.Name {
			c.override, c.replacement = kind, img.Spec.String()
		}
		override.Images, kinds = append(override.Images, cmp.Or(c.replacement, c.To.Image)), append(kinds, c.override)
		if c.override != "" && len(record.Spec.Containers) > 1 {
			editNote(record, c.Name, func(note *changeNote) { note.Override = c.override })
		}
	}
	override.Reapply = slices.Contains(kinds, overrideReapply) && !slices.Contains(kinds, overrideReverted)
	override.Reverted = override.Reapply || slices.Contains(kinds, overrideReverted)
	record.Status.Override = override
}

// noteUndoneRestart ends an update by restart if its annotation has been removed from
// the template. noteOverride cannot detect that, since the image reference stays the same.
func (d *decision) noteUndoneRestart() {
	u := d.Latest
	if u == nil || u.Stage != Converging || u.Spec.Strategy != v1alpha1.StrategyRestart || !u.InPlace() || d.restartedFor(u) {
		return
	}
	if slices.ContainsFunc(d.InStage(Delivering), d.restartedFor) {
		return // The next update has written its own name, and the rest of its change has yet to arrive.
	}
	d.needLiveRead()
	message := "the restart was undone, as by kubectl rollout undo; Skeg leaves that in place until a newer image or skeg retry" + d.ownerAdvice()
	d.edit(u, func(record *v1alpha1.ImageUpdate) {
		record.Status.Override = &v1alpha1.Override{At: storedTime(d.now), Reverted: true}
		d.addNotice(record, EventReverted, ReasonReverted, message)
	})
	d.cancelAndEnd(u, v1alpha1.PhaseSuperseded, ReasonReverted, message)
}

// isOwnWrite reports whether the template's image is Skeg's doing, although no change is on record as having delivered it.
// That record may have been deleted, or the container may have lost its policy while the change was on its way.
func (img *ImageState) isOwnWrite() bool {
	later := img.Changes[slices.Index(img.Changes, img.Last)+1:]
	isLaterTarget := slices.ContainsFunc(later, func(c *Change) bool { return c.Reason == ReasonUnmanaged && img.templateMatches(c.To) })
	return isLaterTarget || img.Writer.Manager == managerCommand || img.Writer.Manager == managerDaemon
}

// revertsChange reports whether the template's image reverts the change, rather than moving on from it.
func (img *ImageState) revertsChange(c *Change, served image.Digest) bool {
	tag, pin := img.Spec.EffectiveTag(), img.Spec.Digest
	switch {
	case !img.sameRepository(c.To), string(pin) == c.To.Digest:
		return false
	case c.Update.IsRollback():
		// Only a return to the image that failed undoes a rollback. Under a moved tag, removing the pin is such a return.
		return c.movesTag() && tag == c.From.Tag && (pin == "" || string(pin) == c.From.Digest)
	case tag == c.To.Tag && pin == "":
		return c.movesTag()
	case tag == c.To.Tag:
		return pin != served
	case img.Rule.Lower(c.To.Tag, tag):
		return false
	}
	ranEarlier := slices.ContainsFunc(img.Changes, func(earlier *Change) bool { return !earlier.Update.IsRollback() && earlier.From.Tag == tag })
	return ranEarlier || img.Rule.Lower(tag, c.To.Tag)
}

// mayReapply reports whether Skeg may undo this revert. It never undoes an edit by
// hand, and undoes at most one revert an hour so that it does not fight a deployment tool.
// With write-back, the tool only does what a person has told it in Git or with helm rollback.
func (d *decision) mayReapply(c *Change, writer Writer) bool {
	if d.writeBackMethod() != "" {
		return false
	}
	if d.Settings.OnRevert != policy.OnRevertReapply || writer.ByHand || c.Update.IsRollback() || c.Health == Failed {
		return false
	}
	return !slices.ContainsFunc(d.Updates, func(earlier *Update) bool {
		reapplied := earlier.AnyChange(func(c *Change) bool { return c.override == overrideReapply })
		return earlier.Name != c.Update.Name && reapplied && d.now.Sub(earlier.Status.Override.At.Time) < time.Hour
	})
}

func (img *ImageState) overrideMessage() string {
	return fmt.Sprintf("%s set %s to %s", img.Writer, img.Name, img.Spec)
}

func (d *decision) revertMessage(img *ImageState, kind overrideKind) string {
	message := fmt.Sprintf("%s put %s back to %s in place of %s; ", img.Writer, img.Name, img.Spec, img.Last.To.Image)
	switch {
	case kind == overrideReapply:
		message += "updating once more, as on-revert is reapply"
	case img.Last.Update.IsRollback():
		message += "the rollback is undone, and new pods may get the image that failed"
	default:
		message += "Skeg leaves that in place until a newer image or skeg retry"
	}
	if written := img.Last.Update.WriteBack; img.Writer.ByHand && written.String() != "" {
		return fmt.Sprintf("%s. The workload's source still has %s, so revert it there too", message, written)
	}
	if img.Writer.ByHand || d.writeBackMethod() != "" {
		return message
	}
	if advice := ToolAdvice(cmp.Or(img.Writer.Tool, d.DeployedBy)); advice != "" {
		message += ". " + advice
	}
	return message + d.ownerAdvice()
}

// String names the field manager in a message.
func (w Writer) String() string {
	if w.Manager == "" {
		return "someone"
	}
	return fmt.Sprintf("field manager %q", w.Manager)
}
