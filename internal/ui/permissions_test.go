package ui

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
)

// fakeReviews allows some verbs in the namespace shop, and nothing elsewhere.
type fakeReviews struct {
	verbs string
	err   error
	count atomic.Int32
}

func (r *fakeReviews) Create(
	_ context.Context, review *authorizationv1.SelfSubjectAccessReview, _ metav1.CreateOptions,
) (*authorizationv1.SelfSubjectAccessReview, error) {
	r.count.Add(1)
	asked := review.Spec.ResourceAttributes
	review.Status.Allowed = asked.Namespace == "shop" && slices.Contains(strings.Fields(r.verbs), asked.Verb)
	return review, r.err
}

// withReviews gives the workload web an update to approve and an earlier version.
func (f *fixture) withReviews(reviews *fakeReviews) (pending *v1alpha1.ImageUpdate) {
	f.permissions, f.options.Namespaces = &permissions{user: "developer", reviews: reviews}, []string{"shop"}
	w := f.deploy("web", "approvals=1")
	f.addSuccess(w, "1.1.0", 0)
	return f.addUpdate(w, "1.2.0", v1alpha1.PhasePending, "AwaitingApproval")
}

func (f *fixture) buttons() string {
	page := get[workloadPage](f, webPath)
	return fmt.Sprint(page.Updates[0].Actions, page.Versions[0].Actions, " read-only ", get[session](f, "/api/v1/session").ReadOnly != "")
}

func TestTheButtonsFollowRBAC(t *testing.T) {
	for want, reviews := range map[string]*fakeReviews{
		"[] [] read-only true":                           {verbs: "get"},
		"[reject approve] [] read-only false":            {verbs: "get update"},
		"[] [rollback-to] read-only false":               {verbs: "get create"},
		"[reject approve] [rollback-to] read-only false": {err: errors.New("no answer")},
	} {
		f := newFixture(t)
		f.withReviews(reviews)
		expectEqual(t, "buttons with "+reviews.verbs, f.buttons(), want)
	}
}

func TestAGrantedRoleShowsWithinAMinuteAndViewsCostNoReviews(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, reviews := newFixture(t), &fakeReviews{verbs: "get"}
		f.withReviews(reviews)
		before, spent := f.buttons(), reviews.count.Load()
		reviews.verbs = "get patch create"
		expectEqual(t, "buttons at once", f.buttons(), before)
		expectEqual(t, "reviews", reviews.count.Load(), spent)

		time.Sleep(permissionsTTL)

		expectEqual(t, "buttons later", f.buttons(), "[reject approve] [rollback-to] read-only false")
	})
}

func TestARoleThatWasJustTakenAwayIsExplainedInPlainWords(t *testing.T) {
	f, reviews := newFixture(t), &fakeReviews{verbs: "get patch"}
	pending := f.withReviews(reviews)
	f.serveRecords(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusForbidden) })
	expectEqual(t, "actions", f.card(pending).Actions, []actionKind{actionReject, actionApprove})
	reviews.verbs = "get"

	reply := f.call(http.MethodPost, webPath+"/approve", fmt.Sprintf(`{"record": %q, "digests": [%q]}`, pending.Name, newDigest), asJSON)

	expectResponse(t, reply, http.StatusForbidden, "developer may not change ImageUpdates in namespace shop; ask for the approver role")
	expectEqual(t, "actions afterwards", f.card(pending).Actions, []actionKind{})
}
