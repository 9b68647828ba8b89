package e2e

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestFiveReplicasFollowLatestWithoutDowntimeOrDrift(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 5, Pod: w.TerminateOnceUnrouted(), Settings: []string{
		"keel.sh/policy=force", "keel.sh/matchTag=true", "keel.sh/trigger=poll", "keel.sh/pollSchedule=@every 1s",
	}})
	pods, failed, generation := app.Watch(), app.Visit(), app.Object().GetGeneration()
	w.Start()

	app.Push("latest", "new", harness.Slow(1))

	app.ExpectSuccess("new")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 4)
	expectEqual(t, "pods created", pods.PodsCreated(), 5)
	expectEqual(t, "generation", app.Object().GetGeneration(), generation)
	if failures := failed(); len(failures) > 0 {
		t.Errorf("requests failed: %v", failures)
	}
}

func TestALoneReplicaStaysUntilItsSuccessorIsReady(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: []string{followDigest, pollOften}})
	pods := app.Watch()
	w.Start()

	app.Push("latest", "new", harness.Slow(3))

	app.ExpectSuccess("new")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
}

func TestATagThatTheNodeHasCachedIsPinned(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Tag: "stable", Settings: []string{followDigest, pollOften},
		Pod: func(pod *corev1.PodSpec) { pod.Containers[0].ImagePullPolicy = corev1.PullIfNotPresent },
	})
	w.Start()

	digest := app.Push("stable", "new", harness.Good)

	app.ExpectSuccess("new")
	expectEqual(t, "image", app.SpecImage(), app.Image+":stable@"+digest)
}

func TestACrashingBuildFailsWithItsCauseAndCostsOnePod(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 4, Settings: []string{followDigest, pollOften, "skeg.dev/max-restarts=1"}})
	pods := app.Watch()
	w.Start("--failure-log-lines=10")

	app.Push("latest", "broken", harness.Crash)

	app.ExpectFailure("container app", "exit code 1", harness.LastWords)
	w.Eventually("the workload has a Warning Event", func() bool { return len(app.Events(corev1.EventTypeWarning)) > 0 })
	app.AwaitServing("old")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 3)
	expectEqual(t, "success notices", len(w.Sink.Notices("success")), 0)
}

func TestABuildThatIsNeverReadyTimesOutAndTheOldPodServesOn(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, pollOften}})
	pods := app.Watch()
	w.Start()

	digest := app.Push("1.1.0", "stuck", harness.Unready)
	w.Eventually("a pod runs the new build", func() bool { return anyPodRuns(app, digest) })
	app.SetTimeout(8 * time.Second)

	app.ExpectFailure("1.1.0")
	expectEqual(t, "phase", w.Records()[0].Status.Phase, v1alpha1.PhaseTimedOut)
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}

func TestEachVersionPolicyTakesTheHighestTagThatItAllows(t *testing.T) {
	w := cluster.World(t)
	want := map[*harness.App]string{}
	for policy, tag := range map[string]string{"patch": "1.2.10", "minor": "1.10.0", "major": "2.0.0", "all": "3.0.0-rc.1"} {
		app := w.Deploy(harness.Workload{Name: policy, Idle: true, Tag: "1.2.3", Settings: []string{"skeg.dev/policy=" + policy}})
		for _, other := range []string{"1.2.2", "1.2.9", "1.2.10", "1.9.0", "1.10.0", "2.0.0", "3.0.0-rc.1"} {
			app.Push(other, other, harness.Good)
		}
		want[app] = app.Image + ":" + tag
	}

	w.Start()

	for app, image := range want {
		w.Eventually("the image is "+image, func() bool { return app.SpecImage() == image })
	}
}
