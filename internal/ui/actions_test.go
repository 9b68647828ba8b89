package ui

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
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

func TestAStaleActionNamesTheNewerImage(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web", "approvals=1")
	deployed := f.addUpdate(w, "1.1.0", v1alpha1.PhaseSucceeded, "PodsReady")
	stale := f.addUpdate(w, "1.2.0", v1alpha1.PhasePending, "NewerImage")
	newer := f.addUpdate(w, "1.3.0", v1alpha1.PhaseSucceeded, "PodsReady")
	stale.Status.Phase, stale.Status.Message = v1alpha1.PhaseSuperseded, "replaced by "+newer.Name

	for _, kind := range []actionKind{actionApprove, actionReject, "check/approve"} {
		f.expectRefusal(t, stale, kind, "1.2.0@bbbbbbb")
		f.expectRefusal(t, stale, kind, "has been replaced by 1.3.0@bbbbbbb")
	}
	f.expectRefusal(t, deployed, actionRollback, "the newest update is web-3, to 1.3.0@")
	expectEqual(t, "the card", f.card(stale).ReplacedBy, update.Short("1.3.0", newDigest))
	expectEqual(t, "its actions", f.card(stale).Actions, []actionKind{})
}

func TestWhoeverHasApprovedMayStillReject(t *testing.T) {
	f := newFixture(t)
	pending := f.addUpdate(f.deploy("web", "approvals=2"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
	pending.Spec.Votes = []v1alpha1.Vote{{By: "ada", Decision: v1alpha1.DecisionApprove, Digests: []string{newDigest}}}

	expectEqual(t, "actions", f.card(pending).Actions, []actionKind{actionReject})
}

func TestAWebhooksActorIsKeptApartFromAuthenticatedNames(t *testing.T) {
	f := newFixture(t)
	u := f.addUpdate(f.deploy("web"), "1.1.0", v1alpha1.PhaseSucceeded, "PodsReady")
	u.Spec.By, u.Annotations = "native", map[string]string{"skeg.dev/claimed-actor": "release\u202e-manager"}

	expectEqual(t, "by and actor", []string{f.card(u).By, f.card(u).ClaimedActor}, []string{"native", "release-manager"})
}
