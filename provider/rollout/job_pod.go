package rollout

import (
	"cmp"
	"fmt"
	"slices"
)

// evaluatePod follows one pod. A bare one has no second chance.
func (e *evaluator) evaluatePod(pods []Pod) {
	e.out.Progress = e.out.Progress.withCounts(e.updated, 1, e.now)
	if len(pods) == 0 {
		e.handleLostPod("the pod is gone")
		return
	}
	pod := &pods[0]
	switch {
	case pod.Disruption != "" && !pod.Live():
		// First, since an evicted container may well exit with code 0.
		e.handleLostPod(pod.Name + " was " + pod.Disruption)
	case pod.Terminating:
		e.handleLostPod(pod.Name + " was deleted")
	case pod.Succeeded:
		e.setVerdict(Succeeded, ReasonCompleted, "%s completed", pod.Name)
	case pod.Failed:
		e.out.Verdict = Failed
		e.out.Cause = cmp.Or(pod.Cause(), Cause{Pod: pod.Name, Message: pod.Name + " failed"})
		e.out.Reason = ReasonPodFailed
	case pod.RunsOnce && !pod.Probed && pod.Ready():
		// A task that runs has proved nothing until it ends.
		e.waitWithoutTimeout(Cause{Reason: ReasonProgressing, Message: pod.Name + " is running"})
	case e.updated == 1:
		e.setVerdict(Succeeded, ReasonPodsReady, "%s is ready", pod.Name)
	case !e.checkFailed():
		e.waitWithTimeout(e.waitCause(false))
	}
}

func (e *evaluator) handleLostPod(what string) {
	if e.w.Controlled {
		e.setVerdict(Superseded, ReasonPodDisrupted, "%s; its controller replaces it", what)
		return
	}
	e.setVerdict(Failed, ReasonPodDisrupted, "%s", what)
}

// evaluateJob leaves the verdict to the Job's controller, which knows how many failures it allows.
func (e *evaluator) evaluateJob(pods []Pod) {
	var succeeded int32
	var lastFailure Cause
	for i := range pods {
		if pods[i].Succeeded {
			succeeded++
		} else if pods[i].Failed && pods[i].Disruption == "" {
			lastFailure = cmp.Or(pods[i].Cause(), lastFailure)
		}
	}
	e.out.Progress = e.out.Progress.withCounts(succeeded, e.w.Replicas, e.now)
	e.goal.MaxRestarts = 0 // The Job's backoffLimit counts restarts too.
	trouble := cmp.Or(e.podTrouble(), lastFailure)
	leftRunning := e.leftRunningCause()
	switch {
	case e.w.Completed:
		e.setVerdict(Succeeded, ReasonCompleted, "the Job completed")
	case e.w.Failure != "":
		e.out.Verdict, e.out.Cause = Failed, lastFailure
		e.out.Reason, e.out.Message = ReasonJobFailed, e.w.Failure
		if lastFailure.Message != "" {
			e.out.Message += ": " + lastFailure.Message
		}
	case e.goal.FailFast && lastFailure.Reason != "":
		e.out.Verdict, e.out.Cause = Failed, lastFailure
	case e.checkFailed():
	case e.w.Paused:
		e.waitWithoutTimeout(Cause{Reason: ReasonPaused, Message: "the Job is suspended"})
	case slices.ContainsFunc(e.judged, func(pi podInfo) bool { return pi.Ready() }):
		e.waitWithoutTimeout(cmp.Or(e.podTrouble(), Cause{Reason: ReasonProgressing, Message: "the Job is running"}))
	case leftRunning.Reason != "" && e.podTrouble().Reason == "":
		e.waitWithTimeout(leftRunning) // This pod is what holds the Job now, even if an earlier one failed.
	case trouble.Reason == ReasonContainerCrashing && e.goal.Timeout == 0:
		e.waitWithoutTimeout(trouble) // The waits between its tries can add up to more than the default timeout.
	default:
		e.waitWithTimeout(cmp.Or(trouble, e.jobStartCause()))
	}
}

// leftRunningCause names a container, such as a proxy, that keeps a Job's pod running after another one has finished.
// It returns the zero Cause if there is none.
func (e *evaluator) leftRunningCause() Cause {
	for _, pi := range e.judged {
		finished := slices.IndexFunc(pi.Containers, func(c Container) bool { return c.Finished })
		if finished < 0 {
			continue
		}
		// Search from the end, because native sidecars are listed first and the kubelet stops those by itself.
		for _, running := range slices.Backward(pi.Containers) {
			if running.RunningSince.IsZero() {
				continue
			}
			return Cause{
				Reason: ReasonProgressing, Pod: pi.Name, Container: running.Name,
				Message: fmt.Sprintf("%s container %s has finished, but container %s is still running and keeps the Job from completing",
					pi.Name, pi.Containers[finished].Name, running.Name),
			}
		}
	}
	return Cause{}
}

// jobStartCause says what a Job waits for while none of its pods is ready or in trouble.
func (e *evaluator) jobStartCause() Cause {
	for _, pi := range e.judged {
		if pi.waitsOnlyForGate() {
			return notReadyCause(pi.Pod)
		}
	}
	return Cause{Reason: ReasonProgressing, Message: "waiting for the Job's pods to start"}
}
