package controller

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

func askForRetry(u *v1alpha1.ImageUpdate) {
	u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: v1alpha1.ActionRetry, By: "ops"})
}

// releaseBroken releases a build whose container crashes.
func (w *cluster) releaseBroken(nameAndTag, build string) {
	w.locked(func() { w.broken = append(w.broken, digestOf(build)) })
	w.release(nameAndTag, build)
}

func (w *cluster) scale(replicas int32) {
	w.locked(func() {
		w.state.Replicas, w.pods = replicas, nil
		w.edited()
	})
	w.run(10 * time.Second)
}

func (w *cluster) rollsBack() bool {
	return slices.ContainsFunc(w.fold().InStage(update.Converging), (*update.Update).IsRollback)
}

func (w *cluster) approveAll() {
	w.vote(v1alpha1.DecisionApprove)
}

// vote votes on every pending update.
func (w *cluster) vote(decision v1alpha1.Decision) {
	for _, u := range w.fold().Pending() {
		record := u.DeepCopy()
		record.Spec.Votes = []v1alpha1.Vote{{By: "ops", Decision: decision, Digests: u.Digests()}}
		w.locked(func() { w.records = w.records.With(record) })
	}
}

func TestOneFailingRegistryDoesNotKeepAnothersBusy(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor paused=true", func(w *cluster) {
		w.release("a:1.1.0", "a1")
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.locked(func() { w.unlistable, w.reconciles = "a", 0 })

		w.set("paused=false")
		w.run(time.Minute)

		if w.reconciles > 200 {
			w.t.Errorf("a minute took %d reconciles", w.reconciles)
		}
		w.locked(func() { w.unlistable = "" })
		w.run(2 * time.Minute)
		w.expectTag("a", "1.1.0")
		w.expectTag("b", "1.1.0")
	})
}

func TestRetryWorksAfterAnotherContainerOvertookTheRollback(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook on-failure=rollback", func(w *cluster) {
		w.locked(func() { w.state.MinReady = 30 * time.Second })
		w.releaseBroken("a:1.1.0", "a1")
		w.runUntil("a is being rolled back", w.rollsBack)
		w.release("b:1.1.0", "b1")
		w.run(2 * time.Minute)

		w.locked(func() { w.broken = nil })
		w.editFirstRecord(askForRetry)
		w.run(2 * time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

func TestAFailureThatOvertookARollbackDoesNotBlockTheGoodImage(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor policy.a=digest", func(w *cluster) {
		w.locked(func() { w.state.MinReady = 30 * time.Second })
		w.releaseBroken("a:1.0.0", "a1")
		w.runUntil("a is being rolled back", w.rollsBack)

		w.releaseBroken("b:1.1.0", "b1")
		w.run(2 * time.Minute)

		w.expectTag("b", "1.1.0") // A new tag is held in place.
		for _, c := range w.fold().Image("a").Blocks {
			if c.To.Digest == string(digestOf("a0")) {
				w.t.Errorf("%s blocks the image that a went back to", c.Update.Name)
			}
		}
	})
}

func TestAnUpdateWithNoPodsDoesNotClearAnotherContainersFailedImage(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)
		w.scale(0)
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.scale(4)

		w.releaseBroken("a:1.2.0", "a2")
		w.run(time.Second)
		w.set("on-failure=rollback")
		w.run(time.Minute)

		w.expectTag("a", "1.0.0")
	})
}

func TestNoPodOfAnOnDeleteWorkloadIsEvictedWhileItsNewTagIsMissing(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor strategy=terminate", func(w *cluster) {
		w.locked(func() { w.state.OnDelete, w.state.MaxUnavailable = true, 0 })
		w.release("a:1.1.0", "a1")

		w.expectNoEvictionWithout("a:1.1.0", "a1")
	})
}

func TestAQueuedImageKeepsItsVotesWhenItsPatchConflictsMidRollout(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor min-age=10m approvals=1", func(w *cluster) {
		w.locked(func() { w.state.MinReady = 5 * time.Minute })
		w.release("a:1.1.0", "a1")
		w.run(time.Minute)
		w.approveAll()
		w.release("b:1.1.0", "b1")
		w.runUntil("a is updated", func() bool { return w.images["a"].Tag == "1.1.0" })
		w.run(5 * time.Second)
		w.approveAll()
		w.release("b:1.2.0", "b2")

		w.locked(func() { w.conflicts = 1 })
		w.run(2 * time.Minute)

		w.expectTag("b", "1.1.0")
	})
}

func TestPodsThatAScaleToZeroHasYetToRemoveCauseNoUpdate(t *testing.T) {
	runScript(t, "main", "policy=digest", func(w *cluster) {
		w.release("a:main", "a1")
		w.runUntil("a pod is evicted", func() bool { return w.evictions > 0 })

		w.locked(func() {
			w.state.Replicas = 0
			w.conflicts = 1000 // An endless run of patches that land would never let the clock move.
			w.edited()
		})
		w.run(3 * time.Second)

		if len(w.records) != 1 || w.records[0].Status.Phase != v1alpha1.PhaseApplied {
			w.t.Errorf("want one record, Applied; got %d", len(w.records))
		}
	})
}

func TestRetryWorksAfterManyUpdatesOfAnotherContainer(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook on-failure=rollback", func(w *cluster) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)
		for i := range 9 {
			w.release(fmt.Sprintf("b:1.%d.0", i+1), fmt.Sprint("b", i+1))
			w.run(10 * time.Second)
		}

		w.locked(func() { w.broken = nil })
		w.editFirstRecord(askForRetry)
		w.run(time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

func TestAnImageThatWasRolledBackIsNoWayBackThoughItsPodsAreReady(t *testing.T) {
	runScript(t, "main", "policy=digest", func(w *cluster) {
		w.release("a:main", "a1")
		w.run(time.Minute)
		w.editFirstRecord(askForRollback)
		w.release("a:main", "a2")
		w.runUntil("the next image follows the rollback", func() bool { return len(w.records) == 3 })
		w.set("policy=never")
		w.run(10 * time.Second)

		w.set("policy=digest")
		w.runUntil("the update is taken up again", func() bool { return len(w.records) == 4 })

		if good := w.records[3].Spec.Containers[0].LastGood; good.Digest != string(digestOf("a0")) {
			w.t.Errorf("the last good image is %s", good.Digest)
		}
	})
}
