package controller

import (
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// flip moves the tag through these builds, and gives each enough time for a whole rollout.
func (w *cluster) flip(builds string) {
	for build := range strings.FieldsSeq(builds) {
		w.release("a:main", build)
		w.run(30 * time.Second)
	}
}

func (w *cluster) expectBuild(build string) {
	w.t.Helper()
	for _, pod := range w.pods {
		if got := image.DigestOfImageID(pod.Containers[0].ImageID); got != digestOf(build) {
			w.t.Errorf("%s runs %s, want build %s", pod.Name, got.Short(), build)
		}
	}
}

func TestAFlappingTagIsHeldByOneRecordWithOneNotice(t *testing.T) {
	for name, c := range map[string]struct {
		settings, before, cycle, runs string
	}{
		"two digests":         {before: "a1 a0", cycle: "a1 a0 ", runs: "a0"},
		"three digests":       {before: "a1 a2 a0", cycle: "a1 a2 a0 ", runs: "a0"},
		"in any order":        {before: "a1 a2 a1", cycle: "a0 a2 a1 a2 ", runs: "a1"},
		"behind another gate": {settings: "approvals=1", before: "a1 a0", cycle: "a1 a0 ", runs: "a0"},
	} {
		t.Run(name, func(t *testing.T) {
			runScript(t, "main", "policy=digest "+c.settings, func(w *cluster) {
				w.flip(c.before)
				records, pods := len(w.records), w.podsCreated

				// That is for longer than the flips before the hold would count by their own age.
				w.flip(strings.Repeat(c.cycle, 20))

				held := w.records[len(w.records)-1]
				if len(w.records) != records+1 || w.podsCreated != pods || held.Status.Reason != policy.ReasonTagFlapping || len(held.Status.Notices) != 1 {
					w.t.Errorf("%d more records and %d more pods; the last record is %+v", len(w.records)-records, w.podsCreated-pods, held.Status)
				}
				w.expectBuild(c.runs)
			})
		})
	}
}

func TestAFlappingTagIsFollowedOnceItHasHeldSteady(t *testing.T) {
	for _, last := range []string{"a0", "a1", "a2"} {
		runScript(t, "main", "policy=digest", func(w *cluster) {
			w.flip("a1 a2 a0 a1 a2 a0 a1 a2 " + last)
			w.run(13 * time.Minute)
			w.expectBuild("a0")

			w.run(3 * time.Minute)

			w.expectBuild(last)
			if waiting := w.fold().Pending(); len(waiting) > 0 {
				w.t.Errorf("%s still waits", waiting[0].Name)
			}
		})
	}
}

func TestNewBuildsAndTheirRevertsAreNoFlapping(t *testing.T) {
	for _, builds := range []string{"a1 a0 a2 a0 a3 a0", "a1 a2 a3 a1", "a1 a0 a1 a0 a1 a9"} {
		runScript(t, "main", "policy=digest", func(w *cluster) {
			w.flip(builds)

			w.expectBuild(builds[len(builds)-2:])
			if phase := w.records[len(w.records)-1].Status.Phase; phase != v1alpha1.PhaseSucceeded {
				w.t.Errorf("after %s the last record is %s", builds, phase)
			}
		})
	}
}

func TestAnotherContainersUpdateDoesNotReleaseAFlappingTag(t *testing.T) {
	runScript(t, "main", "policy=digest", func(w *cluster) {
		w.flip("a1 a0 a1")
		w.release("b:main", "b1")
		w.run(10 * time.Minute)
		w.expectBuild("a0")

		w.run(10 * time.Minute)

		w.expectBuild("a1")
	})
}

func TestADigestThatFlappedDoesNotKeepItsPlaceUnderMinAge(t *testing.T) {
	runScript(t, "main", "policy=digest", func(w *cluster) {
		w.flip("a1 a2 a0 a1 a2")
		w.set("min-age=1m")
		w.run(20 * time.Minute)

		w.expectBuild("a2")
		if held := w.records[3]; held.Status.Rollout != nil {
			w.t.Errorf("%s was rolled out, though the tag had left its digest", held.Name)
		}
	})
}
