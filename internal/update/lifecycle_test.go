package update_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

// These functions each return a fixture whose only update, from 1.0.0 to 1.1.0, has reached one stage.

func found(t *testing.T) *fixture {
	f := newFixture(t, "app:1.0.0", "policy=minor")
	f.push("1.1.0", "b")
	return f
}

func gated(t *testing.T) *fixture {
	f := found(t)
	f.set("policy=minor approvals=1")
	f.reconcile()
	return f
}

func delivering(t *testing.T) *fixture {
	f := found(t)
	f.reconcile()
	f.answer(f.history[0].Name, update.Delivery{State: update.DeliverySent, RetryAt: f.now.Add(time.Minute)})
	return f
}

func converging(t *testing.T) *fixture {
	f := delivering(t)
	f.setImage("app:1.1.0")
	f.reconcile()
	return f
}

func failed(t *testing.T) *fixture {
	f := converging(t)
	f.crashPods("b")
	f.reconcile()
	return f
}

func applied(t *testing.T) *fixture {
	f := converging(t)
	f.Rollout.Replicas, f.Pods = 0, nil
	f.reconcile()
	return f
}

func (f *fixture) wait(d time.Duration) { f.now = f.now.Add(d) }

func (f *fixture) cancelDelivery() {
	f.reconcile()
	f.answer(f.history[0].Name, update.Delivery{State: update.DeliveryCancelled})
}

func (f *fixture) refuseDelivery() {
	f.answer(f.history[0].Name, update.Delivery{State: update.DeliveryFailed, Err: "denied", Refused: true, RetryAt: f.now.Add(time.Hour)})
}

type transition struct {
	name  string
	from  func(*testing.T) *fixture
	event func(*fixture)
	// want has the first update's stage, phase and reason, its change's health, its last notice, and then the actions.
	want string
}

func transitions() []transition {
	nothing := func(*fixture) {}
	return []transition{
		{"nothing holds it", found, nothing, "Delivering Rolling/Progressing Unverified Started [Deliver]"},
		{"a pause holds it", found, func(f *fixture) { f.set("policy=minor paused=true") }, "Gated Pending/Paused Unverified Waiting []"},
		{"no slot is free", found, func(f *fixture) { f.facts.MaxRollouts = 1 }, "Gated Pending/Queued Unverified Waiting []"},
		{"it needs no write", found, func(f *fixture) {
			f.set("policy=digest")
			f.push("1.0.0", "b")
		}, "Converging Rolling/Progressing Unverified Started [Evict]"},

		{"nothing happens", gated, nothing, "Gated Pending/AwaitingApproval Unverified Waiting []"},
		{"it is approved", gated, func(f *fixture) { f.vote(f.history[0], v1alpha1.DecisionApprove) }, "Delivering Rolling/Progressing Unverified Started [Deliver]"},
		{"it is rejected", gated, func(f *fixture) { f.vote(f.history[0], v1alpha1.DecisionReject) }, "Done Rejected/VotedDown Unverified Rejected []"},
		{"nobody votes", gated, func(f *fixture) { f.wait(25 * time.Hour) }, "Done Expired/ApprovalExpired Unverified Expired []"},
		{"a newer image comes", gated, func(f *fixture) { f.push("1.2.0", "c") }, "Done Superseded/NewerImage Unverified Superseded []"},
		{"its tag is withdrawn", gated, func(f *fixture) { f.best = "" }, "Done Superseded/NoLongerWanted Unverified Superseded []"},
		{"its policy is removed", gated, func(f *fixture) { f.Containers = nil }, "Done Superseded/Unmanaged Unverified Superseded []"},

		{"it is on its way", delivering, nothing, "Delivering Rolling/Progressing Unverified Started []"},
		{"it may have been lost", delivering, func(f *fixture) { f.wait(time.Minute) }, "Delivering Rolling/Progressing Unverified Started [Deliver]"},
		{"the daemon restarts", delivering, func(f *fixture) { f.facts = update.Facts{} }, "Delivering Rolling/Progressing Unverified Started [Deliver]"},
		{"the template shows it", delivering, func(f *fixture) { f.setImage("app:1.1.0") }, "Converging Rolling/OldPodsRemain Unverified Started []"},
		{"it arrives after the timeout", delivering, func(f *fixture) {
			f.wait(time.Hour)
			f.setImage("app:1.1.0")
		}, "Converging Rolling/OldPodsRemain Unverified Started []"},
		{"a gate closes", delivering, func(f *fixture) { f.set("policy=minor paused=true") }, "Delivering Rolling/Progressing Unverified Started [Cancel]"},
		{"a gate closes and it is cancelled", delivering, func(f *fixture) {
			f.set("policy=minor paused=true")
			f.cancelDelivery()
		}, "Gated Pending/Paused Unverified Waiting []"},
		{"it arrives although it was cancelled", delivering, func(f *fixture) {
			f.set("policy=minor paused=true")
			f.cancelDelivery()
			f.setImage("app:1.1.0")
		}, "Converging Rolling/Paused Unverified Started []"},
		{"a newer image comes", delivering, func(f *fixture) { f.push("1.2.0", "c") }, "Delivering Rolling/Progressing Unverified Started [Cancel]"},
		{"it is refused", delivering, (*fixture).refuseDelivery, "Delivering Rolling/PatchRefused Unverified Waiting []"},
		{"it is refused until the timeout", delivering, func(f *fixture) {
			f.refuseDelivery()
			f.reconcile()
			f.wait(11 * time.Minute)
		}, "Done TimedOut/PatchRefused Failed TimedOut []"},
		{"it is refused after a long time on its way", delivering, func(f *fixture) {
			f.wait(11 * time.Minute)
			f.refuseDelivery()
		}, "Delivering Rolling/PatchRefused Unverified Waiting []"},

		{"the pods are ready", converging, func(f *fixture) { f.replacePods("b") }, "Done Succeeded/PodsReady Ready Succeeded []"},
		{"the pods crash", converging, func(f *fixture) { f.crashPods("b") }, "Done Failed/ContainerCrashing Failed Failed []"},
		{"no pod is replaced", converging, func(f *fixture) { f.wait(11 * time.Minute) }, "Done TimedOut/OldPodsRemain Failed TimedOut []"},
		{"it is scaled to zero", converging, func(f *fixture) { f.Rollout.Replicas, f.Pods = 0, nil }, "Done Applied/NoPods Unverified Applied []"},
		{"the workload is deleted", converging, func(f *fixture) { f.Rollout.Gone = true }, "Done Failed/WorkloadDeleted Failed Failed []"},
		{"someone sets a newer image", converging, func(f *fixture) {
			f.push("1.2.0", "c")
			f.setImage("app:1.2.0")
		}, "Done Superseded/ChangedByOther Unverified Superseded []"},
		{"someone reverts it", converging, func(f *fixture) { f.setImage("app:1.0.0") }, "Done Superseded/Reverted Unverified Superseded []"},
		{"its policy is removed", converging, func(f *fixture) { f.Containers = nil }, "Done Superseded/Unmanaged Unverified Superseded []"},
		{"a newer image is on its way", converging, func(f *fixture) { f.push("1.2.0", "c") }, "Converging Rolling/OldPodsRemain Unverified Started [Deliver]"},
		{"a newer image arrives", converging, func(f *fixture) {
			f.push("1.2.0", "c")
			f.reconcile()
			f.setImage("app:1.2.0")
		}, "Done Superseded/NewerImage Unverified Superseded []"},

		{"a failure heals", failed, func(f *fixture) { f.replacePods("b") }, "Done Failed/ContainerCrashing Ready CompletedLate []"},
		{"a failure is to be rolled back", failed, func(f *fixture) { f.set("policy=minor on-failure=rollback") }, "Done Failed/ContainerCrashing Failed Failed [Deliver]"},
		{"its first pods are ready", applied, func(f *fixture) {
			f.Rollout.Replicas = 2
			f.replacePods("b")
		}, "Done Applied/NoPods Ready Applied []"},
		{"its first pods crash", applied, func(f *fixture) {
			f.Rollout.Replicas = 2
			f.crashPods("b")
		}, "Done Applied/NoPods Failed Failed []"},
	}
}

func TestEachTransitionOfAnUpdate(t *testing.T) {
	for _, c := range transitions() {
		t.Run(c.name, func(t *testing.T) {
			f := c.from(t)
			c.event(f)

			kinds := []update.ActionKind{}
			for _, action := range f.reconcile() {
				kinds = append(kinds, action.Kind)
			}

			u := f.fold().Updates[0]
			notice := u.Status.Notices[len(u.Status.Notices)-1]
			got := fmt.Sprintf("%s %s/%s %s %s %v", u.Stage, u.Status.Phase, u.Status.Reason, healthOf(u.Changes[0]), notice.Event, kinds)
			if got != c.want {
				t.Errorf("got  %s (%s)\nwant %s", got, u.Status.Message, c.want)
			}
			expectConditionsToFollowThePhase(t, u)
		})
	}
}

// healthOf calls a change Unverified if its container is not tracked, since no health is computed for it then.
func healthOf(c *update.Change) update.Health {
	if c.Health == "" {
		return update.Unverified
	}
	return c.Health
}

func expectConditionsToFollowThePhase(t *testing.T, u *update.Update) {
	t.Helper()
	phase := u.Status.Phase
	for condition, want := range map[string]bool{
		"Finished": u.Stage == update.Done, "Succeeded": phase == v1alpha1.PhaseSucceeded,
		"Failed": phase == v1alpha1.PhaseFailed || phase == v1alpha1.PhaseTimedOut,
	} {
		if got := meta.IsStatusConditionTrue(u.Status.Conditions, condition); got != want {
			t.Errorf("in phase %s the condition %s is %t", phase, condition, got)
		}
	}
	if finished := u.Status.FinishedAt != nil; finished != (u.Stage == update.Done) {
		t.Errorf("in phase %s finishedAt is %v", phase, u.Status.FinishedAt)
	}
}

func TestDecideChangesNeitherItsArgumentsNorItsMind(t *testing.T) {
	for _, c := range transitions() {
		f := c.from(t)
		c.event(f)
		var before update.History
		for _, record := range f.history {
			before = append(before, record.DeepCopy())
		}

		first, second := f.plan(), f.plan()

		if !reflect.DeepEqual(before, f.history) || !reflect.DeepEqual(first.Records, second.Records) {
			t.Errorf("%s: the history has changed, or two plans differ", c.name)
		}
	}
}

func TestACacheIsNotEnoughForAWriteAnEvictionOrAVerdict(t *testing.T) {
	for _, c := range transitions() {
		f := c.from(t)
		c.event(f)
		f.LiveRead = false

		plan := f.plan()

		acts := slices.ContainsFunc(plan.Actions, func(a update.Action) bool { return a.Kind != update.Cancel })
		judges := slices.ContainsFunc(plan.Records, func(record *v1alpha1.ImageUpdate) bool {
			return strings.Contains("Succeeded Failed Applied", string(record.Status.Phase)) && !f.Rollout.Gone
		})
		if (acts || judges) && !plan.Needs.LiveRead {
			t.Errorf("%s: the plan asks for no live read", c.name)
		}
	}
}

func TestNothingStartsOnAResultThatIsNoLongerFresh(t *testing.T) {
	f := found(t)
	f.facts.Scans = map[string]update.Scan{"app": f.scan()}
	f.wait(update.FreshFor)

	if plan := f.plan(); len(plan.Records)+len(plan.Actions) > 0 || plan.Needs.Scans["app"].IsZero() || plan.ResultsHandled {
		t.Errorf("got %+v, want a plan that only asks for a scan", plan)
	}
}
