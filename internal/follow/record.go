package follow

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// daemonPatience is how long the daemon gets to act on a person's request.
const daemonPatience = 30 * time.Second

// begin returns an observer's progress. With no NewestPodAtStart, the restarts of every pod
// count. Started must be set, or each of a DaemonSet's nodes would pass for one that joined later.
func begin(now time.Time) rollout.Progress { return rollout.Progress{Started: now, LastProgress: now} }

func maxRestarts(s plan.Situation) int32 {
	if s.Settings.Managed() {
		return s.Settings.MaxRestarts
	}
	return policy.DefaultMaxRestarts
}

// open gives the standing of a record that has no verdict yet.
func (st Standing) open(s plan.Situation, u *v1alpha1.ImageUpdate) Standing {
	st = st.by(u, Waiting)
	if u.Status.Phase == v1alpha1.PhaseRolling {
		if waitsForPerson(u.Status.Reason) && (s.State.Paused || s.Settings.Gates.Paused() || s.Invalid != nil) {
			st.Result = Held
		}
		return st
	}
	// The gates are asked afresh, since the record lags behind a vote or a resume.
	switch hold, held := s.Hold(u, nil); {
	case s.Invalid != nil:
		return st.is(Held, string(plan.ReasonInvalidSettings), s.Invalid.Error())
	case len(record.Voters(u, v1alpha1.DecisionReject)) > 0:
		return st.is(Waiting, reasonRequested, "waiting for the daemon to act on a rejection")
	case u.Status.Reason == policy.ReasonAwaitingSignature, u.Status.Reason == plan.ReasonStrategyCannotWork:
		st.Result = Held
	case held:
		st = st.is(Held, hold.Reason, hold.Message)
		st.HeldUntil = hold.Until.UTC()
	case u.Status.Reason != plan.ReasonQueued:
		return st.is(Waiting, reasonRequested, "the gates are open; waiting for the daemon to begin")
	}
	return st
}

// ended gives the standing of a record whose image did not stay, and tells of its rollback.
func (st Standing) ended(s plan.Situation, u *v1alpha1.ImageUpdate) Standing {
	switch {
	case record.Failed(u):
		st = st.by(u, Result(u.Status.Phase))
	case record.Asked(u, v1alpha1.ActionRollback):
		st = st.by(u, Failed).is(Failed, ReasonRolledBack, survey.Fate(u))
	case u.Status.Phase == v1alpha1.PhaseRejected, u.Status.Phase == v1alpha1.PhaseExpired:
		return st.by(u, Failed)
	default:
		return st.by(u, Superseded)
	}
	if back := newest(s.History, func(b *v1alpha1.ImageUpdate) bool { return b.Spec.RollbackOf == u.Name }); back != nil {
		what := "; rolling back to "
		if record.Good(back) {
			what = "; rolled back to "
		} else if record.Failed(back) {
			what = "; could not roll back to "
		}
		st = st.is(st.Result, st.Reason, st.Message+what+back.Status.Summary.To)
	}
	return st
}

// justAsked reports whether the daemon may not have acted on the record's last request yet.
func justAsked(s plan.Situation, u *v1alpha1.ImageUpdate) bool {
	at := record.LastRequest(u).At
	return s.Now.Sub(at.Time).Abs() < daemonPatience
}

func newest(history record.History, test func(*v1alpha1.ImageUpdate) bool) *v1alpha1.ImageUpdate {
	for _, u := range slices.Backward(history) {
		if test(u) {
			return u
		}
	}
	return nil
}

func named(history record.History, name string) *v1alpha1.ImageUpdate {
	return newest(history, func(u *v1alpha1.ImageUpdate) bool { return u.Name == name })
}
