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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

func TestFailuresComeFirstAndOnlyWhatNeedsAPersonIsListed(t *testing.T) {
	f := newFixture(t)
	f.addUpdate(f.deploy("a-asks", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
	f.deploy("b-typo", "policy=minr")
	both := f.deploy("c-both", "approvals=1")
	f.addUpdate(both, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.addUpdate(both, "1.2.0", v1alpha1.PhasePending, "AwaitingApproval")
	fixed := f.deploy("d-fixed")
	f.addUpdate(fixed, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.addUpdate(fixed, "1.2.0", v1alpha1.PhaseSucceeded, "PodsReady")
	f.addUpdate(f.deploy("e-young", "min-age=1d"), "1.1.0", v1alpha1.PhasePending, "TooYoung")
	f.addUpdate(f.deploy("f-rolls"), "1.1.0", v1alpha1.PhaseRolling, "ImagePullFailed")

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "needs", mapSlice(o.NeedsYou, func(i needItem) string {
		if i.Update == nil {
			return fmt.Sprint(i.Need, " ", i.Workload.Name, " ", strings.Contains(i.Problem, "minr"))
		}
		return fmt.Sprint(i.Need, " ", i.Workload.Name, " ", i.Update.Actions)
	}), []string{"failure c-both [retry rollback]", "settings b-typo true", "approval c-both [reject approve]", "approval a-asks [reject approve]"})
	expectEqual(t, "rolling", mapSlice(o.Rolling, func(u updateView) string { return fmt.Sprint(u.Workload.Name, " ", u.Stalled) }), []string{"f-rolls true"})
	expectEqual(t, "workloads and images", []int{o.Counts.Workloads, o.Counts.Images}, []int{6, 5})
}

func TestAMistakeOnANamespaceIsListedOnce(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{"api", "web"} {
		setNamespace(f.deploy(name), map[string]string{"skeg.dev/approvals": "two"})
	}

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "needs", mapSlice(o.NeedsYou, func(i needItem) bool { return i.OnNamespace }), []bool{true})
	expectEqual(t, "mistakes and stopped rows", []int{o.Counts.BadSettings, o.Counts.States[update.StateInvalid]}, []int{1, 2})
}

func TestAFloodOfFailuresHidesNoApproval(t *testing.T) {
	f := newFixture(t)
	for i := range 2 * maxListed {
		f.addUpdate(f.deploy(fmt.Sprint("app-", i)), "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	}
	f.addUpdate(f.deploy("web", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "failures", o.Counts.Failures, 2*maxListed)
	expectEqual(t, "last need", o.NeedsYou[maxListed].Need, needApproval)
}

func TestWhatIsNotKnownIsNotShownAsEmpty(t *testing.T) {
	f := newFixture(t)
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusOK, `"registries":null,"webhooks":null`)
	f.options.Daemon = newDaemon(false, nil)
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusOK, `"registries":null,"webhooks":[]`)
	f.unsynced = true
	expectResponse(t, f.call(http.MethodGet, "/api/v1/overview", ""), http.StatusServiceUnavailable, "still reading")
}

// newDaemon returns a daemon that has had no webhook, and whose scans of the container app have these errors.
func newDaemon(leading bool, scanErrors map[kubernetes.Key]error) *Daemon {
	return &Daemon{
		Leading: func() bool { return leading }, Webhooks: func() []webhook.SenderActivity { return nil },
		Scans: func(s *update.State) map[string]update.Scan {
			return map[string]update.Scan{"app": {Err: scanErrors[kubernetes.Key(s.Key)]}}
		},
	}
}

func TestARegistryErrorShowsBesideEveryStateUntilTheRegistryAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, scanErrors := newFixture(t), map[kubernetes.Key]error{}
		f.options.Daemon = newDaemon(false, scanErrors)
		current, failed, held, rolledBack := f.deploy("current"), f.deploy("failed"), f.deploy("held", "approvals=1"), f.deploy("undone")
		f.addUpdate(failed, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing")
		f.addUpdate(held, "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
		f.addRollback(rolledBack, f.addUpdate(rolledBack, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing"))
		rowsAfter := func(err error) []string {
			for _, w := range []*kubernetes.Workload{current, failed, held, rolledBack} {
				scanErrors[w.Key] = err
				f.Changed(w.Key)
			}
			time.Sleep(coalesceInterval)
			return mapSlice(get[imagePage](f, "/api/v1/images").Images, func(r imageRow) string {
				return fmt.Sprint(r.State, " ", r.RegistryError, " ", strings.Contains(r.Why, "401"))
			})
		}

		expectEqual(t, "rows", rowsAfter(errors.New("401")), []string{"Failed 401 true", "Unknown 401 true", "RolledBack 401 true", "Held 401 true"})
		expectEqual(t, "errors counted", get[overview](f, "/api/v1/overview").Counts.RegistryErrors, 4)
		expectEqual(t, "rows once it answers", rowsAfter(nil), []string{"Failed  false", "RolledBack  false", "Held  false", "Current  false"})
	})
}

func TestARegistryIsFailingWhileAnImagesScanFailsThere(t *testing.T) {
	for name, mirrored := range map[string]bool{"asked directly": false, "asked as a mirror": true} {
		f, scanErrors := newFixture(t), map[kubernetes.Key]error{}
		withRegistry(t, f, "1.0.0")
		f.options.Daemon = newDaemon(true, scanErrors)
		f.deploy("web")
		get[tagsPage](f, webPath+"/tags")
		if mirrored {
			f.options.Daemon.Mirrors, f.host = map[string]string{"origin.test": f.host}, "origin.test"
		}
		scanErrors[f.deploy("private").Key] = errors.New("401 Unauthorized")

		health := get[overview](f, "/api/v1/overview").Registries[0]

		expectEqual(t, name+": has answered", health.LastSuccess.IsZero(), false)
		expectEqual(t, name+": error", health.Error, "401 Unauthorized")
	}
}

func TestAWorkloadWhosePodsAllCrashNeedsAPersonThoughNoUpdateIsOpen(t *testing.T) {
	f := newFixture(t)
	f.deploy("api")
	for name, crashing := range map[string]int{"web": 3, "worker": 1} {
		pods := f.snapshots[f.deploy(name).Key].Pods
		for i := range crashing {
			pods[i].ReadySince, pods[i].Containers[0].Ready = time.Time{}, false
			pods[i].Containers[0].Trouble = &rollout.Trouble{Reason: "Error", Exited: true, ExitCode: 1}
		}
	}

	o := get[overview](f, "/api/v1/overview")

	expectEqual(t, "down and not ready", []int{o.Counts.Down, o.Counts.States[update.StateNotReady]}, []int{1, 2})
	expectEqual(t, "needs", mapSlice(o.NeedsYou, func(i needItem) string {
		return fmt.Sprint(i.Need, " ", i.Workload.Name, " ", strings.Contains(i.Problem, "exit code 1"))
	}), []string{"down web true"})
}

func TestSettingsThatHaveNoEffectGetARowAndAreCounted(t *testing.T) {
	f := newFixture(t)
	app := []corev1.Container{f.container("app", "web:1.0.0")}
	minor := map[string]string{"skeg.dev/policy": "minor"}
	f.deployPod("misspelt", map[string]string{"keel.sh/polcy": "minor"}, corev1.PodSpec{Containers: app})
	f.deployPod("tagless", minor, corev1.PodSpec{Containers: []corev1.Container{f.container("app", "web@"+oldDigest)}})
	f.deployPod("migrating", minor, corev1.PodSpec{Containers: app, InitContainers: []corev1.Container{f.container("migrate", "web:1.0.0")}})

	counts := get[overview](f, "/api/v1/overview").Counts

	expectEqual(t, "workloads and untracked rows", []int{counts.Workloads, counts.States[update.StateUntracked]}, []int{3, 2})
	expectEqual(t, "workloads with warnings", counts.Warnings >= 2, true)
	expectEqual(t, "the key is named", strings.Contains(f.row("misspelt").Why, "polcy"), true)
	expectEqual(t, "the missing tag is named", strings.Contains(f.row("tagless").Why, "no tag"), true)
	expectEqual(t, "the init container is named", strings.Contains(fmt.Sprint(f.row("migrating").Warnings), "init container migrate"), true)
	expectResponse(t, f.call(http.MethodGet, "/api/v1/workloads/shop/deployment/misspelt", ""), http.StatusOK, `"state":"Untracked"`)
}

func TestAFailedUpdateShowsTheVersionThatServes(t *testing.T) {
	f := newFixture(t)
	w := f.deploy("web")
	f.addUpdate(w, "1.3.0", v1alpha1.PhaseFailed, "ContainerCrashing")
	f.addUpdate(w, "1.3.1", v1alpha1.PhaseFailed, "ContainerCrashing")

	row, page := f.row("web"), get[workloadPage](f, webPath)

	expectEqual(t, "running and available", []string{row.Running, row.Available}, []string{"1.0.0", "1.3.1"})
	expectEqual(t, "old pods in the row and on the card", []int32{row.OldServing, page.Updates[0].OldServing}, []int32{3, 3})
}

func TestARowSaysWhyAWorkloadStaysWhereItIs(t *testing.T) {
	f := newFixture(t)
	f.deploy("unpolled", "trigger=webhook")
	paused, rejected := f.deploy("paused", "paused=true"), f.deploy("rejected", "approvals=1")
	for _, w := range []*kubernetes.Workload{paused, rejected} {
		f.addRollback(w, f.addUpdate(w, "1.1.0", v1alpha1.PhaseFailed, "ContainerCrashing"))
	}
	f.addUpdate(rejected, "1.2.0", v1alpha1.PhaseRejected, "VotedDown").Spec.Votes = []v1alpha1.Vote{
		{By: "ada", Decision: v1alpha1.DecisionReject, Digests: []string{newDigest}},
	}

	for name, want := range map[string]string{
		"unpolled": "Current: not polled, so a newer image waits for a webhook",
		"paused":   "Paused: updates are paused; 1.1.0 is blocked",
		"rejected": "Blocked: rejected by ada",
	} {
		if row := f.row("shop/" + name); !strings.HasPrefix(fmt.Sprint(row.State, ": ", row.Why), want) {
			t.Errorf("%s: got %s: %s, want %s", name, row.State, row.Why, want)
		}
	}
}

func TestARequestPastItsDeadlineTakesNoVoteThoughNoDaemonHasEndedIt(t *testing.T) {
	f := newFixture(t)
	u := f.addUpdate(f.deploy("web", "approvals=1"), "1.1.0", v1alpha1.PhasePending, "AwaitingApproval")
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

func TestTagsPassedOverAreCachedForAMinute(t *testing.T) {
	f := newFixture(t)
	requests := withRegistry(t, f, "1.0.0", "1.1.0", "1.2.0", "2.0.0", "latest")
	f.deploy("web")
	f.deploy("missing")
	request := func() (web, missing tagReport) {
		return get[tagsPage](f, webPath+"/tags").Containers[0], get[tagsPage](f, "/api/v1/workloads/shop/deployment/missing/tags").Containers[0]
	}

	web, missing := request()
	spent := requests.Load()
	for range 10 {
		request()
	}

	expectEqual(t, "tags", mapSlice(web.Passed, func(p passedTag) string { return p.Tag }), []string{"1.1.0", "2.0.0", "latest"})
	expectEqual(t, "the choice is named", strings.Contains(web.Reason, "1.2.0"), true)
	expectEqual(t, "the error names the repository", strings.Contains(missing.Error, "shop/missing"), true)
	expectEqual(t, "requests", requests.Load(), spent)
}
