package ui

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

const pushAFix = "This image stays blocked, so push a fix to go forward"

// card returns an update as the page of the workload web shows it.
func (f *fixture) card(u *v1alpha1.ImageUpdate) updateView {
	f.t.Helper()
	cards := get[workloadPage](f, webPath).Updates
	return cards[slices.IndexFunc(cards, func(card updateView) bool { return card.Record == u.Name })]
}

func (f *fixture) expectRefusal(t *testing.T, u *v1alpha1.ImageUpdate, action actionKind, words string) {
	t.Helper()
	body := fmt.Sprintf(`{"record": %q, "digests": [%q]}`, u.Name, newDigest)
	expectResponse(t, f.call(http.MethodPost, webPath+"/"+string(action), body, asJSON), http.StatusConflict, words)
}

func TestAFailureOffersARetryOnlyUntilALaterUpdateSucceeds(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	failed := f.addUpdate(w, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.addRollback(w, failed)
	expectEqual(t, "actions after the rollback", f.card(failed).Actions, []actionKind{actionRetry})
	expectEqual(t, "notes after the rollback", f.card(failed).Notes, []string{pushAFix})

	f.addUpdate(w, "1.2.0", v1alpha1.PhaseSucceeded, "PodsReady")

	expectEqual(t, "actions", f.card(failed).Actions, []actionKind{})
	expectEqual(t, "notes", f.card(failed).Notes, []string{})
	f.expectRefusal(t, failed, actionRetry, "a later update has gone well")
}

func TestOnlyTheNewestBlockOffersARetry(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	older := f.addUpdate(w, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	newer := f.addUpdate(w, "1.2.0", v1alpha1.PhaseFailed, "ContainerCrashing")

	expectEqual(t, "actions", f.card(newer).Actions, []actionKind{actionRetry, actionRollback})
	f.expectRefusal(t, older, actionRetry, "not the newest that blocks")
}

func TestAWaitingRollbackShowsItsReasonAndOffersNoRetry(t *testing.T) {
	const delay = "the rollback waits for the registry: 503"
	for name, settings := range map[string][]string{"due": {"on-failure=rollback"}, "requested": nil} {
		f := newFixture(t)
		failed := f.addUpdate(f.deploy("web", settings...), "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
		if settings == nil {
			failed.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "ada"}}
		}
		expectEqual(t, name+": says that it is due", slices.Contains(f.card(failed).Notes, "A rollback is due"), true)

		failed.Status.Conditions = []metav1.Condition{{Type: "RollbackDelayed", Reason: "RegistryUnavailable", Message: delay}}

		expectEqual(t, name+": shows the delay", slices.Contains(f.card(failed).Notes, delay), true)
		expectEqual(t, name+": offers a retry", slices.Contains(f.card(failed).Actions, actionRetry), false)
		f.expectRefusal(t, failed, actionRetry, "would cancel")
	}
}

func TestABrokenSidecarIsRolledBackBeforeALaterGoodUpdate(t *testing.T) {
	f := newFixture(t)
	w := f.deployPod("web", map[string]string{"skeg.dev/policy": "minor"}, corev1.PodSpec{
		Containers: []corev1.Container{f.container("app", "web:1.0.0"), f.container("proxy", "proxy:2.0.0")},
	})
	broken := f.addUpdateOf(w, &w.Containers[1], "2.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	good := f.addUpdate(w, "1.1.0", v1alpha1.PhaseSucceeded, "PodsReady")
	expectEqual(t, "actions", f.card(broken).Actions, []actionKind{actionRetry, actionRollback})
	expectResponse(t, f.call(http.MethodGet, webPath, ""), http.StatusOK, "Return from 2.1.0 to the last good image")

	broken.Spec.Requests = []v1alpha1.Request{{Action: v1alpha1.ActionRollback, By: "ada"}}

	f.expectRefusal(t, good, actionRollback, "the rollback of update "+broken.Name+" comes first")
}
