package rollout

import (
	"testing"
	"time"
)

func completed(p *Pod) { p.Succeeded = true }
func exited(p *Pod)    { crashing(0)(p); p.Failed, p.Containers[0].Trouble.Reason = true, "Error" }
func runsOnce(p *Pod)  { p.RunsOnce, p.Probed = true, false }

func barePod(edits ...podEdit) scenario { return newScenario(KindPod, 1, newPod("solo", edits...)) }

func TestABarePodIsJudgedOnItsOwn(t *testing.T) {
	checkVerdicts(t, map[string]verdictCase{
		"ready":          {barePod(), Succeeded, ReasonPodsReady, "solo is ready"},
		"completed":      {barePod(runsOnce, completed), Succeeded, ReasonCompleted, "solo completed"},
		"a long task":    {barePod(runsOnce).with(after(9999)), Rolling, ReasonProgressing, "solo is running"},
		"exited":         {barePod(runsOnce, exited), Failed, ReasonPodFailed, "solo container app: Error, exit code 1"},
		"failed unsaid":  {barePod(func(p *Pod) { p.Failed = true }), Failed, ReasonPodFailed, "solo failed"},
		"pull may heal":  {barePod(waiting("ErrImagePull", "")), Rolling, ReasonImagePullFailed, ""},
		"pull never did": {barePod(waiting("ErrImagePull", "")).with(after(600)), TimedOut, ReasonImagePullFailed, ""},
		"max restarts":   {barePod(crashing(5)), Failed, ReasonContainerCrashing, ""},
	})
}

func TestLosingAPodFailsAtOnceOnlyIfNoControllerReplacesIt(t *testing.T) {
	preempted := func(p *Pod) { p.Terminating, p.Disruption = true, "preempted (PreemptionByScheduler)" }
	cases := map[string]verdictCase{}
	for cause, s := range map[string]scenario{
		"solo was evicted (Evicted: low on memory)": barePod(evicted),
		"solo was preempted":                        barePod(preempted),
		"solo was preempted (":                      barePod(runsOnce, preempted, completed),
		"solo was deleted":                          barePod(terminating),
		"the pod is gone":                           newScenario(KindPod, 1),
	} {
		cases["bare: "+cause] = verdictCase{s, Failed, ReasonPodDisrupted, cause}
		cases["late: "+cause] = verdictCase{s.with(after(9999)), Failed, ReasonPodDisrupted, cause}
		cases["controlled: "+cause] = verdictCase{s.with(func(s *scenario) { s.Controlled = true }), Superseded, ReasonPodDisrupted, cause}
	}
	checkVerdicts(t, cases)
}

func TestAJobsVerdictFollowsItsStatus(t *testing.T) {
	job := func(pods ...Pod) scenario { return newScenario(KindJob, 1, pods...) }
	complete := func(s *scenario) { s.Completed = true }
	gaveUp := func(s *scenario) { s.Failure = "BackoffLimitExceeded" }
	checkVerdicts(t, map[string]verdictCase{
		"complete":               {job(newPod("a", exited), newPod("b", completed)).with(complete), Succeeded, ReasonCompleted, ""},
		"not yet complete":       {job(newPod("a", completed)), Rolling, ReasonProgressing, ""},
		"gave up":                {job(newPod("a", exited)).with(gaveUp), Failed, ReasonJobFailed, "BackoffLimitExceeded: a container app: Error, exit code 1"},
		"will try again":         {job(newPod("a", exited)), Rolling, ReasonContainerCrashing, "exit code 1"},
		"restarts in place":      {job(newPod("a", crashing(6))).with(after(9999)), Rolling, ReasonContainerCrashing, "6 restarts"},
		"but not past a timeout": {job(newPod("a", crashing(6))).with(after(60), func(s *scenario) { s.goal.Timeout = time.Minute }), TimedOut, ReasonContainerCrashing, ""},
		"fail-fast":              {job(newPod("a", exited)).with(failFast), Failed, ReasonContainerCrashing, ""},
		"evicted, fail-fast":     {job(newPod("a", exited, evicted)).with(failFast), Rolling, ReasonProgressing, ""},
		"runs for long":          {job(newPod("a", runsOnce)).with(after(9999)), Rolling, ReasonProgressing, "the Job is running"},
		"suspended":              {job().with(paused, after(9999)), Rolling, ReasonPaused, "suspended"},
		"never gets a node":      {job(newPod("a", unschedulable)).with(after(600)), TimedOut, ReasonUnschedulable, ""},
		"can never get image":    {job(newPod("a", waiting("InvalidImageName", ""))), Failed, ReasonInvalidImage, ""},
		"deleted":                {job().with(func(s *scenario) { s.Gone = true }), Failed, ReasonWorkloadDeleted, ""},
	})
}

func TestAJobNamesTheContainerThatKeepsItsPodRunning(t *testing.T) {
	job := func(pods ...Pod) scenario { return newScenario(KindJob, 1, pods...) }
	running := func(name string) Container { return Container{Name: name, Ready: true, RunningSince: at(1)} }
	finished := func(p *Pod) { unready(p); p.Containers[0].Finished = true }
	proxy := func(p *Pod) { p.Containers = append(p.Containers, running("proxy")) }
	nativeSidecar := func(p *Pod) { p.Containers = append([]Container{running("logs")}, p.Containers...) }
	const want = "b container app has finished, but container proxy is still running and keeps the Job from completing"
	checkVerdicts(t, map[string]verdictCase{
		"a proxy":              {job(newPod("b", finished, proxy)), Rolling, ReasonProgressing, want},
		"at the deadline":      {job(newPod("b", finished, proxy)).with(after(600)), TimedOut, ReasonProgressing, want},
		"beside a native one":  {job(newPod("b", finished, proxy, nativeSidecar)), Rolling, ReasonProgressing, want},
		"after a failed pod":   {job(newPod("a", exited), newPod("b", finished, proxy)), Rolling, ReasonProgressing, want},
		"nothing has finished": {job(newPod("b", creating, proxy)), Rolling, ReasonProgressing, "pods to start"},
	})
}
