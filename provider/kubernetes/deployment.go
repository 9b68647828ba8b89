package kubernetes

import (
	"math"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/provider/rollout"
)

const deploymentRevision = "deployment.kubernetes.io/revision"

func deploymentKind() kind {
	return kind{
		name:         rollout.KindDeployment,
		short:        "deploy",
		resource:     appsv1.SchemeGroupVersion.WithResource("deployments"),
		empty:        func() runtime.Object { return &appsv1.Deployment{} },
		read:         readDeployment,
		templatePath: []string{"spec", "template"},
		revisions:    replicaSets,
		pods:         deploymentPods,
	}
}

func readDeployment(object runtime.Object, w *Workload) parts {
	d := object.(*appsv1.Deployment)
	state := &w.State
	state.Replicas, state.ObservedGeneration = ptr.Deref(d.Spec.Replicas, 1), d.Status.ObservedGeneration
	state.Paused, state.MinReady = d.Spec.Paused, time.Duration(d.Spec.MinReadySeconds)*time.Second
	// The largest value is Kubernetes' way to say "no deadline".
	if seconds := ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0); seconds != math.MaxInt32 {
		state.ProgressDeadline = time.Duration(seconds) * time.Second
	}
	state.Recreate = d.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
	if rolling := d.Spec.Strategy.RollingUpdate; rolling != nil {
		state.MaxUnavailable = scaled(rolling.MaxUnavailable, state.Replicas, false)
		if scaled(rolling.MaxSurge, state.Replicas, true) == 0 {
			// As in the Deployment controller, which could not move otherwise.
			state.MaxUnavailable = min(state.Replicas, max(1, state.MaxUnavailable))
		}
		if state.Replicas == 1 && state.MaxUnavailable == 0 {
			w.SurgeClaims = claimsOf(&d.Spec.Template.Spec)
		}
	}
	for _, condition := range d.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue {
			state.Failure = condition.Message
		}
	}
	// While it is paused, or Recreate is removing the old pods, the annotation
	// still names the old ReplicaSet. No pod is counted as updated then.
	if w.Revision = d.Annotations[deploymentRevision]; d.Status.UpdatedReplicas > 0 {
		w.revision = w.Revision
	}
	return parts{&d.ObjectMeta, &d.Spec.Template, d.Spec.Selector}
}

func deploymentPods(w *Workload, f family) []rollout.Pod {
	var pods []rollout.Pod
	for _, set := range f.revisionsOf(w.UID) {
		current := strconv.FormatInt(set.number, 10) == w.revision
		for _, p := range f.podsOf(set.uid) {
			pods = append(pods, f.place(p, current))
		}
	}
	return pods
}
