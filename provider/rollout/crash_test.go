package rollout

import (
	"maps"
	"testing"
	"time"
)

// restarted has run from one second to another, exited with code 1, and been ready again ever since.
func restarted(from, to int) podEdit {
	return func(p *Pod) {
		c := &p.Containers[0]
		c.Restarts, c.LastRun = c.Restarts+1, &Run{Started: at(from), Ended: at(to), ExitCode: 1}
		c.RunningSince, p.ReadySince = at(to), at(to)
	}
}

func upSince(second int) podEdit {
	return func(p *Pod) { p.Containers[0].RunningSince, p.ReadySince = at(second), at(second) }
}

func TestACrashedPodIsAvailableOnlyAfterRunningLongerThanBefore(t *testing.T) {
	lone := func(edits ...podEdit) scenario { return deployment(1, newPod("a", edits...)) }
	sidecarExits := func(code int32) podEdit {
		return func(p *Pod) {
			run := &Run{Started: at(1), Ended: at(21), ExitCode: code}
			p.Containers = append(p.Containers, Container{Name: "sync", Ready: true, Restarts: 1, RunningSince: at(21), LastRun: run})
		}
	}
	exitsCleanly := func(p *Pod) { restarted(1, 21)(p); p.Containers[0].LastRun.ExitCode = 0 }
	byDesign := func(s *scenario) { s.progress.ExitsByDesign = true }
	wasSeen := func(s *scenario) { s.progress.CrashedAfter = 20 * time.Second }
	checkVerdicts(t, map[string]verdictCase{
		"ready again":              {lone(restarted(1, 21)).with(after(50)), Rolling, ReasonContainerCrashing, "a container app: exit code 1, 1 restart; it crashed after running for 20s"},
		"outlived":                 {lone(restarted(1, 21)).with(after(51)), Succeeded, ReasonPodsReady, ""},
		"an early crash":           {lone(restarted(1, 1)).with(after(11)), Rolling, ReasonContainerCrashing, ""},
		"an early crash, healed":   {lone(restarted(1, 1)).with(after(12)), Succeeded, ReasonPodsReady, ""},
		"the margin grows":         {lone(restarted(1, 401)).with(after(1000)), Rolling, ReasonContainerCrashing, "only after 10m0s"},
		"and outlasts the timeout": {lone(restarted(1, 401)).with(after(1001)), Succeeded, ReasonPodsReady, ""},
		"but not again and again":  {lone(restarted(402, 802)).with(after(803)), TimedOut, ReasonContainerCrashing, ""},
		"a long run from before":   {lone(restarted(-700, 2)), Succeeded, ReasonPodsReady, ""},
		"a run of hours":           {lone(restarted(1, 7200)).with(after(7201)), Succeeded, ReasonPodsReady, ""},
		"exit code 0":              {lone(exitsCleanly).with(after(30)), Rolling, ReasonContainerCrashing, "exit code 0"},
		"as the old image did":     {lone(exitsCleanly).with(byDesign, after(30)), Succeeded, ReasonPodsReady, ""},
		"a sidecar crashed":        {lone(sidecarExits(1)).with(after(30)), Rolling, ReasonContainerCrashing, "container sync"},
		"a sidecar finished":       {lone(sidecarExits(0)).with(after(30)), Succeeded, ReasonPodsReady, ""},
		"the crashed pod is gone":  {lone(upSince(30)).with(wasSeen, after(59)), Rolling, ReasonContainerCrashing, "the new image crashed after running for 20s"},
		"another has outlived it":  {deployment(2, newPod("a", upSince(30)), newPod("b", upSince(59))).with(wasSeen, after(60)), Succeeded, ReasonPodsReady, ""},
	})
}

func TestNoPodIsEvictedUntilACrashedPodIsStable(t *testing.T) {
	s := deployment(3, newPod("a", restarted(1, 21)), newPod("b", upSince(15)), oldPod("c")).with(maxUnavailable(3))

	if got := s.with(after(50)).judge(); evictions(got) != "" || got.Progress.CrashedAfter != 20*time.Second || !got.Recheck.Equal(at(51)) {
		t.Errorf("evicts %q, keeps a crash after %s and looks again at %v", evictions(got), got.Progress.CrashedAfter, got.Recheck)
	}
	checkEvictions(t, evictionCases{"outlived": {s.with(after(51)), "c"}})
}

func TestACrashOfThePreviousTemplateIsIgnored(t *testing.T) {
	patched := func(s *scenario) { s.Generation, s.goal.Targets[0].Pinned = s.Generation+1, true }
	if got := deployment(1, oldPod("a", restarted(-300, 0))).with(patched).judge().Progress.CrashedAfter; got != 0 {
		t.Errorf("the new image is said to have crashed after %s", got)
	}
}

func TestARetryCountsOnlyFurtherRestarts(t *testing.T) {
	failed := oldPod("a", runs(newDigest), crashing(7))
	earlierRestarts := CrashingContainers([]Pod{failed, oldPod("healthy"), oldPod("restarted long ago", restarted(2*longAgo, longAgo))})
	if want := (map[ContainerKey]int32{{"a", "app"}: 7}); !maps.Equal(earlierRestarts, want) {
		t.Fatalf("crashing at the start: %v, want %v", earlierRestarts, want)
	}
	retry := func(pod Pod) scenario {
		return deployment(1, pod).with(func(s *scenario) { s.goal.MaxRestarts, s.goal.EarlierRestarts = 2, earlierRestarts })
	}
	checkVerdicts(t, map[string]verdictCase{
		"one more":               {retry(oldPod("a", runs(newDigest), crashing(8))), Rolling, ReasonContainerCrashing, ""},
		"two more":               {retry(oldPod("a", runs(newDigest), crashing(9))), Failed, ReasonContainerCrashing, ""},
		"fail-fast, none more":   {retry(failed).with(failFast), Rolling, ReasonContainerCrashing, ""},
		"fail-fast, one more":    {retry(oldPod("a", runs(newDigest), crashing(8))).with(failFast), Failed, ReasonContainerCrashing, ""},
		"a new pod of that name": {retry(newPod("a", crashing(2))), Failed, ReasonContainerCrashing, ""},
	})
}

func TestACrashCountsInAPodThatIsOldOnlyBecauseOfAnotherContainer(t *testing.T) {
	oldProxy := func(p *Pod) {
		p.Containers = append(p.Containers, Container{Name: "proxy", ImageID: oldDigest, Ready: true})
	}
	newProxy := func(s *scenario) {
		s.goal.Targets = append(s.goal.Targets, Target{Container: "proxy", Digest: aliasDigest, Other: []Sighting{{ImageID: oldDigest}}})
	}
	for want, pod := range map[time.Duration]Pod{20 * time.Second: newPod("a", restarted(1, 21), oldProxy), 0: oldPod("a", restarted(1, 21), oldProxy)} {
		if got := deployment(1, pod).with(newProxy, after(30)).judge().Progress.CrashedAfter; got != want {
			t.Errorf("it keeps a crash after %s, want %s", got, want)
		}
	}
}
