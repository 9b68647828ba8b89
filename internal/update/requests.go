package update

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// ErrRefused is in the chain of every error for a person's request that makes no sense as things stand.
var ErrRefused = errors.New("refused")

type refusedError string

func (r refusedError) Error() string { return string(r) }
func (refusedError) Unwrap() error   { return ErrRefused }

// Refuse returns an error that wraps ErrRefused and has only the given text.
func Refuse(format string, args ...any) error { return refusedError(fmt.Sprintf(format, args...)) }

// CheckVote returns why the update does not take this vote, or nil if it does.
func (u *Update) CheckVote(by string, decision v1alpha1.Decision, now time.Time) error {
	status, voted := u.Status, slices.IndexFunc(u.Spec.Votes, func(v v1alpha1.Vote) bool { return v.By == by })
	// The record says that it has expired only once a daemon has seen it.
	expired := status.Reason == policy.ReasonAwaitingApproval && status.HeldUntil != nil && !now.Before(status.HeldUntil.Time)
	switch {
	case status.Phase != v1alpha1.PhasePending:
		return Refuse("update %s is %s (%s); only a Pending one takes votes", u.Name, status.Phase, status.Message)
	case decision == v1alpha1.DecisionApprove && u.AwaitsUpstream():
		return Refuse("update %s cannot be approved before it has passed upstream: %s", u.Name, status.Message)
	case expired:
		return Refuse("the request for update %s expired at %s", u.Name, status.HeldUntil.UTC().Format(time.RFC3339))
	case voted >= 0 && u.Spec.Votes[voted].Decision == v1alpha1.DecisionApprove && decision == v1alpha1.DecisionReject:
		return nil // Whoever has approved may still stop the update.
	case voted >= 0:
		return Refuse("%s has already voted on update %s (%s)", by, u.Name, u.Spec.Votes[voted].Decision)
	}
	return nil
}

// RollbackTarget returns the update that skeg rollback should undo: the last one whose image is
// failing, or else the last one delivered. It considers only updates with a change that selected accepts.
func (s *State) RollbackTarget(selected func(*Change) bool) (*Update, error) {
	if err := s.checkSynced(selected); err != nil {
		return nil, err
	}
	var newest, broken *Update
	for _, u := range s.Updates {
		if !u.Delivered() || !u.mayBeRolledBack() || !u.AnyChange(selected) {
			continue
		}
		if newest == nil || u.order() > newest.order() {
			newest = u
		}
		if s.isBroken(u) && s.CheckRollback(u) == nil && (broken == nil || u.order() > broken.order()) {
			broken = u
		}
	}
	if newest == nil {
		return nil, Refuse("nothing to roll back: no update by Skeg is on record")
	}
	// A second request must not undo a good update while the rollback of the broken one is still due.
	waiting := last(s.Updates, func(u *Update) bool { return u.AnyChange(selected) && s.isBroken(u) && s.AwaitsRollback(u) })
	if broken == nil && waiting != nil {
		return waiting, s.CheckRollback(waiting)
	}
	target := cmp.Or(broken, newest)
	return target, s.CheckRollback(target)
}

// checkSynced refuses a rollback while a selected change has been committed and has not arrived.
func (s *State) checkSynced(selected func(*Change) bool) error {
	if u := last(s.Updates, func(u *Update) bool { return u.AwaitsSync() && !u.IsRollback() && u.AnyChange(selected) }); u != nil {
		return Refuse("update %s is in Git as %s, and has yet to be synced; revert it there, or wait for the sync", u.Name, u.WriteBack)
	}
	return nil
}

func (u *Update) mayBeRolledBack() bool {
	return u.AnyChange(func(c *Change) bool { return !c.restoresGoodImage() })
}

// isBroken reports whether one of the update's images is in the template, and has failed or is failing.
func (s *State) isBroken(u *Update) bool {
	return u.AnyChange(func(c *Change) bool {
		if !c.InPlace {
			return false
		}
		failing := c.Health == Unverified && s.Image(c.Name).Failing
		return c.Health == Failed || failing
	})
}

// CheckRollback returns why the update cannot be rolled back, or nil if it can.
func (s *State) CheckRollback(u *Update) error {
	if err := s.checkSynced(func(c *Change) bool { return u.Change(c.Name) != nil }); err != nil {
		return err
	}
	undo := s.RollbackOf(u)
	inPlace := filter(u.Changes, func(c *Change) bool { return c.InPlace && !c.lostPolicy() })
	for _, c := range inPlace {
		if err := s.checkNoChoice(s.Image(c.Name)); err != nil {
			return err
		}
	}
	switch {
	case !u.mayBeRolledBack():
		return Refuse("update %s is itself a rollback; to go forward again, push a fix or use skeg retry", u.Name)
	case u.AnyChange(s.triedRollback) && len(filter(inPlace, s.triedRollback)) == len(inPlace):
		if !undo.Delivered() && undo.Failure() != nil {
			return Refuse("the rollback of update %s could not be written (%s); mend that, and name the version with --to", u.Name, undo.Status.Message)
		}
		return Refuse("update %s has had its rollback, %s; to go forward again, push a fix or use skeg retry", u.Name, undo.Name)
	case !s.tracksAnyOf(u):
		return Refuse("the image of update %s has no policy now, so the daemon leaves it alone; give it one, or set the image yourself", u.Name)
	case len(inPlace) == 0:
		return Refuse("nothing to roll back: someone else has changed the image since update %s", u.Name)
	case u.LastRequest().Action == v1alpha1.ActionRollback:
		return Refuse("%s has already asked to roll back update %s", u.LastRequest().By, u.Name)
	case !slices.ContainsFunc(inPlace, func(c *Change) bool { return c.differsFrom(s.Image(c.Name).skipFailed(c.LastGood)) }):
		return Refuse("nothing to return to: update %s knows no earlier good image", u.Name)
	}
	return nil
}

// CheckUnpin returns why the container should keep its pin, given what its bare tag serves. It is nil if it need not.
func (s *State) CheckUnpin(img *ImageState, served image.Digest, now time.Time) error {
	tag, moved := img.Spec.Tag, served != img.Spec.Digest
	block := img.BlockOf(Version{tag, served})
	hold, held := s.Settings.Gates.Hold(policy.Candidate{}, now)
	switch rolling := s.InStage(Converging); {
	case s.writeBackMethod() != "":
		return Refuse("with write-back the pin is in the workload's source, so remove it there")
	case block != nil && moved:
		return Refuse("tag %s points to %s, which update %s blocks", tag, served.Short(), block.Update.Name)
	case served == "":
		return Refuse("tag %s is not in the registry", tag)
	case s.Settings.Gates.Pins():
		return Refuse("without its pin, a moved tag could bypass after, approvals, min-age or verify")
	case held && moved:
		return Refuse("tag %s has moved to %s, and a gate holds that: %s", tag, served.Short(), hold.Message)
	case len(rolling) > 0:
		return Refuse("update %s is still rolling", rolling[0].Name)
	case !img.PullAlways && img.Rule.FollowsDigest():
		return Refuse("the imagePullPolicy of %s is not Always, so each node would run whichever build of %s it has", img.Name, tag)
	}
	return nil
}
