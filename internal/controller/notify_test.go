package controller

import (
	"testing"
	"time"
)

func TestOneWriteStoresTheArrivalOfTwoNoticesUnlessTheSecondIsSlow(t *testing.T) {
	for secondTakes, wantUndelivered := range map[time.Duration]int{time.Second: 0, 30 * time.Second: 1} {
		runScript(t, "1.0.0", "policy=minor", func(w *cluster) {
			w.locked(func() {
				w.state.Replicas, w.pods = 0, nil
				w.sendingTakes = map[string]time.Duration{"Started": 500 * time.Millisecond, "Applied": secondTakes}
			})
			w.push("a:1.1.0", "a1")
			w.runUntil("both notices are sent", func() bool { return len(w.sent) == 2 })
			w.run(5 * time.Second)

			// The writes are for the update's start, its verdict and its notices.
			notices := w.records[0].Status.Notices
			if w.saves != 3 || len(notices[0].Undelivered) != 0 || len(notices[1].Undelivered) != wantUndelivered {
				w.t.Errorf("if the second notice takes %s: got %d writes and notices %+v", secondTakes, w.saves, notices)
			}
		})
	}
}
