package e2e

import (
	"net/http"
	"slices"
	"testing"

	"skeg.dev/skeg/e2e/harness"
)

// The other tests prove nothing unless the harness can detect an outage.
func TestTheHarnessSeesAnOutage(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Spec: "strategy: {type: Recreate}"})
	pods, failed := app.Watch(), app.Visit()
	app.Retag("latest", app.Push("next", "new", harness.Good))
	app.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		return call.FromNode && harness.Refuse(reply, http.StatusNotFound, "MANIFEST_UNKNOWN")
	})

	w.Kubectl("rollout", "restart", "deployment/web")

	w.Eventually("the new pod cannot pull", func() bool {
		return w.Kubectl("get", "pods", "-o", "jsonpath={..waiting.message}") != ""
	})
	w.Eventually("a request fails", func() bool { return len(failed()) > 0 })
	expectEqual(t, "the pod is not ready", slices.Equal(app.Serving(), []string{harness.NotReady}), true)
	app.Break(nil)
	app.AwaitServing("new")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 0)
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
}

func TestTheHarnessDeploysEveryKind(t *testing.T) {
	w := cluster.World(t)
	var apps []*harness.App
	for name, kind := range map[string]string{"a": "StatefulSet", "b": "DaemonSet", "c": "CronJob", "d": "Job", "e": "Pod"} {
		apps = append(apps, w.Create(harness.Workload{Name: name, Kind: kind}, harness.Good))
	}
	for _, app := range apps {
		app.AwaitServing("old")
		expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
	}
}

func TestTheHarnessAppCanDieSomeTimeAfterItsStart(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Kind: "Pod"}, harness.Dies(3))

	w.Await(app.Ref(), "jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=1")

	// These times are in whole seconds, and the runtime may note the start late.
	run := app.Pods()[0].Status.ContainerStatuses[0].LastTerminationState.Terminated
	expectEqual(t, "it ran for a while", run.FinishedAt.After(run.StartedAt.Time), true)
}

func TestTheHarnessBarrierKeepsARunningPodUnready(t *testing.T) {
	w := cluster.World(t)
	barrier := w.Barrier()
	app := w.Create(harness.Workload{}, barrier.UnreadyUntilOpen())
	w.Eventually("the pod runs", func() bool { return anyPodRuns(app, app.Old) })

	w.Consistently("it is not ready", harness.QuietPeriod, func() bool { return app.Serves(harness.NotReady) })
	barrier.Open()

	app.AwaitServing("old")
}
