package rollout

import (
	"testing"
	"time"
)

func TestSuccessNeedsEveryWantedPodAvailableOnTheTarget(t *testing.T) {
	pinned := func(s *scenario) { s.goal.Targets[0].Pinned = true }
	volume := func(s *scenario) { s.goal.Targets = []Target{{Container: "models", Pinned: true}} }
	sidecar := func(s *scenario) {
		s.goal.Targets = append(s.goal.Targets, Target{Container: "proxy", Digest: aliasDigest})
	}
	otherProxy := func(p *Pod) {
		p.Containers = append(p.Containers, Container{Name: "proxy", ImageID: oldDigest, Ready: true})
	}
	one := deployment(1, newPod("a"))
	checkVerdicts(t, map[string]verdictCase{
		"all new":               {deployment(2, newPod("a"), newPod("b")), Succeeded, ReasonPodsReady, "2 of 2 pods ready"},
		"another digest of it":  {deployment(1, newPod("a", runs(aliasDigest))), Succeeded, ReasonPodsReady, ""},
		"pinned":                {deployment(1, newPod("a", runs(unknownDigest))).with(pinned), Succeeded, ReasonPodsReady, ""},
		"image volume":          {one.with(volume), Succeeded, ReasonPodsReady, ""},
		"old pod on its way":    {deployment(1, newPod("a"), oldPod("b", terminating)), Succeeded, ReasonPodsReady, ""},
		"evicted and replaced":  {deployment(1, newPod("a", evicted), newPod("b")).with(failFast), Succeeded, ReasonPodsReady, ""},
		"scaled down":           {deployment(1, newPod("a"), newPod("b", unready)), Succeeded, ReasonPodsReady, "1 of 1"},
		"scaled up":             {deployment(3, newPod("a"), newPod("b")), Rolling, ReasonProgressing, "1 not yet created"},
		"old template left":     {deployment(1, newPod("a"), oldPod("b", outdated)), Rolling, ReasonOldPodsRemain, "1 old pod left"},
		"digest not compared":   {deployment(1, newPod("a", runs(unknownDigest))), Rolling, ReasonProgressing, "0 of 1"},
		"one container is not":  {deployment(1, newPod("a", otherProxy)).with(sidecar), Rolling, ReasonProgressing, "0 of 1"},
		"new pod terminating":   {deployment(1, newPod("a", terminating)), Rolling, ReasonProgressing, "1 not yet created"},
		"generation unobserved": {one.with(func(s *scenario) { s.Generation++ }), Rolling, ReasonProgressing, "controller"},
		"within minReady":       {one.with(minReady(10*time.Second), after(12)), Rolling, ReasonProgressing, "0 of 1"},
		"past minReady":         {one.with(minReady(10*time.Second), after(13)), Succeeded, ReasonPodsReady, ""},
		"no probe, under 3s":    {deployment(1, newPod("a", unprobed)), Rolling, ReasonProgressing, "0 of 1"},
		"no probe, over 3s":     {deployment(1, newPod("a", unprobed)).with(after(6)), Succeeded, ReasonPodsReady, ""},
		"ready at the deadline": {one.with(after(9999)), Succeeded, ReasonPodsReady, ""},
	})
}

// Each edit of a Deployment's annotations raises its generation, and a bad one takes the timeout setting with it.
func TestAPauseStopsTheTimeoutBeforeTheEditIsObserved(t *testing.T) {
	paused := func(s *scenario) { s.Generation, s.goal.Paused = s.Generation+1, Cause{Reason: ReasonPaused} }
	checkVerdicts(t, map[string]verdictCase{
		"past the deadline": {deployment(1, newPod("a", unready)).with(after(9999), paused), Rolling, ReasonPaused, ""},
	})
}

func TestAnEditThatShortensTheTimeoutDoesNotHideTheCause(t *testing.T) {
	edited := func(s *scenario) { s.Generation, s.goal.Timeout = s.Generation+1, time.Second }
	checkVerdicts(t, map[string]verdictCase{
		"with a cause": {deployment(1, newPod("a", crashing(1))).with(edited), TimedOut, ReasonContainerCrashing, "no progress for 1s: a container"},
		"with none":    {deployment(1, oldPod("a")).with(edited), TimedOut, ReasonProgressing, "controller"},
	})
}

func TestWhatCannotBeVerifiedIsApplied(t *testing.T) {
	three := func(last Pod) scenario { return statefulSet(3, oldPod("0", outdated), oldPod("1", outdated), last) }
	untouched := three(oldPod("2", outdated))
	checkVerdicts(t, map[string]verdictCase{
		"no replicas":           {deployment(0), Applied, ReasonNoPods, "applied, no pods to verify"},
		"no nodes":              {newScenario(KindDaemonSet, 0), Applied, ReasonNoPods, "applied, no pods to verify"},
		"CronJob":               {newScenario(KindCronJob, 0), Applied, ReasonNotYetRun, "applied, not yet run"},
		"partition of all":      {untouched.with(partition(3)), Applied, ReasonPartitioned, "0 of 3"},
		"partition beyond":      {untouched.with(partition(5)), Applied, ReasonPartitioned, "0 of 3"},
		"partition reached":     {three(newPod("2")).with(partition(2)), Applied, ReasonPartitioned, "1 of 3"},
		"partition not reached": {three(newPod("2", unready)).with(partition(2)), Rolling, ReasonPodNotReady, ""},
		"OnDelete":              {three(newPod("2")).with(onDelete), Applied, ReasonOnDelete, "2 of 3 pods wait for deletion"},
		"OnDelete, terminate":   {untouched.with(onDelete, terminate), Rolling, ReasonProgressing, ""},
		"OnDelete, all new":     {statefulSet(1, newPod("0")).with(onDelete), Succeeded, ReasonPodsReady, ""},
	})
}

func TestRecoverableErrorsAreReportedAtOnceAndTimeOutAtTheDeadline(t *testing.T) {
	lone := func(edit podEdit) scenario { return deployment(1, newPod("web-x2", edit)) }
	quota := func(s *scenario) { s.Failure = "exceeded quota: pods" }
	budget := func(s *scenario) { s.goal.Refused = Cause{Reason: ReasonEvictionBlocked, Message: "budget web"} }
	cases := map[string]verdictCase{
		"404":         {lone(waiting("ErrImagePull", "not found")), Rolling, ReasonImagePullFailed, "web-x2 container app: ErrImagePull: not found"},
		"401":         {lone(waiting("ImagePullBackOff", "401 Unauthorized")), Rolling, ReasonImagePullFailed, "401 Unauthorized"},
		"crash":       {lone(crashing(4)), Rolling, ReasonContainerCrashing, "web-x2 container app: CrashLoopBackOff, exit code 1, 4 restarts"},
		"no secret":   {lone(waiting("CreateContainerConfigError", "secret db")), Rolling, ReasonContainerCannotStart, "secret db"},
		"unknown":     {lone(waiting("NewInKubernetes2", "")).with(failFast), Rolling, ReasonContainerCannotStart, "NewInKubernetes2"},
		"no node":     {lone(unschedulable).with(failFast), Rolling, ReasonUnschedulable, "0/3 nodes are available"},
		"not ready":   {lone(unready), Rolling, ReasonPodNotReady, "web-x2 container app: running, but not ready"},
		"not started": {lone(creating), Rolling, ReasonPodNotReady, "not started yet"},
		"quota":       {deployment(1, oldPod("a", outdated)).with(quota), Rolling, ReasonPodsNotCreated, "exceeded quota: pods"},
		"budget":      {deployment(1, oldPod("a")).with(budget), Rolling, ReasonEvictionBlocked, "budget web"},
		"mirror":      {lone(runs(oldDigest)), Rolling, ReasonStaleImage, "pulled sha256:aaaaaaaaaaaa, not sha256:bbbbbbbbbbbb"},
		"old pods":    {deployment(1, oldPod("a", outdated)), Rolling, ReasonOldPodsRemain, "1 old pod left"},
	}
	checkVerdicts(t, cases)
	late := map[string]verdictCase{}
	for name, c := range cases {
		late[name+" just in time"] = verdictCase{c.scenario.with(after(599)), Rolling, c.reason, c.message}
		late[name+" at the deadline"] = verdictCase{c.scenario.with(after(600)), TimedOut, c.reason, c.message}
	}
	checkVerdicts(t, late)
}

func TestOnlyFatalErrorsFailBeforeTheDeadline(t *testing.T) {
	lone := func(edit podEdit) scenario { return deployment(1, newPod("a", edit)) }
	recovered := func(p *Pod) { p.Containers[0].Restarts = 9 }
	checkVerdicts(t, map[string]verdictCase{
		"invalid name":          {lone(waiting("InvalidImageName", "")), Failed, ReasonInvalidImage, "InvalidImageName"},
		"never pull":            {lone(waiting("ErrImageNeverPull", "")), Failed, ReasonInvalidImage, "ErrImageNeverPull"},
		"max restarts":          {lone(crashing(5)), Failed, ReasonContainerCrashing, "exit code 1, 5 restarts"},
		"failed, not late":      {lone(crashing(5)).with(after(9999)), Failed, ReasonContainerCrashing, ""},
		"fail-fast crash":       {lone(crashing(0)).with(failFast), Failed, ReasonContainerCrashing, ""},
		"fail-fast pull":        {lone(waiting("ErrImagePull", "")).with(failFast), Failed, ReasonImagePullFailed, ""},
		"deleted":               {lone(unready).with(func(s *scenario) { s.Gone = true }), Failed, ReasonWorkloadDeleted, "the Deployment was deleted"},
		"no limit":              {lone(crashing(99)).with(func(s *scenario) { s.goal.MaxRestarts = 0 }), Rolling, ReasonContainerCrashing, ""},
		"recovered":             {lone(recovered), Succeeded, ReasonPodsReady, ""},
		"old image crashes":     {deployment(1, oldPod("a", crashing(99))).with(failFast), Rolling, ReasonProgressing, ""},
		"restarts from before":  {deployment(1, oldPod("a", runs(newDigest), crashing(99))), Rolling, ReasonContainerCrashing, ""},
		"evicted as it crashed": {deployment(1, newPod("a", crashing(9), evicted)), Rolling, ReasonProgressing, ""},
	})
}

func TestTheDeadlineIsComputedAndPaused(t *testing.T) {
	stuck := deployment(2, newPod("a", unready), oldPod("b", outdated))
	own := func(s *scenario) { s.ProgressDeadline = 90 * time.Second }
	for name, c := range map[string]struct {
		scenario scenario
		due      time.Time
	}{
		"default":           {stuck, at(600)},
		"the Deployment's":  {stuck.with(own), at(90)},
		"the setting":       {stuck.with(own, func(s *scenario) { s.goal.Timeout = 20 * time.Second }), at(20)},
		"after an outage":   {stuck.with(own, after(500), func(s *scenario) { s.goal.WatchedSince = at(480) }), at(570)},
		"after a pause":     {stuck.with(own, after(500), func(s *scenario) { s.progress.ClockStopped = true }), at(590)},
		"after a new high":  {deployment(2, newPod("a"), newPod("b", unready)).with(own, after(89)), at(179)},
		"serving minReady":  {deployment(1, newPod("a")).with(own, minReady(2*time.Minute), after(100)), at(123)},
		"paused":            {stuck.with(paused, after(9999)), time.Time{}},
		"paused by setting": {stuck.with(after(9999), func(s *scenario) { s.goal.Paused = Cause{Reason: ReasonPaused} }), time.Time{}},
		"evictions held":    {deployment(1, oldPod("a")).with(withheld, after(9999)), time.Time{}},
		"held, but broken":  {deployment(2, newPod("a", crashing(1)), oldPod("b", unready)).with(withheld), at(600)},
	} {
		got := c.scenario.judge()
		if got.Verdict != Rolling || !got.Recheck.Equal(c.due) || got.Progress.ClockStopped != c.due.IsZero() {
			t.Errorf("%s: got %s until %v (clock stopped: %t), want Rolling until %v", name, got.Verdict, got.Recheck, got.Progress.ClockStopped, c.due)
		}
	}
}

func TestFlappingReadinessIsNoProgress(t *testing.T) {
	up, down := deployment(2, newPod("a"), newPod("b", unready)), deployment(2, newPod("a", unready), newPod("b", unready))
	outcome := up.judge()
	for second := 6; outcome.Verdict == Rolling && second < 2000; second++ {
		s := []scenario{up, down}[second%2].with(after(second))
		s.progress = outcome.Progress
		if outcome = s.judge(); (outcome.Verdict == TimedOut) != (second == 605) {
			t.Fatalf("after %d s the verdict is %s, want TimedOut 600 s after the only high", second, outcome.Verdict)
		}
	}
}

func TestProgressCountsAgainAfterAScaleDown(t *testing.T) {
	s := deployment(3, newPod("a"), newPod("b", unready), newPod("c", unready)).with(after(100))
	s.progress.Wanted, s.progress.MostAvailable = 10, 6
	s.progress = s.judge().Progress

	s.pods[1], s.now = newPod("b"), at(200)

	if got := s.judge().Progress; !got.LastProgress.Equal(at(200)) || got.Available != 2 || got.Wanted != 3 {
		t.Errorf("got %+v, want progress to 2 of 3 at %v", got, at(200))
	}
}

func TestIsTroubleIsFalseForOrdinaryWaits(t *testing.T) {
	for reason, want := range map[Reason]bool{
		ReasonProgressing: false, ReasonPodNotReady: false, ReasonPaused: false, ReasonOldPodsRemain: false,
		ReasonImagePullFailed: true, ReasonContainerCrashing: true, ReasonStaleImage: true, ReasonEvictionBlocked: true,
	} {
		if got := (Cause{Reason: reason}).IsTrouble(); got != want {
			t.Errorf("%s: got %t, want %t", reason, got, want)
		}
	}
}

func TestTheCauseNamesAnUnmetReadinessGate(t *testing.T) {
	gated := func(p *Pod) { p.ReadySince, p.UnmetGate = time.Time{}, "example.com/lb" }
	const want = "a is not ready: its containers are ready, but readiness gate example.com/lb is not met"
	checkVerdicts(t, map[string]verdictCase{
		"in a Deployment":   {deployment(1, newPod("a", gated)), Rolling, ReasonPodNotReady, want},
		"at the deadline":   {deployment(1, newPod("a", gated)).with(after(600)), TimedOut, ReasonPodNotReady, want},
		"in a bare pod":     {newScenario(KindPod, 1, newPod("a", gated)), Rolling, ReasonPodNotReady, want},
		"in a Job":          {newScenario(KindJob, 1, newPod("a", gated)), Rolling, ReasonPodNotReady, want},
		"a container first": {deployment(1, newPod("a", gated, unready)), Rolling, ReasonPodNotReady, "app: running, but not ready"},
	})
}
