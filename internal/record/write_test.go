package record

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/validation"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

func workload(name string) *kubernetes.Workload {
	return &kubernetes.Workload{Key: kubernetes.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: name}, UID: "workload-1"}
}

func TestTwoProcessesNameTheNextRecordAlike(t *testing.T) {
	w, namesake, history := workload("web"), workload("web"), historyOf(succeeded(), succeeded())
	namesake.UID = "workload-2"

	u := New(w, history, time.Now())

	if other := New(w, history, time.Now().Add(time.Hour)); other.Name != u.Name || u.Spec.Sequence != 3 {
		t.Errorf("got %s and %s, with sequence %d", u.Name, other.Name, u.Spec.Sequence)
	}
	if New(namesake, history, time.Now()).Name == u.Name {
		t.Errorf("another workload of that name also gets %s", u.Name)
	}
	if owner := u.OwnerReferences[0]; ownerOf(u) != w.UID || owner.APIVersion != "apps/v1" || u.Namespace != "shop" {
		t.Errorf("it is in %q and owned by %+v", u.Namespace, owner)
	}
}

func TestTheLongestWorkloadNamesGiveValidRecords(t *testing.T) {
	for _, name := range []string{"a", strings.Repeat("a", 63), strings.Repeat("a", 253), strings.Repeat("a.", 126) + "a"} {
		u := New(workload(name), nil, time.Now())
		if faults := validation.NameIsDNSSubdomain(u.Name, false); len(faults) > 0 || len(metavalidation.ValidateLabels(u.Labels, nil)) > 0 {
			t.Errorf("name %q with labels %v is invalid: %v", u.Name, u.Labels, faults)
		}
	}
}

func TestARestartIsNeverRepeatedEvenIfTheRecordsWereDeleted(t *testing.T) {
	w := workload("web")
	first := New(w, nil, time.Now())
	for retries := range int32(3) {
		before := w.RestartedFor
		if w.RestartedFor = RetryValue(w, first); retries == 0 {
			w.RestartedFor = first.Name
		}
		if next := New(w, nil, time.Now()); w.RestartedFor == before || !Restarted(w, first) || Restarted(w, next) {
			t.Errorf("the template went from %q to %q, and the next record is %s", before, w.RestartedFor, next.Name)
		}
	}
}

func TestTheConditionsFollowThePhase(t *testing.T) {
	for phase, want := range map[v1alpha1.Phase]string{
		v1alpha1.PhasePending: "", v1alpha1.PhaseRolling: "",
		v1alpha1.PhaseSucceeded: "Finished Succeeded", v1alpha1.PhaseFailed: "Finished Failed", v1alpha1.PhaseTimedOut: "Finished Failed",
		v1alpha1.PhaseApplied: "Finished", v1alpha1.PhaseSuperseded: "Finished", v1alpha1.PhaseRejected: "Finished", v1alpha1.PhaseExpired: "Finished",
	} {
		u := update(v1alpha1.PhasePending)
		SetPhase(u, v1alpha1.PhasePending, "Queued", "", time.Now())
		SetPhase(u, phase, "Reason", "", time.Now())
		var holding []string
		for _, condition := range []string{"Finished", "Succeeded", "Failed"} {
			if meta.IsStatusConditionTrue(u.Status.Conditions, condition) {
				holding = append(holding, condition)
			}
		}
		if got := strings.Join(holding, " "); got != want || (u.Status.FinishedAt == nil) != (want == "") {
			t.Errorf("%s: conditions %q, finished at %v; want %q", phase, got, u.Status.FinishedAt, want)
		}
	}
}

func TestTheStatusIsShortPlainText(t *testing.T) {
	u := New(workload("web"), nil, time.Now())
	u.Status.Rollout = &v1alpha1.Rollout{Available: 2, Wanted: 3}
	u.Spec.Containers = []v1alpha1.ContainerUpdate{
		{From: v1alpha1.Image{Tag: "1.0", Digest: "sha256:aaaaaaaaaa"}, To: v1alpha1.Image{Tag: "1.1", Digest: "sha256:bbbbbbbbbb"}},
		{From: v1alpha1.Image{Tag: "main"}, To: v1alpha1.Image{Tag: "main", Digest: "sha256:cccccccccc"}},
	}

	SetPhase(u, v1alpha1.PhaseRolling, "ImagePullFailed", "denied\r\n\x1b[2J"+strings.Repeat("x", 5000), time.Now())

	if want := (v1alpha1.Summary{Workload: "deployment/web", From: "1.0,main", To: "1.1,main@ccccccc", Ready: "2/3"}); u.Status.Summary != want {
		t.Errorf("got %+v, want %+v", u.Status.Summary, want)
	}
	if message := u.Status.Message; !strings.HasPrefix(message, "denied") || len(message) > longestMessage+len("…") || strings.ContainsAny(message, "\r\n\x1b") {
		t.Errorf("the message is %q", message)
	}
}
