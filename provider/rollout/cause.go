package rollout

import (
	"fmt"
	"slices"

	"skeg.dev/skeg/image"
)

// classify maps the kubelet's reason to a Reason. An unknown one goes by whether the container has exited.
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
func (e *evaluator) podTrouble() Cause {
	for _, pi := range e.judged {
		if cause := pi.Cause(); !pi.isOld() && cause.Reason != "" {
			return cause
		}
	}
	return e.recentCrashCause()
}

// waitCause names what the rollout waits for, the most telling thing first.
func (e *evaluator) waitCause(evicting bool) Cause {
	if cause := e.podTrouble(); cause.Reason != "" {
		return cause
	}
	if e.w.Failure != "" {
		return Cause{Reason: ReasonPodsNotCreated, Message: "pods cannot be created: " + e.w.Failure}
	}
	// No eviction is tried while a new pod is unready, so a budget that such a pod has spent is never the cause.
	if evicting && e.goal.Refused.Reason != "" {
		return e.goal.Refused
	}
	if i := slices.IndexFunc(e.judged, isStale); i >= 0 {
		return e.staleCause(e.judged[i].Pod)
	}
	if i := slices.IndexFunc(e.judged, func(pi podInfo) bool { return !pi.isOld() && !pi.Ready() }); i >= 0 {
		cause := notReadyCause(e.judged[i].Pod)
		if failing := count(e.judged, func(pi podInfo) bool { return pi.isOld() && isFailing(pi) }); failing > 0 {
			cause.Message += fmt.Sprintf("; Skeg keeps %s that cannot run until a new one is available, so if that takes a quorum, "+
				"replace them with kubectl delete pod", plural(failing, "old pod"))
		}
		return cause
	}
	counts := fmt.Sprintf("%d of %d pods available on the new image", e.updated, e.wanted)
	if missing := e.missing(); missing > 0 {
		if i := slices.IndexFunc(e.judged, func(pi podInfo) bool { return !pi.Ready() }); i >= 0 && e.w.Kind == KindStatefulSet && !evicting {
			cause := notReadyCause(e.judged[i].Pod)
			cause.Message += "; it runs the old image, and the StatefulSet may create no higher pod until it is ready or deleted"
			return cause
		}
		return Cause{Reason: ReasonProgressing, Message: fmt.Sprintf("%s, %d not yet created", counts, missing)}
	}
	if old := count(e.judged, podInfo.isOld); old > 0 && !evicting && e.nextAvailable.IsZero() {
		return Cause{Reason: ReasonOldPodsRemain, Message: fmt.Sprintf("%s, %s left", counts, plural(old, "old pod"))}
	}
	return Cause{Reason: ReasonProgressing, Message: counts}
}

func notReadyCause(pod *Pod) Cause {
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

func (e *evaluator) staleCause(pod *Pod) Cause {
	i := slices.IndexFunc(e.goal.Targets, func(t Target) bool { return t.stateOf(pod) == oldImage })
	target := e.goal.Targets[i]
	sighting, _ := pod.Sighting(target.Container)
	cause := Cause{
		Reason: ReasonStaleImage, Pod: pod.Name, Container: target.Container,
		Message: fmt.Sprintf("%s container %s: the node pulled %s, not %s; a mirror or cache may be stale",
			pod.Name, target.Container, image.DigestOfImageID(sighting.ImageID).Short(), target.Digest.Short()),
	}
	if RetryCausesOutage(e.w, e.goal.Terminate) {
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
