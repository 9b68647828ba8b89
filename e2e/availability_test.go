package e2e

import (
	"math"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// These tests check that a bad image or a bad node makes no more pods unavailable than the workload's own controller
// would allow.

const recreateStrategy = "strategy: {type: Recreate}"

// awaitWarning waits for the app's warn notice with this reason.
func awaitWarning(w *harness.World, app, reason string) harness.Notice {
	var found harness.Notice
	w.Eventually(app+" gets the warning "+reason, func() bool {
		return slices.ContainsFunc(w.Sink.Notices("warn"), func(n harness.Notice) bool {
			found = n
			return strings.HasSuffix(n.Identifier, "/"+app) && strings.Contains(n.Body, `"`+reason+`"`)
		})
	})
	return found
}

func countServing(app *harness.App, build string) int {
	return len(slices.DeleteFunc(app.Serving(), func(served string) bool { return served != build }))
}

func TestAReadinessBlipDuringAStalledRolloutCostsNoPod(t *testing.T) {
	w := cluster.World(t)
	// The registry front stands in for a dependency of the readiness probe.
	dependency, down := w.Repository("dependency"), new(atomic.Bool)
	dependency.Push("1", "any", harness.Good)
	dependency.Break(func(reply http.ResponseWriter, _ harness.Call) bool {
		return down.Load() && harness.Refuse(reply, http.StatusServiceUnavailable, "DOWN")
	})
	url := "http://" + strings.Replace(dependency.Image, "/", "/v2/", 1) + "/tags/list"
	app := w.Deploy(harness.Workload{Replicas: 3, Spec: oneAtATime, Settings: polledDigest(), Pod: func(pod *corev1.PodSpec) {
		command := []string{"/bin/sh", "-c", "wget -qO- http://127.0.0.1:8080/ && wget -qO- " + url}
		pod.Containers[0].ReadinessProbe.ProbeHandler = corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: command}}
	}})
	pods := app.Watch()
	w.Start()
	stalled := app.Push("latest", "new", harness.Unready)
	w.Eventually("a pod is stalled on the new build", func() bool { return anyPodRuns(app, stalled) })

	down.Store(true)
	w.Eventually("no pod is ready", func() bool { return pods.FewestReady() == 0 })
	w.Consistently("no further pod is replaced", harness.QuietPeriod, func() bool { return pods.PodsCreated() == 1 })
	down.Store(false)

	w.Eventually("the old pods serve again", func() bool { return countServing(app, "old") == 2 })
	app.Push("latest", "fixed", harness.Good)
	app.ExpectSuccess("fixed")
	expectEqual(t, "pods created", pods.PodsCreated(), 4)
}

func TestAnImageThatWasSeenToCrashTakesNoFurtherPodAndIsNoSuccess(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 2, Spec: oneAtATime, Settings: polledDigest("skeg.dev/on-failure=hold")})
	forbidEvictions(w, "web", 2)
	pods := app.Watch()
	w.Start()
	app.Push("latest", "new", harness.Dies(8))
	// The budget keeps the second pod until Skeg has seen the first one crash.
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "EvictionBlocked")
	w.Kubectl("delete", "pod", app.Pods()[0].Name, "--wait=false")
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "ContainerCrashing")

	w.Kubectl("delete", "poddisruptionbudget/web-budget")
	changeSetting(w, "skeg.dev/max-restarts=2")

	app.ExpectFailure("exit code 1")
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
	expectEqual(t, "old pods that serve", countServing(app, "old"), 1)
}

func TestAWorkloadThatAnUpdateTakesDownIsAnnouncedWithTheWayBack(t *testing.T) {
	w := cluster.World(t)
	apps := map[string]*harness.App{
		"deployment/recreated": w.Deploy(harness.Workload{
			Name: "recreated", Tag: "1.0.0", Spec: recreateStrategy, Settings: polledTags(),
		}),
		"statefulset/lone": w.Deploy(harness.Workload{Name: "lone", Kind: "StatefulSet", Tag: "1.0.0", Settings: polledTags()}),
	}
	w.Start()

	for target, app := range apps {
		app.Push("1.1.0", "new", harness.Crash)

		_, name, _ := strings.Cut(target, "/")
		expectMention(t, awaitWarning(w, name, "WorkloadDown").Body, "no pod is ready", "skeg rollback -n "+w.Namespace+" "+target)
		shell{t, w}.expect("rollback "+target, 0)
		app.AwaitServing("old")
	}
}

func TestAStaleMirrorTakesAWorkloadDownOnceAndThenItIsPinnedOrLeft(t *testing.T) {
	w := cluster.World(t)
	auto := w.Deploy(harness.Workload{Name: "auto", Spec: recreateStrategy, Settings: polledDigest()})
	chosen := w.Deploy(harness.Workload{Spec: recreateStrategy, Settings: polledDigest("skeg.dev/strategy=restart")})
	autoPods, chosenPods := auto.Watch(), chosen.Watch()
	serveStaleImage(auto, math.MaxInt32)
	serveStaleImage(chosen, math.MaxInt32)
	w.Start()

	digest := auto.Push("latest", "new", harness.Good)
	chosen.Push("latest", "new", harness.Good)

	auto.ExpectSuccess("new")
	expectEqual(t, "image", auto.SpecImage(), auto.Image+":latest@"+digest)
	expectEqual(t, "last good digest", auto.Updates()[1].Spec.Containers[0].LastGood.Digest, auto.Old)
	expectEqual(t, "pods created under auto", autoPods.PodsCreated(), 2)
	expectMention(t, chosen.AwaitUpdate(1, v1alpha1.PhaseRolling, "StaleImage").Status.Message, "would take the workload down")
	chosen.AwaitServing("old")
	chosen.SetTimeout(20 * time.Second) // A second restart would be due after ten seconds.
	chosen.AwaitUpdate(1, v1alpha1.PhaseTimedOut, "StaleImage")
	w.Consistently("no rollback takes it down again", harness.QuietPeriod, func() bool { return len(chosen.Updates()) == 1 })
	expectEqual(t, "pods created under restart", chosenPods.PodsCreated(), 1)
}

func TestAFixThatABudgetKeepsFromACrashingPodSaysWhatToDoAndIsNotBlocked(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Kind: "StatefulSet", Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1")})
	w.Apply(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web},
  spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}`)
	w.Start()
	app.Push("1.1.0", "broken", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "")
	w.Kubectl("wait", "poddisruptionbudget/web", "--for=jsonpath={.status.expectedPods}=1")
	w.Kubectl("wait", "poddisruptionbudget/web", "--for=jsonpath={.status.currentHealthy}=0")
	w.Sink.Forget()

	app.Push("1.2.0", "fixed", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhaseRolling, "EvictionBlocked")
	app.SetTimeout(time.Second)

	app.ExpectFailure("unhealthyPodEvictionPolicy: AlwaysAllow", "kubectl delete pod -n "+w.Namespace+" web-0")
	app.SetTimeout(time.Hour)
	app.AwaitUpdate(3, v1alpha1.PhaseRolling, "EvictionBlocked")
	w.Sink.Forget()
	w.Kubectl("patch", "poddisruptionbudget/web", "-p", `{"spec": {"unhealthyPodEvictionPolicy": "AlwaysAllow"}}`)
	app.ExpectSuccess("fixed")
}

func TestARetryOfACrashingUpdateFailsAgainByItsRestarts(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1")})
	w.Start()
	app.Push("1.1.0", "new", harness.Crash)
	app.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")

	shell{t, w}.expect("retry deploy/web", 0)

	app.AwaitUpdate(2, v1alpha1.PhaseFailed, "ContainerCrashing")
}

func TestAPinThatTheRegistryDropsIsAnnouncedWhileAGateHoldsTheNext(t *testing.T) {
	w := cluster.World(t)
	builds := w.Repository("builds")
	old := builds.Push("main", "old", harness.Good)
	w.Deploy(harness.Workload{Pod: runningImage(builds.Image + ":main@" + old), Settings: polledDigest("skeg.dev/approvals=1")})
	w.Start()

	builds.Push("main", "new", harness.Good)
	builds.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		return call.Reference == old && harness.Refuse(reply, http.StatusNotFound, "MANIFEST_UNKNOWN")
	})

	expectMention(t, awaitWarning(w, "web", "PinMissing").Message, old, "unique tag")
	shell{t, w}.expect("get", 0, "Unpullable")
}
