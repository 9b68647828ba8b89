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
		name:     rollout.KindJob,
		short:    "job",
		resource: batchv1.SchemeGroupVersion.WithResource("jobs"),
		empty:    func() runtime.Object { return &batchv1.Job{} },
		read:     readJob,
		pods:     jobPods,
	}
}

func readJob(object runtime.Object, w *Workload) parts {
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
	return parts{&j.ObjectMeta, &j.Spec.Template, j.Spec.Selector}
}

func jobPods(w *Workload, f family) []rollout.Pod {
	var pods []rollout.Pod
	for _, p := range f.podsOf(w.UID) {
		pods = append(pods, f.place(p, true))
	}
	return pods
}
