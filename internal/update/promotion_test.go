package update_test

import (
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

func (f *fixture) asUpstream() update.Upstream { return f.fold().AsUpstream("deployment/web", f.now) }

// promotable describes an image, written as for a fixture, in a follower with a version policy.
func promotable(t *testing.T, text string) update.Promotable {
	t.Helper()
	ref, err := image.Parse(expand(text))
	if err != nil {
		t.Fatal(err)
	}
	return update.NewPromotable(newFixture(t, "app:0.1.0", "policy=minor").fold().Images[0].Rule, ref, update.Version{Tag: ref.Tag, Digest: ref.Digest})
}

func stable(t *testing.T) *fixture {
	f := soaking(t, 2, "")
	f.stableAfter(10 * time.Minute)
	return f
}

func TestWhatAnUpstreamLetsPass(t *testing.T) {
	then := func(start func(*testing.T) *fixture, change func(*fixture)) func(*testing.T) *fixture {
		return func(t *testing.T) *fixture {
			f := start(t)
			change(f)
			f.reconcile()
			return f
		}
	}
	soaks := func(t *testing.T) *fixture { return soaking(t, 2, "") }
	byHand := func(t *testing.T) *fixture { return newFixture(t, "app:1.0.0", "policy=minor") }
	newerSoaks := then(stable, func(f *fixture) { f.push("1.2.0", "c"); f.deploy("app:1.2.0", "c", 2) })
	for name, c := range map[string]struct {
		upstream func(*testing.T) *fixture
		image    string
		want     update.Stability
		message  string
	}{
		"pending":                  {gated, "app:1.1.0@b", update.OnTrial, "1.1.0 is pending"},
		"rolling":                  {converging, "app:1.1.0@b", update.OnTrial, "is rolling out"},
		"soaking":                  {soaks, "app:1.1.0@b", update.OnTrial, "in deployment/web, 1.1.0 is soaking"},
		"stable":                   {stable, "app:1.1.0@b", update.Stable, ""},
		"failed":                   {failed, "app:1.1.0@b", update.Refused, "failed"},
		"regressed":                {then(soaks, func(f *fixture) { f.exit(time.Minute, 1, 0, 1) }), "app:1.1.0@b", update.Refused, "regressed"},
		"rolled back by a person":  {then(stable, func(f *fixture) { requested(v1alpha1.ActionRollback)(f.history[0]) }), "app:1.1.0@b", update.Refused, ""},
		"applied":                  {then(applied, func(f *fixture) { f.wait(time.Hour) }), "app:1.1.0@b", update.Untried, "has no pods"},
		"stable, with no pods now": {then(stable, func(f *fixture) { f.Pods, f.Rollout.Replicas = nil, 0 }), "app:1.1.0@b", update.Untried, "has no pods"},
		"stable, and down now":     {then(stable, func(f *fixture) { f.hang(0, 1) }), "app:1.1.0@b", update.OnTrial, "not ready in most"},
		"crashed after its soak, and replaced": {then(stable, func(f *fixture) {
			f.loopCrashes()
			f.push("1.2.0", "c")
			f.deploy("app:1.2.0", "c", 2)
		}), "app:1.1.0@b", update.Untried, "kept crashing after its soak"},
		"crashed after its soak, and recovered": {then(stable, func(f *fixture) {
			f.loopCrashes()
			f.reconcile()
			f.replacePods("b")
			f.wait(10 * time.Minute)
		}), "app:1.1.0@b", update.Stable, ""},
		"regressed, and then untracked": {then(soaks, func(f *fixture) {
			f.exit(time.Minute, 1, 0, 1)
			f.reconcile()
			f.set("policy=never")
			f.Containers = nil
			f.wait(time.Hour)
		}), "app:1.1.0@b", update.Refused, "regressed"},
		"a second container's version": {then(byHand, func(f *fixture) {
			f.Containers = append(f.Containers, update.Container{Name: "proxy", Role: policy.RoleMain})
			for i := range f.Pods {
				f.Pods[i].Containers = append(f.Pods[i].Containers, rollout.Container{Name: "proxy", Image: "proxy:1.1.0", ImageID: digest("e"), Ready: true})
			}
			f.wait(time.Hour)
		}), "frontend:1.1.0@c", update.Untried, "has not run yet"},
		"a container that has yet to start": {then(stable, func(f *fixture) {
			for i := range f.Pods {
				f.Pods[i].Containers = append(f.Pods[i].Containers, rollout.Container{Name: "worker", Image: "worker:1.0.0"})
			}
		}), "worker:1.1.0@c", update.Untried, "has not run yet"},
		"another repository, between pods":           {then(stable, func(f *fixture) { f.Pods = nil }), "worker:1.1.0@c", update.OnTrial, "until a pod shows"},
		"another repository's failure, between pods": {then(failed, func(f *fixture) { f.Pods = nil }), "worker:1.1.0@c", update.Refused, "failed"},
		"never run":                      {stable, "app:1.2.0@c", update.Untried, "has not run yet"},
		"stable while a newer one soaks": {newerSoaks, "app:1.1.0@b", update.Stable, ""},
		"from another registry":          {stable, "mirror.example/team/web:2026@b", update.Stable, ""},
		"rebuilt under the same tag":     {stable, "app:1.1.0@c", update.Untried, "another build"},
		"rebuilt, in another registry":   {stable, "mirror.example/library/app:1.1.0@c", update.Untried, "another build"},
		"another repository's version":   {stable, "frontend:1.1.0@c", update.Stable, ""},
		"another repository, too early":  {newerSoaks, "frontend:1.2.0@d", update.OnTrial, "is soaking"},
		"deployed by hand just now":      {byHand, "app:1.0.0@a", update.OnTrial, "is soaking"},
		"deployed by hand a soak ago":    {then(byHand, func(f *fixture) { f.wait(10 * time.Minute) }), "app:1.0.0@a", update.Stable, ""},
		"deployed by hand, and crashing": {then(byHand, func(f *fixture) { f.crashPods("a"); f.wait(time.Hour) }), "app:1.0.0@a", update.OnTrial, "not ready"},
		"deployed by hand, and replaced": {then(byHand, func(f *fixture) {
			f.wait(10 * time.Minute)
			f.push("1.1.0", "b")
			f.deploy("app:1.1.0", "b", 2)
		}), "app:1.0.0@a", update.Stable, ""},
		"pulled by the pods during a soak": {then(soaks, func(f *fixture) { f.replacePods("c"); f.wait(10 * time.Minute) }), "app:1.1.0@c", update.Stable, ""},
		"another repository's moving tag": {func(t *testing.T) *fixture {
			f := newFixture(t, "app:main", "policy=digest")
			f.wait(time.Hour)
			return f
		}, "frontend:main@c", update.Untried, "only a version tag"},
	} {
		t.Run(name, func(t *testing.T) {
			got := update.Upstreams{c.upstream(t).asUpstream()}.Check(promotable(t, c.image))
			if got.Stability != c.want || !strings.Contains(got.Message, c.message) {
				t.Errorf("got %d, %q; want %d, %q", got.Stability, got.Message, c.want, c.message)
			}
		})
	}
}

func TestAnImageMustBeStableInEveryUpstream(t *testing.T) {
	passed, soaks, refused := stable(t).asUpstream(), soaking(t, 2, "").asUpstream(), failed(t).asUpstream()
	missing := update.Upstream{Name: "deployment/api", Problem: "does not exist"}
	for _, c := range []struct {
		a, b update.Upstream
		want update.Stability
	}{{passed, passed, update.Stable}, {passed, soaks, update.OnTrial}, {passed, missing, update.Untried}, {missing, refused, update.Refused}} {
		for _, upstreams := range []update.Upstreams{{c.a, c.b}, {c.b, c.a}} {
			if got := upstreams.Check(promotable(t, "app:1.1.0@b")); got.Stability != c.want {
				t.Errorf("got %+v, want %d", got, c.want)
			}
		}
	}
}

// follower returns a fixture whose scans find 1.1.0, and whose cache shows that image as stable upstream.
func follower(t *testing.T, settings string) *fixture {
	f := found(t)
	f.set("policy=minor after=deployment/web " + settings)
	f.Upstreams = update.Upstreams{stable(t).asUpstream()}
	return f
}

func TestAPromotionWaitsForALiveReadAndIsPinned(t *testing.T) {
	f := follower(t, "")
	if plan := f.plan(); !plan.Needs.Upstreams || len(plan.Actions) > 0 {
		t.Errorf("on the cache alone it needs %+v, and does %+v", plan.Needs, plan.Actions)
	}
	f.facts.LiveUpstreams = update.Upstreams{{Name: "deployment/web", Problem: "cannot be read"}}
	if actions := f.reconcile(); len(actions) > 0 || !f.fold().Updates[0].AwaitsUpstream() {
		t.Errorf("with a failed live read it does %+v", actions)
	}
	f.facts.LiveUpstreams = f.Upstreams
	if actions, to := f.reconcile(), f.history[0].Spec.Containers[0].To.Image; len(actions) != 1 || to != expand("app:1.1.0@b") {
		t.Errorf("with a good live read it does %+v, to %s", actions, to)
	}
}

func TestAFailureUpstreamEndsAPendingUpdateAndWarnsOfADeployedOne(t *testing.T) {
	waiting, deployed := follower(t, "approvals=1"), follower(t, "")
	waiting.reconcile()
	deployed.facts.LiveUpstreams = deployed.Upstreams
	deployed.deploy("app:1.1.0@b", "b", 2)

	for _, f := range []*fixture{waiting, deployed} {
		f.Upstreams, f.best = update.Upstreams{failed(t).asUpstream()}, ""
		if actions := f.reconcile(); len(actions) > 0 {
			t.Errorf("it does %+v", actions)
		}
	}

	if status := waiting.history[0].Status; status.Phase != v1alpha1.PhaseSuperseded || status.Reason != update.ReasonUpstreamFailed {
		t.Errorf("the pending update is %s %s", status.Phase, status.Reason)
	}
	notices := deployed.history[0].Status.Notices
	if last := notices[len(notices)-1].Detail; !strings.Contains(last, "skeg rollback -n shop deployment/web") {
		t.Errorf("the last notice is %q", last)
	}
}

func TestAnAwaitedUpdateEndsWhenAPersonDeploysItsImageOrAHigherOne(t *testing.T) {
	for _, c := range []struct {
		ref, letter string
		want        v1alpha1.Phase
	}{
		{"app:1.1.0", "b", v1alpha1.PhaseSuperseded},
		{"app:1.1.0@b", "b", v1alpha1.PhaseSuperseded},
		{"app:1.2.0", "c", v1alpha1.PhaseSuperseded},
		{"app:1.0.1", "c", v1alpha1.PhasePending},
	} {
		f := follower(t, "")
		f.Upstreams = update.Upstreams{soaking(t, 2, "").asUpstream()}
		f.reconcile()
		f.setImage(c.ref)
		f.replacePods(c.letter)
		f.best = ""
		if f.reconcile(); f.history[0].Status.Phase != c.want {
			t.Errorf("after a person set %s the update is %s, want %s", c.ref, f.history[0].Status.Phase, c.want)
		}
	}
}

func TestAnAwaitedUpdateEndsWhenAPersonSetsItsTagOnAWorkloadWithoutPods(t *testing.T) {
	for _, rule := range []string{"minor", "force"} {
		f := follower(t, "policy="+rule)
		f.Upstreams = update.Upstreams{soaking(t, 2, "").asUpstream()}
		f.reconcile()
		f.setImage("app:1.1.0")
		f.Rollout.Replicas, f.Pods, f.best = 0, nil, ""
		if f.reconcile(); f.history[0].Status.Phase != v1alpha1.PhaseSuperseded {
			t.Errorf("under %s the update is %s, want Superseded", rule, f.history[0].Status.Phase)
		}
	}
}

// loopCrashes puts the first two pods in a crash loop.
func (f *fixture) loopCrashes() {
	for range 3 {
		f.exit(20*time.Second, 1, 0, 1)
	}
	for i := range 2 {
		container := &f.Pods[i].Containers[0]
		f.Pods[i].ReadySince, container.Ready, container.RunningSince = time.Time{}, false, time.Time{}
		container.Trouble = &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
	}
}

func TestAnImageThatHasPassedStaysSoWhenAnUpstreamWithNoRecordsMovesOn(t *testing.T) {
	for name, c := range map[string]struct {
		upstreamRuns, after string
		wantReason          string
	}{
		"a newer image":        {"app:1.2.0", "deployment/web", policy.ReasonAwaitingApproval},
		"an older image":       {"app:1.0.0", "deployment/web", update.ReasonUpstreamFailed},
		"a different upstream": {"app:1.2.0", "deployment/other", policy.ReasonAwaitingUpstream},
	} {
		f := follower(t, "approvals=1")
		f.reconcile()
		f.set("policy=minor approvals=1 after=" + c.after)
		f.Upstreams = update.Upstreams{newFixture(t, c.upstreamRuns, "policy=never").asUpstream()}
		f.Upstreams[0].Images[0].Digest, f.Upstreams[0].Images[0].Main = image.Digest(digest("e")), true
		if f.reconcile(); f.history[0].Status.Reason != c.wantReason {
			t.Errorf("after %s the update's reason is %s", name, f.history[0].Status.Reason)
		}
	}
}

func TestARollbackUpstreamDoesNotMakeItsImageTheNewest(t *testing.T) {
	f := newFixture(t, "app:main", "policy=digest")
	f.addRecord("app:main@a", "app:main@b", v1alpha1.PhaseSucceeded)
	f.addRecord("app:main@b", "app:main@c", v1alpha1.PhaseSucceeded, requested(v1alpha1.ActionRollback))
	f.addRecord("app:main@c", "app:main@b", v1alpha1.PhaseSucceeded, rollbackOf("2"))
	f.replacePods("b")
	if images := f.asUpstream().Images; len(images) != 2 || string(images[0].Digest) != digest("c") {
		t.Errorf("the images are %+v, want c and then b", images)
	}
}
