package client

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

func TestStatusTakesNoOldOrBrokenPodForSuccess(t *testing.T) {
	old := func() fixture { return running("digest", "main", "a") }
	for name, c := range map[string]struct {
		s    fixture
		want Result
	}{
		"at rest":                  {old(), Live},
		"a moved tag is rolling":   {after(old(), "b", v1alpha1.PhaseRolling, rollout.ReasonProgressing), Waiting},
		"a moved tag failed":       {after(old(), "b", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), Failed},
		"a moved tag timed out":    {after(old(), "b", v1alpha1.PhaseTimedOut, rollout.ReasonStaleImage), TimedOut},
		"pods wait for deletion":   {after(old(), "b", v1alpha1.PhaseApplied, rollout.ReasonOnDelete), Held},
		"a failure has healed":     {after(old(), "a", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), Live},
		"there is nothing to show": {with(old(), func(s *fixture) { s.State.Replicas, s.Pods = 0, nil }), Applied},
		"a DaemonSet's pod has long been crashing": {with(old(), func(s *fixture) {
			s.State.Kind, s.Pods[0].ReadySince = rollout.KindDaemonSet, time.Time{}
			s.Pods[0].Node = &rollout.Node{Name: "n", Ready: true, Created: s.Now.Add(-24 * time.Hour)}
			s.Pods[0].Containers[0].Trouble, s.Pods[0].Containers[0].Restarts = &rollout.Trouble{Exited: true, ExitCode: 1}, 9
		}), Failed},
	} {
		if got := new(tracker).report(c.s.workload()); got.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestAnOutageThatOutlastsTheTimeoutGivesNoVerdict(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		outage, start := errors.New("connection refused"), time.Now()
		o := FollowOptions{Timeout: time.Hour, OnProgress: func(Report) {}, OnError: func(error) {}}
		_, err := o.follow(t.Context(), func(context.Context, time.Time) (Report, error) {
			if time.Since(start) == 0 {
				return Report{Result: Waiting}, nil
			}
			return Report{}, outage
		})
		if !errors.Is(err, outage) || time.Since(start) != time.Hour {
			t.Errorf("got %v after %s, want the outage's error after an hour", err, time.Since(start))
		}
	})
}

func TestStatusGivesTheDaemonTimeToBeginWhatIsDue(t *testing.T) {
	s := running("digest", "main", "a")
	later := with(s, func(s *fixture) { s.Now = s.Now.Add(time.Minute) })
	for name, c := range map[string]struct {
		moved bool
		s     fixture
		want  Result
	}{
		"at first":               {false, s, Waiting},
		"a new tag, not begun":   {false, later, Live},
		"a moved tag, not begun": {true, later, Held},
		"a moved tag, done":      {true, after(later, "a", v1alpha1.PhaseSucceeded, ""), Live},
	} {
		tr := &tracker{due: dueUpdate{note: "due", tagMoved: c.moved, startBy: s.Now.Add(startTimeout)}}
		if got := tr.applyDue(c.s.workload(), tr.report(c.s.workload())); got.Result != c.want {
			t.Errorf("%s: got %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
	}
}

func TestStatusCountsTheOldPodsThatStillServe(t *testing.T) {
	s := afterNewTag(running("minor", "1.3.0", "a"), "1.2.0", "1.3.0", v1alpha1.PhaseFailed)
	s.Pods[0].Current, s.Pods[0].Containers[0].Image = false, "web:1.2.0"

	if got := new(tracker).report(s.workload()); got.Result != Failed || got.OldServing != 1 || got.Ready != 0 {
		t.Errorf("got %+v, want a failure with one old pod serving", got)
	}
}

// rollbackSteps returns a failed update just after a request to roll it back, during its rollback, and after that.
func rollbackSteps() (requested, rolling, done fixture) {
	request := func(s fixture) fixture {
		s = afterNewTag(s, "1.0.0", "1.1.0", v1alpha1.PhaseFailed)
		s.History[0].Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "ops", At: metav1.NewTime(s.Now)}}
		return s
	}
	rollback := func(phase v1alpha1.Phase) fixture {
		s := afterNewTag(request(running("minor", "1.0.0", "c")), "1.1.0", "1.0.0", phase)
		s.History[1].Spec.RollbackOf = s.History[0].Name
		return s
	}
	return request(running("minor", "1.1.0", "b")), rollback(v1alpha1.PhaseRolling), rollback(v1alpha1.PhaseSucceeded)
}

func TestStatusFollowsARollbackThatHasJustBeenRequested(t *testing.T) {
	requested, rolling, done := rollbackSteps()
	for name, polls := range map[string][]fixture{
		"it sees every step":      {requested, rolling, done},
		"it misses the rollout":   {requested, done},
		"it starts in the middle": {rolling, done},
		"it starts at the end":    {done},
	} {
		tr := new(tracker)
		for i, s := range polls {
			want := Waiting
			if i == len(polls)-1 {
				want = Live
			}
			if got := tr.report(s.workload()); got.Result != want {
				t.Errorf("%s, poll %d: got %s (%s), want %s", name, i+1, got.Result, got.Message, want)
			}
		}
	}
}

func TestStatusGivesTheFailureIfARequestedRollbackDoesNotStart(t *testing.T) {
	ignored, _, _ := rollbackSteps()
	ignored.Now = ignored.Now.Add(requestTimeout)
	if got := new(tracker).report(ignored.workload()); got.Result != Failed {
		t.Errorf("with no daemon: got %s (%s), want Failed", got.Result, got.Message)
	}
	delayed, _, _ := rollbackSteps()
	delayed.History[0].Status.Conditions = []metav1.Condition{{Type: "RollbackDelayed", Message: "it waits for the registry"}}
	if got := new(tracker).report(delayed.workload()); got.Result != Failed || !strings.Contains(got.Message, "waits for the registry") {
		t.Errorf("with a delay: got %s (%s), want Failed and the delay", got.Result, got.Message)
	}
}
