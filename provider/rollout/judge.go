package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/internal/times"
)

// Judge says how a rollout stands and what to do next. The pods are all that
// the workload owns, and progress is the last Outcome's, or Begin's.
func Judge(w Workload, pods []Pod, goal Goal, progress Progress, now time.Time) Outcome {
	pods = slices.SortedFunc(slices.Values(pods), func(a, b Pod) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	progress = progress.withPossibleTime(now)
	e := evaluator{w: w, goal: goal, now: now, podCounts: countPods(w, pods, goal, progress, now)}
	e.out = Outcome{Verdict: Rolling, Progress: progress}
	if w.ObservedGeneration >= w.Generation {
		// Before that, the pods of the last template pass for current, and their crashes for the new image's.
		e.out.Progress.CrashedAfter = e.crashedAfter
	}
	switch {
	case w.Kind == KindPod:
		e.evaluatePod(pods)
	case w.Gone:
		e.setVerdict(Failed, ReasonWorkloadDeleted, "the %s was deleted", w.Kind)
	case w.Kind == KindJob:
		e.evaluateJob(pods)
	case w.Kind == KindCronJob:
		e.setVerdict(Applied, ReasonNotYetRun, "applied, not yet run: no pods to verify until the next job")
	case w.Replicas == 0 && w.Kind != KindDaemonSet:
		e.out.Progress = e.out.Progress.withCounts(0, 0, now)
		e.setVerdict(Applied, ReasonNoPods, "applied, no pods to verify")
	case w.ObservedGeneration < w.Generation && goal.Paused.Reason != "":
		e.waitWithoutTimeout(goal.Paused)
	case w.ObservedGeneration < w.Generation:
		e.awaitController()
	default:
		e.evaluateReplicas()
		e.checkOutage(pods)
	}
	return e.out
}

// evaluator is one call of Judge.
type evaluator struct {
	podCounts
	w    Workload
	goal Goal
	now  time.Time
	out  Outcome
}

// awaitController waits for the workload's controller to see an edit. The edit may have been a shorter timeout,
// so a verdict names the rollout's own trouble if it has any.
func (e *evaluator) awaitController() {
	e.waitWithTimeout(Cause{Reason: ReasonProgressing, Message: fmt.Sprintf("waiting for the %s controller to see the change", e.w.Kind)})
	if cause := e.waitCause(!e.has(isPendingNew)); e.out.Verdict == TimedOut && (cause.IsTrouble() || cause.Reason == ReasonPodNotReady) {
		e.waitWithTimeout(cause)
	}
}

func (e *evaluator) evaluateReplicas() {
	e.out.Progress = e.out.Progress.withCounts(e.updated, e.wanted, e.now)
	if e.checkFinished() || e.checkFailed() {
		return
	}
	if e.w.Paused || e.goal.Paused.Reason != "" {
		e.waitWithoutTimeout(cmp.Or(e.goal.Paused, Cause{Reason: ReasonPaused, Message: fmt.Sprintf("the %s is paused", e.w.Kind)}))
		return
	}
	e.chooseEvictions()
	wantsToAct := len(e.out.Evict) > 0 || e.out.Retry
	if e.goal.Withheld.Reason != "" {
		e.out.Evict, e.out.Retry = nil, false
		hasUnverified := e.has(func(pi podInfo) bool { return pi.state == unverified })
		if (wantsToAct || hasUnverified) && e.podTrouble().Reason == "" {
			e.waitWithoutTimeout(e.goal.Withheld)
			return
		}
	}
	cause := e.waitCause(wantsToAct)
	if e.goal.WaitForEviction && cause.Reason == ReasonEvictionBlocked {
		e.waitWithoutTimeout(cause)
		return
	}
	e.waitWithTimeout(cause)
}

// checkFinished gives the verdict if there is nothing left to wait for.
func (e *evaluator) checkFinished() bool {
	switch {
	case e.complete() && e.w.Partition > 0:
		e.setVerdict(Applied, ReasonPartitioned, "applied: %d of %d pods updated, as partition %d allows", e.updated, e.w.Replicas, e.w.Partition)
	case e.wanted == 0 && e.complete():
		e.setVerdict(Applied, ReasonNoPods, "applied, no pods to verify%s", e.excludedNodesNote())
	case e.complete():
		e.setVerdict(Succeeded, ReasonPodsReady, "%d of %d pods ready%s", e.updated, e.wanted, e.excludedNodesNote())
	case e.w.OnDelete && !e.goal.Terminate && e.has(podInfo.isOld):
		e.setVerdict(Applied, ReasonOnDelete, "applied: %d of %d pods wait for deletion, as the update strategy is OnDelete",
			count(e.judged, podInfo.isOld), e.wanted)
	default:
		return false
	}
	return true
}

// checkFailed gives the verdict if a new container cannot recover, or has used up its restarts.
func (e *evaluator) checkFailed() bool {
	for _, pi := range e.judged {
		for _, container := range pi.Containers {
			if pi.state <= starting && e.isFatal(pi, container) {
				e.out.Verdict, e.out.Cause = Failed, containerCause(pi.Pod, container)
				return true
			}
		}
	}
	return false
}

func (e *evaluator) isFatal(pi podInfo, container Container) bool {
	if container.Trouble == nil {
		return false
	}
	reason := container.Trouble.classify()
	// Creation times are whole seconds, so the youngest pods count as new.
	predatesRollout := !pi.isReplacement && pi.Created.Before(e.out.Progress.Started.Add(-timeRounding))
	earlierRestarts, listed := e.goal.EarlierRestarts[ContainerKey{pi.Name, container.Name}]
	if pi.isReplacement {
		earlierRestarts, listed = 0, false // A StatefulSet's new pod has the name of the one that it replaces.
	}
	restarts := container.Restarts - earlierRestarts
	switch {
	case reason == ReasonInvalidImage:
		return true
	case predatesRollout && !listed, listed && restarts <= 0:
		return false // Its trouble may date from before this rollout.
	case reason == ReasonContainerCrashing:
		return e.goal.FailFast || e.goal.MaxRestarts > 0 && restarts >= e.goal.MaxRestarts
	}
	return e.goal.FailFast && reason == ReasonImagePullFailed
}

// waitWithTimeout keeps the rollout going until its deadline.
func (e *evaluator) waitWithTimeout(cause Cause) {
	e.out.Cause = cause
	e.out.Progress = e.out.Progress.withClock(false, e.now)
	timeout := e.w.Timeout(e.goal.Timeout)
	deadline := times.Later(e.out.Progress.LastProgress, e.goal.WatchedSince).Add(timeout)
	due := deadline
	for _, pi := range e.judged {
		// A pod that was ready in time may serve out its minReadySeconds, and try to outlive a crash.
		if pi.state == onTarget && pi.Ready() && !pi.available && times.Later(pi.ReadySince, pi.upSince()).Before(deadline) {
			due = times.Later(due, pi.availableAt)
		}
	}
	if e.now.Before(due) {
		e.out.recheckBy(due)
		e.out.recheckBy(e.nextAvailable)
		return
	}
	e.out = Outcome{Verdict: TimedOut, Cause: cause, Progress: e.out.Progress}
	e.out.Message = fmt.Sprintf("no progress for %s: %s", timeout, cause.Message)
}

// waitWithoutTimeout keeps the rollout going with no deadline.
func (e *evaluator) waitWithoutTimeout(cause Cause) {
	e.out.Cause = cause
	e.out.Progress = e.out.Progress.withClock(true, e.now)
	e.out.recheckBy(e.nextAvailable)
}

func (e *evaluator) setVerdict(verdict Verdict, reason Reason, format string, args ...any) {
	e.out.Verdict, e.out.Cause = verdict, Cause{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (e *evaluator) excludedNodesNote() string {
	const maxListed = 10
	switch n := len(e.excludedNodes); {
	case n == 0:
		return ""
	case n > maxListed:
		return fmt.Sprintf("; nodes left out: %s and %d more", strings.Join(e.excludedNodes[:maxListed], ", "), n-maxListed)
	}
	return "; nodes left out: " + strings.Join(e.excludedNodes, ", ")
}
