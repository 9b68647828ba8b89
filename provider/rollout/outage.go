package rollout

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/times"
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
func (e *evaluator) checkOutage(pods []Pod) {
	if e.wanted == 0 || slices.ContainsFunc(pods, func(p Pod) bool { return p.Ready() }) {
		return
	}
	cause := e.waitCause(len(e.out.Evict) > 0)
	// A pod on a stale image is about to serve as it did before.
	if cause.IsTrouble() && cause.Reason != ReasonStaleImage {
		e.out.Outage = cause
		return
	}
	downSince := e.out.Progress.Started
	// Under Recreate the caller may no longer see the terminating pods, as their ReplicaSet is empty.
	if len(e.judged) == 0 && (e.w.Recreate || slices.ContainsFunc(pods, func(p Pod) bool { return p.Terminating })) {
		downSince = downSince.Add(shutdownGrace)
	}
	for _, pi := range e.judged {
		downSince = times.Later(downSince, times.Later(pi.Created, pi.UnreadySince))
	}
	if due := downSince.Add(outageGrace); e.now.Before(due) {
		e.out.recheckBy(due)
		return
	}
	e.out.Outage = cause
}
