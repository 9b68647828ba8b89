package controller

import (
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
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

func TestAnEditThatUndoesARestartAndChangesAnImageEndsTheUpdate(t *testing.T) {
	runScript(t, "main", "policy=digest strategy=restart max-restarts=10", func(w *cluster) {
		w.releaseBroken("a:main", "a1")
		w.release("b:main", "b1")
		w.run(10 * time.Second)
		w.push("b:dev", "b2")

		w.locked(func() { w.restart = "" })
		w.setImage("b", "registry.test/b:dev")
		w.run(time.Minute)

		if status := w.records[0].Status; status.Reason != "Reverted" {
			w.t.Errorf("the update is %s as %s", status.Phase, status.Reason)
		}
	})
}

func TestAPanicIsRetriedLikeAnError(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.locked(func() { w.panics = true })
		w.release("a:1.1.0", "a1")
		w.run(10 * time.Second)
		w.expectTag("a", "1.0.0")

		w.locked(func() { w.panics = false })
		w.run(time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

func TestABackupWithoutTheRecordsStatusBringsNoBrokenImageBack(t *testing.T) {
	for tag, next := range map[string]string{"1.0.0": "1.1.0", "main": "main"} {
		runScript(t, tag, "policy=force on-failure=rollback", func(w *cluster) {
			w.release("b:"+next, "b1")
			w.run(time.Minute)
			w.releaseBroken("a:"+next, "a1")
			w.run(2 * time.Minute)
			pods, notices := w.podsCreated, len(w.sent)

			w.stopLeader()
			w.uid, w.state.Generation, w.version = "restored", 1, w.version+1
			for _, u := range w.records {
				u.Status, u.OwnerReferences = v1alpha1.ImageUpdateStatus{}, nil
			}
			w.lead(w.newReplica())
			w.run(5 * time.Minute)

			w.expectState("a", update.StateRolledBack, "without its status")
			if w.podsCreated != pods || len(w.sent) != notices {
				w.t.Errorf("there are %d new pods, and the notices %+v", w.podsCreated-pods, w.sent[notices:])
			}
		})
	}
}

func TestAChangeThatCannotBeVerifiedAnyMoreFailsNoOther(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor policy.a=digest on-failure=rollback timeout=1m", func(w *cluster) {
		w.scale(0)
		w.release("a:1.0.0", "a1")
		w.run(time.Minute)
		w.set("policy.a=minor")
		w.push("a:1.0.0", "a2")
		w.scale(4)
		w.run(time.Minute)

		w.release("b:1.1.0", "b1")
		w.run(5 * time.Minute)

		w.expectTag("b", "1.1.0")
	})
}

func TestANoticeIsSentDuringASlowPatchAndMarkedAsDeliveredAfterIt(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.locked(func() { w.patchTakes = 4 * time.Second })
		w.push("a:1.1.0", "a1")
		w.runUntil("the update begins", func() bool { return len(w.records) > 0 })
		w.run(time.Second)
		if w.expectTag("a", "1.0.0"); len(w.sent) != 1 || w.saves != 1 {
			w.t.Errorf("%d notices and %d saves during the patch, want one of each", len(w.sent), w.saves)
		}

		w.run(5 * time.Second)

		if w.expectTag("a", "1.1.0"); update.HasUndeliveredNotices(w.records[0]) {
			w.t.Errorf("the record still awaits a receiver: %+v", w.records[0].Status.Notices)
		}
	})
}

func TestTheTagsAreListedAgainAfterAPersonsEditButNotAfterAnUpdate(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor poll-schedule=@yearly monitor-containers=^a$", func(w *cluster) {
		// A new pod would be a reason of its own to ask the registry.
		w.scale(0)
		w.run(time.Minute)
		w.locked(func() { w.listings = 0 })
		w.release("a:1.1.0", "a1")
		w.run(time.Minute)
		if w.expectTag("a", "1.1.0"); w.listings != 1 {
			w.t.Errorf("an update took %d listings, want 1", w.listings)
		}

		w.push("a:2.0.0", "a2")
		w.push("a:2.1.0", "a3")
		w.setImage("a", "registry.test/a:2.0.0")
		w.run(time.Minute)

		w.expectTag("a", "2.1.0")
	})
}
