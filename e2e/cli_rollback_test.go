package e2e

import (
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestRollbackUndoesTheBrokenSidecarAndNotTheLaterGoodApp(t *testing.T) {
	w := cluster.World(t)
	sh, proxy := shell{t, w}, w.Repository("proxy")
	// This build keeps running, and leaves the pod's port to the app.
	proxy.Push("1.0.0", "old", harness.Unready)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1"), Pod: func(pod *corev1.PodSpec) {
		pod.Containers = append(pod.Containers, corev1.Container{Name: "proxy", Image: proxy.Image + ":1.0.0"})
	}})
	w.Start()
	proxy.Push("1.1.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	app.Push("1.2.0", "new", harness.Good)
	w.Eventually("the app's update is written", func() bool { return app.SpecImage() == app.Image+":1.2.0" })

	sh.expect("rollback deploy/web", 0, "asked for a rollback to 1.0.0", "1.1.0")

	app.AwaitServing("new")
	expectEqual(t, "images", templateImages(w), app.Image+":1.2.0 "+proxy.Image+":1.0.0")
}

func TestTwoFailuresShowWhatServesAndStatusFollowsTheRollback(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.2.1", Replicas: 2, Settings: polledTags("skeg.dev/fail-fast=true")})
	skeg := w.Start()
	app.Push("1.3.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "")
	app.Push("1.3.1", "broken", harness.Crash)
	app.AwaitUpdate(2, v1alpha1.PhaseFailed, "")

	const pods = "2 old pods serving, 0 of 2 new ready"
	sh.expect("get -o json", 0, `"running": "1.2.1"`, `"available": "1.3.1"`, pods)
	sh.expect("status deploy/web", 1, pods)

	skeg.Kill()
	r := sh.expect("rollback deploy/web", 0, "asked for a rollback to 1.2.1")
	expectMention(t, r.Stderr, "no daemon has begun the rollback")
	api := newAPIProxy(t, w)
	status := sh.start("status deploy/web" + api.flag)
	api.awaitRequests(1)
	skeg.Restart()

	status(0, "waiting for the daemon", "Live")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.2.1")
}

// breakForDaemon makes the registry fail for Skeg but not for the node, and waits until the daemon has noticed.
func breakForDaemon(w *harness.World, app *harness.App) {
	app.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		return !call.FromNode && harness.Refuse(reply, http.StatusServiceUnavailable, "UNAVAILABLE")
	})
	awaitWarningEvent(w, app, "503")
}

func TestAPinnedLastGoodImageIsRestoredWhileTheRegistryFails(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true")})
	pinned := app.Image + ":1.0.0@" + app.Old
	w.Kubectl("set", "image", "deploy/web", "app="+pinned)
	app.AwaitRolledOut()
	w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "")
	breakForDaemon(w, app)

	r := shell{t, w}.expect("rollback deploy/web", 0)

	expectEqual(t, "warnings", r.Stderr, "")
	app.AwaitNotice("RolledBack")
	expectEqual(t, "image", app.SpecImage(), pinned)
}

func TestARollbackThatNeedsTheRegistrySaysThatItWaits(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true")})
	w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "")
	breakForDaemon(w, app)

	const reason = "the rollback waits for the registry"
	expectMention(t, sh.expect("rollback deploy/web", 0).Stderr, reason)
	sh.expect("get --records-only", 0, reason)
	sh.expect("status deploy/web", 1, reason)

	app.Break(nil)
	app.AwaitNotice("RolledBack")
	expectEqual(t, "get still gives the reason", strings.Contains(sh.expect("get", 0, "RolledBack").Stdout, reason), false)
}
