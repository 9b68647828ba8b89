package update_test

import (
	"slices"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
)

// untrackedMidRollout returns a workload whose only pods are new and unready, and that has just got its policy back.
func untrackedMidRollout(t *testing.T) *fixture {
	t.Helper()
	f := converging(t)
	f.set("policy=minor timeout=1m on-failure=rollback")
	f.replacePods("b")
	f.hang(0, 1)
	tracked := f.Containers
	f.Containers = nil
	f.reconcile()
	f.Containers = tracked
	return f
}

func TestARolloutThatLostItsPolicyTimesOutOnceThatIsBack(t *testing.T) {
	f := untrackedMidRollout(t)
	if plan := f.plan(); plan.RequeueAt.IsZero() || f.fold().Images[0].Current.RolloutFailed {
		t.Fatalf("before the deadline, the next decision is at %v and the change is %+v", plan.RequeueAt, f.fold().Images[0].Current)
	}

	f.wait(61 * time.Second)
	f.reconcile()

	c := f.fold().Updates[0].Changes[0]
	isOutage := func(n v1alpha1.Notice) bool { return n.Reason == "WorkloadDown" }
	if c.Phase != v1alpha1.PhaseTimedOut || !c.Blocked || !slices.ContainsFunc(c.Update.Status.Notices, isOutage) {
		t.Errorf("the change is %s, blocked is %t, and the notices are %+v", c.Phase, c.Blocked, c.Update.Status.Notices)
	}
	if f.fold().RollbackOf(c.Update) == nil {
		t.Error("no rollback has begun")
	}
}

func TestPodsThatTurnUnreadyLongAfterAnUntrackedRolloutDoNotFailIt(t *testing.T) {
	f := untrackedMidRollout(t)
	f.wait(24 * time.Hour)
	f.hang(0, 1)
	f.wait(time.Hour)

	f.reconcile()

	if c := f.fold().Updates[0].Changes[0]; c.RolloutFailed || len(f.history) != 1 {
		t.Errorf("the change is %s, and there are %d records", c.Phase, len(f.history))
	}
}
