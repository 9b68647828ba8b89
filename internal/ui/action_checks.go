package ui

import (
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// check returns why the action is not possible now, or nil if it is.
func (a action) check() error {
	w := a.workload
	if a.kind == actionRollbackTo {
		_, err := a.rollbackChoices()
		return err
	}
	u := w.Update(a.Record)
	switch {
	case u == nil, !u.IsUpdate() && a.kind != actionUnblock:
		return update.Refuse("%s has no update %q", w.Key, a.Record)
	case !slices.Equal(u.Digests(), a.Digests):
		return update.Refuse("update %s is for another digest than you saw, %s; look at it again", u.Name, targets(u))
	}
	err := checkAction(w, u, a.voter, a.kind)
	if err == nil {
		return nil
	}
	switch next := successor(w, u); {
	case next == nil:
		return err
	case u.Status.Phase == v1alpha1.PhaseSuperseded:
		return update.Refuse("%s has been replaced by %s; look at update %s instead", targets(u), targets(next), next.Name)
	default:
		return fmt.Errorf("%w; the newest update is %s, to %s", err, next.Name, targets(next))
	}
}

// successor returns the newest update that came after this record for one of its containers, or nil.
func successor(w *client.Workload, u *update.Update) *update.Update {
	for _, later := range slices.Backward(w.Updates) {
		if later.Spec.Sequence > u.Spec.Sequence && overlap(later, u) {
			return later
		}
	}
	return nil
}

// overlap reports whether two records have a container in common.
func overlap(a, b *update.Update) bool {
	return a.AnyChange(func(c *update.Change) bool { return b.Change(c.Name) != nil })
}

// targets formats the images of a record, with their digests since a tag may have moved.
func targets(u *update.Update) string {
	short := func(c *update.Change) string { return client.ShortImage(c.To) }
	return strings.Join(slices.Compact(mapSlice(u.Changes, short)), ", ")
}

// availableActions returns those of the actions on a record that are possible now, and that the viewer may take.
// The denial says why some were left out although they are possible.
func availableActions(w *client.Workload, u *update.Update, v viewer, kinds ...actionKind) (open []actionKind, denial string) {
	open = []actionKind{}
	for _, kind := range kinds {
		if checkAction(w, u, v.voter, kind) != nil {
			continue
		}
		if why := v.denial(w.Key.Namespace, kind); why != "" {
			denial = why
		} else {
			open = append(open, kind)
		}
	}
	return open, denial
}

// checkAction returns why an action on a record is not possible now. It decides both the buttons and the requests.
func checkAction(w *client.Workload, u *update.Update, voter string, kind actionKind) error {
	switch kind {
	case actionRollback:
		return checkRollback(w, u)
	case actionRetry:
		return checkRetry(w, u)
	case actionUnblock:
		return checkUnblock(w, u)
	default:
	}
	needsVotes := w.Settings.Gates.Approvals() > 0 && !u.IsRollback()
	if u.Stage == update.Gated && !needsVotes {
		return update.Refuse("update %s needs no approval", u.Name)
	}
	if kind == actionReject {
		return u.CheckVote(voter, v1alpha1.DecisionReject, w.Now)
	}
	return u.CheckVote(voter, v1alpha1.DecisionApprove, w.Now)
}

// checkRollback allows the rollback of an update unless another rollback is due.
func checkRollback(w *client.Workload, u *update.Update) error {
	if err := w.CheckRollback(u); err != nil {
		return err
	}
	// The daemon would carry out the person's choice, and not the rollback that the dialog describes.
	if request := w.RequestedRollback(); request != nil && overlap(request, u) {
		return update.Refuse("%s has already asked for a rollback to %s", request.Spec.By, request.Changes[0].LastGood.Tag)
	}
	// A second click must not undo a good update while the rollback of the broken one is still due.
	if first, _ := w.RollbackTarget(func(*update.Change) bool { return true }); first != nil && first != u && w.AwaitsRollback(first) {
		return update.Refuse("the rollback of update %s comes first; look at it again when that is done", first.Name)
	}
	return nil
}

// checkUnblock allows lifting any one block, unless that would cancel a rollback.
func checkUnblock(w *client.Workload, u *update.Update) error {
	if err := w.CheckRetry(u); err != nil {
		return err
	}
	if w.AwaitsRollback(u) {
		return update.Refuse("%s is about to be rolled back, and lifting its block would cancel that", targets(u))
	}
	return nil
}

// checkRetry allows a retry only where it leads to another try of the update's image.
func checkRetry(w *client.Workload, u *update.Update) error {
	if err := checkUnblock(w, u); err != nil {
		return err
	}
	if !u.HasRecentBlock() {
		return update.Refuse("a later update has gone well since update %s, so there is nothing to retry", u.Name)
	}
	for _, other := range w.BlockingRecords(func(c *update.Change) bool { return u.Change(c.Name) != nil }) {
		// A newer block also covers the lower tags, so lifting an older one would have no effect.
		if other.Spec.Sequence > u.Spec.Sequence && !other.IsPlainBlock() {
			return update.Refuse("update %s is not the newest that blocks an image; look at it again", u.Name)
		}
	}
	for _, c := range u.Changes {
		if other := otherBlock(w, c); other != nil && other.Update.IsBlock() {
			return update.Refuse("%s would stay blocked, since %s; lift that block first", c.BlockedImage(), other.BlockCause())
		}
	}
	return nil
}
