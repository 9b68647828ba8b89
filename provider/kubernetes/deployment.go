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

const revisionAnnotation = "deployment.kubernetes.io/revision"

func deploymentKind() kind {
	return kind{
		name:         rollout.KindDeployment,
		shortNames:   "deploy",
		resource:     appsv1.SchemeGroupVersion.WithResource("deployments"),
		newObject:    func() runtime.Object { return &appsv1.Deployment{} },
		read:         readDeployment,
		templatePath: []string{"spec", "template"},
		revisions:    replicaSets,
		pods:         deploymentPods,
	}
}

func readDeployment(object runtime.Object, w *Workload) commonFields {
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
		state.MaxUnavailable = resolveIntOrPercent(rolling.MaxUnavailable, state.Replicas, false)
		if resolveIntOrPercent(rolling.MaxSurge, state.Replicas, true) == 0 {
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
	if w.Revision = d.Annotations[revisionAnnotation]; d.Status.UpdatedReplicas > 0 {
		w.currentRevision = w.Revision
	}
	return commonFields{&d.ObjectMeta, &d.Spec.Template, d.Spec.Selector}
}

func deploymentPods(w *Workload, index ownerIndex) []rollout.Pod {
	var pods []rollout.Pod
	for _, set := range index.revisions[w.UID] {
		current := strconv.FormatInt(set.number, 10) == w.currentRevision
		for _, p := range index.pods[set.uid] {
			pods = append(pods, index.toRolloutPod(p, current))
		}
	}
	return pods
}
