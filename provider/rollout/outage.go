package rollout

import (
	"slices"
	"time"
)

// outageGrace is how long a workload may have no ready pod, with no known trouble, before it counts as down.
// Recreate and a lone StatefulSet pod have such a gap in every rollout.
const outageGrace = 25 * time.Second

// shutdownGrace is added while the old pods shut down and no new one exists. It is a pod's default grace period, with a margin.
const shutdownGrace = 35 * time.Second

// RetryCausesOutage reports whether a second try at replacing the pods would leave the workload with none ready.
func RetryCausesOutage(w Workload, terminate bool) bool {
	restartsAll := w.Recreate && !terminate
	evictsTheOnlyPod := w.Replicas == 1 && (terminate || w.MaxUnavailable > 0)
	return restartsAll || evictsTheOnlyPod
}

// checkOutage fills in the outcome's Outage if the workload wants pods and has none that is ready.
func (j *judgement) checkOutage(pods []Pod) {
	if j.wanted == 0 || slices.ContainsFunc(pods, func(p Pod) bool { return p.Ready() }) {
		return
	}
	cause := j.cause(len(j.out.Evict) > 0)
	// A pod on a stale image is about to serve as it did before.
	if cause.IsTrouble() && cause.Reason != ReasonStaleImage {
		j.out.Outage = cause
		return
	}
	downSince := j.out.Progress.Started
	// Under Recreate the caller may no longer see the terminating pods, as their ReplicaSet is empty.
	if len(j.members) == 0 && (j.w.Recreate || slices.ContainsFunc(pods, func(p Pod) bool { return p.Terminating })) {
		downSince = downSince.Add(shutdownGrace)
	}
	for _, m := range j.members {
		downSince = later(downSince, later(m.Created, m.UnreadySince))
	}
	if due := downSince.Add(outageGrace); j.now.Before(due) {
		j.out.recheckBy(due)
		return
	}
	j.out.Outage = cause
}
