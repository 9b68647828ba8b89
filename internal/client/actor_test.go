package client

import (
	"errors"
	"maps"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

func everyChange(*update.Change) bool { return true }

func TestOnlyAnUpdateThatIsInPlaceAndHasAWayBackCanBeRolledBack(t *testing.T) {
	for name, c := range map[string]struct {
		edit    func(*fixture, *v1alpha1.ImageUpdate)
		refused bool
	}{
		"a success":  {func(*fixture, *v1alpha1.ImageUpdate) {}, false},
		"a rollback": {func(_ *fixture, u *v1alpha1.ImageUpdate) { u.Spec.RollbackOf = "earlier" }, true},
		"overridden": {func(_ *fixture, u *v1alpha1.ImageUpdate) { u.Status.Override = &v1alpha1.Override{} }, true},
		"asked already": {func(_ *fixture, u *v1alpha1.ImageUpdate) {
			u.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback}}
		}, true},
		"no way back": {func(_ *fixture, u *v1alpha1.ImageUpdate) { u.Spec.Containers[0].LastGood.Tag = "1.1" }, true},
		"no policy":   {func(s *fixture, _ *v1alpha1.ImageUpdate) { s.Settings.Rules = nil }, true},
	} {
		s := afterNewTag(running("minor", "1.1", "c"), "1.0", "1.1", v1alpha1.PhaseSucceeded)
		c.edit(&s, s.History[0])
		if _, err := s.workload().RollbackTarget(everyChange); errors.Is(err, update.ErrRefused) != c.refused {
			t.Errorf("%s: got %v, want refused to be %t", name, err, c.refused)
		}
	}
}

func TestRetryLeavesBlockedWhatAGoodUpdateHasPassed(t *testing.T) {
	s := afterNewTag(afterNewTag(running("minor", "1.3", "c"), "1.0", "1.1", v1alpha1.PhaseFailed), "1.0", "1.2", v1alpha1.PhaseSucceeded)
	if got := s.workload().RetryTargets(everyChange); len(got) != 1 || got[0].Name != "web-1" {
		t.Errorf("got %v, want the only failure", got)
	}
	s = afterNewTag(s, "1.2", "1.3", v1alpha1.PhaseFailed)
	if got := s.workload().RetryTargets(everyChange); len(got) != 1 || got[0].Name != "web-3" {
		t.Errorf("got %v, want only the recent failure", got)
	}
}

func TestPauseAndResumeLeaveNoOtherSpellingInForce(t *testing.T) {
	m := policy.Metadata{
		Annotations: map[string]string{"skeg.dev/Paused": "false", "example.com/paused": "true", "skeg.dev/policy": "minor"},
		Labels:      map[string]string{"keel.sh/paused": "true"},
	}
	pause := PauseMarks(m).Annotations
	if other, touched := pause["skeg.dev/Paused"]; len(pause) != 2 || !touched || other != nil || *pause["skeg.dev/paused"] != "true" {
		t.Errorf("pause gave %v", pause)
	}
	undone := policy.Metadata{
		Annotations: m.Annotations, Labels: map[string]string{PausedLabel: *PauseMarks(m).Labels[PausedLabel]},
		Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}},
	}
	if settings, err := policy.Parse(undone, policy.Defaults{}); err != nil || !settings.Gates.Paused() {
		t.Errorf("the pause did not survive the return of the earlier annotations (error: %v)", err)
	}
	resume := ResumeMarks(m)
	if !maps.Equal(resume.Annotations, map[string]*string{"skeg.dev/Paused": nil}) || !maps.Equal(resume.Labels, map[string]*string{"keel.sh/paused": nil}) {
		t.Errorf("resume gave %v", resume)
	}
}
