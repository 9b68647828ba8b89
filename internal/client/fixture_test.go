package client

import (
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func digest(letter string) image.Digest { return image.Digest("sha256:" + strings.Repeat(letter, 64)) }

// fixture is what a poll would read from the cluster.
type fixture struct {
	kubernetes.Snapshot
	History update.History
	Now     time.Time
}

// running returns a Deployment of web:TAG with one ready pod on a digest. Each extra container has the same image.
func running(rule, tag, letter string, extraContainers ...string) fixture {
	now := time.Now()
	pod := rollout.Pod{Name: "web-1", Created: now.Add(-time.Hour), ReadySince: now.Add(-time.Hour), Current: true}
	var spec corev1.PodSpec
	for _, name := range append([]string{"app"}, extraContainers...) {
		spec.Containers = append(spec.Containers, corev1.Container{Name: name, Image: "web:" + tag, ImagePullPolicy: corev1.PullAlways})
		pod.Containers = append(pod.Containers, rollout.Container{Name: name, Image: "web:" + tag, ImageID: string(digest(letter)), Ready: true})
	}
	meta := &metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"skeg.dev/policy": rule}}
	w := kubernetes.Draft(rollout.KindDeployment, meta, &corev1.PodTemplateSpec{Spec: spec}, policy.Defaults{})
	w.State.Replicas, w.State.Generation, w.State.ObservedGeneration = 1, 1, 1
	return fixture{Snapshot: kubernetes.Snapshot{Workload: w, Pods: []rollout.Pod{pod}}, Now: now}
}

// after adds a record of the current tag's move to a digest.
func after(s fixture, letter string, phase v1alpha1.Phase, reason rollout.Reason) fixture {
	sequence := int64(len(s.History) + 1)
	s.History = s.History.With(&v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("web-", sequence), CreationTimestamp: metav1.NewTime(s.Now)},
		Spec: v1alpha1.ImageUpdateSpec{Sequence: sequence, Containers: []v1alpha1.ContainerUpdate{
			{Name: "app", To: update.ImageOf(s.Containers[0].Image, digest(letter))},
		}},
		Status: v1alpha1.ImageUpdateStatus{
			Phase: phase, Reason: string(reason),
			Rollout: &v1alpha1.Rollout{Order: sequence, Generation: 1, Wanted: 1, StartedAt: metav1.NewTime(s.Now)},
		},
	})
	return s
}

// afterNewTag adds a record of a move from one tag to another.
func afterNewTag(s fixture, from, to string, phase v1alpha1.Phase) fixture {
	s = after(s, "c", phase, "")
	change := &s.History[len(s.History)-1].Spec.Containers[0]
	change.From = v1alpha1.Image{Image: "web:" + from, Tag: from}
	change.LastGood, change.To.Tag, change.To.Image = change.From, to, "web:"+to
	return s
}

func with(s fixture, edit func(*fixture)) fixture {
	edit(&s)
	return s
}

func (s fixture) workload() *Workload {
	w := NewWorkload(s.Snapshot, s.History)
	w.Now = s.Now
	return w
}

// target returns the first container as the target of a wait, with what its own tag serves.
func (s fixture) target(wanted image.Reference, served image.Digest) *target {
	w := s.workload()
	return &target{
		Workload: w, img: w.Images[0], wanted: wanted, started: s.Now,
		registryView: registryView{served: served}, same: map[rollout.Sighting]bool{},
	}
}
