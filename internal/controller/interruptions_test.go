package controller

import (
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
)

func TestATypoMidRolloutLeavesNoPodOfAnOnDeleteWorkloadBehind(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor strategy=terminate", func(w *cluster) {
		w.locked(func() { w.state.OnDelete, w.state.MaxUnavailable = true, 0 })
		w.push("a:1.1.0", "a1")
		w.runUntil("a pod is evicted", func() bool { return w.evictions > 0 })

		w.set("timeout=soon")
		w.run(5 * time.Second)
		w.set("timeout=5m")
		w.run(time.Minute)

		if phase := w.records[0].Status.Phase; w.evictions != 4 || phase != v1alpha1.PhaseSucceeded {
			w.t.Errorf("%s, with %d of 4 pods replaced", phase, w.evictions)
		}
	})
}

func TestARollbackReturnsToAnImageThatRanWellWithNoPolicy(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor on-failure=rollback", func(w *cluster) {
		w.push("a:1.1.0", "a1")
		w.runUntil("the update begins", func() bool { return len(w.records) > 0 })
		w.set("policy=never")
		w.run(time.Minute)

		w.locked(func() { w.broken = append(w.broken, digestOf("a2")) })
		w.push("a:1.2.0", "a2")
		w.set("policy=minor")
		w.runUntil("it is rolled back", func() bool { return w.fold().Latest.Spec.RollbackOf != "" })

		w.expectTag("a", "1.1.0")
	})
}

func TestASecondTermAsLeaderDoesNotTrustTheFirstsAnswers(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook approvals=1", func(w *cluster) {
		w.release("a:1.0.0", "a0")
		w.run(10 * time.Second)
		first := w.controller
		w.lead(w.newReplica())
		w.release("a:1.1.0", "a1")
		w.run(10 * time.Second)

		w.lead(first)
		w.run(time.Minute)

		if status := w.records[0].Status; status.Phase != v1alpha1.PhasePending {
			w.t.Errorf("the update that awaited approval is %s: %s", status.Phase, status.Message)
		}
	})
}
