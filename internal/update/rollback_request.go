package update

import (
	"cmp"
	"fmt"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
)

// This file has the daemon's part in a rollback to a chosen version.

// openRequest returns the container's manual block whose request for a rollback has not been closed, or nil.
func (img *ImageState) openRequest() *Change {
	return last(img.manualBlocks, func(c *Change) bool { return c.RollbackRequested && c.Update.condition(conditionRequestClosed) == nil })
}

// requestedRollback returns the manual block whose rollback is due, or nil.
func (s *State) requestedRollback(img *ImageState) *Change {
	if c := img.openRequest(); c != nil && !s.triedRollback(c) && img.requestProblem(c) == "" {
		return c
	}
	return nil
}

// proposedChoice returns the manual block whose rollback of the container waits in a pull request, or nil.
func (s *State) proposedChoice(img *ImageState) *Change {
	return last(img.manualBlocks, func(c *Change) bool {
		undo := s.RollbackOf(c.Update)
		return undo != nil && undo.AwaitsMerge()
	})
}

// checkNoChoice refuses a request while someone's rollback of the container to a chosen version has yet to reach the template.
func (s *State) checkNoChoice(img *ImageState) error {
	if c := cmp.Or(s.requestedRollback(img), s.proposedChoice(img)); c != nil {
		return Refuse("%s has already asked for a rollback to %s", c.Update.Spec.By, img.short(c.LastGood))
	}
	return nil
}

// RequestedRollback returns a manual block whose rollback is due and has no record yet, or nil.
func (s *State) RequestedRollback() *Update {
	return last(s.All, func(u *Update) bool { return u.IsBlock() && s.RollbackOf(u) == nil && s.AwaitsRollback(u) })
}

// requestProblem says why a request cannot be carried out as things stand.
func (img *ImageState) requestProblem(c *Change) string {
	if !img.isUnchangedSince(c) {
		return fmt.Sprintf("the image changed to %s before the rollback began", img.Spec)
	}
	return img.rollbackProblem(c.LastGood)
}

// isUnchangedSince reports whether the container still has the image that a request wants to leave. An automatic
// rollback that came first does not count as a change, since the person still wants their own choice.
func (img *ImageState) isUnchangedSince(request *Change) bool {
	wasRolledBack := img.Current != nil && img.Current.Update.IsRollback() && img.Current.From.Image == request.From.Image
	return img.Spec.String() == request.From.Image || wasRolledBack
}

// closeRequests notes on each request for a rollback that it has had its effect, or why it cannot have one. Without
// that, it could come due again once the rollback's record is pruned, or once the registry gets the tag.
func (d *decision) closeRequests() {
	for _, tracked := range d.Tracked() {
		img := d.Image(tracked.Name)
		c := img.openRequest()
		if c == nil {
			continue
		}
		reason, message := d.requestOutcome(img, c)
		if reason == "" {
			continue
		}
		d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
			setCondition(record, conditionRequestClosed, reason, message, d.now)
			if reason == reasonRollbackImpossible {
				d.addNotice(record, EventWarning, reason, message)
			}
		})
	}
}

// requestOutcome returns why a request is over. The reason is empty while it is not.
func (d *decision) requestOutcome(img *ImageState, c *Change) (reason, message string) {
	undo, storedUndo := d.RollbackOf(c.Update), d.stored.RollbackOf(c.Update)
	// The request closes only after the rollback's progress has been saved. Otherwise a crash between the two saves
	// would leave a closed request, and the rollback would be dropped.
	isUntried := func(other *Change) bool { return d.Image(other.Name) != nil && !d.stored.triedRollback(other) }
	// An open pull request can still be withdrawn, as when the write-back setting changes. The rollback is then due again.
	isSettled := storedUndo != nil && !storedUndo.AwaitsMerge() && !c.Update.AnyChange(isUntried)
	switch {
	case isSettled:
		return ReasonRolledBack, "see update " + undo.Name
	case d.triedRollback(c), undo != nil && undo.Stage == Delivering:
		return "", ""
	}
	problem := img.requestProblem(c)
	if result := d.results[img.Name]; problem == "" && result != nil {
		problem = result.RestoreRefusal
	}
	if problem == "" {
		return "", ""
	}
	d.needLiveRead()
	isStillWanted := func(other *Change) bool {
		return d.Image(other.Name) != nil && d.Image(other.Name).isUnchangedSince(other)
	}
	if undo != nil && undo.Stage == Done && !c.Update.AnyChange(isStillWanted) {
		// The rollback was withdrawn for another image. A refusal would lift the block on the image that the person wanted to leave.
		return ReasonRolledBack, "see update " + undo.Name
	}
	wanted := VersionOf(c.LastGood)
	wasRestored := img.Current != nil && img.Current.Update.IsRollback() && img.isTemplateImage(wanted)
	// A request that would block the very image that it asks for is refused, so that its block ends.
	if wasRestored && !c.blocksImage(wanted) {
		return ReasonRolledBack, "see update " + img.Current.Update.Name
	}
	return reasonRollbackImpossible, fmt.Sprintf("cannot roll back %s to %s: %s", img.Name, img.short(c.LastGood), problem)
}

// RollbackRefusal says why the daemon has refused this record's request. Such a record blocks nothing. It is empty otherwise.
func (u *Update) RollbackRefusal() string {
	if closed := u.condition(conditionRequestClosed); closed != nil && closed.Reason == reasonRollbackImpossible {
		return closed.Message
	}
	return ""
}

// restoreCheck returns what the registry must show about a version that a person has chosen.
func (s *State) restoreCheck(img *ImageState, v Version) *RestoreCheck {
	// Whoever may push can give a new build a low name. That must not be enough to pass a gate that judges each image.
	trustsName := !img.Rule.OrdersByPush() && !s.Settings.Gates.Pins()
	return &RestoreCheck{
		HasRun: img.hasRun(v), IsLower: trustsName && img.Rule.Lower(v.Tag, img.Spec.EffectiveTag()),
		Pending: digestsOf(img.waitingChanges()),
	}
}

// chosenImage returns a person's choice in the form that the template should get. A tag that is followed stays, since
// the container would otherwise never see its next push. Under force, only a name without a digit is taken to be such a tag.
func (img *ImageState) chosenImage(to v1alpha1.Image, digest image.Digest) v1alpha1.Image {
	owned, tag := img.withoutTemporaryPin(), to.Tag
	isMoving := !img.Rule.ChoosesTags() || IsMovingName(owned.EffectiveTag())
	if img.Rule.FollowsDigest() && isMoving {
		tag = owned.EffectiveTag()
	}
	if owned.Digest == "" {
		return ImageOf(owned.With(tag, ""), digest)
	}
	return ImageOf(owned.With(tag, digest), digest)
}
