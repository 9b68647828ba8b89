package plan_test

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func digest(letter string) string { return "sha256:" + strings.Repeat(letter, 64) }

// expand lets a test write "app:1@a" for a whole digest.
func expand(text string) string {
	if name, letter, pinned := strings.Cut(text, "@"); pinned {
		return name + "@" + digest(letter)
	}
	return text
}

// situation is a Deployment with one ready pod on digest a. Settings are KEY=VALUE.
func situation(t *testing.T, ref string, settings ...string) *plan.Situation {
	t.Helper()
	annotations := map[string]string{}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		annotations["skeg.dev/"+key] = value
	}
	parsed, err := policy.Parse(policy.Metadata{Annotations: annotations, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}}}, policy.Defaults{})
	if err != nil {
		t.Fatal(err)
	}
	now := time.Date(2026, 3, 4, 10, 0, 0, 0, time.UTC)
	s := &plan.Situation{Now: now, Snapshot: kubernetes.Snapshot{
		Workload: &kubernetes.Workload{
			Key: kubernetes.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: "web"}, Settings: parsed,
			State:      rollout.Workload{Kind: rollout.KindDeployment, Replicas: 4, MaxUnavailable: 1},
			Containers: []kubernetes.Container{{Name: "app", Role: policy.RoleMain, PullAlways: true}},
		},
		Pods: []rollout.Pod{{Name: "web-1", Current: true, ReadySince: now, Containers: []rollout.Container{{Name: "app", ImageID: digest("a")}}}},
	}}
	setImage(t, s, ref)
	return s
}

func setImage(t *testing.T, s *plan.Situation, text string) {
	t.Helper()
	ref, err := image.Parse(expand(text))
	if err != nil {
		t.Fatal(err)
	}
	s.Containers[0].Image = ref
}

// remember adds an update between two images, each written as "app:TAG@LETTER". Neither is pinned.
func remember(s *plan.Situation, from, to string, phase v1alpha1.Phase) *v1alpha1.ImageUpdate {
	describe := func(text string) v1alpha1.Image {
		name, letter, _ := strings.Cut(text, "@")
		return v1alpha1.Image{Image: name, Tag: strings.TrimPrefix(name, "app:"), Digest: digest(letter)}
	}
	u := record.New(s.Workload, s.History, s.Now)
	u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", From: describe(from), To: describe(to), LastGood: describe(from)}}
	if u.Status.Phase = phase; phase != v1alpha1.PhasePending {
		u.Status.Rollout = &v1alpha1.Rollout{Order: s.History.NextOrder(), Generation: 1}
	}
	s.History = s.History.With(u)
	return u
}

// serve answers as a registry does whose current tag has moved to digest b.
func serve(s *plan.Situation) plan.Answers {
	c := s.Tracked()[0]
	query, _ := s.Query(c, plan.Prompts{})
	moved := &resolve.Candidate{Version: resolve.Version{Tag: c.Image.EffectiveTag(), Digest: image.Digest(digest("b"))}}
	return plan.Answers{"app": {Query: query, Finding: resolve.Finding{Served: moved.Digest, Other: query.Running, Moved: moved}}}
}

func TestAMovedTagTakesTheFirstStrategyThatFits(t *testing.T) {
	for name, c := range map[string]struct {
		image, setting string
		change         func(*plan.Situation)
		strategy       v1alpha1.Strategy
		written        string
	}{
		"room for an unavailable pod": {image: "app", strategy: "terminate", written: "app"},
		"no room":                     {image: "app:main", change: func(s *plan.Situation) { s.State.MaxUnavailable = 0 }, strategy: "restart", written: "app:main"},
		"a cached tag":                {image: "app:main", change: func(s *plan.Situation) { s.Containers[0].PullAlways = false }, strategy: "pin", written: "app:main@b"},
		"the user's pin":              {image: "app:main@a", setting: "strategy=terminate", strategy: "pin", written: "app:main@b"},
		"a gate":                      {image: "app", setting: "approvals=1", strategy: "pin", written: "app:latest@b"},
		"the user's choice":           {image: "app:main", setting: "strategy=restart", strategy: "restart", written: "app:main"},
	} {
		t.Run(name, func(t *testing.T) {
			s := situation(t, c.image, strings.Fields("policy=digest "+c.setting)...)
			if c.change != nil {
				c.change(s)
			}
			p := s.Propose(serve(s))
			if change := p.Containers[0]; p.Strategy != c.strategy || change.To.Image != expand(c.written) || change.LastGood.Digest != digest("a") {
				t.Errorf("got %s to %s from %s, want %s to %s from a", p.Strategy, change.To.Image, change.LastGood.Digest, c.strategy, c.written)
			}
		})
	}
}

func TestARevertStandsAfterSomeoneElseHasMovedOn(t *testing.T) {
	s := situation(t, "app:1.5.0", "policy=minor")
	u := remember(s, "app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseSucceeded)
	forward := s.Overridden(nil)
	if forward == nil || forward.Override.Reverted {
		t.Fatalf("a higher tag gave %+v, want a change that is no revert", forward)
	}
	if u.Status.Override = &forward.Override; s.Overridden(nil) != nil {
		t.Fatal("the same change was noted twice")
	}
	setImage(t, s, "app:1.0.0")
	if back := s.Overridden(nil); back == nil || !back.Override.Reverted {
		t.Fatalf("a lower tag gave %+v, want a revert", back)
	}
}

func TestADigestAddedOnAdmissionIsNoChangeByAnother(t *testing.T) {
	s := situation(t, "app:1.1.0@b", "policy=minor")
	u := remember(s, "app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseRolling)
	if o := s.Overridden(nil); o != nil || !s.Shows(u) {
		t.Fatalf("got override %+v and Shows %t", o, s.Shows(u))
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
		s := situation(t, "app:1.0.0", "policy=minor", "on-revert=reapply")
		earlier := remember(s, "app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseSucceeded)
		earlier.Status.Override = &v1alpha1.Override{Reverted: true, Reapply: true, At: metav1.NewTime(s.Now.Add(-c.last))}
		remember(s, "app:1.0.0@a", "app:1.1.0@b", v1alpha1.PhaseSucceeded)
		s.Containers[0].Writer.ByHand = c.byHand
		if got := s.Overridden(nil).Override.Reapply; got != c.want {
			t.Errorf("%s: reapply is %t, want %t", name, got, c.want)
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
		s := situation(t, "app:2", strings.Fields("policy=force "+c.setting)...)
		u := remember(s, c.from, "app:2@b", v1alpha1.PhaseTimedOut)
		u.Status.Reason, s.State.Recreate = string(c.reason), c.recreate
		if got := s.RollbackDue() != nil; got != c.want {
			t.Errorf("%s: a rollback is due: %t, want %t", name, got, c.want)
		}
	}
}

func TestARollbackUnderAGateNeedsAKnownDigest(t *testing.T) {
	for setting, want := range map[string]string{"approvals=1": "", "approvals=0": "1"} {
		s := situation(t, "app:2", "policy=major", "on-failure=rollback", setting)
		remember(s, "app:1@a", "app:2@b", v1alpha1.PhaseFailed).Spec.Containers[0].LastGood.Digest = ""
		if query, _ := s.Query(s.Tracked()[0], plan.Prompts{}); query.Restore.Tag != want {
			t.Errorf("%s: the rollback wants tag %q, want %q", setting, query.Restore.Tag, want)
		}
	}
}

func TestTheThirdFlipOfATagMustHoldSteady(t *testing.T) {
	for gap, want := range map[time.Duration]bool{time.Minute: true, 8 * time.Minute: false} {
		s := situation(t, "app:main", "policy=digest")
		remember(s, "app:main@a", "app:main@b", v1alpha1.PhaseSucceeded)
		s.Now = s.Now.Add(gap)
		if hold, held := s.Hold(remember(s, "app:main@b", "app:main@a", v1alpha1.PhaseSucceeded), nil); held {
			t.Fatalf("the way back is held: %+v", hold)
		}
		s.Now = s.Now.Add(gap)
		third := remember(s, "app:main@a", "app:main@b", v1alpha1.PhasePending)
		if hold, held := s.Hold(third, nil); held != want || held && !hold.Until.Equal(s.Now.Add(15*time.Minute)) {
			t.Errorf("with %s between flips: held is %t until %s, want %t", gap, held, hold.Until, want)
		}
	}
}

func TestTheApprovalDeadlineCountsFromTheRequest(t *testing.T) {
	s := situation(t, "app:1", "policy=major", "approvals=1")
	u := remember(s, "app:1@a", "app:2@b", v1alpha1.PhasePending)
	s.Now = s.Now.Add(48 * time.Hour) // Another gate held it meanwhile.
	if hold, _ := s.Hold(u, nil); hold.Reason != "AwaitingApproval" {
		t.Fatalf("before anyone was asked the hold is %+v", hold)
	}
	u.Status.Notices = []v1alpha1.Notice{{Event: "Waiting", Reason: "AwaitingApproval", At: metav1.NewTime(s.Now)}}
	s.Now = s.Now.Add(25 * time.Hour)
	u.Spec.Votes = []v1alpha1.Vote{{By: "late", Decision: v1alpha1.DecisionApprove, Digests: record.Digests(u), At: metav1.NewTime(s.Now)}}
	if hold, _ := s.Hold(u, nil); !hold.Expired {
		t.Fatalf("a day after the request, with a late vote, the hold is %+v", hold)
	}
	u.Spec.Votes[0].At = metav1.NewTime(s.Now.Add(-2 * time.Hour))
	if hold, held := s.Hold(u, nil); held {
		t.Fatalf("with a vote that came in time the hold is %+v", hold)
	}
}

func TestARecordThatTookOnAnotherContainerStillMatchesItsProposal(t *testing.T) {
	s := situation(t, "app:main", "policy=digest")
	proposal := s.Propose(serve(s))
	u := remember(s, "app:main@a", "app:main@b", v1alpha1.PhaseRolling)
	u.Spec.Containers = append(u.Spec.Containers, v1alpha1.ContainerUpdate{Name: "side"})
	if !proposal.Matches(u) {
		t.Error("a record whose patch has to be tried again would be made anew")
	}
	if u.Status.Rollout = nil; proposal.Matches(u) {
		t.Error("a Pending record for two containers would lend its votes to one")
	}
}

func TestAFailureThatHealedIsTheLastGoodImage(t *testing.T) {
	s := situation(t, "app:main", "policy=digest")
	u := remember(s, "app:main@c", "app:main@a", v1alpha1.PhaseFailed)
	u.Status.CompletedLateAt = new(metav1.NewTime(s.Now))
	if got := s.Propose(serve(s)).Containers[0].LastGood.Digest; got != digest("a") || s.RollbackDue() != nil {
		t.Errorf("the last good image is %s, and a rollback is due for %v", got, s.RollbackDue())
	}
}

func TestEachUnsignedCandidateThatIsOldEnoughGetsItsTurn(t *testing.T) {
	s := situation(t, "app:1", "policy=major", "min-age=1h", "verify=secret/key")
	for _, to := range []string{"app:2@b", "app:3@c"} {
		remember(s, "app:1@a", to, v1alpha1.PhasePending).Status.Reason = "AwaitingSignature"
	}
	s.Now = s.Now.Add(time.Hour)
	turns := map[string]bool{}
	for range 20 {
		s.Now = s.Now.Add(time.Minute)
		turns[s.Ripe().Name] = true
	}
	if len(turns) != 2 {
		t.Errorf("only %v was looked at again", turns)
	}
}

func TestTheReadyPodsStandInForNodesThatCannotBeRead(t *testing.T) {
	s := situation(t, "app:1", "policy=major")
	s.Pods = append(s.Pods, rollout.Pod{Name: "unready", Current: true, Containers: []rollout.Container{{Name: "app", ImageID: digest("b")}}})
	if query, _ := s.Query(s.Tracked()[0], plan.Prompts{}); len(query.Ready) != 1 || query.Ready[0].ImageID != digest("a") {
		t.Errorf("without nodes the query has %v, want the ready pod's image", query.Ready)
	}
	s.Platforms = []image.Platform{{OS: "linux", Architecture: "amd64"}}
	if query, _ := s.Query(s.Tracked()[0], plan.Prompts{}); query.Ready != nil {
		t.Errorf("with nodes the query has %v, want none", query.Ready)
	}
}

func TestOnlyAGoodImageThatKeepsExitingCleanlyShowsThatAWorkerExitsByDesign(t *testing.T) {
	type edit func(*rollout.Container, *v1alpha1.ContainerUpdate)
	for name, c := range map[string]struct {
		edit edit
		want bool
	}{
		"a worker": {func(*rollout.Container, *v1alpha1.ContainerUpdate) {}, true},
		"a pinned worker": {func(c *rollout.Container, _ *v1alpha1.ContainerUpdate) {
			c.Image, c.ImageID = expand("app@a"), digest("d")
		}, true},
		"one exit": {func(c *rollout.Container, _ *v1alpha1.ContainerUpdate) { c.Restarts = 1 }, false},
		"weeks ago": {func(c *rollout.Container, _ *v1alpha1.ContainerUpdate) {
			c.LastRun.Ended = c.LastRun.Ended.AddDate(0, 0, -14)
		}, false},
		"the new image's exits": {func(c *rollout.Container, _ *v1alpha1.ContainerUpdate) { c.ImageID = digest("b") }, false},
		"a bad image's exits":   {func(_ *rollout.Container, u *v1alpha1.ContainerUpdate) { u.LastGood.Digest = digest("c") }, false},
	} {
		s := situation(t, "app:main", "policy=digest")
		container, u := &s.Pods[0].Containers[0], remember(s, "app:main@a", "app:main@b", v1alpha1.PhaseRolling)
		container.Restarts, container.LastRun = 2, &rollout.Run{Ended: s.Now}
		c.edit(container, &u.Spec.Containers[0])
		if s.BeginProgress(u); plan.ProgressOf(u).ExitsByDesign != c.want {
			t.Errorf("%s: exits by design is %t, want %t", name, !c.want, c.want)
		}
	}
}

func TestAnUpdateKeepsItsApprovalsOnlyIfNobodyHasStoppedItSinceItTimedOut(t *testing.T) {
	for name, c := range map[string]struct {
		stop func(*plan.Situation)
		want bool
	}{
		"nobody has": {func(*plan.Situation) {}, true},
		"reverted": {func(s *plan.Situation) {
			s.History[0].Status.Override = &v1alpha1.Override{Reverted: true, Reapply: true}
		}, false},
		"rejected and retried": {func(s *plan.Situation) {
			u := remember(s, "app:1@a", "app:2@b", v1alpha1.PhasePending)
			u.Status.Phase, u.Spec.Requests = v1alpha1.PhaseRejected, []v1alpha1.Request{{Action: v1alpha1.ActionRetry}}
		}, false},
	} {
		s := situation(t, "app:2", "policy=major", "approvals=1")
		timedOut := remember(s, "app:1@a", "app:2@b", v1alpha1.PhaseRolling)
		record.SetPhase(timedOut, v1alpha1.PhaseTimedOut, string(rollout.ReasonEvictionBlocked), "", s.Now)
		record.SetResumable(timedOut)
		c.stop(s)
		if got := s.Resumed(remember(s, "app:1@a", "app:2@b", v1alpha1.PhasePending)) != nil; got != c.want {
			t.Errorf("%s: resumes is %t, want %t", name, got, c.want)
		}
	}
}
