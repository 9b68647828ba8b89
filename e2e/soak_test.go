package e2e

import (
	"net"
	"net/http"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestAnImageThatCrashesAfterItsSuccessIsRolledBackAndStaysBlocked(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Replicas: 2, Settings: polledDigest()})
	skeg := w.Start()
	barrier := w.Barrier()
	digest := app.Push("latest", "new", barrier.DiesOnceOpen())
	wait := sh.start("wait --stable --image " + app.Image + "@" + digest)
	app.AwaitSoak(1, "Soaking")
	sh.expect("get", 0, "soaking, ", "left")
	sh.expect("status --stable --timeout 1s deploy/web", 2, "soaking")
	app.AwaitDelivered()
	skeg.Restart()

	barrier.Open()

	notice := app.AwaitNotice("Regressed")
	expectEqual(t, "level", notice.Level, "error")
	expectMention(t, notice.Message, "exit code 1")
	wait(1, "exit code 1")
	app.AwaitNotice("RolledBack")
	app.AwaitServing("old")
	app.AwaitSoak(1, "ContainerCrashing")
	expectEqual(t, "phase", app.Updates()[0].Status.Phase, v1alpha1.PhaseSucceeded)
	sh.expect("status --stable deploy/web", 1)
	sh.expect("history deploy/web", 0, "Succeeded, regressed")
	w.Consistently("the image stays blocked", harness.QuietPeriod, func() bool { return len(app.Updates()) == 2 })
}

func TestALostPodOneRestartAndScalingAreNoRegression(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Deploy(harness.Workload{Replicas: 3, Tag: "1.0.0", Settings: polledTags("skeg.dev/soak=1h")})
	w.Start()
	app.Push("1.1.0", "new", harness.DiesOnRequest())
	app.AwaitSoak(1, "Soaking")
	status := sh.start("status --stable deploy/web")

	pods := app.Pods()
	harness.Request(t.Context(), http.MethodGet, "http://"+net.JoinHostPort(pods[0].Status.PodIP, "8081"), "")
	w.Await("pod/"+pods[0].Name, "jsonpath={.status.containerStatuses[0].restartCount}=1")
	w.Kubectl("delete", "pod", pods[1].Name)
	w.Kubectl("scale", app.Ref(), "--replicas=2")
	w.Kubectl("scale", app.Ref(), "--replicas=3")
	app.AwaitServing("new")
	setSoak(w, app, "20s")

	app.AwaitSoak(1, "StayedUp")
	status(0, "stable")
	expectEqual(t, "error notices", len(w.Sink.Notices("error")), 0)
}
