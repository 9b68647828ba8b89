package follow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Status follows one workload to its verdict. An error means that there is none.
func Status(ctx context.Context, observer *observe.Observer, key kubernetes.Key, o Options) (Report, error) {
	t := &tracker{options: o}
	begunBy := time.Now().Add(min(beginPatience, cmp.Or(o.Timeout, beginPatience)))
	report, err := o.until(ctx, func(ctx context.Context, blind time.Time) (Report, error) {
		s, err := observer.Situation(ctx, key)
		switch gone := apierrors.IsNotFound(err); {
		case gone && t.first == nil:
			message := fmt.Sprintf("there is no %s %q in namespace %s", key.Kind, key.Name, key.Namespace)
			return Report{Result: NoMatch, Message: message, Workloads: []Standing{}}, nil
		case gone, err == nil && t.first != nil && s.UID != t.first.UID:
			s = t.deleted()
		case err != nil:
			return Report{}, err
		}
		t.blind = blind
		first := t.first == nil
		st := t.look(s)
		if first && atRest(st) && s.Settings.Managed() && s.Invalid == nil {
			t.due = askDue(ctx, observer, s, begunBy)
		}
		st = t.heedDue(s, st)
		return Report{Result: st.Result, Message: st.Message, Workloads: []Standing{st}}, nil
	})
	if err == nil {
		o.addEvidence(ctx, observer, report)
	}
	return report, err
}

// tracker judges one workload from look to look. It does no I/O.
type tracker struct {
	options  Options
	first    *kubernetes.Workload
	progress rollout.Progress
	blind    time.Time
	// followed names the record whose verdict is awaited.
	followed string
	// images are those of a rollout that is followed without a record.
	images []string
	due    due
}

func (t *tracker) heedDue(s plan.Situation, st Standing) Standing {
	st, holds := t.due.amend(s, st)
	if holds {
		t.images = nil // The change that is awaited supersedes nothing.
	} else {
		t.due = due{}
	}
	return st
}

func (t *tracker) deleted() plan.Situation {
	gone := *t.first
	gone.State.Gone = true
	return plan.Situation{Snapshot: kubernetes.Snapshot{Workload: &gone}, Now: time.Now()}
}

func (t *tracker) look(s plan.Situation) Standing {
	if t.first == nil {
		t.first, t.progress = s.Workload, begin(s.Now)
	}
	if s.State.Gone {
		return t.judge(s, nil)
	}
	if t.images != nil && !slices.Equal(t.images, imagesOf(s)) {
		return t.judge(s, nil).is(Superseded, reasonImageChanged, "the image was changed again before the rollout finished")
	}
	u := named(s.History, t.followed)
	if u == nil {
		if u = subject(s); u != nil && record.Open(u) {
			t.followed, t.images, t.progress = u.Name, nil, begin(s.Now)
		}
	}
	if u == nil {
		t.images = imagesOf(s)
		return t.judge(s, nil)
	}
	return t.lookAtRecord(s, u)
}

// subject returns the record that speaks for the workload, or nil if its pods say it all.
func subject(s plan.Situation) *v1alpha1.ImageUpdate {
	u := newest(s.History, func(u *v1alpha1.ImageUpdate) bool { return u.Status.Phase == v1alpha1.PhaseRolling })
	if u == nil {
		if pending := newest(s.History, record.Open); pending != nil {
			return cmp.Or(s.Ripe(), pending)
		}
		for _, c := range s.Tracked() {
			if reopened := s.History.Reopened(c.Name); reopened != nil && justAsked(s, reopened) {
				return reopened
			}
		}
		if u = s.History.Latest(); u == nil || u.Status.Override != nil || !s.Shows(u) {
			return nil
		}
	}
	// A rollback that went well does not make a success of the update that failed.
	if undone := named(s.History, u.Spec.RollbackOf); undone != nil && record.Failed(undone) && !record.Retried(undone) {
		return undone
	}
	if record.Good(u) && !waitsForPerson(u.Status.Reason) {
		return nil
	}
	return u
}

func (t *tracker) lookAtRecord(s plan.Situation, u *v1alpha1.ImageUpdate) Standing {
	st := t.judge(s, u)
	inPlace := u == s.History.Latest() && u.Status.Override == nil && s.Shows(u) && s.State.Generation >= u.Status.Rollout.Generation
	watched := u.Name == t.followed
	switch {
	case record.Open(u) && inPlace && (st.Result == Failed || st.Result == TimedOut):
		// By the caller's own limits, or because no daemon is there to say so.
		return st.by(u, st.Result).is(st.Result, st.Reason, st.Message)
	case record.Open(u):
		return st.open(s, u)
	case !watched && justAsked(s, u) && (record.Retried(u) || !record.Failed(u)):
		return st.is(Waiting, reasonRequested, "waiting for the daemon to act on the request of "+record.LastRequest(u).By)
	case record.Good(u) && waitsForPerson(u.Status.Reason) && st.Result != Live:
		return st.by(u, Held)
	case record.Good(u) && watched && u.Status.Phase == v1alpha1.PhaseApplied:
		return st.by(u, Applied)
	case record.Good(u) && watched:
		return st.by(u, Live)
	case record.Good(u), !watched && inPlace && !record.Asked(u, v1alpha1.ActionRollback) && (st.Result == Live || recovering(s, u)):
		return st
	}
	return st.ended(s, u)
}

// recovering reports whether pods made since a failure are doing better, as after a fix to the configuration.
func recovering(s plan.Situation, u *v1alpha1.ImageUpdate) bool {
	fresh := false
	for i := range s.Pods {
		if pod := &s.Pods[i]; pod.Live() && pod.Current && u.Status.FinishedAt != nil && pod.Created.After(u.Status.FinishedAt.Time) {
			if fresh = true; pod.Cause().Reason != "" {
				return false
			}
		}
	}
	return fresh
}

// judge asks the tracker about the record's target, or with no record about the present template.
func (t *tracker) judge(s plan.Situation, u *v1alpha1.ImageUpdate) Standing {
	goal := rollout.Goal{Timeout: s.Settings.Timeout, FailFast: s.Settings.FailFast}
	container := s.Containers[0].Name
	if u != nil {
		goal, container = s.Goal(u, nil), u.Spec.Containers[0].Name
	}
	goal.Timeout, goal.FailFast = cmp.Or(t.options.Timeout, goal.Timeout), goal.FailFast || t.options.FailFast
	goal.MaxRestarts, goal.WatchedSince = maxRestarts(s), t.blind
	progress := t.progress
	if u != nil && record.Open(u) && u.Status.Rollout != nil {
		// The daemon knows which pods are replacements, and what other digests the image goes by.
		progress = plan.ProgressOf(u)
		if goal.WatchedSince.Before(t.progress.Started) {
			goal.WatchedSince = t.progress.Started
		}
	}
	outcome := rollout.Judge(s.State, s.Pods, goal, progress, s.Now)
	if u == nil || !record.Open(u) {
		t.progress = outcome.Progress
	}
	return standingOf(s, container, outcome)
}

func imagesOf(s plan.Situation) []string {
	images := make([]string, len(s.Containers))
	for i, container := range s.Containers {
		images[i] = container.Image.String()
	}
	return images
}
