package client

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

func update(sequence int64, from, to string, phase v1alpha1.Phase) *v1alpha1.ImageUpdate {
	u := &v1alpha1.ImageUpdate{}
	u.Name, u.Spec.Sequence, u.Status.Phase = to, sequence, phase
	u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", LastGood: v1alpha1.Image{Tag: from}, To: v1alpha1.Image{Tag: to}}}
	return u
}

func TestOnlyAnUpdateThatStandsAndHasAWayBackCanBeRolledBack(t *testing.T) {
	if err := MayRollBack(update(1, "1.0", "1.1", v1alpha1.PhaseSucceeded)); err != nil {
		t.Fatal(err)
	}
	for name, edit := range map[string]func(*v1alpha1.ImageUpdate){
		"a rollback":    func(u *v1alpha1.ImageUpdate) { u.Spec.RollbackOf, u.Spec.Trigger = "earlier", v1alpha1.TriggerRollback },
		"overridden":    func(u *v1alpha1.ImageUpdate) { u.Status.Override = &v1alpha1.Override{} },
		"asked already": func(u *v1alpha1.ImageUpdate) { u.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback}} },
		"no way back":   func(u *v1alpha1.ImageUpdate) { u.Spec.Containers[0].LastGood.Tag = "1.1" },
	} {
		u := update(1, "1.0", "1.1", v1alpha1.PhaseSucceeded)
		edit(u)
		if err := MayRollBack(u); !errors.Is(err, ErrRefused) {
			t.Errorf("%s: got %v, want a refusal", name, err)
		}
	}
}

func TestARequestAboutAnImageWithNoPolicyIsRefused(t *testing.T) {
	u := update(1, "1.0", "1.1", v1alpha1.PhaseSucceeded)
	for container, refused := range map[string]bool{"app": false, "proxy": true} {
		w := &kubernetes.Workload{Settings: policy.Settings{Rules: []policy.Rule{{Container: container}}}}
		if err := WouldHeed(w, u); errors.Is(err, ErrRefused) != refused {
			t.Errorf("with a policy for %s alone: got %v", container, err)
		}
	}
}

func TestRetryLeavesBlockedWhatAGoodUpdateHasPassed(t *testing.T) {
	old, good, recent := update(1, "1.0", "1.1", v1alpha1.PhaseFailed), update(2, "1.0", "1.2", v1alpha1.PhaseSucceeded), update(3, "1.2", "1.3", v1alpha1.PhaseFailed)
	if got := Retriable(record.History{old, good, recent}); !slices.Equal(got, record.History{recent}) {
		t.Errorf("got %v, want the recent failure alone", got)
	}
	if got := Retriable(record.History{old, good}); !slices.Equal(got, record.History{old}) {
		t.Errorf("got %v, want the only failure", got)
	}
}

func TestPauseAndResumeLeaveNoOtherSpellingInForce(t *testing.T) {
	m := policy.Metadata{
		Annotations: map[string]string{"skeg.dev/Paused": "false", "example.com/paused": "true", "skeg.dev/policy": "minor"},
		Labels:      map[string]string{"keel.sh/paused": "true"},
	}
	pause := Pause(m).Annotations
	if other, touched := pause["skeg.dev/Paused"]; len(pause) != 2 || !touched || other != nil || *pause["skeg.dev/paused"] != "true" {
		t.Errorf("pause gave %v", pause)
	}
	undone := policy.Metadata{
		Annotations: m.Annotations, Labels: map[string]string{PausedLabel: *Pause(m).Labels[PausedLabel]},
		Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}},
	}
	if settings, err := policy.Parse(undone, policy.Defaults{}); err != nil || !settings.Gates.Paused() {
		t.Errorf("the pause did not survive the return of the earlier annotations (error: %v)", err)
	}
	resume := Resume(m)
	if !maps.Equal(resume.Annotations, map[string]*string{"skeg.dev/Paused": nil}) || !maps.Equal(resume.Labels, map[string]*string{"keel.sh/paused": nil}) {
		t.Errorf("resume gave %v", resume)
	}
}
