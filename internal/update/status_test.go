package update_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

func TestTheStatusInEachStage(t *testing.T) {
	nothing := func(*fixture) {}
	registryFails := func(f *fixture) { f.facts.Scans = map[string]update.Scan{"app": {Err: errors.New("401\n\x1b[2J")}} }
	// Each want has the state, the reason, the version that serves and the one that is next.
	for _, c := range []transition{
		{"nothing is newer", found, func(f *fixture) { f.best = "" }, "Current/ 1.0.0 "},
		{"nothing is known", found, registryFails, "Unknown/RegistryUnavailable 1.0.0 "},
		{"a setting is invalid", found, func(f *fixture) { f.set("policy=mi\x1b[2Jnor") }, "Invalid/InvalidSettings  "},
		{"the pods crash with no update", found, func(f *fixture) { f.crashPods("a") }, "NotReady/ContainerCrashing  1.1.0"},
		{"an update is due", found, nothing, "Available/ 1.0.0 1.1.0"},
		{"a gate holds it", gated, nothing, "Held/AwaitingApproval 1.0.0 1.1.0"},
		{"a gate holds it and the registry fails", gated, registryFails, "Held/AwaitingApproval 1.0.0 1.1.0"},
		{"it has just been approved", gated, func(f *fixture) { f.vote(f.history[0], v1alpha1.DecisionApprove) }, "Available/ 1.0.0 1.1.0"},
		{"it was rejected", gated, func(f *fixture) {
			f.vote(f.history[0], v1alpha1.DecisionReject)
			f.reconcile()
		}, "Blocked/VotedDown 1.0.0 1.1.0"},
		{"it is on its way", delivering, nothing, "Rolling/Progressing 1.0.0 1.1.0"},
		{"its pods are being replaced", converging, nothing, "Rolling/OldPodsRemain 1.0.0 1.1.0"},
		{"it succeeded", converging, func(f *fixture) {
			f.replacePods("b")
			f.reconcile()
		}, "Current/ 1.1.0 "},
		{"it failed beside old pods", converging, func(f *fixture) {
			old := f.Pods
			f.crashPods("b")
			f.Pods = append(f.Pods[:1], old...)
			f.reconcile()
		}, "Failed/ContainerCrashing 1.0.0 1.1.0"},
		{"someone wants it rolled back", applied, func(f *fixture) { requested(v1alpha1.ActionRollback)(f.history[0]) }, "Blocked/RolledBack 1.1.0 1.1.0"},
		{"it was rolled back", failed, func(f *fixture) {
			f.set("policy=minor on-failure=rollback")
			f.reconcile()
			f.setImage("app:1.0.0")
			f.replacePods("a")
			f.reconcile()
		}, "RolledBack/ContainerCrashing 1.0.0 1.1.0"},
	} {
		f := c.from(t)
		c.event(f)

		status := f.status()

		if got := fmt.Sprintf("%s/%s %s %s", status.State, status.Reason, status.Running, status.Available); got != c.want {
			t.Errorf("%s: got %q (%s), want %q", c.name, got, status.Why, c.want)
		}
		if strings.ContainsAny(status.Why, "\n\x1b") || f.facts.Scans != nil && !strings.Contains(status.Why, "401") {
			t.Errorf("%s: the cause is %q", c.name, status.Why)
		}
	}
}

func TestACurrentImageHasAReasonOnlyIfNoMoveIsKnownToBeSafe(t *testing.T) {
	for unclear, want := range map[bool]string{true: "UnclearTag", false: ""} {
		f := newFixture(t, "app:1.0.0", "policy=minor")
		scan := f.scan()
		scan.Result.Reason, scan.Result.Unclear = "the cause", unclear
		f.facts.Scans = map[string]update.Scan{"app": scan}
		if status := f.status(); status.State != update.StateCurrent || status.Reason != want || status.Why != "the cause" {
			t.Errorf("got %+v, want the reason %q", status, want)
		}
	}
}

func TestTroubleSortsFirst(t *testing.T) {
	all := []*update.ImageStatus{
		{Name: "a", State: update.StateCurrent},
		{Name: "b", State: update.StateHeld},
		{Name: "d", State: update.StateFailed},
		{Name: "c", State: update.StateFailed},
	}
	slices.SortFunc(all, update.CompareStatus)
	if got := all[0].Name + all[1].Name + all[2].Name + all[3].Name; got != "cdba" {
		t.Errorf("got the order %s, want cdba", got)
	}
}

func TestAMissingPinShowsUntilTheRegistryHasConfirmedThatItIsBack(t *testing.T) {
	f := newFixture(t, "app:1.1.0@b", "policy=minor")
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", succeeded)
	for _, c := range []struct {
		checked, missing bool
		want             update.StatusState
	}{{true, true, update.StateUnpullable}, {false, false, update.StateUnpullable}, {true, false, update.StateCurrent}} {
		scan := f.scan()
		scan.Result.PinChecked, scan.Result.PinMissing = c.checked, c.missing
		f.facts.Scans = map[string]update.Scan{"app": scan}
		if f.reconcile(); f.status().State != c.want {
			t.Errorf("%+v: the state is %s", c, f.status().State)
		}
	}
}

func TestAnImageThatTheDaemonHasNotFoundHasNoDeadlineForItsApproval(t *testing.T) {
	f := newFixture(t, "app:1.0.0", "policy=minor approvals=1")
	f.push("1.1.0", "b")
	if st := f.status(); st.State != update.StateHeld || !st.HeldUntil.IsZero() || !strings.Contains(st.Why, "skeg check") {
		t.Errorf("got %s until %s: %s", st.State, st.HeldUntil, st.Why)
	}
}

func TestAStuckPodOfAPersonsRolloutIsShownWhileTheOldPodsServe(t *testing.T) {
	for name, c := range map[string]struct {
		newPod func(*fixture)
		want   update.StatusState
	}{
		"it is starting":    {func(f *fixture) { f.replacePods("b"); f.hang(0) }, update.StateCurrent},
		"it crashes":        {func(f *fixture) { f.crashPods("b") }, update.StateNotReady},
		"it is never ready": {func(f *fixture) { f.replacePods("b"); f.hang(0); f.wait(time.Hour) }, update.StateNotReady},
	} {
		f := newFixture(t, "app:1.0.0", "policy=patch")
		old := f.Pods
		old[0].Current, old[1].Current = false, false
		f.setImage("app:2.0.0")
		c.newPod(f)
		f.Pods = append(old, f.Pods[0])

		if st := f.status(); st.State != c.want || c.want == update.StateNotReady && !strings.Contains(st.Why, "web-b0") {
			t.Errorf("%s: got %s (%s), want %s", name, st.State, st.Why, c.want)
		}
	}
}
