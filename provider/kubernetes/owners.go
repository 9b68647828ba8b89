package kubernetes

import (
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"skeg.dev/skeg/provider/rollout"
)

// The resources that hold a workload's templates, past and present.
const (
	replicaSets         = "replicasets"
	controllerRevisions = "controllerrevisions"
)

// ownerIndex finds objects by their controlling owner. Labels alone prove no ownership.
type ownerIndex struct {
	pods      map[types.UID][]*pod
	revisions map[types.UID][]*revision
	nodes     *nodeSet
}

func (index ownerIndex) toRolloutPod(p *pod, current bool) rollout.Pod {
	result := p.Pod
	result.Current, result.Node = current, index.nodes.get(p.node)
	return result
}

func (index ownerIndex) snapshot(w *Workload) Snapshot {
	snapshot := Snapshot{Workload: w, Platforms: index.nodes.platformsFor(w.placement)}
	if pods := kindOf(w.Key.Kind).pods; pods != nil {
		snapshot.Pods = pods(w, index)
	}
	return snapshot
}

// revision is the part of a ReplicaSet or ControllerRevision that is kept.
type revision struct {
	namespace, name, resourceVersion string
	uid, owner                       types.UID
	number                           int64
	hash                             string
	// annotations are kept only by a read from the API server.
	annotations map[string]string
}

func (r *revision) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: r.namespace, Name: r.name, ResourceVersion: r.resourceVersion}
}

// mayHavePods is false for the old ReplicaSets, of which a Deployment keeps ten.
func mayHavePods(object runtime.Object) bool {
	set := object.(*appsv1.ReplicaSet)
	return ptr.Deref(set.Spec.Replicas, 1) > 0 || set.Status.Replicas > 0 || set.Status.ObservedGeneration < set.Generation
}

func convertRevision(object runtime.Object) *revision {
	meta := object.(metav1.Object)
	r := &revision{
		namespace: meta.GetNamespace(), name: meta.GetName(), resourceVersion: meta.GetResourceVersion(),
		uid: meta.GetUID(), owner: controllerOf(meta), hash: meta.GetLabels()[appsv1.ControllerRevisionHashLabelKey],
	}
	if history, ok := object.(*appsv1.ControllerRevision); ok {
		r.number = history.Revision
	} else {
		r.number, _ = strconv.ParseInt(meta.GetAnnotations()[revisionAnnotation], 10, 64)
	}
	return r
}
