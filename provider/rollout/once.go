package rollout

import (
	"cmp"
	"fmt"
	"slices"
)

// judgePod follows one pod. A bare one has no second chance.
func (j *judgement) judgePod(pods []Pod) {
	j.out.Progress = j.out.Progress.counted(j.done, 1, j.now)
	if len(pods) == 0 {
		j.losePod("the pod is gone")
		return
	}
	pod := &pods[0]
	switch {
	case pod.Disruption != "" && !pod.Live():
		// First, since an evicted container may well exit with code 0.
		j.losePod(pod.Name + " was " + pod.Disruption)
	case pod.Terminating:
		j.losePod(pod.Name + " was deleted")
	case pod.Succeeded:
		j.end(Succeeded, ReasonCompleted, "%s completed", pod.Name)
	case pod.Failed:
		j.out.Verdict = Failed
		j.out.Cause = cmp.Or(pod.Cause(), Cause{Pod: pod.Name, Message: pod.Name + " failed"})
		j.out.Reason = ReasonPodFailed
	case pod.RunsOnce && !pod.Probed && pod.Ready():
		// A task that runs has proved nothing until it ends.
		j.hold(Cause{Reason: ReasonProgressing, Message: pod.Name + " is running"})
	case j.done == 1:
		j.end(Succeeded, ReasonPodsReady, "%s is ready", pod.Name)
	case !j.failed():
		j.wait(j.cause(false))
	}
}

func (j *judgement) losePod(what string) {
	if j.w.Controlled {
		j.end(Superseded, ReasonPodDisrupted, "%s; its controller replaces it", what)
		return
	}
	j.end(Failed, ReasonPodDisrupted, "%s", what)
}

// judgeJob leaves the verdict to the Job's controller, which knows how many failures it allows.
func (j *judgement) judgeJob(pods []Pod) {
	var succeeded int32
	var lastFailure Cause
	for i := range pods {
		if pods[i].Succeeded {
			succeeded++
		} else if pods[i].Failed && pods[i].Disruption == "" {
			lastFailure = cmp.Or(pods[i].Cause(), lastFailure)
		}
	}
	j.out.Progress = j.out.Progress.counted(succeeded, j.w.Replicas, j.now)
	j.goal.MaxRestarts = 0 // The Job's backoffLimit counts restarts too.
	trouble := cmp.Or(j.podTrouble(), lastFailure)
	leftRunning := j.leftRunningCause()
	switch {
	case j.w.Completed:
		j.end(Succeeded, ReasonCompleted, "the Job completed")
	case j.w.Failure != "":
		j.out.Verdict, j.out.Cause = Failed, lastFailure
		j.out.Reason, j.out.Message = ReasonJobFailed, j.w.Failure
		if lastFailure.Message != "" {
			j.out.Message += ": " + lastFailure.Message
		}
	case j.goal.FailFast && lastFailure.Reason != "":
		j.out.Verdict, j.out.Cause = Failed, lastFailure
	case j.failed():
	case j.w.Paused:
		j.hold(Cause{Reason: ReasonPaused, Message: "the Job is suspended"})
	case slices.ContainsFunc(j.members, func(m member) bool { return m.Ready() }):
		j.hold(cmp.Or(j.podTrouble(), Cause{Reason: ReasonProgressing, Message: "the Job is running"}))
	case leftRunning.Reason != "" && j.podTrouble().Reason == "":
		j.wait(leftRunning) // This pod is what holds the Job now, even if an earlier one failed.
	case trouble.Reason == ReasonContainerCrashing && j.goal.Timeout == 0:
		j.hold(trouble) // The waits between its tries can add up to more than the default timeout.
	default:
		j.wait(cmp.Or(trouble, j.jobStartCause()))
	}
}

// leftRunningCause names a container, such as a proxy, that keeps a Job's pod running after another one has finished.
// It returns the zero Cause if there is none.
func (j *judgement) leftRunningCause() Cause {
	for _, m := range j.members {
		finished := slices.IndexFunc(m.Containers, func(c Container) bool { return c.Finished })
		if finished < 0 {
			continue
		}
		// Search from the end, because native sidecars are listed first and the kubelet stops those by itself.
		for _, running := range slices.Backward(m.Containers) {
			if running.RunningSince.IsZero() {
				continue
			}
			return Cause{
				Reason: ReasonProgressing, Pod: m.Name, Container: running.Name,
				Message: fmt.Sprintf("%s container %s has finished, but container %s is still running and keeps the Job from completing",
					m.Name, m.Containers[finished].Name, running.Name),
			}
		}
	}
	return Cause{}
}

// jobStartCause says what a Job waits for while none of its pods is ready or in trouble.
func (j *judgement) jobStartCause() Cause {
	for _, m := range j.members {
		if m.waitsOnlyForGate() {
			return notReady(m.Pod)
		}
	}
	return Cause{Reason: ReasonProgressing, Message: "waiting for the Job's pods to start"}
}
