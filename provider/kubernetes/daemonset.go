package kubernetes

import (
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
		short:        "ds",
		resource:     appsv1.SchemeGroupVersion.WithResource("daemonsets"),
		empty:        func() runtime.Object { return &appsv1.DaemonSet{} },
		read:         readDaemonSet,
		templatePath: []string{"spec", "template"},
		revisions:    controllerRevisions,
		pods:         daemonSetPods,
	}
}

func readDaemonSet(object runtime.Object, w *Workload) parts {
	d := object.(*appsv1.DaemonSet)
	state := &w.State
	state.Replicas, state.Misscheduled = d.Status.DesiredNumberScheduled, d.Status.NumberMisscheduled
	state.ObservedGeneration = d.Status.ObservedGeneration
	state.MinReady = time.Duration(d.Spec.MinReadySeconds) * time.Second
	state.OnDelete = d.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType
	if rolling := d.Spec.UpdateStrategy.RollingUpdate; rolling != nil && !state.OnDelete {
		state.MaxUnavailable = scaled(rolling.MaxUnavailable, state.Replicas, true)
	}
	// Its controller adds these to every pod, so a cordoned node's platform still counts.
	template := d.Spec.Template
	template.Spec.Tolerations = slices.Clone(template.Spec.Tolerations)
	for _, taint := range []string{corev1.TaintNodeUnschedulable, corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure} {
		template.Spec.Tolerations = append(template.Spec.Tolerations, corev1.Toleration{Key: taint, Operator: corev1.TolerationOpExists})
	}
	return parts{&d.ObjectMeta, &template, d.Spec.Selector}
}

// daemonSetPods goes by the newest ControllerRevision, since a DaemonSet's status names none.
func daemonSetPods(w *Workload, f family) []rollout.Pod {
	newest := &revision{}
	for _, r := range f.revisionsOf(w.UID) {
		if r.number > newest.number {
			newest = r
		}
	}
	var pods []rollout.Pod
	for _, p := range f.podsOf(w.UID) {
		pods = append(pods, f.place(p, p.revision == newest.hash))
	}
	return pods
}
