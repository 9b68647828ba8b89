package update_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// soaking returns a fixture whose update from 1.0.0 to 1.1.0 has just succeeded, with this many pods.
func soaking(t *testing.T, replicas int32, settings string) *fixture {
	t.Helper()
	f := found(t)
	f.set("policy=minor " + settings)
	f.deploy("app:1.1.0", "b", replicas)
	return f
}

// deploy carries out the update that is due, which must be to this image, up to its success.
func (f *fixture) deploy(ref, letter string, replicas int32) {
	f.t.Helper()
	actions := f.reconcile()
	if len(actions) != 1 || actions[0].Kind != update.Deliver {
		f.t.Fatalf("got the actions %+v, want one delivery", actions)
	}
	f.answer(actions[0].Update, update.Delivery{State: update.DeliverySent, RetryAt: f.now.Add(time.Minute)})
	f.setImage(ref)
	f.reconcile()
	f.Pods, f.Rollout.Replicas = nil, replicas
	f.wait(2 * time.Second)
	for range replicas {
		f.addPod(letter)
	}
	f.wait(time.Second)
	if f.reconcile(); f.history.Get(actions[0].Update).Status.Phase != v1alpha1.PhaseSucceeded {
		f.t.Fatalf("the update to %s is %+v", ref, f.history.Get(actions[0].Update).Status)
	}
}

// addPod adds a pod from the template that has just become ready, and returns its index.
func (f *fixture) addPod(letter string) int {
	name := fmt.Sprint("web-", f.now.Unix(), "-", len(f.Pods))
	f.Pods = append(f.Pods, rollout.Pod{
		Name: name, UID: name, Revision: letter, Current: true, Probed: true, Created: f.now, ReadySince: f.now,
		Containers: []rollout.Container{{Name: "app", Image: f.Containers[0].Spec.String(), ImageID: digest(letter), Ready: true, RunningSince: f.now}},
	})
	return len(f.Pods) - 1
}

// exit lets these pods run for a while, ends their containers with this code, and makes them ready again.
func (f *fixture) exit(after time.Duration, code int32, pods ...int) {
	f.wait(after)
	for _, i := range pods {
		container := &f.Pods[i].Containers[0]
		container.LastRun = &rollout.Run{Started: container.RunningSince, Ended: f.now, ExitCode: code}
		container.Restarts, container.RunningSince, f.Pods[i].ReadySince = container.Restarts+1, f.now, f.now
	}
}

// hang makes these pods fail their probes from now on.
func (f *fixture) hang(pods ...int) {
	f.wait(20 * time.Second)
	for _, i := range pods {
		f.Pods[i].ReadySince, f.Pods[i].UnreadySince, f.Pods[i].Containers[0].Ready = time.Time{}, f.now, false
	}
}

// stableAfter lets time pass in small steps, and returns the status and the reason of the first record's condition Stable.
func (f *fixture) stableAfter(d time.Duration) string {
	f.reconcile()
	for end := f.now.Add(d); f.now.Before(end); f.reconcile() {
		f.wait(5 * time.Second)
	}
	condition := f.fold().Updates[0].StableCondition()
	return string(condition.Status) + " " + condition.Reason
}

const (
	stayedUp     = "True StayedUp"
	stillSoaking = "Unknown Soaking"
	crashed      = "False ContainerCrashing"
)

func TestWhatIsARegression(t *testing.T) {
	const run = 30 * time.Second
	repeat := func(times int, code int32, pods ...int) func(*fixture) {
		return func(f *fixture) {
			for range times {
				f.exit(run, code, pods...)
			}
		}
	}
	for name, c := range map[string]struct {
		replicas int32
		event    func(*fixture)
		want     string
	}{
		"nothing":                         {3, func(*fixture) {}, stayedUp},
		"the only pod crashes":            {1, repeat(1, 1, 0), crashed},
		"most pods crash once":            {3, repeat(1, 1, 0, 2), crashed},
		"half of the pods crash once":     {4, repeat(1, 1, 0, 2), stayedUp},
		"one of two pods crashes once":    {2, repeat(1, 137, 1), stayedUp},
		"one pod crashes three times":     {5, repeat(3, 1, 0), stayedUp},
		"one pod crashes four times":      {5, repeat(4, 1, 0), crashed},
		"all exit once with code 0":       {2, repeat(1, 0, 0, 1), stayedUp},
		"all exit twice with code 0":      {2, repeat(2, 0, 0, 1), crashed},
		"most pods stay unready":          {3, func(f *fixture) { f.hang(0, 1) }, "False PodNotReady"},
		"one pod of three stays unready":  {3, func(f *fixture) { f.hang(0) }, stayedUp},
		"one pod is lost":                 {3, func(f *fixture) { f.Pods = f.Pods[1:] }, stayedUp},
		"scaling up":                      {1, func(f *fixture) { f.Rollout.Replicas = 2; f.addPod("b") }, stayedUp},
		"scaling down to one that failed": {3, func(f *fixture) { f.exit(run, 1, 0); f.Pods, f.Rollout.Replicas = f.Pods[:1], 1 }, stayedUp},
		"the node reboots": {1, func(f *fixture) {
			f.exit(run, 255, 0)
			f.Pods[0].Containers[0].LastRun.Interrupted = true
		}, stayedUp},
		"the node fails": {2, func(f *fixture) {
			f.hang(0, 1)
			f.Pods[0].Node, f.Pods[1].Node = &rollout.Node{}, &rollout.Node{}
		}, stillSoaking},
		"a drain": {1, func(f *fixture) {
			f.exit(run, 143, 0)
			f.Pods[0].Disruption = "evicted"
			f.reconcile()
			f.addPod("b")
			f.Pods = f.Pods[1:]
		}, stayedUp},
		"a replacement pod fails to start at first": {1, func(f *fixture) {
			f.Pods = nil
			f.addPod("b")
			f.exit(time.Second, 1, 0)
			f.exit(time.Second, 1, 0)
		}, stayedUp},
		"a replacement pod keeps dying": {1, func(f *fixture) {
			f.Pods = nil
			f.addPod("b")
			repeat(2, 1, 0)(f)
		}, crashed},
		"a sidecar with no policy crashes": {1, func(f *fixture) {
			f.wait(run)
			sidecar := rollout.Container{Name: "proxy", Restarts: 9, LastRun: &rollout.Run{Started: f.now, Ended: f.now, ExitCode: 1}}
			f.Pods[0].Containers = append(f.Pods[0].Containers, sidecar)
		}, stayedUp},
		"someone breaks the configuration": {1, func(f *fixture) {
			f.Pods[0].Current = false
			pod := f.addPod("b")
			f.Pods[pod].Revision = "edited"
			repeat(6, 1, pod)(f)
			f.hang(pod)
		}, stillSoaking},
	} {
		t.Run(name, func(t *testing.T) {
			f := soaking(t, c.replicas, "")
			c.event(f)
			if got := f.stableAfter(11 * time.Minute); got != c.want || f.history[0].Status.Phase != v1alpha1.PhaseSucceeded {
				t.Errorf("got %s and phase %s, want %s and Succeeded", got, f.history[0].Status.Phase, c.want)
			}
		})
	}
}

func TestAQuietSoakCostsOneWriteAndOneTimer(t *testing.T) {
	f := soaking(t, 2, "")
	end := f.now.Add(10 * time.Minute)
	f.wait(time.Minute)
	if plan := f.plan(); len(plan.Records) > 0 || plan.HoldsSlot || !plan.RequeueAt.Equal(end) {
		t.Errorf("it saves %d records, holds a slot: %t, and wakes at %s, want at %s", len(plan.Records), plan.HoldsSlot, plan.RequeueAt, end)
	}
	f.now = end
	if plan := f.plan(); len(plan.Records) != 1 || f.stableAfter(0) != stayedUp {
		t.Errorf("at its end it saves %d records, and is %s", len(plan.Records), f.stableAfter(0))
	}
}

func TestASoakOfZeroEndsWithTheSuccess(t *testing.T) {
	f := soaking(t, 1, "soak=0")
	f.exit(30*time.Second, 1, 0)
	if got := f.stableAfter(time.Minute); got != "True NoSoak" {
		t.Errorf("got %s", got)
	}
}

func TestTheSoakCountsOnlyTimeInWhichPodsRan(t *testing.T) {
	f := soaking(t, 1, "")
	f.facts.Local = f.plan().Local
	f.wait(4 * time.Minute)
	f.Pods, f.Rollout.Replicas = nil, 0
	if got := f.stableAfter(time.Hour); got != stillSoaking {
		t.Fatalf("after an hour with no pods it is %s", got)
	}
	f.Rollout.Replicas = 1
	f.addPod("b")
	if early, late := f.stableAfter(5*time.Minute+55*time.Second), f.stableAfter(5*time.Second); early != stillSoaking || late != stayedUp {
		t.Errorf("it is %s just before its time, and %s at it", early, late)
	}
}

func TestPodsThatWentWhileNoDaemonRanCountForNothing(t *testing.T) {
	f := soaking(t, 1, "")
	f.wait(time.Hour)
	f.Pods, f.facts.WatchedSince = nil, f.now
	f.addPod("b")
	if early, late := f.stableAfter(9*time.Minute), f.stableAfter(time.Minute); early != stillSoaking || late != stayedUp {
		t.Errorf("it is %s after 9 minutes, and %s after 10", early, late)
	}
}

func TestARegressionBlocksTheImageAndIsNeverCleared(t *testing.T) {
	f := soaking(t, 1, "")
	f.exit(30*time.Second, 1, 0)
	got, img := f.stableAfter(time.Hour), f.fold().Images[0]
	if got != crashed || len(img.Blocks) != 1 || img.LastGood.Tag != "1.0.0" || len(f.history) != 1 {
		t.Errorf("it is %s with %d blocks and %d records, and the last good tag is %s", got, len(img.Blocks), len(f.history), img.LastGood.Tag)
	}
	isNotice := func(n v1alpha1.Notice) bool {
		return n.Event == string(update.EventRegressed) && strings.Contains(n.Detail, "exit code 1")
	}
	if !slices.ContainsFunc(f.history[0].Status.Notices, isNotice) {
		t.Errorf("the notices are %+v", f.history[0].Status.Notices)
	}
}

func TestARollbackPassesOverAnImageThatHasRegressed(t *testing.T) {
	f := soaking(t, 1, "on-failure=rollback")
	f.push("1.2.0", "c")
	actions := f.reconcile()
	f.answer(actions[0].Update, update.Delivery{State: update.DeliverySent, RetryAt: f.now.Add(time.Minute)})
	f.setImage("app:1.2.0")
	f.exit(30*time.Second, 1, 0)
	if got := f.stableAfter(0); got != crashed {
		t.Fatalf("the replaced image is %s", got)
	}
	f.crashPods("c")
	f.reconcile()
	if rollback := f.fold().RollbackOf(f.fold().Updates[1]); rollback == nil || rollback.Changes[0].To.Tag != "1.0.0" {
		t.Errorf("the rollback is %+v, want one to 1.0.0", rollback)
	}
}

func TestASoakEndsWithNoVerdictOnceItsImageIsGone(t *testing.T) {
	for name, replace := range map[string]func(*fixture){
		"a newer image":        func(f *fixture) { f.push("1.2.0", "c"); f.deploy("app:1.2.0", "c", 1) },
		"an edit":              func(f *fixture) { f.setImage("other:1"); f.replacePods("c") },
		"a pull of a bare tag": func(f *fixture) { f.replacePods("c") },
	} {
		f := soaking(t, 1, "")
		if replace(f); f.stableAfter(0) != "Unknown SoakInterrupted" {
			t.Errorf("after %s it is %s", name, f.stableAfter(0))
		}
	}
}

func TestAPodThatWasUnreadyForAnotherCauseGivesItsContainerTheWholeTime(t *testing.T) {
	f := soaking(t, 1, "")
	f.hang(0)
	f.Pods[0].Containers[0].Ready = true
	f.stableAfter(5 * time.Minute)
	f.Pods[0].Containers[0].Ready = false
	if early, late := f.stableAfter(time.Minute), f.stableAfter(time.Minute); early != stillSoaking || late != "False PodNotReady" {
		t.Errorf("it is %s after one minute, and %s after two", early, late)
	}
}

func TestAReplacementPodThatHasCrashedOnceMustOutliveThatRun(t *testing.T) {
	f := soaking(t, 1, "")
	f.stableAfter(2 * time.Minute)
	f.Pods = nil
	f.addPod("b")
	f.reconcile()
	f.exit(6*time.Minute, 1, 0)
	if early, late := f.stableAfter(6*time.Minute), f.stableAfter(4*time.Minute); early != stillSoaking || late != stayedUp {
		t.Errorf("it is %s after a run as long as the last, and %s after a longer one", early, late)
	}
}

func TestACrashInTheLastSecondOfASoakCounts(t *testing.T) {
	f := found(t)
	f.wait(900 * time.Millisecond)
	f.deploy("app:1.1.0", "b", 2)
	f.exit(f.Settings.Soak-500*time.Millisecond, 1, 0, 1)
	if got := f.stableAfter(time.Minute); got != crashed {
		t.Errorf("got %q", got)
	}
}

func TestWhichOfAnotherContainersUpdatesKeepNewPodsFromBeingEvidence(t *testing.T) {
	for name, c := range map[string]struct{ from, to, pulled, want string }{
		"a rollback to the same template":  {"2.0.0", "1.0.0", "d", "False PodNotReady"},
		"a moved tag that no pod has yet":  {"1.0.0", "1.0.0", "d", "False PodNotReady"},
		"a moved tag that the pods pulled": {"1.0.0", "1.0.0", "e", stillSoaking},
	} {
		f := soaking(t, 2, "")
		ref, _ := image.Parse("proxy:" + c.to)
		f.Containers = append(f.Containers, update.Container{Name: "proxy", Role: policy.RoleMain, Spec: ref})
		f.addRecord("app:"+c.from+"@d", "app:"+c.to+"@e", v1alpha1.PhaseTimedOut, func(u *v1alpha1.ImageUpdate) {
			u.Spec.Containers[0].Name, u.Spec.Containers[0].To.Image = "proxy", ref.String()
		})
		f.Pods = nil
		f.wait(time.Second)
		for range 2 {
			i := f.addPod("b")
			f.Pods[i].Containers = append(f.Pods[i].Containers, rollout.Container{Name: "proxy", Image: ref.String(), ImageID: digest(c.pulled), Ready: true})
		}
		f.hang(0, 1)
		if got := f.stableAfter(10 * time.Minute); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
