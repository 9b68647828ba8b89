package controller

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
)

func (w *cluster) notices(reason string) (n int) {
	for _, u := range w.records {
		n += len(slices.DeleteFunc(slices.Clone(u.Status.Notices), func(notice v1alpha1.Notice) bool { return notice.Reason != reason }))
	}
	return n
}

func TestAPinThatTheRegistryDropsIsReportedOnceWhileAGateHoldsTheNext(t *testing.T) {
	runScript(t, "main", "policy=digest strategy=pin", func(w *cluster) {
		w.release("a:main", "a1")
		w.run(time.Minute)
		w.locked(func() { w.deleted = []image.Digest{digestOf("a1")} })
		w.release("a:main", "a2")
		w.run(time.Minute)
		if n := w.notices(update.ReasonPinMissing); n != 0 {
			w.t.Errorf("%d warnings of a pin that was replaced at once", n)
		}

		w.set("approvals=1")
		w.locked(func() { w.deleted = []image.Digest{digestOf("a2")} })
		w.release("a:main", "a3")
		w.run(10 * time.Minute)
		if n, state := w.notices(update.ReasonPinMissing), w.status("a").State; n != 1 || state != update.StateUnpullable {
			w.t.Errorf("%d warnings and the state %s, want one and Unpullable", n, state)
		}

		w.locked(func() { w.deleted = nil })
		w.run(10 * time.Minute)
		if state := w.status("a").State; state != update.StateHeld {
			w.t.Errorf("with the image back the state is %s, want Held", state)
		}
	})
}

func TestAnUpdateThatNoPodRanIsNotBlockedAndGoesOnOnceTheBudgetAllows(t *testing.T) {
	runScript(t, "main", "policy=digest on-failure=rollback timeout=1m", func(w *cluster) {
		w.locked(func() { w.refusesEvictions = true })
		w.release("a:main", "a1")
		w.run(30 * time.Minute)
		if first := w.records[0]; len(w.records) != 2 || first.Status.Phase != v1alpha1.PhaseTimedOut || w.fold().Updates[0].Blocks() || w.podsCreated != 4 {
			w.t.Fatalf("%d records and %d pods; the first record is %s", len(w.records), w.podsCreated, first.Status.Phase)
		}

		w.locked(func() { w.refusesEvictions = false })
		w.run(time.Minute)

		w.expectBuild("a1")
		if phase := w.records[1].Status.Phase; phase != v1alpha1.PhaseSucceeded {
			w.t.Errorf("the second try is %s", phase)
		}
	})
}

func TestAnImageThatAdmissionMovesToAMirrorIsStillJudgedAndRolledBack(t *testing.T) {
	for name, c := range map[string]struct{ tag, next, settings string }{
		"a new tag": {"1.0.0", "a:1.1.0", "policy=minor on-failure=rollback"},
		"a restart": {"main", "a:main", "policy=digest strategy=restart"},
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, c.tag, c.settings, func(w *cluster) {
				w.locked(func() { w.broken, w.admittedHost = []image.Digest{digestOf("a1")}, "mirror.test" })
				w.release(c.next, "a1")
				w.run(2 * time.Minute)

				if len(w.records) != 2 || w.records[0].Status.Phase != v1alpha1.PhaseFailed || w.records[1].Status.Phase != v1alpha1.PhaseSucceeded {
					w.t.Errorf("want a failure and its rollback")
				}
				w.expectBuild("a0")
			})
		})
	}
}

func TestAnUpdateThatGoesOnAfterARefusalKeepsItsApprovalAndItsAge(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor approvals=1 min-age=1h timeout=1m strategy=terminate", func(w *cluster) {
		w.locked(func() { w.refusesEvictions, w.state.OnDelete = true, true })
		w.release("a:1.1.0", "a1")
		w.run(10 * time.Second)
		w.editFirstRecord(func(u *v1alpha1.ImageUpdate) {
			u.Spec.Votes = []v1alpha1.Vote{{By: "ops", Decision: v1alpha1.DecisionApprove, Digests: update.ReadUpdate(u).Digests()}}
		})
		w.run(65 * time.Minute)

		w.locked(func() { w.refusesEvictions = false })
		w.run(time.Minute)

		w.expectBuild("a1")
	})
}

func TestAPinnedVersionThatIsPushedOverAndDroppedIsReported(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor strategy=pin", func(w *cluster) {
		w.push("a:1.1.0", "a1")
		w.run(5 * time.Minute)

		w.push("a:1.1.0", "a2")
		w.locked(func() { w.deleted = []image.Digest{digestOf("a1")} })
		w.run(15 * time.Minute)

		if n := w.notices(update.ReasonPinMissing); n != 1 {
			w.t.Errorf("%d warnings, want one", n)
		}
	})
}

func TestAPodThatReplacesAnotherAfterALongRefusalGetsItsWholeTime(t *testing.T) {
	runScript(t, "main", "policy=digest timeout=1m", func(w *cluster) {
		w.locked(func() { w.refusesEvictions = true })
		w.release("a:main", "a1")
		w.run(50 * time.Second)
		w.locked(func() { w.refusesEvictions = false })

		// The cluster stands still, so the evicted pod is replaced only after the first deadline.
		time.Sleep(30 * time.Second)
		w.run(time.Minute)

		if phase := w.records[0].Status.Phase; phase != v1alpha1.PhaseSucceeded {
			w.t.Errorf("the update is %s", phase)
		}
	})
}

func TestAPatchThatKeepsFailingShowsItsCauseAndIsTriedUntilItLands(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor timeout=5m", func(w *cluster) {
		// The last poll was at this very instant, so the tag list lags behind the webhook too.
		w.locked(func() { w.conflicts = math.MaxInt })
		w.release("a:1.1.0", "a1")
		w.run(2 * time.Minute)
		if status := w.fold().Updates[0].Status; status.Reason != "PatchFailing" || !status.Rollout.ClockStopped || !strings.Contains(status.Message, "has been modified") {
			t.Errorf("got %s: %s", status.Reason, status.Message)
		}
		w.run(6 * time.Minute)
		w.locked(func() { w.conflicts = 0 })
		w.run(2 * time.Minute)
		if phase := w.fold().Updates[0].Status.Phase; phase != v1alpha1.PhaseSucceeded {
			t.Errorf("got %s", phase)
		}
	})
}

func TestReadsThatOutlastTheRegistrysAnswerAreReported(t *testing.T) {
	runScript(t, "latest", "policy=digest", func(w *cluster) {
		w.locked(func() { w.readTakes = 2 * update.FreshFor })
		w.release("a:latest", "a1")
		w.run(2 * time.Minute)
		w.locked(func() {
			if !slices.ContainsFunc(w.sent, func(n notify.Notice) bool { return n.Reason == "SlowReads" }) || w.evictions > 0 {
				t.Errorf("got %d evictions and the notices %+v", w.evictions, w.sent)
			}
			w.readTakes = 0
		})
		w.runUntil("the update succeeds", func() bool { return w.fold().Latest != nil && w.fold().Latest.EndedWell() })
	})
}

func TestAPushIsFoundAfterSettingsWereInvalidForLongerThanTheInboxKeepsIt(t *testing.T) {
	runScript(t, "1.0.0", "policy=minor trigger=webhook", func(w *cluster) {
		w.set("timeout=soon")
		w.release("a:1.1.0", "a1")
		w.run(2 * time.Hour)
		if hints := w.All(); len(hints) > 0 {
			t.Fatalf("the inbox still has %v", hints)
		}
		w.set("timeout=5m")
		w.run(time.Minute)
		w.expectTag("a", "1.1.0")
	})
}
