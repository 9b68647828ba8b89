package update

import (
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Key names a workload. It converts to and from kubernetes.Key.
type Key struct {
	Kind      rollout.Kind
	Namespace string
	Name      string
}

// Workload is a workload with its pods, as plain values. It is declared here so that this package imports no client.
type Workload struct {
	Key        Key
	UID        types.UID
	APIVersion string
	// SeenAt is when this version of the workload was read.
	SeenAt time.Time
	// LiveRead is true if the workload and its pods were just read from the API server, and false if they came from a cache.
	LiveRead bool

	Rollout rollout.Workload
	// Settings are zero if Invalid says why they cannot be used.
	Settings policy.Settings
	Invalid  error
	// Containers has those with a policy. While the settings are invalid, nobody knows which those are, so it has all.
	Containers []Container
	// FirstContainer names the template's first container, whether or not it has a policy.
	FirstContainer string
	Pods           []rollout.Pod
	// Upstreams are the workloads that the after setting names.
	Upstreams Upstreams
	// Platforms are those of the nodes that could run the pods. It is empty if nodes cannot be read.
	Platforms []image.Platform
	Access    Access

	// RestartedFor is what Skeg's last restart wrote on the pod template.
	RestartedFor string
	// SurgeClaims names the volume claims that the workload's only pod would share with its replacement during a surge.
	SurgeClaims []string
	// DeployedBy names Helm, Argo CD or Flux if one of them manages the workload.
	DeployedBy string
	// Owner names the object that controls the workload, if one does.
	Owner string
	// Revision is a Deployment's revision number.
	Revision string
	// UndoneGates are the gates that kubectl rollout undo has removed. Only a live read has them.
	UndoneGates []string
}

// Container is a container or an image volume of the pod template.
type Container struct {
	Name string
	Role policy.Role
	// Spec is the image that the pod template names.
	Spec       image.Reference
	PullAlways bool
	// Writer is the field manager that last wrote the image. Only a live read has it.
	Writer Writer
}

// Writer is a field manager.
type Writer struct {
	Manager string
	// ByHand is true for the kubectl commands that a person types, such as rollout undo and set image.
	ByHand bool
	// Tool is "Helm", "Argo CD" or "Flux" if the manager belongs to one of them.
	Tool string
}

// The field managers of Skeg's daemon and of its command line. They repeat
// those in provider/kubernetes, because this package must not import a client.
const (
	managerDaemon  = "skeg"
	managerCommand = "skeg-cli"
)

// Access says where a workload's registry credentials are.
type Access struct {
	Namespace      string
	ServiceAccount string
	Secrets        []string
}

// HasNoPodsFor reports whether no pod can show which digest the container has.
func (w *Workload) HasNoPodsFor(img *ImageState) bool {
	return w.Rollout.Replicas == 0 || img.Role == policy.RoleVolume
}

// ReadyPods counts the pods that are ready, whatever they run.
func (w *Workload) ReadyPods() (n int32) {
	for i := range w.Pods {
		if w.Pods[i].Ready() {
			n++
		}
	}
	return n
}

// hasTemplateImage reports whether the pod was created with the image reference that the template has now.
func (w *Workload) hasTemplateImage(pod *rollout.Pod, c Container) bool {
	container, ok := pod.Container(c.Name)
	// An admission webhook may have rewritten the image of a pod that was created from the present template.
	isCurrent := pod.Current && w.Rollout.ObservedGeneration >= w.Rollout.Generation
	return ok && (isCurrent || container.Image == c.Spec.String())
}

// comparablePods returns the pods whose digests can be compared with what the container's tag serves.
// It leaves out pods that were created for another tag, and those that no rollout would wait for.
func (w *Workload) comparablePods(c Container) []*rollout.Pod {
	var pods []*rollout.Pod
	for i := range w.Pods {
		if pod := &w.Pods[i]; rollout.Judged(w.Rollout, pod) && w.hasTemplateImage(pod, c) {
			pods = append(pods, pod)
		}
	}
	return pods
}

// usesTerminateStrategy reports whether the user has chosen the strategy that evicts pods.
func (w *Workload) usesTerminateStrategy() bool {
	return w.Settings.Strategy == policy.StrategyTerminate
}

// ImageOf describes a reference together with the digest that it stands for.
func ImageOf(ref image.Reference, digest image.Digest) v1alpha1.Image {
	return v1alpha1.Image{Image: ref.String(), Tag: ref.EffectiveTag(), Digest: string(digest)}
}

// Short formats an image for a narrow column: "1.2.3", or "latest@4f53cda" with a digest.
func Short(tag string, digest image.Digest) string {
	_, hex, _ := strings.Cut(string(digest), ":")
	if hex == "" {
		return tag
	}
	return tag + "@" + hex[:min(len(hex), 7)]
}
