package kubernetes

import (
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/provider/rollout"
)

func jobKind() kind {
	return kind{
		name:       rollout.KindJob,
		shortNames: "job",
		resource:   batchv1.SchemeGroupVersion.WithResource("jobs"),
		newObject:  func() runtime.Object { return &batchv1.Job{} },
		read:       readJob,
		pods:       jobPods,
	}
}

func readJob(object runtime.Object, w *Workload) commonFields {
	j := object.(*batchv1.Job)
	w.State.Replicas, w.State.Paused = ptr.Deref(j.Spec.Completions, 1), ptr.Deref(j.Spec.Suspend, false)
	for _, condition := range j.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			w.State.Completed = true
		case condition.Type == batchv1.JobFailed:
			w.State.Failure = withDetail(condition.Reason, condition.Message)
		}
	}
	return commonFields{&j.ObjectMeta, &j.Spec.Template, j.Spec.Selector}
}

func jobPods(w *Workload, index ownerIndex) []rollout.Pod {
	var pods []rollout.Pod
	for _, p := range index.pods[w.UID] {
		pods = append(pods, index.toRolloutPod(p, true))
	}
	return pods
}
