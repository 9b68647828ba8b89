package update

import (
	"fmt"

	"skeg.dev/skeg/provider/rollout"
)

// blockToShow returns the block that keeps the container where it is, or that is for the image it has. It is nil if there is none.
func (img *ImageState) blockToShow() *Change {
	if own := img.blockOfTemplate(); own != nil {
		return own
	}
	isAhead := func(c *Change) bool { return c.Blocked && !img.Rule.Lower(c.To.Tag, img.Spec.EffectiveTag()) }
	newest := last(img.Changes, func(c *Change) bool { return !c.restoresGoodImage() && (c.Update.Delivered() || c.Blocked) })
	manual := last(img.manualBlocks, func(c *Change) bool {
		// The command skeg rollback --image adds a plain block too. The status should show the rollback, and not that block.
		if newest != nil && newest.Blocked && c.blocksImage(newest.target()) && c.isPlainBlock() {
			return false
		}
		isRecent := newest == nil || c.Update.Spec.Sequence > newest.Update.Spec.Sequence
		return isAhead(c) && (isRecent || img.Rule.Lower(img.Spec.EffectiveTag(), c.To.Tag) && !newest.Blocked)
	})
	if manual == nil && newest != nil && isAhead(newest) {
		return newest
	}
	return manual
}

// showBlock describes a container whose newest update is blocked.
func (d *decision) showBlock(st *ImageStatus, img *ImageState, c *Change) {
	st.showChange(img, c, StateBlocked)
	st.Why = c.BlockCause()
	if c.Update.IsBlock() {
		st.Available, st.Reason = c.BlockedImage(), ReasonBlocked
	}
	if c.isPlainBlock() && c == img.blockOfTemplate() {
		st.Why += ", and the workload still has it; run skeg rollback to go back"
	}
	// The record's own reason is that of the rollout, which may have gone well.
	if c.RollbackRequested {
		st.Reason = ReasonRolledBack
	} else if c.Reverted() && !c.RolloutFailed {
		st.Reason = ReasonReverted
	}
	if (c.isBad() || c.RollbackRequested) && img.Current != nil && img.Current.Update.IsRollback() {
		st.State = StateRolledBack
	}
	if d.Settings.Gates.Paused() && !c.InPlace {
		st.State, st.Reason = StatePaused, string(rollout.ReasonPaused)
		st.Why = fmt.Sprintf("updates are paused; %s is blocked, as its update %s: %s", st.Available, c.outcome(), st.Why)
	}
}
