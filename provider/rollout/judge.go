package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// Judge says how a rollout stands and what to do next. The pods are all that
// the workload owns, and progress is the last Outcome's, or Begin's.
func Judge(w Workload, pods []Pod, goal Goal, progress Progress, now time.Time) Outcome {
	pods = slices.SortedFunc(slices.Values(pods), func(a, b Pod) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name))
	})
	j := judgement{w: w, goal: goal, now: now, census: takeCensus(w, pods, goal, progress, now)}
	j.out = Outcome{Verdict: Rolling, Progress: progress}
	if w.ObservedGeneration >= w.Generation {
		// Before that, the pods of the last template pass for current, and their crashes for the new image's.
		j.out.Progress.CrashedAfter = j.crashedAfter
	}
	switch {
	case w.Kind == KindPod:
		j.judgePod(pods)
	case w.Gone:
		j.end(Failed, ReasonWorkloadDeleted, "the %s was deleted", w.Kind)
	case w.Kind == KindJob:
		j.judgeJob(pods)
	case w.Kind == KindCronJob:
		j.end(Applied, ReasonNotYetRun, "applied, not yet run: no pods to verify until the next job")
	case w.Replicas == 0 && w.Kind != KindDaemonSet:
		j.out.Progress = j.out.Progress.counted(0, 0, now)
		j.end(Applied, ReasonNoPods, "applied, no pods to verify")
	case w.ObservedGeneration < w.Generation && goal.Paused.Reason != "":
		j.hold(goal.Paused)
	case w.ObservedGeneration < w.Generation:
		j.awaitController()
	default:
		j.judgeReplicas()
		j.checkOutage(pods)
	}
	return j.out
}

// judgement is one call of Judge.
type judgement struct {
	census
	w    Workload
	goal Goal
	now  time.Time
	out  Outcome
}

// awaitController waits for the workload's controller to see an edit. The edit may have been a shorter timeout,
// so a verdict names the rollout's own trouble if it has any.
func (j *judgement) awaitController() {
	j.wait(Cause{Reason: ReasonProgressing, Message: fmt.Sprintf("waiting for the %s controller to see the change", j.w.Kind)})
	if cause := j.cause(!j.has(isUnproven)); j.out.Verdict == TimedOut && (cause.IsTrouble() || cause.Reason == ReasonPodNotReady) {
		j.wait(cause)
	}
}

func (j *judgement) judgeReplicas() {
	j.out.Progress = j.out.Progress.counted(j.done, j.wanted, j.now)
	if j.finished() || j.failed() {
		return
	}
	if j.w.Paused || j.goal.Paused.Reason != "" {
		j.hold(cmp.Or(j.goal.Paused, Cause{Reason: ReasonPaused, Message: fmt.Sprintf("the %s is paused", j.w.Kind)}))
		return
	}
	j.chooseEvictions()
	wantsToAct := len(j.out.Evict) > 0 || j.out.Retry
	if j.goal.Withheld.Reason != "" {
		j.out.Evict, j.out.Retry = nil, false
		blind := j.has(func(m member) bool { return m.standing == unverified })
		if (wantsToAct || blind) && j.podTrouble().Reason == "" {
			j.hold(j.goal.Withheld)
			return
		}
	}
	cause := j.cause(wantsToAct)
	if j.goal.WaitForEviction && cause.Reason == ReasonEvictionBlocked {
		j.hold(cause)
		return
	}
	j.wait(cause)
}

// finished gives the verdict if there is nothing left to wait for.
func (j *judgement) finished() bool {
	switch {
	case j.complete() && j.w.Partition > 0:
		j.end(Applied, ReasonPartitioned, "applied: %d of %d pods updated, as partition %d allows", j.done, j.w.Replicas, j.w.Partition)
	case j.wanted == 0 && j.complete():
		j.end(Applied, ReasonNoPods, "applied, no pods to verify%s", j.nodesLeftOut())
	case j.complete():
		j.end(Succeeded, ReasonPodsReady, "%d of %d pods ready%s", j.done, j.wanted, j.nodesLeftOut())
	case j.w.OnDelete && !j.goal.Terminate && j.has(member.old):
		j.end(Applied, ReasonOnDelete, "applied: %d of %d pods wait for deletion, as the update strategy is OnDelete",
			count(j.members, member.old), j.wanted)
	default:
		return false
	}
	return true
}

// failed gives the verdict if a new container cannot heal, or has had its chances.
func (j *judgement) failed() bool {
	for _, m := range j.members {
		for _, container := range m.Containers {
			if m.standing <= starting && j.hopeless(m, container) {
				j.out.Verdict, j.out.Cause = Failed, containerCause(m.Pod, container)
				return true
			}
		}
	}
	return false
}

func (j *judgement) hopeless(m member, container Container) bool {
	if container.Trouble == nil {
		return false
	}
	reason := container.Trouble.classify()
	// Creation times are whole seconds, so the youngest pods count as new.
	predatesRollout := !m.replacement && m.Created.Before(j.out.Progress.Started.Add(-timeRounding))
	earlier, listed := j.goal.EarlierRestarts[ContainerKey{m.Name, container.Name}]
	if m.replacement {
		earlier, listed = 0, false // A StatefulSet's new pod has the name of the one that it replaces.
	}
	restarts := container.Restarts - earlier
	switch {
	case reason == ReasonInvalidImage:
		return true
	case predatesRollout && !listed, listed && restarts <= 0:
		return false // Its trouble may date from before this rollout.
	case reason == ReasonContainerCrashing:
		return j.goal.FailFast || j.goal.MaxRestarts > 0 && restarts >= j.goal.MaxRestarts
	}
	return j.goal.FailFast && reason == ReasonImagePullFailed
}

// wait keeps the rollout going until its deadline.
func (j *judgement) wait(cause Cause) {
	j.out.Cause = cause
	j.out.Progress = j.out.Progress.withClock(false, j.now)
	timeout := j.w.Timeout(j.goal.Timeout)
	deadline := later(j.out.Progress.LastProgress, j.goal.WatchedSince).Add(timeout)
	due := deadline
	for _, m := range j.members {
		// A pod that was ready in time may serve out its minReadySeconds, and try to outlive a crash.
		if m.standing == onTarget && m.Ready() && !m.available && later(m.ReadySince, m.upSince()).Before(deadline) {
			due = later(due, m.availableAt)
		}
	}
	if j.now.Before(due) {
		j.out.recheckBy(due)
		j.out.recheckBy(j.nextAvailable)
		return
	}
	j.out = Outcome{Verdict: TimedOut, Cause: cause, Progress: j.out.Progress}
	j.out.Message = fmt.Sprintf("no progress for %s: %s", timeout, cause.Message)
}

// hold keeps the rollout going with no deadline.
func (j *judgement) hold(cause Cause) {
	j.out.Cause = cause
	j.out.Progress = j.out.Progress.withClock(true, j.now)
	j.out.recheckBy(j.nextAvailable)
}

func (j *judgement) end(verdict Verdict, reason Reason, format string, args ...any) {
	j.out.Verdict, j.out.Cause = verdict, Cause{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (j *judgement) nodesLeftOut() string {
	const most = 10
	switch n := len(j.leftOut); {
	case n == 0:
		return ""
	case n > most:
		return fmt.Sprintf("; nodes left out: %s and %d more", strings.Join(j.leftOut[:most], ", "), n-most)
	}
	return "; nodes left out: " + strings.Join(j.leftOut, ", ")
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
