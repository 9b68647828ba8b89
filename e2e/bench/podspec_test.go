package bench

import (
	"fmt"
	"maps"
	"strings"

	"github.com/opencontainers/go-digest"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// addRealisticPodSpec makes a Deployment's pods as large as those of a typical Helm chart with a service mesh sidecar.
func addRealisticPodSpec(d *appsv1.Deployment, sidecarImage string) {
	template := &d.Spec.Template
	template.Labels = map[string]string{
		"app.kubernetes.io/name": d.Name, "app.kubernetes.io/instance": d.Name + "-production",
		"app.kubernetes.io/version": newestTag, "app.kubernetes.io/component": "backend",
		"app.kubernetes.io/managed-by": "Helm", "helm.sh/chart": "service-4.12.0", "team": "payments",
	}
	maps.Copy(template.Labels, d.Spec.Selector.MatchLabels)
	template.Annotations = map[string]string{
		"checksum/config": digest.FromString(d.Name).Encoded(), "prometheus.io/scrape": "true", "prometheus.io/port": "9090",
	}
	template.Spec = corev1.PodSpec{
		// The pods stay unscheduled, because a pod on a node that does not exist would be garbage-collected.
		SchedulerName: "nobody",
		Containers: []corev1.Container{
			container("app", template.Spec.Containers[0].Image, 8080), container("proxy", sidecarImage, 15000),
		},
		Volumes: []corev1.Volume{
			{
				Name: "config", VolumeSource: corev1.VolumeSource{
					ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: d.Name}},
				},
			},
			{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: d.Name + "-tls"}}},
			{Name: "cache", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		},
	}
}

func container(name, image string, port int32) corev1.Container {
	probe := func(path string) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(port)}},
		}
	}
	c := corev1.Container{
		Name: name, Image: image, Args: []string{"--config=/etc/config/" + name + ".yaml", "--log-format=json"},
		Ports:          []corev1.ContainerPort{{Name: name, ContainerPort: port}},
		ReadinessProbe: probe("/readyz"), LivenessProbe: probe("/healthz"),
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{
				corev1.ResourceCPU: resource.MustParse("100m"), corev1.ResourceMemory: resource.MustParse("128Mi"),
			},
			Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("256Mi")},
		},
		SecurityContext: &corev1.SecurityContext{RunAsNonRoot: new(true), AllowPrivilegeEscalation: new(false)},
		Env: []corev1.EnvVar{
			{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.name"}}},
		},
	}
	for _, service := range []string{"database", "cache", "queue", "search", "tracing", "billing"} {
		c.Env = append(c.Env, corev1.EnvVar{
			Name: strings.ToUpper(service) + "_ADDRESS", Value: service + ".platform.svc.cluster.local:443",
		})
	}
	for _, volume := range []string{"config", "tls", "cache"} {
		c.VolumeMounts = append(c.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: "/etc/" + volume})
	}
	return c
}

// runningStatus is what a kubelet reports of a ready pod that runs what the registry serves.
func runningStatus(pod *corev1.Pod, r *registry) corev1.PodStatus {
	now := metav1.Now()
	ip := fmt.Sprintf("192.0.2.%d", pod.UID[0])
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: &now,
		HostIP: "198.51.100.1", HostIPs: []corev1.HostIP{{IP: "198.51.100.1"}}, PodIP: ip, PodIPs: []corev1.PodIP{{IP: ip}},
	}
	for _, condition := range []corev1.PodConditionType{
		corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled,
	} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{
			Type: condition, Status: corev1.ConditionTrue, LastTransitionTime: now,
		})
	}
	for _, c := range pod.Spec.Containers {
		repository, tag, _ := strings.Cut(strings.TrimPrefix(c.Image, r.host+"/"), ":")
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, ImageID: r.name(repository) + "@" + r.digest(repository, tag),
			ContainerID: "containerd://" + digest.FromString(pod.Name+c.Name).Encoded(),
			Ready:       true, Started: new(true),
			State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
		})
	}
	return status
}
