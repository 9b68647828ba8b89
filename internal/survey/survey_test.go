package survey

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// web returns a Deployment of web:1.1.0 with no pods, and with a record of its move from 1.0.0 if there is a phase.
func web(rule string, phase v1alpha1.Phase, reason rollout.Reason) plan.Situation {
	meta := &metav1.ObjectMeta{Name: "web", Annotations: map[string]string{"skeg.dev/policy": rule}}
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "web:1.1.0"}}}}
	s := plan.Situation{Snapshot: kubernetes.Snapshot{Workload: kubernetes.Draft(rollout.KindDeployment, meta, template, policy.Defaults{})}, Now: time.Now()}
	s.State.Replicas = 0
	if phase != "" {
		u := record.New(s.Workload, nil, s.Now)
		u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", From: v1alpha1.Image{Tag: "1.0.0"}, To: v1alpha1.Image{Image: "web:1.1.0", Tag: "1.1.0"}}}
		u.Status.Rollout = &v1alpha1.Rollout{Order: 1, Generation: 1}
		u.Status.Phase, u.Status.Reason, u.Status.Message = phase, string(reason), "one\n\x1b[2Jtwo"
		s.History = s.History.With(u)
	}
	return s
}

func TestARowTakesNoUnfinishedUpdateForWhatRuns(t *testing.T) {
	for want, c := range map[State]struct {
		s       plan.Situation
		running string
	}{
		Current: {web("minor", v1alpha1.PhaseSucceeded, ""), "1.1.0"},
		Rolling: {web("minor", v1alpha1.PhaseRolling, rollout.ReasonProgressing), "1.0.0"},
		Stalled: {web("minor", v1alpha1.PhaseRolling, rollout.ReasonImagePullFailed), "1.0.0"},
		Failed:  {web("minor", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), "1.0.0"},
		Invalid: {web("mi\x1b[2Jnor", "", ""), ""},
	} {
		rows := Rows(c.s, nil)
		if len(rows) != 1 || rows[0].State != want || rows[0].Running != c.running || strings.ContainsAny(rows[0].Why, "\n\x1b") {
			t.Errorf("got %+v, want one row that is %s, runs %q and has plain text", rows, want, c.running)
		}
	}
}

func TestACurrentRowHasAReasonOnlyIfNoMoveIsKnownToBeSafe(t *testing.T) {
	s := web("minor", v1alpha1.PhaseSucceeded, "")
	for unclear, want := range map[bool]string{true: "UnclearTag", false: ""} {
		answers := plan.Answers{s.Containers[0].Name: {Finding: resolve.Finding{Reason: "the cause", Unclear: unclear}}}
		if row := Rows(s, answers)[0]; row.State != Current || row.Reason != want || row.Why != "the cause" {
			t.Errorf("got %+v, want the reason %q", row, want)
		}
	}
}

func TestTroubleSortsFirst(t *testing.T) {
	rows := []Row{{Name: "a", State: Current}, {Name: "b", State: Held}, {Name: "d", State: Failed}, {Name: "c", State: Failed}}
	Sort(rows)
	if got := rows[0].Name + rows[1].Name + rows[2].Name + rows[3].Name; got != "cdba" {
		t.Errorf("got the order %s, want cdba", got)
	}
}

func TestAnImageThatWasTakenBackDoesNotGiveItsReadyPodsAsTheReason(t *testing.T) {
	s := web("minor", v1alpha1.PhaseSucceeded, rollout.ReasonPodsReady)
	s.History[0].Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "me"}}
	if row := Rows(s, nil)[0]; row.Reason != "RolledBack" {
		t.Errorf("got %+v, want the reason RolledBack", row)
	}
}

func TestAFailureShowsThoughAnAdmissionWebhookAddedTheDigest(t *testing.T) {
	s, digest := web("minor", v1alpha1.PhaseFailed, rollout.ReasonContainerCrashing), "sha256:"+strings.Repeat("a", 64)
	s.History[0].Spec.Containers[0].To.Digest = digest
	s.Containers[0].Image = s.Containers[0].Image.With("1.1.0", image.Digest(digest))
	if row := Rows(s, nil)[0]; row.State != Failed || row.Running != "1.0.0" {
		t.Errorf("got %+v, want a failure that leaves 1.0.0 running", row)
	}
}
