package update_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// movedTag returns a fixture whose pods run digest a of a tag that serves b now.
func movedTag(t *testing.T, ref, settings string) *fixture {
	f := newFixture(t, ref, "policy=digest "+settings)
	f.push(f.Containers[0].Spec.EffectiveTag(), "b")
	return f
}

func TestAMovedTagTakesTheFirstStrategyThatFits(t *testing.T) {
	noRoom := func(f *fixture) { f.Rollout.MaxUnavailable = 0 }
	for name, c := range map[string]struct {
		image, setting string
		change         func(*fixture)
		strategy       v1alpha1.Strategy
		written        string
	}{
		"room for an unavailable pod": {image: "app", strategy: "terminate", written: "app"},
		"no room":                     {image: "app:main", change: noRoom, strategy: "restart", written: "app:main"},
		"a cached tag":                {image: "app:main", change: func(f *fixture) { f.Containers[0].PullAlways = false }, strategy: "pin", written: "app:main@b"},
		"the user's pin":              {image: "app:main@a", setting: "strategy=terminate", strategy: "pin", written: "app:main@b"},
		"a gate":                      {image: "app", setting: "approvals=1", strategy: "pin", written: "app:latest@b"},
		"the user's choice":           {image: "app:main", setting: "strategy=restart", strategy: "restart", written: "app:main"},
		"pods that are being replaced": {image: "app:main", strategy: "terminate", written: "app:main", change: func(f *fixture) {
			noRoom(f)
			f.setImage("app:main")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			f := movedTag(t, c.image, c.setting)
			if c.change != nil {
				c.change(f)
			}
			if next := f.status().Next; next.Strategy != c.strategy || next.To.Image != expand(c.written) || next.LastGood.Digest != digest("a") {
				t.Errorf("got %s to %s from %s, want %s to %s from a", next.Strategy, next.To.Image, next.LastGood.Digest, c.strategy, c.written)
			}
		})
	}
}

func TestARevertCountsAfterSomeoneElseHasMovedOn(t *testing.T) {
	f := newFixture(t, "app:1.5.0", "policy=minor")
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", succeeded)
	if f.reconcile(); f.history[0].Status.Override == nil || f.history[0].Status.Override.Reverted {
		t.Fatalf("a higher tag gave %+v, want a change that is no revert", f.history[0].Status.Override)
	}
	f.setImage("app:1.0.0")
	if f.reconcile(); !f.history[0].Status.Override.Reverted {
		t.Error("a lower tag is no revert")
	}
}

func TestADigestAddedOnAdmissionIsNoChangeBySomeoneElse(t *testing.T) {
	f := delivering(t)
	f.setImage("app:1.1.0@b")
	f.reconcile()
	if u := f.fold().Updates[0]; u.Status.Override != nil || !u.InPlace() {
		t.Errorf("it has the override %+v, and InPlace is %t", u.Status.Override, u.InPlace())
	}
}

func TestReapplyIsOnceAnHourAndNeverAgainstAPerson(t *testing.T) {
	for name, c := range map[string]struct {
		byHand bool
		last   time.Duration
		want   bool
	}{
		"a stale manifest": {last: 61 * time.Minute, want: true},
		"twice in an hour": {last: 59 * time.Minute},
		"by hand":          {last: 61 * time.Minute, byHand: true},
	} {
		f := newFixture(t, "app:1.0.0", "policy=minor on-revert=reapply")
		earlier := v1alpha1.Override{Reverted: true, Reapply: true, At: metav1.NewTime(f.now.Add(-c.last))}
		f.addRecord("app:1.0.0@a", "app:1.1.0@b", succeeded, overridden(earlier))
		f.addRecord("app:1.0.0@a", "app:1.1.0@b", succeeded)
		f.Containers[0].Writer.ByHand = c.byHand
		if f.reconcile(); f.history[1].Status.Override.Reapply != c.want {
			t.Errorf("%s: reapply is %t", name, !c.want)
		}
	}
}

func TestWhichFailuresAreRolledBack(t *testing.T) {
	for name, c := range map[string]struct {
		from, setting  string
		reason         rollout.Reason
		recreate, want bool
	}{
		"stale nodes":               {from: "app:2@a", reason: rollout.ReasonStaleImage, want: true},
		"stale nodes, Recreate":     {from: "app:2@a", reason: rollout.ReasonStaleImage, recreate: true},
		"a moved tag":               {from: "app:2@a", want: true},
		"a moved tag, told to hold": {from: "app:2@a", setting: "on-failure=hold"},
		"a moved tag, while paused": {from: "app:2@a", setting: "paused=true"},
		"a new tag":                 {from: "app:1@a"},
		"a new tag, told to":        {from: "app:1@a", setting: "on-failure=rollback", want: true},
		"held by a budget":          {from: "app:2@a", reason: rollout.ReasonEvictionBlocked},
		"held by a budget, told to": {from: "app:2@a", reason: rollout.ReasonEvictionBlocked, setting: "on-failure=rollback", want: true},
	} {
		f := newFixture(t, "app:2", "policy=force "+c.setting)
		f.addRecord(c.from, "app:2@b", v1alpha1.PhaseTimedOut).Status.Reason = string(c.reason)
		f.Rollout.Recreate = c.recreate
		if state := f.fold(); state.AwaitsRollback(state.Updates[0]) != c.want {
			t.Errorf("%s: a rollback is due: %t", name, !c.want)
		}
	}
}

func TestARollbackUnderAGateNeedsAKnownDigest(t *testing.T) {
	for setting, want := range map[string]string{"approvals=1": "", "approvals=0": "1"} {
		f := newFixture(t, "app:2", "policy=major on-failure=rollback "+setting)
		f.addRecord("app:1@a", "app:2@b", failure).Spec.Containers[0].LastGood.Digest = ""
		if got := f.query().Restore.Tag; got != want {
			t.Errorf("%s: the rollback wants tag %q, want %q", setting, got, want)
		}
	}
}

func TestARollbackThatCouldNotBeWrittenIsNotTriedForEver(t *testing.T) {
	f := movedTag(t, "app:main", "")
	f.addRecord("app:main@a", "app:main@b", failure)
	f.addRecord("app:main@b", "app:main@a", v1alpha1.PhaseTimedOut, rollbackOf("1"), undelivered)
	if restore := f.query().Restore; restore.Tag != "" {
		t.Errorf("another rollback is due, to %+v", restore)
	}
}

func TestTheThirdMoveOfATagMustHoldSteady(t *testing.T) {
	for gap, want := range map[time.Duration]bool{time.Minute: true, 8 * time.Minute: false} {
		f := newFixture(t, "app:main", "policy=digest")
		f.addRecord("app:main@a", "app:main@b", succeeded)
		f.replacePods("b")
		f.wait(gap)
		if hold := f.status().Next.Hold; hold.Reason != "" {
			t.Fatalf("the way back is held: %+v", hold)
		}
		f.addRecord("app:main@b", "app:main@a", succeeded)
		f.replacePods("a")
		f.wait(gap)
		f.push("main", "b")
		if hold := f.status().Next.Hold; hold.Until.Equal(f.now.Add(15*time.Minute)) != want {
			t.Errorf("with %s between moves the hold is %+v", gap, hold)
		}
	}
}

func TestTheApprovalDeadlineCountsFromTheRequest(t *testing.T) {
	for name, c := range map[string]struct {
		votedAfter time.Duration
		want       v1alpha1.Phase
	}{"in time": {23 * time.Hour, rolling}, "late": {25 * time.Hour, v1alpha1.PhaseExpired}} {
		f := found(t)
		f.set("policy=minor approvals=1 paused=true")
		f.reconcile()
		f.wait(48 * time.Hour)
		f.set("policy=minor approvals=1")
		f.reconcile()

		// The daemon is down until after the deadline.
		f.wait(c.votedAfter)
		f.vote(f.history[0], v1alpha1.DecisionApprove)
		f.wait(26*time.Hour - c.votedAfter)

		if f.reconcile(); f.history[0].Status.Phase != c.want {
			t.Errorf("%s: the update is %s, want %s", name, f.history[0].Status.Phase, c.want)
		}
	}
}

func TestTheLastGoodImageBeforeAMovedTag(t *testing.T) {
	for name, c := range map[string]struct {
		from, to string
		record   past
		want     string
	}{
		"a failure that healed":        {"app:main@c", "app:main@a", was(failure, completedLate), "a"},
		"a success with a stale pod":   {"app:main@a", "app:main@b", was(succeeded), "b"},
		"an image that no pod has run": {"app:main@a", "app:main@c", was(v1alpha1.PhaseApplied), "a"},
	} {
		f := movedTag(t, "app:main", "")
		f.addRecord(c.from, c.to, c.record.phase, c.record.edits...)
		f.Pods[1].Containers[0].ImageID = digest(c.want)
		if got := f.status().Next.LastGood.Digest; got != digest(c.want) {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheReadyPodsStandInForNodesThatCannotBeRead(t *testing.T) {
	f := newFixture(t, "app:1", "policy=major")
	f.Pods[1].ReadySince, f.Pods[1].Containers[0].ImageID = time.Time{}, digest("b")
	if ready := f.query().Ready; len(ready) != 1 || ready[0].ImageID != digest("a") {
		t.Errorf("without nodes the query has %v, want the ready pod's image", ready)
	}
	if f.Platforms = []image.Platform{{OS: "linux", Architecture: "amd64"}}; f.query().Ready != nil {
		t.Errorf("with nodes the query has %v, want none", f.query().Ready)
	}
}

func TestOnlyAGoodImageThatKeepsExitingCleanlyShowsThatAWorkerExitsByDesign(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*fixture, *rollout.Container)
		want bool
	}{
		"a worker":              {func(*fixture, *rollout.Container) {}, true},
		"a pinned worker":       {func(_ *fixture, c *rollout.Container) { c.Image, c.ImageID = expand("app@a"), digest("d") }, true},
		"one exit":              {func(_ *fixture, c *rollout.Container) { c.Restarts = 1 }, false},
		"weeks ago":             {func(f *fixture, _ *rollout.Container) { f.wait(14 * 24 * time.Hour) }, false},
		"the new image's exits": {func(_ *fixture, c *rollout.Container) { c.ImageID = digest("b") }, false},
		"a bad image's exits": {func(f *fixture, _ *rollout.Container) {
			f.addRecord("app:main@c", "app:main@a", v1alpha1.PhaseSuperseded)
		}, false},
	} {
		f := movedTag(t, "app:main", "")
		container := &f.Pods[0].Containers[0]
		container.Restarts, container.LastRun = 2, &rollout.Run{Ended: f.now}
		c.edit(f, container)
		if records := f.plan().Records; update.ReadUpdate(records[len(records)-1]).ExitsByDesign() != c.want {
			t.Errorf("%s: exits by design is %t", name, !c.want)
		}
	}
}

func TestAnUpdateKeepsItsApprovalsOnlyIfNobodyHasStoppedItSinceItTimedOut(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*fixture)
		want bool
	}{
		"nobody has":           {func(*fixture) {}, true},
		"reverted":             {func(f *fixture) { f.history[0].Status.Override = &v1alpha1.Override{Reverted: true, Reapply: true} }, false},
		"rejected and retried": {func(f *fixture) { f.addRecord("app:main@a", "app:main@b", v1alpha1.PhaseRejected, retried) }, false},
	} {
		f := movedTag(t, "app:main", "approvals=1")
		timedOut := f.addRecord("app:main@a", "app:main@b", v1alpha1.PhaseTimedOut)
		timedOut.Status.Conditions = []metav1.Condition{{Type: "Resumable", Status: metav1.ConditionTrue}}
		f.vote(timedOut, v1alpha1.DecisionApprove)
		c.stop(f)
		if hold := f.status().Next.Hold; (hold.Reason == "") != c.want {
			t.Errorf("%s: the hold is %+v", name, hold)
		}
	}
}

func TestAPodThatNoRolloutWaitsForStartsNone(t *testing.T) {
	for kind, change := range map[rollout.Kind]func(*rollout.Pod){
		rollout.KindDaemonSet:   func(pod *rollout.Pod) { pod.Node = &rollout.Node{Name: "failed"} },
		rollout.KindStatefulSet: func(pod *rollout.Pod) { pod.Ordinal = 9 },
	} {
		f := movedTag(t, "app:main", "")
		f.Rollout.Kind, f.Pods = kind, f.Pods[:1]
		change(&f.Pods[0])
		f.addRecord("app:main@a", "app:main@b", succeeded)
		if next := f.status().Next; next != nil {
			t.Errorf("%s: it would deploy %s again", kind, next.To.Digest)
		}
	}
}

func TestAPendingUpdateOutlastsAMomentWithNoPods(t *testing.T) {
	f := movedTag(t, "app:main", "paused=true")
	f.reconcile()
	f.Pods = nil
	f.reconcile()
	if record := f.history[0]; len(f.history) != 1 || record.Status.Phase != pending || record.Spec.Containers[0].LastGood.Digest != digest("a") {
		t.Errorf("got %d records, of which the first is %+v", len(f.history), record)
	}
}

func TestAnUpdateThatHasBegunIsKeptWhenEveryPodHasPulledItsTagMeanwhile(t *testing.T) {
	f := movedTag(t, "app:main", "strategy=restart")
	f.reconcile()
	f.crashPods("b")
	f.reconcile()
	f.wait(time.Second)
	f.crashPods("b")
	f.reconcile()
	if phase := f.history[0].Status.Phase; phase != v1alpha1.PhaseFailed {
		t.Errorf("the update is %s: %s", phase, f.history[0].Status.Message)
	}
}

func TestACrashIsNotOutlivedBeforeTheKubeletsHaveReportedAfterAnOutage(t *testing.T) {
	f := converging(t)
	f.replacePods("b")
	container := &f.Pods[0].Containers[0]
	container.Restarts, container.RunningSince = 1, f.now.Add(20*time.Second)
	container.LastRun = &rollout.Run{Started: f.now, Ended: container.RunningSince, ExitCode: 1}
	f.wait(21 * time.Second)
	f.reconcile()
	f.wait(2 * time.Minute)
	f.facts.WatchedSince = f.now
	if f.reconcile(); f.history[0].Status.Phase != v1alpha1.PhaseRolling {
		t.Fatalf("just after the outage the update is %s", f.history[0].Status.Phase)
	}
	f.now = f.plan().RequeueAt
	if f.reconcile(); f.history[0].Status.Phase != v1alpha1.PhaseSucceeded {
		t.Errorf("at its requeue the update is %s", f.history[0].Status.Phase)
	}
}

func TestOnlyASuccessAfterTheFailureStopsItsRollback(t *testing.T) {
	for _, successAfter := range []time.Duration{-time.Minute, time.Minute} {
		f := newFixture(t, "app:1.1.0", "policy=minor on-failure=rollback")
		endedAt := func(at time.Time) edit {
			return func(u *v1alpha1.ImageUpdate) { u.Status.FinishedAt = new(metav1.NewTime(at)) }
		}
		f.addRecord("app:1.0.0@a", "app:1.1.0@b", failure, endedAt(f.now))
		f.addRecord("app:1.0.0@c", "app:1.1.0@d", succeeded, ofProxy, endedAt(f.now.Add(successAfter)))
		state := f.fold()
		if due := state.AwaitsRollback(state.Updates[0]); due != (successAfter < 0) {
			t.Errorf("with another container's success %s after the failure, a rollback is due: %t", successAfter, due)
		}
	}
}

func TestAFailedChangeThatWasReplacedDoesNotHealWithItsRecord(t *testing.T) {
	f := newFixture(t, "app:1.1.0", "policy=minor")
	f.served["1.1.0"] = image.Digest(digest("b"))
	f.addRecord("app:1.0.0@a", "app:1.1.0@b", failure, func(u *v1alpha1.ImageUpdate) {
		u.Spec.Containers = append(u.Spec.Containers, v1alpha1.ContainerUpdate{Name: "removed"})
		metav1.SetMetaDataAnnotation(&u.ObjectMeta, "skeg.dev/changes", `{"app":{"phase":"Superseded"}}`)
	})
	f.replacePods("b")
	f.reconcile()
	if changes := f.fold().Updates[0].Changes; changes[0].Health != update.Ready || !changes[1].RolloutFailed {
		t.Errorf("the running change is %s, and the replaced one has failed: %t", changes[0].Health, changes[1].RolloutFailed)
	}
}

// A crash after the first save would otherwise make the older update count as the later one.
func TestRestoredRecordsAreSavedInTheOrderOfTheirRollouts(t *testing.T) {
	f := newFixture(t, "app:1.2.0", "policy=minor")
	proxy, err := image.Parse("app:2.0.0")
	if err != nil {
		t.Fatal(err)
	}
	f.Containers = append(f.Containers, update.Container{Name: "proxy", Role: policy.RoleMain, Spec: proxy})
	f.Settings, f.Invalid = policy.Parse(policy.Metadata{
		Annotations: map[string]string{"skeg.dev/policy": "minor"},
		Containers:  []policy.Container{{Name: "app", Role: policy.RoleMain}, {Name: "proxy", Role: policy.RoleMain}},
	}, policy.Defaults{})
	for i := range f.Pods {
		f.Pods[i].Containers = append(f.Pods[i].Containers, rollout.Container{Name: "proxy", Image: "app:2.0.0", ImageID: digest("c"), Ready: true})
	}
	lostStatus := func(u *v1alpha1.ImageUpdate) { u.Status = v1alpha1.ImageUpdateStatus{} }
	f.addRecord("app:1.9.0@b", "app:2.0.0@c", "", lostStatus).Spec.Containers[0].Name = "proxy"
	f.addRecord("app:1.1.0@d", "app:1.2.0@a", "", lostStatus)
	f.now = f.now.Add(time.Minute)
	var saved []string
	for _, record := range f.plan().Records {
		saved = append(saved, fmt.Sprint(record.Name, ":", record.Status.Rollout.Order))
	}
	if got := strings.Join(saved, " "); got != "1:1 2:2" {
		t.Errorf("got the records and orders %s, want 1:1 2:2", got)
	}
}
