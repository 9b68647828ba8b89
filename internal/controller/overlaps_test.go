package controller

import (
	"fmt"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
)

func askForRetry(u *v1alpha1.ImageUpdate) {
	u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: v1alpha1.ActionRetry, By: "ops"})
}

// releaseBroken releases a build whose container crashes.
func (w *world) releaseBroken(nameAndTag, build string) {
	w.locked(func() { w.broken = append(w.broken, digestOf(build)) })
	w.release(nameAndTag, build)
}

func (w *world) scale(replicas int32) {
	w.locked(func() {
		w.state.Replicas, w.pods = replicas, nil
		w.edited()
	})
	w.run(10 * time.Second)
}

func (w *world) rollsBack() bool {
	return w.records.Rolling() != nil && record.IsRollback(w.records.Rolling())
}

func (w *world) approveAll() {
	w.locked(func() {
		for _, u := range w.records.Waiting() {
			u = u.DeepCopy()
			u.Spec.Votes = []v1alpha1.Vote{{By: "ops", Decision: v1alpha1.DecisionApprove, Digests: record.Digests(u)}}
			w.records = w.records.With(u)
		}
	})
}

func TestOneFailingRegistryDoesNotKeepAnothersBusy(t *testing.T) {
	play(t, "1.0.0", "policy=minor paused=true", func(w *world) {
		w.release("a:1.1.0", "a1")
		w.release("b:1.1.0", "b1")
		w.run(10 * time.Second)
		w.locked(func() { w.unlistable, w.passes = "a", 0 })

		w.set("paused=false")
		w.run(time.Minute)

		if w.passes > 200 {
			w.t.Errorf("a minute took %d passes", w.passes)
		}
		w.locked(func() { w.unlistable = "" })
		w.run(2 * time.Minute)
		w.expectTag("a", "1.1.0")
		w.expectTag("b", "1.1.0")
	})
}

func TestRetryWorksAfterAnotherContainerOvertookTheRollback(t *testing.T) {
	play(t, "1.0.0", "policy=minor trigger=webhook on-failure=rollback", func(w *world) {
		w.locked(func() { w.state.MinReady = 30 * time.Second })
		w.releaseBroken("a:1.1.0", "a1")
		w.runUntil("a is being rolled back", w.rollsBack)
		w.release("b:1.1.0", "b1")
		w.run(2 * time.Minute)

		w.locked(func() { w.broken = nil })
		w.amend(askForRetry)
		w.run(2 * time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

func TestAFailureThatOvertookARollbackDoesNotBlockTheGoodImage(t *testing.T) {
	play(t, "1.0.0", "policy=minor policy.a=digest", func(w *world) {
		w.locked(func() { w.state.MinReady = 30 * time.Second })
		w.releaseBroken("a:1.0.0", "a1")
		w.runUntil("a is being rolled back", w.rollsBack)

		w.releaseBroken("b:1.1.0", "b1")
		w.run(2 * time.Minute)

		w.expectTag("b", "1.1.0") // A new tag is held in place.
		for _, u := range w.records.Where(record.Blocks) {
			if change := record.Change(u, "a"); change != nil && change.To.Digest == string(digestOf("a0")) {
				w.t.Errorf("%s blocks the image that a went back to", u.Name)
			}
		}
	})
}

func TestAnUpdateWithNoPodsDoesNotClearAnotherContainersFailedImage(t *testing.T) {
	play(t, "1.0.0", "policy=minor", func(w *world) {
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
	play(t, "1.0.0", "policy=minor strategy=terminate", func(w *world) {
		w.locked(func() { w.state.OnDelete, w.state.MaxUnavailable = true, 0 })
		w.release("a:1.1.0", "a1")

		w.expectNoEvictionWithout("a:1.1.0", "a1")
	})
}

func TestAQueuedImageKeepsItsVotesWhenItsPatchConflictsMidRollout(t *testing.T) {
	play(t, "1.0.0", "policy=minor min-age=10m approvals=1", func(w *world) {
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
	play(t, "main", "policy=digest", func(w *world) {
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
	play(t, "1.0.0", "policy=minor trigger=webhook on-failure=rollback", func(w *world) {
		w.releaseBroken("a:1.1.0", "a1")
		w.run(30 * time.Second)
		for i := range 9 {
			w.release(fmt.Sprintf("b:1.%d.0", i+1), fmt.Sprint("b", i+1))
			w.run(10 * time.Second)
		}

		w.locked(func() { w.broken = nil })
		w.amend(askForRetry)
		w.run(time.Minute)

		w.expectTag("a", "1.1.0")
	})
}

func TestAnImageThatWasRolledBackIsNoWayBackThoughItsPodsAreReady(t *testing.T) {
	play(t, "main", "policy=digest", func(w *world) {
		w.release("a:main", "a1")
		w.run(time.Minute)
		w.amend(askForRollback)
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
