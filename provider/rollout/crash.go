package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/internal/times"
)

// A container that has crashed and runs again looks healthy until its next
// crash. So it counts as available only once it has outlived its last run.

const (
	// minCrashMargin covers times that are rounded to seconds, and a kubelet that reports an exit late.
	minCrashMargin = 10 * time.Second
	// backoffResetPeriod is the length of a run after which the kubelet forgets a container's earlier crashes.
	backoffResetPeriod = 10 * time.Minute
	// maxCrashedRun bounds the wait. Without it, a node's reboot during a long pause would hold a rollout for days.
	maxCrashedRun = time.Hour
)

// ContainerKey names one container of one pod.
type ContainerKey struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
}

// CrashingContainers returns the restart counts of the containers that are crashing now, or did so on their last run.
// Taken as a rollout begins, they are the Goal's EarlierRestarts.
func CrashingContainers(pods []Pod) map[ContainerKey]int32 {
	restarts := map[ContainerKey]int32{}
	for i := range pods {
		for _, container := range pods[i].Containers {
			crashing := container.Trouble != nil && container.Trouble.Exited
			crashedEarly := container.LastRun != nil && container.LastRun.length() < backoffResetPeriod
			if pods[i].Live() && (crashing || crashedEarly) {
				restarts[ContainerKey{pods[i].Name, container.Name}] = container.Restarts
			}
		}
	}
	return restarts
}

func (r *Run) length() time.Duration { return max(time.Second, r.Ended.Sub(r.Started)) }

// requiredUptime is how long a container must stay up to have outlived a run of this length.
func requiredUptime(run time.Duration) time.Duration { return run + max(minCrashMargin, run/2) }

// crashedAfter returns the length of the container's last run if that ended in a crash that matters, else zero.
func (g Goal) crashedAfter(container Container, progress Progress) time.Duration {
	run := container.LastRun
	if run == nil {
		return 0
	}
	isTarget := slices.ContainsFunc(g.Targets, func(t Target) bool { return t.Container == container.Name })
	duringRollout := !run.Started.Before(progress.Started.Add(-timeRounding))
	switch {
	case run.ExitCode == 0 && (!isTarget || progress.ExitsByDesign):
		return 0 // Some sidecars and workers do their work, exit, and rely on being restarted.
	case run.length() < backoffResetPeriod, isTarget && duringRollout && run.length() <= maxCrashedRun:
		return run.length()
	}
	return 0
}

// crashOnTarget is for a pod that is old because of one container, while another has its target already.
// It returns the longest run of such a target that has ended in a crash during the rollout, or zero.
func (g Goal) crashOnTarget(pod *Pod, progress Progress) (longest time.Duration) {
	for _, target := range g.Targets {
		container, _ := pod.Container(target.Container)
		isPinnedToIt := target.Digest != "" && strings.HasSuffix(container.Image, "@"+string(target.Digest))
		target.Pinned = target.Pinned && (pod.Current || isPinnedToIt)
		if run := container.LastRun; run != nil && !run.Ended.Before(progress.Started) && target.stateOf(pod) == onTarget {
			longest = max(longest, g.crashedAfter(container, progress))
		}
	}
	return longest
}

// recentCrash is a crash that a ready pod has not outlived yet.
type recentCrash struct {
	// container is empty if the crash was another pod's.
	container string
	runLength time.Duration
	stableAt  time.Time
}

// recordCrashes gives each new pod the crash that it has yet to outlive, if any. It returns the longest run that has
// ended in a crash: until one pod has outlived that, no new pod counts, since each may be about to crash too.
func recordCrashes(pods []podInfo, goal Goal, progress Progress, now time.Time) time.Duration {
	maxRun := progress.CrashedAfter
	var firstUp time.Time
	for i := range pods {
		pi := &pods[i]
		if pi.state != onTarget {
			maxRun = max(maxRun, goal.crashOnTarget(pi.Pod, progress))
			continue
		}
		for _, container := range pi.Containers {
			after := goal.crashedAfter(container, progress)
			stableAt := container.RunningSince.Add(requiredUptime(after))
			if after == 0 || !container.RunningSince.IsZero() && !now.Before(stableAt) {
				continue
			}
			maxRun = max(maxRun, after)
			if stableAt.After(pi.crash.stableAt) {
				pi.crash = recentCrash{container.Name, after, stableAt}
			}
		}
		if pi.Ready() {
			firstUp = times.Earlier(firstUp, pi.upSince())
		}
	}
	stableAt := firstUp.Add(requiredUptime(maxRun))
	if maxRun == 0 || !now.Before(stableAt) {
		return maxRun
	}
	for i := range pods {
		if pi := &pods[i]; pi.state == onTarget && stableAt.After(pi.crash.stableAt) {
			pi.crash.runLength, pi.crash.stableAt = maxRun, stableAt
		}
	}
	return maxRun
}

// upSince is when the last of a ready pod's containers started.
func (p *Pod) upSince() time.Time {
	var since time.Time
	for _, container := range p.Containers {
		since = times.Later(since, container.RunningSince)
	}
	if since.IsZero() {
		return p.ReadySince
	}
	return since
}

// recentCrashCause names a ready pod that has yet to outlive a crash, preferring the pod that crashed.
func (e *evaluator) recentCrashCause() Cause {
	var cause Cause
	for _, pi := range e.judged {
		if !pi.Ready() || !e.now.Before(pi.crash.stableAt) {
			continue
		}
		wait := fmt.Sprintf("crashed after running for %s, so it counts as available only after %s", pi.crash.runLength, requiredUptime(pi.crash.runLength))
		if container, own := pi.Container(pi.crash.container); own {
			return Cause{
				Reason: ReasonContainerCrashing, Pod: pi.Name, Container: container.Name,
				Message: fmt.Sprintf("%s container %s: exit code %d, %s; it %s",
					pi.Name, container.Name, container.LastRun.ExitCode, plural(container.Restarts, "restart"), wait),
			}
		}
		cause = Cause{Reason: ReasonContainerCrashing, Message: "the new image " + wait}
	}
	return cause
}
