package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

const (
	// maxSoakRestarts of one container show that it keeps crashing, whatever the other pods do.
	maxSoakRestarts = 3
	// minRunAfterStart tells a crash from a failure to start, which a pod may get over, as when it waits for a database.
	minRunAfterStart = 10 * time.Second
	// maxUnreadyTime is how long pods that have been ready may fail their probes, unless the rollout's timeout is shorter.
	maxUnreadyTime = 2 * time.Minute
)

// soakWatch evaluates the pods of a soaking update at one instant. It is unrelated to a Kubernetes watch.
type soakWatch struct {
	soakProgress
	state   *State
	update  *Update
	changes []*Change
	// pods are those that have the images of all the changes.
	pods []*rollout.Pod
	now  time.Time
	// unreadySince is set by trackUnready.
	unreadySince map[rollout.ContainerKey]time.Time
}

func (s *State) watchSoak(u *Update, now time.Time) *soakWatch {
	w := &soakWatch{soakProgress: decodeAnnotation[soakProgress](u.ImageUpdate, soakAnnotation), state: s, update: u, now: now}
	w.changes = s.soakingChanges(u, w.soakProgress)
	w.pods = filter(s.judgedPods(), func(pod *rollout.Pod) bool {
		return !slices.ContainsFunc(w.changes, func(c *Change) bool { return !w.runsImage(pod, c) })
	})
	return w
}

// hasNewTemplate reports whether the pod template has changed since soakStart, and all pods are ready on it.
func (w *soakWatch) hasNewTemplate() bool {
	allReady := !slices.ContainsFunc(w.pods, func(pod *rollout.Pod) bool { return !pod.Ready() || !pod.Current })
	return allReady && len(w.pods) >= max(1, int(w.state.Rollout.Replicas)) && w.pods[0].Revision != w.Revision
}

// containers returns the pod's containers that the update changed. A changed image volume may break any, so all count.
func (w *soakWatch) containers(pod *rollout.Pod) []rollout.Container {
	return filter(pod.Containers, func(container rollout.Container) bool {
		return slices.ContainsFunc(w.changes, func(c *Change) bool {
			return c.Name == container.Name || w.state.Image(c.Name).Role == policy.RoleVolume
		})
	})
}

func (w *soakWatch) isNew(pod *rollout.Pod) bool { return pod.Created.After(w.ReadyAt) }

func isOnFailedNode(pod *rollout.Pod) bool { return pod.Node != nil && !pod.Node.Ready }

// isEvidence reports whether trouble in this pod can be put down to the image. It cannot if the pod's node has failed,
// or if the pod differs from those that were ready in some other way, such as its configuration or another container's image.
func (w *soakWatch) isEvidence(pod *rollout.Pod) bool {
	if isOnFailedNode(pod) || pod.Disruption != "" || pod.Revision != w.Revision {
		return false
	}
	return !w.isNew(pod) || !slices.ContainsFunc(w.state.Images, func(img *ImageState) bool {
		return w.update.Change(img.Name) == nil && img.mayHavePulledUnverified(pod)
	})
}

// mayHavePulledUnverified reports whether the container's tag has moved to an image that has not been verified, and the
// pod may have that image. Only a moved tag can change a pod's image without changing its revision.
func (img *ImageState) mayHavePulledUnverified(pod *rollout.Pod) bool {
	c := img.Current
	if c == nil || c.Health == Ready || !c.movesTag() {
		return false
	}
	container, _ := pod.Container(img.Name)
	return c.LastGood.Digest == "" || !hasDigest(container, c.LastGood.Digest)
}

// exits counts a container's exits since soakStart. It is zero unless the last of them says something about the image.
func (w *soakWatch) exits(pod *rollout.Pod, container rollout.Container) int32 {
	run, length := container.LastRun, w.state.Settings.Soak
	isDown := container.Trouble != nil && container.Trouble.Exited
	switch {
	case run == nil && (!isDown || !w.isNew(pod)):
		return 0 // Only an init container fails with no last run.
	case run == nil:
	case !run.Ended.After(w.ReadyAt), run.Interrupted, run.ExitCode == 0 && w.update.ExitsByDesign():
		return 0
	case run.Ended.Sub(times.Later(times.Later(run.Started, w.ReadyAt), w.latestStart())) >= length:
		return 0 // The exit came after a whole soak, which no daemon was there to end.
	case !container.RunningSince.IsZero() && w.now.Sub(container.RunningSince) >= length:
		return 0
	}
	exits := container.Restarts
	if !w.isNew(pod) {
		exits -= w.Restarts[container.Name]
	}
	if isDown {
		exits++ // The kubelet counts a restart only when it starts the container again.
	}
	return max(1, exits)
}

// latestStart returns the latest time at which the soak may have begun, since the stored time is rounded down to a second.
func (w *soakWatch) latestStart() time.Time {
	return w.update.StableCondition().LastTransitionTime.Add(time.Second)
}

// hasCrashed reports whether a container that had started well has exited. One exit with code 0 may be meant, as
// for a reload, and a new pod may fail to start at first. Those count only after a restart.
func (w *soakWatch) hasCrashed(pod *rollout.Pod, container rollout.Container) bool {
	exits, run := w.exits(pod, container), container.LastRun
	switch {
	case exits == 0, run == nil:
		return false
	case w.isNew(pod):
		return exits > 1 && run.Ended.Sub(run.Started) >= minRunAfterStart
	}
	return exits > 1 || run.ExitCode != 0
}

// keepsCrashing gives a new pod at least as many restarts as it would get in a rollout.
func (w *soakWatch) keepsCrashing(pod *rollout.Pod, container rollout.Container) bool {
	limit := int32(maxSoakRestarts)
	if w.isNew(pod) {
		limit = max(limit, w.state.Settings.MaxRestarts)
	}
	return w.exits(pod, container) > limit
}

// unreadyDeadline returns when a running container will have been unready for too long. It is zero for any other.
func (w *soakWatch) unreadyDeadline(pod *rollout.Pod, container rollout.Container) time.Time {
	timeout := w.state.Rollout.Timeout(w.state.Settings.Timeout)
	// The pod may have been unready for longer than this container, because of another one or of its node.
	seenAt, isUnready := w.unreadySince[rollout.ContainerKey{Pod: pod.Name, Container: container.Name}]
	deadline := seenAt.Add(min(timeout, maxUnreadyTime))
	switch {
	case !isUnready:
		return time.Time{}
	case pod.UnreadySince.After(container.RunningSince):
		return times.Later(deadline, pod.UnreadySince.Add(min(timeout, maxUnreadyTime)))
	}
	return times.Later(deadline, container.RunningSince.Add(timeout))
}

// trackUnready finds the containers that run and are not ready, and keeps the time when each was first seen so.
// The pods of a failed node are marked unready too, but their containers stay ready.
func (w *soakWatch) trackUnready(before map[rollout.ContainerKey]time.Time) {
	w.unreadySince = map[rollout.ContainerKey]time.Time{}
	for _, pod := range filter(w.pods, w.isEvidence) {
		for _, container := range w.containers(pod) {
			if key := (rollout.ContainerKey{Pod: pod.Name, Container: container.Name}); !pod.Ready() && !container.Ready && !container.RunningSince.IsZero() {
				w.unreadySince[key] = cmp.Or(before[key], w.now)
			}
		}
	}
}

// isMajority reports whether this is more than half of the pods, counting those that are missing.
func (w *soakWatch) isMajority(pods int) bool { return 2*pods > w.total() }

func (w *soakWatch) total() int { return max(int(w.state.Rollout.Replicas), len(w.pods)) }

// regression returns the evidence against the image, or the zero Cause and the time at which there may be some.
// No pod counts as unready for too long before reportedAt.
func (w *soakWatch) regression(reportedAt time.Time) (rollout.Cause, time.Time) {
	if cause := w.crashes(); cause.Reason != "" {
		return cause, time.Time{}
	}
	var cause rollout.Cause
	var recheck time.Time
	unready := map[string]bool{}
	for _, pod := range filter(w.pods, w.isEvidence) {
		for _, container := range w.containers(pod) {
			switch deadline := w.unreadyDeadline(pod, container); {
			case deadline.IsZero():
			case w.now.Before(times.Later(deadline, reportedAt)):
				recheck = times.Earlier(recheck, times.Later(deadline, reportedAt))
			default:
				unready[pod.Name], cause = true, rollout.Cause{Reason: rollout.ReasonPodNotReady, Pod: pod.Name, Container: container.Name}
			}
		}
	}
	if !w.isMajority(len(unready)) {
		return rollout.Cause{}, recheck
	}
	cause.Message = fmt.Sprintf("%d of %d pods stay unready; %s container %s: running, but not ready", len(unready), w.total(), cause.Pod, cause.Container)
	return cause, time.Time{}
}

func (w *soakWatch) crashes() rollout.Cause {
	var cause rollout.Cause
	var exits int32
	crashed := map[string]bool{}
	for _, pod := range filter(w.pods, w.isEvidence) {
		for _, container := range w.containers(pod) {
			if w.keepsCrashing(pod, container) {
				return crashCause("a container keeps crashing; ", pod, container)
			}
			if w.hasCrashed(pod, container) {
				crashed[pod.Name], exits, cause = true, exits+w.exits(pod, container), crashCause("", pod, container)
			}
		}
	}
	// One crash among several replicas is no evidence, even if the others have been scaled away since.
	if isOneOfSeveral := exits == 1 && w.Replicas > 1; isOneOfSeveral || !w.isMajority(len(crashed)) {
		return rollout.Cause{}
	}
	cause.Message = fmt.Sprintf("%d of %d pods have crashed; %s", len(crashed), w.total(), cause.Message)
	return cause
}

func crashCause(prefix string, pod *rollout.Pod, container rollout.Container) rollout.Cause {
	cause := rollout.Cause{Reason: rollout.ReasonContainerCrashing, Pod: pod.Name, Container: container.Name}
	cause.Message = fmt.Sprintf("%s%s container %s: ", prefix, pod.Name, container.Name)
	if run := container.LastRun; run != nil {
		cause.Message += fmt.Sprintf("exit code %d after running for %s", run.ExitCode, run.Ended.Sub(run.Started))
	} else {
		cause.Message += fmt.Sprintf("exit code %d", container.Trouble.ExitCode)
	}
	return cause
}

func (w *soakWatch) hasExited(pod *rollout.Pod) bool {
	return slices.ContainsFunc(w.containers(pod), func(container rollout.Container) bool { return w.exits(pod, container) > 0 })
}

// obstacle says why the image cannot be called stable now, although it has not regressed. It is empty if it can.
// Unless the time is zero, that obstacle ends then.
func (w *soakWatch) obstacle() (string, time.Time) {
	if ready := len(filter(w.pods, (*rollout.Pod).Ready)); w.Stopped || !w.isMajority(ready) {
		return fmt.Sprintf("%d of %d pods are ready on the image", ready, w.total()), time.Time{}
	}
	// The first exit of a new pod is no regression. But if most pods have had one, the image has not shown that it stays up.
	mostHaveExited := w.isMajority(len(filter(w.pods, w.hasExited)))
	for _, pod := range w.pods {
		for _, container := range w.containers(pod) {
			exits := w.exits(pod, container)
			if exits == 0 || isOnFailedNode(pod) {
				continue
			}
			obstacle := fmt.Sprintf("%s container %s has crashed, and has yet to show that it stays up", pod.Name, container.Name)
			if container.RunningSince.IsZero() {
				return obstacle, time.Time{}
			}
			uptime := minRunAfterStart
			if run := container.LastRun; (exits > 1 || mostHaveExited) && run != nil {
				uptime += run.Ended.Sub(run.Started) * 3 / 2
			}
			if until := container.RunningSince.Add(min(uptime, w.state.Settings.Soak)); w.now.Before(until) {
				return obstacle, until
			}
		}
	}
	return "", time.Time{}
}
