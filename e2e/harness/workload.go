package harness

import (
	"cmp"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/yaml"
)

// Workload describes an app to deploy. Every field has a default.
type Workload struct {
	// Name is "web" by default. Its pods have the label app=NAME and a container "app".
	Name string
	// Kind is Deployment (the default), StatefulSet, DaemonSet, CronJob, Job or Pod.
	Kind string
	// Replicas is 1 by default. Idle makes it 0, which is enough to see which image is chosen.
	Replicas int32
	Idle     bool
	// Tag is "latest" by default.
	Tag string
	// Settings are annotations, each written "KEY=VALUE".
	Settings []string
	// Shares is an app whose repository this one uses, at the tag that is there already.
	Shares *App
	// Front is the registry front in the image's name, by default the shared one.
	Front *Front
	// DockerHub leaves the host out of the image's name. The node pulls such
	// names from the test registry; give Skeg the same with --registry-mirror.
	DockerHub bool
	// Spec is YAML that is laid over the workload's spec: "strategy: {type: Recreate}".
	Spec string
	// Pod edits the pods' spec. The pull policy is Always unless it says otherwise.
	Pod func(*corev1.PodSpec)
}

func (s Workload) withDefaults() Workload {
	s.Name, s.Kind, s.Tag = cmp.Or(s.Name, "web"), cmp.Or(s.Kind, "Deployment"), cmp.Or(s.Tag, "latest")
	s.Replicas = cmp.Or(s.Replicas, 1)
	if s.Idle || s.Kind == "CronJob" {
		s.Replicas = 0
	}
	return s
}

func (s Workload) resource() schema.GroupVersionResource {
	group := appsv1.SchemeGroupVersion
	switch s.Kind {
	case "CronJob", "Job":
		group = batchv1.SchemeGroupVersion
	case "Pod":
		group = corev1.SchemeGroupVersion
	}
	return group.WithResource(strings.ToLower(s.Kind) + "s")
}

func (s Workload) labels() map[string]string { return map[string]string{"app": s.Name} }

func (s Workload) template(image string) corev1.PodTemplateSpec {
	// A busy machine must not make a healthy pod unready: hence the long timeout.
	probe := &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: "/", Port: intstr.FromInt32(8080)}},
		PeriodSeconds: 1, TimeoutSeconds: 5,
	}
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "app", Image: image + ":" + s.Tag, ImagePullPolicy: corev1.PullAlways, ReadinessProbe: probe,
			VolumeMounts: []corev1.VolumeMount{{Name: "state", MountPath: "/state"}},
		}},
		Volumes: []corev1.Volume{
			{Name: "state", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		},
		AutomountServiceAccountToken: new(false),
	}
	if s.resource().Group == batchv1.GroupName {
		pod.RestartPolicy = corev1.RestartPolicyNever
	}
	if s.Pod != nil {
		s.Pod(&pod)
	}
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: s.labels()}, Spec: pod}
}

func (s Workload) typed(template corev1.PodTemplateSpec) runtime.Object {
	selector := &metav1.LabelSelector{MatchLabels: s.labels()}
	switch s.Kind {
	case "StatefulSet":
		return &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Replicas: &s.Replicas, Selector: selector, Template: template}}
	case "DaemonSet":
		return &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	case "CronJob":
		job := batchv1.JobTemplateSpec{Spec: batchv1.JobSpec{Template: template}}
		return &batchv1.CronJob{Spec: batchv1.CronJobSpec{Schedule: "@yearly", JobTemplate: job}}
	case "Job":
		return &batchv1.Job{Spec: batchv1.JobSpec{Template: template}}
	case "Pod":
		return &corev1.Pod{Spec: template.Spec}
	default:
		return &appsv1.Deployment{Spec: appsv1.DeploymentSpec{Replicas: &s.Replicas, Selector: selector, Template: template}}
	}
}

func (s Workload) object(image string) (*unstructured.Unstructured, error) {
	typed := s.typed(s.template(image))
	if s.Spec != "" {
		overlay := "spec:\n  " + strings.ReplaceAll(s.Spec, "\n", "\n  ")
		if err := yaml.UnmarshalStrict([]byte(overlay), typed); err != nil {
			return nil, fmt.Errorf("read spec %q: %w", s.Spec, err)
		}
	}
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(typed)
	if err != nil {
		return nil, err
	}
	annotations := map[string]string{}
	for _, setting := range s.Settings {
		key, value, _ := strings.Cut(setting, "=")
		annotations[key] = value
	}
	object := &unstructured.Unstructured{Object: fields}
	object.SetGroupVersionKind(s.resource().GroupVersion().WithKind(s.Kind))
	object.SetName(s.Name)
	object.SetLabels(s.labels())
	object.SetAnnotations(annotations)
	return object, nil
}
