package update

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
)

// Health is what the pods have shown about an image.
type Health string

// The values of Health.
const (
	// Unverified means that no rollout has finished on the image.
	Unverified Health = "Unverified"
	// Ready means that all wanted pods were seen ready on the image.
	Ready Health = "Ready"
	// Failed means that the image made a rollout fail or has regressed, or that a person has asked to roll it back.
	Failed Health = "Failed"
)

// Change is one update's move of one container. The verdict of a record is stored once, but it counts for each
// change separately, since a change can end, fail or be verified while the others in its record do not.
type Change struct {
	v1alpha1.ContainerUpdate
	Update *Update
	// Health is empty if the container is not tracked.
	Health Health
	// InPlace is true if this is the container's last change and the template still has its image.
	InPlace bool
	// Blocked is true if the change keeps its image from being deployed again.
	Blocked bool
	// Outdated is true once a later update of the container has gone well.
	Outdated bool

	// Phase, Reason and Message are copied from the record's status, unless the change was superseded or failed separately.
	Phase           v1alpha1.Phase
	Reason, Message string
	// RolloutFailed is true if Phase is Failed or TimedOut, and the pods have not become ready since.
	RolloutFailed bool
	// Regressed is true if the image failed during its soak. Ready pods do not undo that.
	Regressed bool
	// Request is the last request that concerns this change. It is zero if there is none.
	Request v1alpha1.Request
	// RollbackRequested is true if a person has asked to roll the change back.
	RollbackRequested bool
	// override is empty until it is on record that someone else has replaced the image.
	override overrideKind
	// replacement is the image that they set, if that is known.
	replacement string
	note        changeNote
}

func readChange(u *Update, spec v1alpha1.ContainerUpdate, note changeNote, index int) *Change {
	c := &Change{ContainerUpdate: spec, Update: u, note: note, Phase: u.Status.Phase, Reason: u.Status.Reason, Message: u.Status.Message}
	if note.Phase != "" {
		c.Phase, c.Reason, c.Message = note.Phase, note.Reason, note.Message
	}
	c.RolloutFailed, c.Regressed = isFailure(c.Phase) && !c.verified(), note.Regressed
	for _, request := range u.Spec.Requests {
		if c.isSelectedBy(request.Image) {
			c.Request = request
		}
	}
	c.RollbackRequested = c.Request.Action == v1alpha1.ActionRollback && !c.lostPolicy()
	if c.override = c.readOverride(index); c.override != "" && index < len(u.Status.Override.Images) {
		c.replacement = u.Status.Override.Images[index]
	}
	return c
}

// isSelectedBy reports whether a request for this image concerns the change. An empty image stands for the whole record.
func (c *Change) isSelectedBy(requestImage string) bool {
	return requestImage == "" || requestImage == c.To.Image
}

// lostPolicy reports whether the container stopped being tracked while the other changes of its update went on.
func (c *Change) lostPolicy() bool { return c.note.Reason == ReasonUnmanaged }

func isFailure(phase v1alpha1.Phase) bool {
	return phase == v1alpha1.PhaseFailed || phase == v1alpha1.PhaseTimedOut
}

func (c *Change) verified() bool {
	completedLate := c.Update.Status.CompletedLateAt != nil && !c.hasVerdictInNote()
	return c.Phase == v1alpha1.PhaseSucceeded || completedLate || c.note.Verified
}

// readOverride finds this container's part in the record's override, which is stored once for all containers.
func (c *Change) readOverride(index int) overrideKind {
	stored := c.Update.Status.Override
	switch {
	case stored == nil:
		return ""
	case c.note.Override != "":
		return c.note.Override
	// An undone restart names no images, and concerns every container.
	case index < len(stored.Images) && slices.Contains([]string{"", c.To.Image, c.To.Image + "@" + c.To.Digest}, stored.Images[index]):
		return ""
	case stored.Reapply:
		return overrideReapply
	case stored.Reverted:
		return overrideReverted
	}
	return overrideReplaced
}

// Reverted reports whether someone has put an older image back.
func (c *Change) Reverted() bool {
	return c.override == overrideReverted || c.override == overrideReapply
}

// foldHealth sets the fields that depend on the container's other changes.
func (c *Change) foldHealth(img *ImageState) {
	u := c.Update
	if c.RollbackRequested && len(u.Changes) > 1 && c.replacedBefore(img, c.Request.At.Time) {
		c.RollbackRequested = false // The request was about the record's other containers.
	}
	switch {
	case c.hasFailed():
		c.Health = Failed
	case c.verified():
		c.Health = Ready
	default:
		c.Health = Unverified
	}
	refused := c.Phase == v1alpha1.PhaseRejected || c.Phase == v1alpha1.PhaseExpired
	unwanted := c.Health == Failed || refused || c.override == overrideReverted
	c.Blocked = unwanted && c.mayBlock() && img.sameRepository(c.To)
}

func (c *Change) retried() bool { return c.Request.Action == v1alpha1.ActionRetry }

// resumable reports whether the update timed out only because an eviction was refused.
// The change's image is then not blocked, and a new record continues the rollout.
func (c *Change) resumable() bool {
	return c.Update.condition(conditionResumable) != nil && c.Request.Action != v1alpha1.ActionRollback
}

func (c *Change) hasFailed() bool {
	excused := c.retried() || c.resumable() || c.note.Excused
	return c.RollbackRequested || c.RolloutFailed && !excused
}

func (c *Change) mayBlock() bool { return !c.restoresGoodImage() && !c.retried() }

// replacedBefore reports whether the container had already moved on from this change at that time.
func (c *Change) replacedBefore(img *ImageState, t time.Time) bool {
	if c.override != "" && c.Update.Status.Override.At.Time.Before(t) {
		return true
	}
	return slices.ContainsFunc(img.Changes, func(next *Change) bool {
		isLater := next.Update.Delivered() && c.Update.Delivered() && next.Update.order() > c.Update.order()
		return isLater && !next.Update.IsRollback() && next.Update.Status.Rollout.StartedAt.Time.Before(t)
	})
}

// IsOpen reports whether the change has no verdict yet.
func (c *Change) IsOpen() bool {
	return c.Phase == v1alpha1.PhasePending || c.Phase == v1alpha1.PhaseRolling
}

// EndedWell reports whether the change was verified or applied, and nobody has asked to roll it back.
func (c *Change) EndedWell() bool {
	return (c.verified() || c.Phase == v1alpha1.PhaseApplied) && !c.RollbackRequested
}

// CoversLowerTags reports whether the change's block applies to lower tags too. An expired
// approval blocks only its own image, and so does a manual block that asks for no rollback.
func (c *Change) CoversLowerTags() bool {
	return c.Phase != v1alpha1.PhaseExpired && !c.isPlainBlock()
}

// isPlainBlock reports whether the change belongs to a manual block that asks for no rollback.
func (c *Change) isPlainBlock() bool { return c.Update.IsBlock() && !c.RollbackRequested }

// BlockCause says why the change blocks its image.
func (c *Change) BlockCause() string {
	switch {
	case c.RollbackRequested:
		return c.Request.By + " asked for a rollback"
	case c.Update.IsBlock():
		return c.Update.Spec.By + " has blocked it"
	case c.Phase == v1alpha1.PhaseRejected && c.Reason != reasonPullRequestClosed:
		return "rejected by " + strings.Join(c.Update.Voters(v1alpha1.DecisionReject), ", ")
	case c.Reverted() && !c.RolloutFailed:
		return "reverted by " + cmp.Or(c.Update.Status.Override.Manager, "someone")
	}
	return c.Message
}

// isBad reports whether the change's image is known to do harm. A rollback that failed says nothing against its image.
func (c *Change) isBad() bool { return c.Health == Failed && !c.restoresGoodImage() }

// restoresGoodImage reports whether the change is a rollback, and its image has not turned out to be bad too.
func (c *Change) restoresGoodImage() bool { return c.Update.IsRollback() && !c.Regressed }

// movesTag reports whether the change is to a new digest under the same tag.
func (c *Change) movesTag() bool { return c.From.Tag == c.To.Tag }

func (c *Change) target() Version { return VersionOf(c.To) }

func (c *Change) sameTarget(other *Change) bool {
	return c.Name == other.Name && c.target() == other.target()
}

// differsFrom reports whether an image is known to be another than the change's target.
func (c *Change) differsFrom(other v1alpha1.Image) bool {
	if other.Tag == c.To.Tag {
		return other.Digest != "" && other.Digest != c.To.Digest
	}
	return other.Tag != ""
}
