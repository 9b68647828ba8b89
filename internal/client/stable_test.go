package client

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
)

func TestAnImageThatWasReplacedAfterItsSoakIsStillStable(t *testing.T) {
	for status, want := range map[metav1.ConditionStatus]Result{metav1.ConditionTrue: Live, metav1.ConditionUnknown: Superseded} {
		s := after(after(running("digest", "main", "b"), "a", v1alpha1.PhaseSucceeded, ""), "b", v1alpha1.PhaseSucceeded, "")
		s.History[0].Status.Conditions = []metav1.Condition{{Type: "Stable", Status: status}}
		sighting, _ := s.Pods[0].Sighting("app")
		wait := s.target(image.Reference{Tag: "main", Digest: digest("a")}, digest("b"))
		wait.stable, wait.same[sighting] = true, false
		if wait.refresh(true); wait.report.Result != want {
			t.Errorf("with Stable=%s, wait gives %s (%s), want %s", status, wait.report.Result, wait.report.Message, want)
		}
	}
}

func TestStableIsAskedOfTheRecordOrElseOfThePods(t *testing.T) {
	soaked := func(status metav1.ConditionStatus, reason, changes string) fixture {
		return with(after(running("digest", "main", "a"), "a", v1alpha1.PhaseSucceeded, ""), func(s *fixture) {
			s.History[0].Status.Conditions = []metav1.Condition{{Type: "Stable", Status: status, Reason: reason}}
			s.History[0].Annotations = map[string]string{"skeg.dev/changes": changes}
		})
	}
	for name, c := range map[string]struct {
		s    fixture
		want Result
	}{
		"soaking":                    {soaked(metav1.ConditionUnknown, "Soaking", "{}"), Waiting},
		"stable":                     {soaked(metav1.ConditionTrue, "StayedUp", "{}"), Live},
		"regressed, and ready again": {soaked(metav1.ConditionFalse, "ContainerCrashing", `{"app": {"phase": "Failed", "regressed": true}}`), Failed},
		"no record, long ready":      {running("digest", "main", "a"), Live},
		"no record, just ready":      {with(running("digest", "main", "a"), func(s *fixture) { s.Pods[0].ReadySince = s.Now.Add(-time.Minute) }), Waiting},
	} {
		status, w := &tracker{options: FollowOptions{Stable: true}}, c.s.workload()
		if got := status.awaitStable(w, status.report(w)); got.Result != c.want {
			t.Errorf("%s: status gives %s (%s), want %s", name, got.Result, got.Message, c.want)
		}
		wait := c.s.target(image.Reference{Tag: "main", Digest: digest("a")}, digest("a"))
		wait.stable = true
		if wait.refresh(true); wait.report.Result != c.want {
			t.Errorf("%s: wait gives %s (%s), want %s", name, wait.report.Result, wait.report.Message, c.want)
		}
	}
}
