package ui

import (
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

func TestFailuresComeFirstAndOnlyWhatNeedsAPersonIsListed(t *testing.T) {
	f := newFixture(t)
	f.updateView(f.deploy("a-asks", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
	f.deploy("b-typo", "policy=minr")
	both := f.deploy("c-both", "approvals=1")
	f.updateView(both, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.updateView(both, "1.2.0", v1alpha1.PhasePending, "AwaitingApproval")
	mended := f.deploy("d-mended")
	f.updateView(mended, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.updateView(mended, "1.2.0", v1alpha1.PhaseSucceeded, "PodsReady")
	f.updateView(f.deploy("e-young", "min-age=1d"), "1.1.0", v1alpha1.PhasePending, "TooYoung")
	f.updateView(f.deploy("f-rolls"), "1.1.0", v1alpha1.PhaseRolling, "ImagePullFailed")

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "needs", mapSlice(o.NeedsYou, func(i item) string {
		if i.Update == nil {
			return fmt.Sprint(i.Need, " ", i.Workload.Name, " ", strings.Contains(i.Problem, "minr"))
		}
		return fmt.Sprint(i.Need, " ", i.Workload.Name, " ", i.Update.Actions)
	}), []string{"failure c-both [retry rollback]", "settings b-typo true", "approval c-both [reject approve]", "approval a-asks [reject approve]"})
	expectEqual(t, "rolling", mapSlice(o.Rolling, func(u updateView) string { return fmt.Sprint(u.Workload.Name, " ", u.Stalled) }), []string{"f-rolls true"})
	expectEqual(t, "workloads and images", []int{o.Counts.Workloads, o.Counts.Images}, []int{6, 5})
}

func TestAFloodOfFailuresHidesNoApproval(t *testing.T) {
	f := newFixture(t)
	for i := range 2 * maxListed {
		f.updateView(f.deploy(fmt.Sprint("app-", i)), "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	}
	f.updateView(f.deploy("web", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "failures", o.Counts.Failures, 2*maxListed)
	expectEqual(t, "last need", o.NeedsYou[maxListed].Need, needApproval)
}

func TestWhatIsNotKnownIsNotShownAsEmpty(t *testing.T) {
	f := newFixture(t)
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusOK, `"registries":null,"webhooks":null`)
	f.options.Daemon = standby(nil)
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusOK, `"registries":null,"webhooks":[]`)
	f.unsynced = true
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusServiceUnavailable, "still reading")
}

// standby is a daemon that has had no webhook, and has these errors about the container app.
func standby(failures map[kubernetes.Key]error) *Daemon {
	return &Daemon{
		Leading: func() bool { return false }, Webhooks: func() []webhook.SenderActivity { return nil },
		EachRegistryError: func(tell func(kubernetes.Key, string, error)) {
			for key, err := range failures {
				tell(key, "app", err)
			}
		},
	}
}

func TestAnImageWhoseRegistryRefusesIsNotCurrentUntilItAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, failures := newFixture(t), map[kubernetes.Key]error{}
		f.options.Daemon = standby(failures)
		f.deploy("api")
		web, failed := f.deploy("web"), f.deploy("worker")
		f.updateView(failed, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
		revision := get[overview](f, "/api/v1/overview").Revision
		next := func() []string {
			start := time.Now()
			revision = get[change](f, "/api/v1/changes?after="+revision).Revision
			expectEqual(t, "wait for the change", time.Since(start), errorsLife)
			return mapSlice(get[imagePage](f, "/api/v1/images").Images, func(r survey.Row) string { return fmt.Sprint(r.Name, " ", r.State, " ", r.Why) })
		}

		failures[web.Key], failures[failed.Key] = errors.New("401 Unauthorized"), errors.New("404 Not Found")
		expectEqual(t, "rows", next(), []string{"worker Failed because", "web Unknown 401 Unauthorized", "api Current "})
		clear(failures)
		expectEqual(t, "rows once it answers", next(), []string{"worker Failed because", "api Current ", "web Current "})
	})
}

func TestARequestPastItsDeadlineTakesNoVoteThoughNoDaemonHasEndedIt(t *testing.T) {
	f := newFixture(t)
	u := f.updateView(f.deploy("web", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
	u.Status.HeldUntil = new(metav1.NewTime(time.Now().Add(time.Hour)))
	expectEqual(t, "actions in time", get[workloadPage](f, webPath).Updates[0].Actions, []actionKind{actionReject, actionApprove})

	u.Status.HeldUntil = new(metav1.NewTime(time.Now().Add(-time.Second)))

	expectEqual(t, "actions too late", get[workloadPage](f, webPath).Updates[0].Actions, []actionKind{})
	seen := fmt.Sprintf(`{"record": %q, "digests": [%q]}`, u.Name, newDigest)
	for _, action := range []string{"/approve", "/reject"} {
		expectResponse(t, f.call(http.MethodPost, webPath+action, seen, "Content-Type: application/json"), http.StatusConflict, "expired at")
	}
}

func TestOfTooManyPodsTheUnreadyOnesAreShown(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web", "min-age=7d", "approvals=2")
	s := f.snapshots[w.Key]
	s.Pods = readyPods(w, maxPods+100)
	s.Pods[0].ReadySince, s.Pods[maxPods+99].ReadySince = time.Time{}, time.Time{}
	f.snapshots[w.Key] = s

	page := get[workloadPage](f, webPath)

	expectEqual(t, "shown, ready and all", []int{len(page.Pods), page.Ready, page.PodCount}, []int{maxPods, maxPods + 98, maxPods + 100})
	expectEqual(t, "readiness of the first and the last", []bool{page.Pods[0].Ready, page.Pods[maxPods-1].Ready}, []bool{false, false})
	expectEqual(t, "gates", page.Gates, []string{"approvals 2", "min-age 7d"})
	expectResponse(t, f.call(http.MethodGet, webPath+"2", ""), http.StatusNotFound, "is tracked here")
}

// withRegistry gives the fixture a registry that has shop/web, and returns the count of its requests.
func withRegistry(t *testing.T, f *fixture, tags ...string) *atomic.Int64 {
	requests, backend := new(atomic.Int64), memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.host = server.Listener.Addr().String()
	build, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: "amd64"})
	for _, tag := range tags {
		if ref, _ := name.NewTag(f.host + "/shop/web:" + tag); err == nil {
			err = remote.Write(ref, build, remote.WithContext(t.Context()))
		}
	}
	if err == nil {
		f.options.Registry, err = registry.New(registry.Options{PlainHTTP: []string{f.host}})
	}
	if err != nil {
		t.Fatal(err)
	}
	return requests
}

func TestTagsPassedOverCostTheRegistryOneLookAMinute(t *testing.T) {
	f := newFixture(t)
	requests := withRegistry(t, f, "1.0.0", "1.1.0", "1.2.0", "2.0.0", "latest")
	f.deploy("web")
	f.deploy("missing")
	look := func() (web, missing tagReport) {
		return get[tagsPage](f, webPath+"/tags").Containers[0], get[tagsPage](f, "/api/v1/workloads/shop/deployment/missing/tags").Containers[0]
	}

	web, missing := look()
	spent := requests.Load()
	for range 10 {
		look()
	}

	expectEqual(t, "tags", mapSlice(web.Passed, func(p passedTag) string { return p.Tag }), []string{"1.1.0", "2.0.0", "latest"})
	expectEqual(t, "the choice is named", strings.Contains(web.Reason, "1.2.0"), true)
	expectEqual(t, "the error names the repository", strings.Contains(missing.Error, "shop/missing"), true)
	expectEqual(t, "requests", requests.Load(), spent)
}
