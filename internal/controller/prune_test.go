package controller

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
)

// addOldRecords runs one update, and gives it that many predecessors.
func (w *cluster) addOldRecords(count int) {
	w.release("a:1.0.1", "a1")
	w.run(15 * time.Minute)
	w.locked(func() {
		var old update.History
		for i := range count {
			u := w.records[0].DeepCopy()
			u.Name, u.UID, u.Spec.Sequence, u.Status.Rollout.Order = fmt.Sprint("old-", i), types.UID(fmt.Sprint(i)), int64(i-count), int64(i-count)
			old = append(old, u)
		}
		w.records = append(old, w.records...)
	})
}

func TestABacklogOfOldRecordsIsDeletedAtALimitedRateWhileUpdatesGoOn(t *testing.T) {
	const backlog, kept = 1000, 10
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.addOldRecords(backlog)
		count := func() (records int) {
			w.locked(func() { records = len(w.records) })
			return records
		}

		w.release("a:1.0.2", "a2")
		w.run(5 * time.Second)

		w.expectTag("a", "1.0.2")
		if deleted, most := backlog+2-count(), pruneBurst+5*prunesPerSecond; deleted == 0 || deleted > most {
			t.Errorf("%d records were deleted in five seconds, want some and at most %d", deleted, most)
		}
		w.run(time.Minute)
		if count() != kept || w.History(nil)[kept-1].Status.Phase != v1alpha1.PhaseSucceeded {
			t.Errorf("%d records are left, want %d of which the last has succeeded", count(), kept)
		}
	})
}

func TestRefusedDeletionsAreNotRepeatedWithoutAPause(t *testing.T) {
	const backlog, pauses = 50, 6
	runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
		w.locked(func() { w.refusesDeletions = true })
		w.addOldRecords(backlog)

		w.release("a:1.0.2", "a2")
		w.run(pauses * pruneRetryDelay)

		w.expectTag("a", "1.0.2")
		w.locked(func() {
			if w.deletions <= backlog || w.deletions > (pauses+1)*backlog {
				t.Errorf("got %d attempts to delete %d records", w.deletions, backlog)
			}
		})
	})
}
