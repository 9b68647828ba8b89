package rollout

import "testing"

func recreate(s *scenario) { s.Recreate, s.MaxUnavailable = true, 0 }

func TestAWorkloadWithNoReadyPodIsDown(t *testing.T) {
	starting := deployment(2, newPod("a", unready), newPod("b", unready))
	for name, c := range map[string]struct {
		scenario scenario
		want     Reason
	}{
		"crashing":                     {deployment(2, newPod("a", crashing(0)), newPod("b", unready)), ReasonContainerCrashing},
		"a lone StatefulSet pod":       {statefulSet(1, newPod("0", waiting("ErrImagePull", ""))), ReasonImagePullFailed},
		"a one-node DaemonSet":         {daemonSet(newPod("a", crashing(1), onNode)), ReasonContainerCrashing},
		"failed at once":               {deployment(1, newPod("a", crashing(0))).with(failFast), ReasonContainerCrashing},
		"paused":                       {deployment(1, newPod("a", crashing(0))).with(paused), ReasonContainerCrashing},
		"starting":                     {starting.with(after(25)), ""},
		"starting for too long":        {starting.with(after(26)), ReasonPodNotReady},
		"a short blip":                 {deployment(1, newPod("a", unreadySince(95))).with(after(100)), ""},
		"old pods still shut down":     {deployment(1, oldPod("a", outdated, terminating)).with(after(59)), ""},
		"out of sight, under Recreate": {deployment(1).with(recreate, after(59)), ""},
		"they never finish":            {deployment(1).with(recreate, after(60)), ReasonProgressing},
		"an old pod serves":            {deployment(1, oldPod("a", outdated), newPod("b", crashing(3))), ""},
		"no pod is wanted":             {newScenario(KindDaemonSet, 0).with(after(100)), ""},
	} {
		if got := c.scenario.judge().Outage.Reason; got != c.want {
			t.Errorf("%s: down for %q, want %q", name, got, c.want)
		}
	}
	if got := starting.judge().Recheck; !got.Equal(at(26)) {
		t.Errorf("starting pods are looked at again at %v, want %v", got, at(26))
	}
}

func TestAStaleImageIsNotTriedAgainWhereThatTakesTheWorkloadDown(t *testing.T) {
	stale := func(name string, edits ...podEdit) Pod { return newPod(name, append(edits, runs(oldDigest))...) }
	for name, s := range map[string]scenario{
		"Recreate":                    deployment(2, stale("a"), stale("b")).with(recreate),
		"Recreate, starting":          deployment(2, stale("a", unready), stale("b", unready)).with(recreate),
		"Recreate, beside a good pod": deployment(3, newPod("a"), stale("b", crashing(1))).with(recreate),
		"a lone StatefulSet pod":      statefulSet(1, stale("0")),
		"a one-node DaemonSet":        daemonSet(stale("a", onNode)),
		"one replica, terminate":      deployment(1, stale("a")).with(maxUnavailable(0), terminate),
	} {
		if got := s.with(after(300)).judge(); got.Retry || evictions(got) != "" || got.Reason != ReasonStaleImage {
			t.Errorf("%s: %s, restart %t, evicts %q; want StaleImage and no action", name, got.Reason, got.Retry, evictions(got))
		}
	}
	checkEvictions(t, evictionCases{
		"Recreate, terminate": {deployment(2, stale("a"), oldPod("b")).with(recreate, terminate, after(300)), "a"},
		"it is down anyway":   {statefulSet(1, stale("0", crashing(3))).with(after(300)), "0"},
	})
}
