package kubernetes

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/provider/rollout"
)

// podKind is a pod judged on its own. Client.Read makes it its own only pod.
func podKind() kind {
	return kind{
		name:       rollout.KindPod,
		shortNames: "pod po",
		resource:   corev1.SchemeGroupVersion.WithResource("pods"),
		newObject:  func() runtime.Object { return &corev1.Pod{} },
		read: func(object runtime.Object, w *Workload) commonFields {
			p := object.(*corev1.Pod)
			w.State.Replicas, w.State.Controlled = 1, controllerOf(p) != ""
			return commonFields{meta: &p.ObjectMeta, template: &corev1.PodTemplateSpec{Spec: p.Spec}}
		},
	}
}

// pod is the part of a pod that is kept. A cluster has many, so it stays small.
type pod struct {
	rollout.Pod
	namespace, resourceVersion string
	owner                      types.UID
	node                       string
}

func (p *pod) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: p.namespace, Name: p.Name, ResourceVersion: p.resourceVersion}
}

func convertPod(from *corev1.Pod) *pod {
	p := &pod{
		namespace: from.Namespace, resourceVersion: from.ResourceVersion, owner: controllerOf(from),
		node: from.Spec.NodeName,
		Pod: rollout.Pod{
			Name: from.Name, UID: string(from.UID), Created: from.CreationTimestamp.Time, SeenAt: time.Now(),
			Containers:  containerStates(from),
			Revision:    cmp.Or(from.Labels[appsv1.ControllerRevisionHashLabelKey], from.Labels[appsv1.DefaultDeploymentUniqueLabelKey]),
			Terminating: from.DeletionTimestamp != nil,
			Succeeded:   from.Status.Phase == corev1.PodSucceeded,
			Failed:      from.Status.Phase == corev1.PodFailed,
			RunsOnce:    from.Spec.RestartPolicy != corev1.RestartPolicyAlways,
			Probed:      hasReadinessProbes(&from.Spec),
			UnmetGate:   firstUnmetGate(from),
		},
	}
	if p.Failed && from.Status.Reason != "" {
		p.Disruption = describeDisruption(from.Status.Reason, from.Status.Message)
	}
	for i := range from.Status.Conditions {
		p.readCondition(&from.Status.Conditions[i])
	}
	return p
}

// hasReadinessProbes counts sidecars too, since the pod's readiness does.
func hasReadinessProbes(spec *corev1.PodSpec) bool {
	return !slices.ContainsFunc(spec.Containers, func(c corev1.Container) bool { return c.ReadinessProbe == nil }) &&
		!slices.ContainsFunc(spec.InitContainers, func(c corev1.Container) bool { return isSidecar(&c) && c.ReadinessProbe == nil })
}

// firstUnmetGate returns the condition type of the first readiness gate that is not true.
// As in the kubelet, a gate whose condition is missing from the status is not met.
func firstUnmetGate(from *corev1.Pod) string {
	for _, gate := range from.Spec.ReadinessGates {
		met := slices.ContainsFunc(from.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == gate.ConditionType && c.Status == corev1.ConditionTrue
		})
		if !met {
			return string(gate.ConditionType)
		}
	}
	return ""
}

// compact prepares a pod for the cache.
func (p *pod) compact() *pod {
	informer.Intern(&p.namespace, &p.Revision, &p.node, &p.UnmetGate)
	informer.Intern(&p.owner)
	for i := range p.Containers {
		c := &p.Containers[i]
		informer.Intern(&c.Name, &c.Image, &c.ImageID)
	}
	return p
}

func (p *pod) readCondition(c *corev1.PodCondition) {
	switch isTrue := c.Status == corev1.ConditionTrue; {
	case c.Type == corev1.PodReady && isTrue:
		p.ReadySince = cmp.Or(c.LastTransitionTime.Time, p.Created)
	case c.Type == corev1.PodReady:
		p.UnreadySince = c.LastTransitionTime.Time
	case c.Type == corev1.PodScheduled && !isTrue:
		p.Unschedulable = cmp.Or(c.Message, c.Reason)
	case c.Type == corev1.DisruptionTarget && isTrue:
		p.Disruption = describeDisruption(c.Reason, c.Message)
	case c.Type == corev1.PodReadyToStartContainers:
		// A crash leaves the pod's sandbox alone. If that is gone, or is newer than an exit, the container went down with it.
		for _, container := range p.Containers {
			if run := container.LastRun; run != nil && (!isTrue || c.LastTransitionTime.After(run.Ended)) {
				run.Interrupted = true
			}
		}
	}
}

// describeDisruption words a reason so that it can follow "the pod was".
func describeDisruption(reason, message string) string {
	verb := "ended"
	switch reason {
	case "Evicted", "EvictionByEvictionAPI", "DeletionByTaintManager", corev1.PodReasonTerminationByKubelet:
		verb = "evicted"
	case corev1.PodReasonPreemptionByScheduler, "Preempting":
		verb = "preempted"
	}
	return verb + " (" + withDetail(reason, message) + ")"
}

// containerStates lists the init containers first, since their trouble holds up the others.
func containerStates(from *corev1.Pod) []rollout.Container {
	states := make([]rollout.Container, 0, len(from.Spec.InitContainers)+len(from.Spec.Containers))
	for i := range from.Spec.InitContainers {
		spec := &from.Spec.InitContainers[i]
		state := containerState(spec, from.Status.InitContainerStatuses, !isSidecar(spec))
		state.Finished = false // An init container finishes in every pod, so that says nothing about the pod's work.
		states = append(states, state)
	}
	mayFinish := from.Spec.RestartPolicy != corev1.RestartPolicyAlways
	for i := range from.Spec.Containers {
		states = append(states, containerState(&from.Spec.Containers[i], from.Status.ContainerStatuses, mayFinish))
	}
	return states
}

func containerState(spec *corev1.Container, statuses []corev1.ContainerStatus, mayFinish bool) rollout.Container {
	state := rollout.Container{Name: spec.Name, Image: spec.Image}
	for i := range statuses {
		status := &statuses[i]
		if status.Name != spec.Name {
			continue
		}
		state.ImageID, state.Restarts, state.Ready = status.ImageID, status.RestartCount, status.Ready
		state.Trouble = troubleOf(status, mayFinish)
		state.Finished = status.State.Terminated != nil && state.Trouble == nil
		if running := status.State.Running; running != nil {
			state.RunningSince = running.StartedAt.Time
		}
		if !mayFinish {
			state.LastRun = lastRunOf(status)
		}
	}
	return state
}

func lastRunOf(status *corev1.ContainerStatus) *rollout.Run {
	ended := cmp.Or(status.State.Terminated, status.LastTerminationState.Terminated)
	if ended == nil || ended.FinishedAt.IsZero() {
		return nil
	}
	run := &rollout.Run{Started: ended.StartedAt.Time, Ended: ended.FinishedAt.Time, ExitCode: ended.ExitCode}
	// The runtime and the kubelet give these reasons for a container that they have lost track of.
	run.Interrupted = ended.Reason == "Unknown" || ended.Reason == "ContainerStatusUnknown"
	if run.Started.Unix() <= 0 {
		run.Started = run.Ended // The runtime gives a container that could not be started no start time, or the epoch.
	}
	return run
}

func troubleOf(status *corev1.ContainerStatus, mayFinish bool) *rollout.Trouble {
	waiting, ended, last := status.State.Waiting, status.State.Terminated, status.LastTerminationState.Terminated
	switch {
	case ended != nil && (ended.ExitCode != 0 || !mayFinish):
		return &rollout.Trouble{Reason: cmp.Or(ended.Reason, "Exited"), Detail: startError(ended), Exited: true, ExitCode: ended.ExitCode}
	case waiting == nil, waiting.Reason == "", waiting.Reason == "ContainerCreating", waiting.Reason == "PodInitializing":
		return nil
	case last != nil && (waiting.Reason == "CrashLoopBackOff" || waiting.Reason == "RunContainerError"):
		trouble := &rollout.Trouble{Reason: waiting.Reason, Detail: startError(last), Exited: true, ExitCode: last.ExitCode}
		if last.Reason == "OOMKilled" {
			trouble.Detail = last.Reason
		}
		return trouble
	}
	return &rollout.Trouble{Reason: waiting.Reason, Detail: waiting.Message}
}

// startError returns the runtime's message for a container that never ran. Any
// other termination message is the program's own, or its log, and may hold secrets.
func startError(ended *corev1.ContainerStateTerminated) string {
	if ended.Reason == "StartError" || ended.Reason == "ContainerCannotRun" {
		return ended.Message
	}
	return ""
}

func controllerOf(object metav1.Object) types.UID {
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		return owner.UID
	}
	return ""
}

func withDetail(reason, detail string) string {
	if detail == "" {
		return reason
	}
	return reason + ": " + detail
}
