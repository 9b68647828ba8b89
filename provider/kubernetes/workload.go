// Package kubernetes reads workloads and their pods, patches images and evicts
// pods. It decides nothing. Each workload kind has a file of its own.
package kubernetes

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// restartAnnotation on a pod template makes the workload's controller replace the pods.
const restartAnnotation = "skeg.dev/restarted-for"

// Key names a workload.
type Key struct {
	Kind      rollout.Kind
	Namespace string
	Name      string
}

// String returns the form "deployment/NAMESPACE/NAME".
func (k Key) String() string {
	return strings.ToLower(string(k.Kind)) + "/" + k.Namespace + "/" + k.Name
}

// Workload is the part of a workload that Skeg uses. Callers share it, and must not change it.
type Workload struct {
	Key             Key
	UID             types.UID
	ResourceVersion string
	// Created is the workload's creation time.
	Created time.Time
	// SeenAt is when this version was read.
	SeenAt time.Time
	State  rollout.Workload
	// Settings are zero if Invalid says why they cannot be used.
	Settings policy.Settings
	Invalid  error
	// Containers has the tracked containers and image volumes in a Cache. Elsewhere, or while Invalid or OptedOut, it has all of them.
	Containers []Container
	// FirstContainer names the template's first container, whether or not it is tracked.
	FirstContainer string
	ServiceAccount string
	PullSecrets    []string
	// SurgeClaims names the volume claims that a lone pod would share with its replacement.
	SurgeClaims []string
	// RestartedFor is what the last restart by Skeg wrote on the pod template.
	RestartedFor string
	// DeployedBy is "Helm", "Argo CD" or "Flux" if one of them has left its mark.
	DeployedBy string
	// Origin may be nil.
	Origin *Origin
	// HelmValues is the text of the policy.HelmValuesAnnotation.
	HelmValues string
	// Revision is a Deployment's revision number, which rises with each change to its pod template.
	Revision string
	// Owner is the object that controls the workload, such as "Prometheus main", if one does.
	Owner string
	// Metadata is the source of Settings. A Cache leaves it out.
	Metadata *policy.Metadata

	// currentRevision marks the pods of the present template. Its form depends on the kind.
	currentRevision string
	firstOrdinal    int32
	// readyOnWantedNodes is a DaemonSet's own count of its ready pods, which leaves out the misscheduled ones.
	readyOnWantedNodes int32
	placement          *placement
	source             settingsSource
}

// Container is a container or an image volume of a pod template.
type Container struct {
	Name string
	Role policy.Role
	// Image is zero if the template's text is no valid reference.
	Image      image.Reference
	PullAlways bool
	// Writer last wrote the image. Only Client.Read and Client.List fill it in.
	Writer Writer
}

// Container returns the container or image volume of that name.
func (w *Workload) Container(name string) (Container, bool) {
	for _, container := range w.Containers {
		if container.Name == name {
			return container, true
		}
	}
	return Container{}, false
}

// APIVersion returns the workload's API group and version.
func (w *Workload) APIVersion() string { return kindOf(w.Key.Kind).resource.GroupVersion().String() }

// Snapshot is a workload with what surrounds it.
type Snapshot struct {
	*Workload
	// Pods are those that it owns.
	Pods []rollout.Pod
	// Platforms are those of the nodes that could run its pods, or none if nodes cannot be read.
	Platforms []image.Platform
	// UndoneGates are the gates that a return to an earlier revision has removed or changed, as their settings
	// were written before. Only Client.Read fills them in.
	UndoneGates []string
}

// readTemplate fills in what every kind takes from its metadata and pod template.
func (w *Workload) readTemplate(meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, namespace *policy.Namespace, defaults policy.Defaults) {
	spec := &template.Spec
	w.UID, w.ResourceVersion, w.SeenAt = meta.UID, meta.ResourceVersion, time.Now()
	w.Key.Namespace, w.Key.Name, w.Created = meta.Namespace, meta.Name, meta.CreationTimestamp.Time
	w.State.Generation, w.State.Gone = meta.Generation, meta.DeletionTimestamp != nil
	if w.Containers = containersOf(spec); len(w.Containers) > 0 {
		w.FirstContainer = w.Containers[0].Name
	}
	w.ServiceAccount, w.RestartedFor = spec.ServiceAccountName, template.Annotations[restartAnnotation]
	w.DeployedBy, w.placement = deployedBy(meta), placementOf(spec)
	w.Origin, w.HelmValues = OriginOf(string(w.Key.Kind), meta), meta.Annotations[policy.HelmValuesAnnotation]
	for _, secret := range spec.ImagePullSecrets {
		w.PullSecrets = append(w.PullSecrets, secret.Name)
	}
	if owner := metav1.GetControllerOfNoCopy(meta); owner != nil {
		w.Owner = owner.Kind + " " + owner.Name
		w.source.ownedByFlagger = owner.Kind == "Canary" && strings.HasPrefix(owner.APIVersion, "flagger.app/")
	}
	w.readSettings(policy.Metadata{Annotations: meta.Annotations, Labels: meta.Labels, Namespace: namespace}, defaults)
}

func containersOf(spec *corev1.PodSpec) []Container {
	var all []Container
	taken := map[string]bool{}
	add := func(name string, role policy.Role, text string, pull corev1.PullPolicy) {
		// Settings and records go by name, so a volume named like a container cannot be told from it.
		if !taken[name] {
			ref, _ := image.Parse(text)
			all = append(all, Container{Name: name, Role: role, Image: ref, PullAlways: pull == corev1.PullAlways})
		}
		taken[name] = true
	}
	for i := range spec.Containers {
		c := &spec.Containers[i]
		add(c.Name, policy.RoleMain, c.Image, c.ImagePullPolicy)
	}
	for i := range spec.InitContainers {
		c, role := &spec.InitContainers[i], policy.RoleInit
		if isSidecar(c) {
			role = policy.RoleSidecar
		}
		add(c.Name, role, c.Image, c.ImagePullPolicy)
	}
	for i := range spec.Volumes {
		if v := &spec.Volumes[i]; v.Image != nil {
			add(v.Name, policy.RoleVolume, v.Image.Reference, v.Image.PullPolicy)
		}
	}
	return all
}

func isSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

func claimsOf(spec *corev1.PodSpec) []string {
	var claims []string
	for i := range spec.Volumes {
		if claim := spec.Volumes[i].PersistentVolumeClaim; claim != nil {
			claims = append(claims, claim.ClaimName)
		}
	}
	return claims
}
