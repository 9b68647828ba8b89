package kubernetes

import (
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"skeg.dev/skeg/provider/rollout"
)

// cronJobKind has no pods: jobs that already run are left alone.
func cronJobKind() kind {
	return kind{
		name:         rollout.KindCronJob,
		shortNames:   "cj",
		resource:     batchv1.SchemeGroupVersion.WithResource("cronjobs"),
		newObject:    func() runtime.Object { return &batchv1.CronJob{} },
		templatePath: []string{"spec", "jobTemplate", "spec", "template"},
		read: func(object runtime.Object, _ *Workload) commonFields {
			c := object.(*batchv1.CronJob)
			return commonFields{meta: &c.ObjectMeta, template: &c.Spec.JobTemplate.Spec.Template}
		},
	}
}
