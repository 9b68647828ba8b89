package kubernetes

import (
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/provider/rollout"
)

func statefulSetKind() kind {
	return kind{
		name:         rollout.KindStatefulSet,
		shortNames:   "sts",
		resource:     appsv1.SchemeGroupVersion.WithResource("statefulsets"),
		newObject:    func() runtime.Object { return &appsv1.StatefulSet{} },
		read:         readStatefulSet,
		templatePath: []string{"spec", "template"},
		pods:         statefulSetPods,
	}
}

func readStatefulSet(object runtime.Object, w *Workload) commonFields {
	s := object.(*appsv1.StatefulSet)
	state := &w.State
	state.Replicas, state.ObservedGeneration = ptr.Deref(s.Spec.Replicas, 1), s.Status.ObservedGeneration
	state.MinReady = time.Duration(s.Spec.MinReadySeconds) * time.Second
	state.OnDelete = s.Spec.UpdateStrategy.Type == appsv1.OnDeleteStatefulSetStrategyType
	state.Recreate = s.Spec.UpdateStrategy.Type == appsv1.RecreateStatefulSetStrategyType
	rolls := !state.OnDelete && !state.Recreate
	if rolls {
		state.MaxUnavailable = 1
	}
	if rolling := s.Spec.UpdateStrategy.RollingUpdate; rolling != nil && rolls {
		state.Partition = ptr.Deref(rolling.Partition, 0)
		state.MaxUnavailable = max(1, resolveIntOrPercent(rolling.MaxUnavailable, state.Replicas, false))
	}
	if s.Spec.Ordinals != nil {
		w.firstOrdinal = s.Spec.Ordinals.Start
	}
	// Not currentRevision, which never advances under OnDelete: kubernetes/kubernetes#73492.
	w.currentRevision = s.Status.UpdateRevision
	return commonFields{&s.ObjectMeta, &s.Spec.Template, s.Spec.Selector}
}

func statefulSetPods(w *Workload, index ownerIndex) []rollout.Pod {
	var pods []rollout.Pod
	for _, p := range index.pods[w.UID] {
		pod := index.toRolloutPod(p, p.Revision == w.currentRevision)
		ordinal, _ := strconv.ParseInt(pod.Name[strings.LastIndexByte(pod.Name, '-')+1:], 10, 32)
		pod.Ordinal = int32(ordinal) - w.firstOrdinal
		pods = append(pods, pod)
	}
	return pods
}
