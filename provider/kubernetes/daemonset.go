package kubernetes

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"skeg.dev/skeg/provider/rollout"
)

func daemonSetKind() kind {
	return kind{
		name:         rollout.KindDaemonSet,
		shortNames:   "ds",
		resource:     appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		newObject:    func() runtime.Object { return &appsv1.DaemonSet{} },
		read:         readDaemonSet,
		templatePath: []string{"spec", "template"},
		revisions:    controllerRevisions,
		pods:         daemonSetPods,
	}
}

func readDaemonSet(object runtime.Object, w *Workload) commonFields {
	d := object.(*appsv1.DaemonSet)
	state := &w.State
	state.Replicas, state.Misscheduled = d.Status.DesiredNumberScheduled, d.Status.NumberMisscheduled
	state.ObservedGeneration, w.readyOnWantedNodes = d.Status.ObservedGeneration, d.Status.NumberReady
	state.MinReady = time.Duration(d.Spec.MinReadySeconds) * time.Second
	state.OnDelete = d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	if rolling := d.Spec.UpdateStrategy.RollingUpdate; rolling != nil && !state.OnDelete {
		state.MaxUnavailable = resolveIntOrPercent(rolling.MaxUnavailable, state.Replicas, true)
	}
	// Its controller adds these to every pod, so a cordoned node's platform still counts.
	template := d.Spec.Template
	template.Spec.Tolerations = slices.Clone(template.Spec.Tolerations)
	for _, taint := range []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure} {
		template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists})
	}
	return commonFields{&d.ObjectMeta, &template, d.Spec.Selector}
}

// daemonSetPods goes by the newest ControllerRevision, since a DaemonSet's status names none.
func daemonSetPods(w *Workload, index ownerIndex) []rollout.Pod {
	newest := &revision{}
	for _, r := range index.revisions[w.UID] {
		if r.number > newest.number {
			newest = r
		}
	}
	var pods []rollout.Pod
	owned := index.pods[w.UID]
	for _, p := range owned {
		pods = append(pods, index.toRolloutPod(p, p.Revision == newest.hash))
	}
	if w.State.Misscheduled > 0 && !slices.ContainsFunc(pods, func(p rollout.Pod) bool { return p.Node != nil }) {
		for _, i := range onFailedNodes(w, pods) {
			pods[i].Node = &rollout.Node{Name: cmp.Or(owned[i].node, "the node of "+pods[i].Name)}
		}
	}
	return pods
}

// onFailedNodes returns the indexes of the pods whose nodes have failed, for a caller that may not read nodes. A
// failed node gets a taint, so the DaemonSet counts its pod as misscheduled, and leaves it out of its other counts.
func onFailedNodes(w *Workload, pods []rollout.Pod) []int {
	var unready []int
	var ready int32
	for i := range pods {
		// The status counts terminating pods too, and one on a failed node stays for as long as the node does.
		if !pods[i].ReadySince.IsZero() {
			ready++
		} else if !pods[i].Succeeded && !pods[i].Failed {
			unready = append(unready, i)
		}
	}
	// A healthy node can have a taint too. Its pod is misscheduled but ready, so it is among the ready pods that the status leaves out.
	readyMisscheduled := max(0, ready-w.readyOnWantedNodes)
	unreadyMisscheduled := int(w.State.Misscheduled - readyMisscheduled)
	// The status trails the pods, so take no more than are left once the wanted nodes have their share of the unready ones.
	unreadyWanted := int(max(0, w.State.Replicas-w.readyOnWantedNodes))
	failed := max(0, min(unreadyMisscheduled, len(unready)-unreadyWanted))
	// The status does not say which pods these are. The node controller marks such a pod unready and leaves its
	// containers as they were. Failing that, take the oldest, since a rollout creates no pod on a failed node.
	rank := func(i int) int {
		for _, container := range pods[i].Containers {
			if !container.Ready {
				return 1
			}
		}
		return 0
	}
	slices.SortStableFunc(unready, func(a, b int) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), pods[a].Created.Compare(pods[b].Created))
	})
	return unready[:failed]
}
