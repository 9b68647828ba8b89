package rollout

import (
	"fmt"
	"slices"

	"skeg.dev/skeg/image"
)

// classify sorts the kubelet's reason. An unknown one is shown, and decides nothing.
func (t *Trouble) classify() Reason {
	switch t.Reason {
	case "InvalidImageName", "ErrImageNeverPull":
		return ReasonInvalidImage
	case "ErrImagePull", "ImagePullBackOff", "ImageInspectError", "RegistryUnavailable",
		"SignatureValidationFailed", "ImageVolumeMountFailed":
		return ReasonImagePullFailed
	}
	if t.Exited {
		return ReasonContainerCrashing
	}
	return ReasonContainerCannotStart
}

func containerCause(pod *Pod, container Container) Cause {
	trouble := container.Trouble
	cause := Cause{Reason: trouble.classify(), Pod: pod.Name, Container: container.Name}
	cause.Message = fmt.Sprintf("%s container %s: %s", pod.Name, container.Name, trouble.Reason)
	if cause.Reason == ReasonContainerCrashing {
		cause.Message += fmt.Sprintf(", exit code %d, %s", trouble.ExitCode, plural(container.Restarts, "restart"))
	}
	if trouble.Detail != "" {
		cause.Message += ": " + trouble.Detail
	}
	return cause
}

// Cause returns what keeps the pod from running, or the zero Cause.
func (p *Pod) Cause() Cause {
	for _, container := range p.Containers {
		if container.Trouble != nil {
			return containerCause(p, container)
		}
	}
	if p.Unschedulable != "" {
		return Cause{Reason: ReasonUnschedulable, Pod: p.Name, Message: p.Name + " cannot be scheduled: " + p.Unschedulable}
	}
	return Cause{}
}

// podTrouble returns the trouble of the oldest new pod that has any.
func (j *judgement) podTrouble() Cause {
	for _, m := range j.members {
		if cause := m.Cause(); !m.old() && cause.Reason != "" {
			return cause
		}
	}
	return j.recentCrashCause()
}

// cause names what the rollout waits for, the most telling thing first.
func (j *judgement) cause(evicting bool) Cause {
	if cause := j.podTrouble(); cause.Reason != "" {
		return cause
	}
	if j.w.Failure != "" {
		return Cause{Reason: ReasonPodsNotCreated, Message: "pods cannot be created: " + j.w.Failure}
	}
	// No eviction is tried while a new pod is unready, so a budget that such a pod has spent is never the cause.
	if evicting && j.goal.Refused.Reason != "" {
		return j.goal.Refused
	}
	if i := slices.IndexFunc(j.members, isStale); i >= 0 {
		return j.staleCause(j.members[i].Pod)
	}
	if i := slices.IndexFunc(j.members, func(m member) bool { return !m.old() && !m.Ready() }); i >= 0 {
		cause := notReady(j.members[i].Pod)
		if failing := count(j.members, func(m member) bool { return m.old() && isFailing(m) }); failing > 0 {
			cause.Message += fmt.Sprintf("; Skeg keeps %s that cannot run until a new one is available, so if that takes a quorum, "+
				"replace them with kubectl delete pod", plural(failing, "old pod"))
		}
		return cause
	}
	counts := fmt.Sprintf("%d of %d pods available on the new image", j.done, j.wanted)
	if missing := j.missing(); missing > 0 {
		if i := slices.IndexFunc(j.members, func(m member) bool { return !m.Ready() }); i >= 0 && j.w.Kind == KindStatefulSet && !evicting {
			cause := notReady(j.members[i].Pod)
			cause.Message += "; it runs the old image, and the StatefulSet may create no higher pod until it is ready or deleted"
			return cause
		}
		return Cause{Reason: ReasonProgressing, Message: fmt.Sprintf("%s, %d not yet created", counts, missing)}
	}
	if old := count(j.members, member.old); old > 0 && !evicting && j.nextAvailable.IsZero() {
		return Cause{Reason: ReasonOldPodsRemain, Message: fmt.Sprintf("%s, %s left", counts, plural(old, "old pod"))}
	}
	return Cause{Reason: ReasonProgressing, Message: counts}
}

func notReady(pod *Pod) Cause {
	cause := Cause{Reason: ReasonPodNotReady, Pod: pod.Name, Message: pod.Name + " is not ready"}
	if pod.waitsOnlyForGate() {
		cause.Message += ": its containers are ready, but readiness gate " + pod.UnmetGate + " is not met"
		return cause
	}
	for _, container := range pod.Containers {
		if container.Ready {
			continue
		}
		state := "running, but not ready"
		if container.ImageID == "" {
			state = "not started yet"
		} else if container.Restarts > 0 {
			state += ", " + plural(container.Restarts, "restart")
		}
		cause.Container = container.Name
		cause.Message = fmt.Sprintf("%s container %s: %s", pod.Name, container.Name, state)
		break
	}
	return cause
}

// waitsOnlyForGate reports whether an unmet readiness gate is all that keeps the pod from being ready.
func (p *Pod) waitsOnlyForGate() bool {
	return p.UnmetGate != "" && !slices.ContainsFunc(p.Containers, func(c Container) bool { return !c.Ready })
}

func (j *judgement) staleCause(pod *Pod) Cause {
	i := slices.IndexFunc(j.goal.Targets, func(t Target) bool { return t.standingOf(pod) == oldImage })
	target := j.goal.Targets[i]
	sighting, _ := pod.Sighting(target.Container)
	cause := Cause{
		Reason: ReasonStaleImage, Pod: pod.Name, Container: target.Container,
		Message: fmt.Sprintf("%s container %s: the node pulled %s, not %s; a mirror or cache may be stale",
			pod.Name, target.Container, image.DigestOfImageID(sighting.ImageID).Short(), target.Digest.Short()),
	}
	if RetryCausesOutage(j.w, j.goal.Terminate) {
		cause.Message += "; trying the same tag again would take the workload down, so only a pinned digest can finish the update"
	}
	return cause
}

func plural(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
