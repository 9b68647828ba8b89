// Package rollout judges a rollout. A workload, its pods and a time go in; the
// pods to evict, the progress, the verdict and its cause come out. It does no I/O.
package rollout

import (
	"cmp"
	"time"

	"skeg.dev/skeg/image"
)

// Kind is a workload's kind, as Kubernetes spells it.
type Kind string

// The kinds that can be judged.
const (
	KindDeployment  Kind = "Deployment"
	KindStatefulSet Kind = "StatefulSet"
	KindDaemonSet   Kind = "DaemonSet"
	KindCronJob     Kind = "CronJob"
	KindJob         Kind = "Job"
	KindPod         Kind = "Pod"
)

// Workload is what a judgement needs to know of a workload.
type Workload struct {
	Kind               Kind
	Generation         int64
	ObservedGeneration int64
	// Replicas is how many pods are wanted now.
	Replicas int32
	// MaxUnavailable is how many pods its own update strategy lets be unavailable.
	MaxUnavailable int32
	// Partition is the lowest StatefulSet ordinal that is updated.
	Partition int32
	// Misscheduled counts a DaemonSet's pods on nodes that Replicas leaves out.
	Misscheduled int32
	MinReady     time.Duration
	// ProgressDeadline is a Deployment's own, or zero.
	ProgressDeadline time.Duration
	// OnDelete is true if its controller replaces no pod by itself.
	OnDelete bool
	// Recreate is true if its controller removes every old pod before it starts a new one.
	Recreate bool
	Paused   bool
	// Gone is true if it is deleted, or being deleted.
	Gone bool
	// Completed is true for a Job that has succeeded.
	Completed bool
	// Controlled is true for a Pod that a controller will replace.
	Controlled bool
	// Failure is the controller's message on why it creates no pods, or why a Job failed.
	Failure string
}

// Timeout returns how long a rollout may make no progress, given a setting that may be zero.
func (w Workload) Timeout(setting time.Duration) time.Duration {
	return cmp.Or(setting, w.ProgressDeadline, 10*time.Minute)
}

// Pod is what a judgement needs to know of a pod that the workload owns.
type Pod struct {
	Name    string
	UID     string
	Created time.Time
	// ReadySince is zero unless the pod is ready.
	ReadySince time.Time
	// UnreadySince is when the pod last stopped being ready, or began to start. It is zero if that is not known.
	UnreadySince time.Time
	// SeenAt is when this state of the pod was read.
	SeenAt     time.Time
	Containers []Container
	// Node is nil if the pod has none, or nodes cannot be read.
	Node *Node
	// Unschedulable is the scheduler's message, if it found no node.
	Unschedulable string
	// UnmetGate is the condition type of the first readiness gate that is not true, if there is one.
	UnmetGate string
	// Disruption says what is ending the pod, such as an eviction or a preemption.
	Disruption string
	// Ordinal is a StatefulSet pod's place, counted from zero.
	Ordinal int32
	// Revision is the hash of the template that it was made from, as its controller has labelled it.
	Revision string
	// Current is true if it was made from the workload's present template.
	Current     bool
	Terminating bool
	// Succeeded and Failed are the pod's final phases.
	Succeeded, Failed bool
	// Probed is true if every container has a readiness probe.
	Probed bool
	// RunsOnce is true if its restart policy lets it finish.
	RunsOnce bool
}

// Node is what a judgement needs to know of a pod's node.
type Node struct {
	Name     string
	Platform image.Platform
	Created  time.Time
	Ready    bool
}

// Container is the state of one of a pod's containers, init containers included.
type Container struct {
	Name string
	// Image is the reference in the pod's spec.
	Image string
	// ImageID is the image that the runtime reports. It is empty until the container is created.
	ImageID string
	// Trouble is nil while the container runs, is starting, or has finished well.
	Trouble  *Trouble
	Restarts int32
	Ready    bool
	// Finished is true if it is not an init container, has exited with code 0 and will not be restarted.
	Finished bool
	// RunningSince is zero unless the container runs.
	RunningSince time.Time
	// LastRun is nil unless the container has exited although it is meant to keep running.
	LastRun *Run
}

// Run is one run of a container, from its start to its exit.
type Run struct {
	Started, Ended time.Time
	ExitCode       int32
	// Interrupted is true if the run was ended from outside the container, as by a reboot of the node.
	Interrupted bool
}

// Trouble is why a container does not run.
type Trouble struct {
	// Reason and Detail are the kubelet's reason and message.
	Reason string
	Detail string
	// Exited is true if it ran and ended, with ExitCode.
	Exited   bool
	ExitCode int32
}

// Sighting is an image as a pod reports it.
type Sighting struct {
	// ImageID may hold the digest of an index, a platform's manifest or a config.
	ImageID string
	// Platform is zero if the pod's node is not known.
	Platform image.Platform
}

// Container returns the state of the named container.
func (p *Pod) Container(name string) (Container, bool) {
	for _, container := range p.Containers {
		if container.Name == name {
			return container, true
		}
	}
	return Container{}, false
}

// Sighting returns the image that the named container runs, once it has one.
func (p *Pod) Sighting(name string) (Sighting, bool) {
	container, _ := p.Container(name)
	sighting := Sighting{ImageID: container.ImageID}
	if p.Node != nil {
		sighting.Platform = p.Node.Platform
	}
	return sighting, container.ImageID != ""
}

// Live reports whether the pod has neither finished nor begun to terminate.
func (p *Pod) Live() bool { return !p.Terminating && !p.Succeeded && !p.Failed }

// Ready reports whether the pod is live and passes its readiness checks.
func (p *Pod) Ready() bool { return p.Live() && !p.ReadySince.IsZero() }

// minReadyWithoutProbe gives a container without a readiness probe time to crash.
const minReadyWithoutProbe = 3 * time.Second

// minReadyAt is when a ready pod has been ready for long enough.
func (p *Pod) minReadyAt(minReady time.Duration) time.Time {
	if !p.Probed {
		minReady = max(minReady, minReadyWithoutProbe)
	}
	if minReady == 0 {
		return time.Time{}
	}
	// The API server rounds the time of readiness down to a second.
	return p.ReadySince.Add(minReady + time.Second)
}
