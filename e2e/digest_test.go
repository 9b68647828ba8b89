package e2e

import (
	"math"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// foreignArchitecture is one that the test cluster's node does not have.
const foreignArchitecture = "s390x"

func runningImage(image string) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) { pod.Containers[0].Image = image }
}

func anyPodRuns(app *harness.App, digest string) bool {
	return slices.ContainsFunc(app.Pods(), func(pod corev1.Pod) bool {
		return len(pod.Status.ContainerStatuses) > 0 && strings.HasSuffix(pod.Status.ContainerStatuses[0].ImageID, digest)
	})
}

func TestAPushWhileTheDaemonIsDownReachesOnlyTheWorkloadsOnThatTag(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "main", Settings: []string{followDigest, webhooksOnly}})
	app.Push("worker", "old", harness.Good)
	idle := w.Deploy(harness.Workload{Name: "idle", Idle: true, Pod: runningImage(app.Image + ":main"), Settings: polledDigest()})
	other := w.Deploy(harness.Workload{
		Name: "other", Idle: true, Pod: runningImage(app.Image + ":worker"), Settings: polledDigest(),
	})
	pods := app.Watch()
	skeg := w.Start()
	w.Eventually("both baselines are stored", func() bool {
		return strings.Count(w.Kubectl("get", "configmaps", "-o", "jsonpath={..data}"), "sha256:") == 2
	})
	expectEqual(t, "records after a first sight", len(w.Records()), 0)
	skeg.Kill()

	digest := app.Push("main", "new", harness.Good)
	skeg.Restart()

	app.ExpectSuccess("new")
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
	change := idle.AwaitUpdate(1, v1alpha1.PhaseApplied, "NoPods").Spec.Containers[0]
	expectEqual(t, "the idle workload's change", change.From.Digest+" "+change.To.Digest, app.Old+" "+digest)
	expectEqual(t, "records of the other tag", len(other.Updates()), 0)
}

func TestMaxUnavailableZeroIsKeptByARestart(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 5, Spec: "strategy: {rollingUpdate: {maxUnavailable: 0}}", Settings: polledDigest()})
	pods := app.Watch()
	w.Start()

	app.Push("latest", "new", harness.Good)

	app.ExpectSuccess("new")
	expectEqual(t, "strategy", app.Updates()[0].Spec.Strategy, v1alpha1.StrategyRestart)
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 5)
	expectEqual(t, "pods created", pods.PodsCreated(), 5)
}

func TestAPinMovesToTheNewTagsIndexOnceThatHasTheNodesPlatform(t *testing.T) {
	w := cluster.World(t)
	ingress := w.Repository("ingress")
	pinned := ingress.Image + ":v0.43.0@" + ingress.Push("v0.43.0", "old", harness.Good)
	app := w.Deploy(harness.Workload{Pod: runningImage(pinned), Settings: polledTags()})
	build := ingress.Push("staging", "new", harness.Good)
	ingress.PushPlatforms("v0.43.1", map[string]string{foreignArchitecture: build})

	w.Start()

	w.Consistently("nothing is updated", harness.QuietPeriod, func() bool { return app.SpecImage() == pinned && len(w.Records()) == 0 })
	index := ingress.PushPlatforms("v0.43.1", map[string]string{foreignArchitecture: build, runtime.GOARCH: build})
	app.ExpectSuccess("new")
	expectEqual(t, "image", app.SpecImage(), ingress.Image+":v0.43.1@"+index)
}

func TestTheSameImageUnderAnotherIndexIsNoUpdateAndNoFailure(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: polledDigest()})
	pods := app.Watch()
	w.Start()
	expectNoFurtherUpdate := func(records int) {
		t.Helper()
		w.Consistently("there is no further update", harness.QuietPeriod, func() bool { return len(w.Records()) == records })
	}

	app.PushPlatforms("latest", map[string]string{runtime.GOARCH: app.Old, foreignArchitecture: app.Old})
	expectNoFurtherUpdate(0)

	build := app.Push("staging", "new", harness.Good)
	index := app.PushPlatforms("latest", map[string]string{runtime.GOARCH: build, foreignArchitecture: app.Old})
	app.ExpectSuccess("new")
	expectEqual(t, "recorded digest", app.Updates()[0].Spec.Containers[0].To.Digest, index)

	app.PushPlatforms("latest", map[string]string{runtime.GOARCH: build, foreignArchitecture: build})
	expectNoFurtherUpdate(1)
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
}

// serveStaleImage makes the node, but not Skeg, see the old build under the tag for this many pulls.
func serveStaleImage(app *harness.App, pulls int32) {
	var pulled atomic.Int32
	app.Break(func(_ http.ResponseWriter, call harness.Call) bool {
		if call.FromNode && call.Reference == "latest" && pulled.Add(1) <= pulls {
			call.URL.Path = strings.TrimSuffix(call.URL.Path, "latest") + app.Old
		}
		return false
	})
}

// timeOutBetweenRestarts sets a short timeout at an instant when a restart of the Deployment is complete.
// The write is conditional, so it fails if Skeg has begun another restart, which would change the cause.
func timeOutBetweenRestarts(t *testing.T, w *harness.World, name string) {
	t.Helper()
	deployments := w.Kube.AppsV1().Deployments(w.Namespace)
	w.Eventually("the timeout is set between two restarts", func() bool {
		deployment, err := deployments.Get(t.Context(), name, metav1.GetOptions{})
		w.Must(err)
		status := deployment.Status
		restarted := deployment.Spec.Template.Annotations["skeg.dev/restarted-for"] != ""
		observed := status.ObservedGeneration == deployment.Generation
		complete := status.Replicas == 1 && status.UpdatedReplicas == 1 && status.AvailableReplicas == 1
		if !restarted || !observed || !complete {
			return false
		}
		deployment.Labels["skeg.dev/timeout"] = "1s"
		_, err = deployments.Update(t.Context(), deployment, metav1.UpdateOptions{})
		return err == nil
	})
}

func TestAStaleMirrorCostsOnePodAndIsNeverASuccess(t *testing.T) {
	w := cluster.World(t)
	heals := w.Deploy(harness.Workload{Name: "heals", Replicas: 2, Spec: oneAtATime, Settings: polledDigest()})
	stays := w.Deploy(harness.Workload{Name: "stays", Settings: polledDigest("skeg.dev/on-failure=hold")})
	pods := heals.Watch()
	serveStaleImage(heals, 1)
	serveStaleImage(stays, math.MaxInt32)
	w.Start()

	heals.Push("latest", "new", harness.Good)
	digest := stays.Push("latest", "new", harness.Good)

	stays.AwaitUpdate(1, v1alpha1.PhaseRolling, "StaleImage")
	timeOutBetweenRestarts(t, w, "stays")
	stays.ExpectFailure(stays.Old[:19], digest[:19])
	stays.AwaitUpdate(1, v1alpha1.PhaseTimedOut, "StaleImage")
	heals.ExpectSuccess("new")
	// The reason shows only until the stale pod is replaced, but its notice stays in the record.
	namesStaleImage := func(n v1alpha1.Notice) bool { return n.Reason == "StaleImage" }
	expectEqual(t, "the stale image was named", slices.ContainsFunc(heals.Updates()[0].Status.Notices, namesStaleImage), true)
	expectEqual(t, "pods created", pods.PodsCreated(), 3)
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}

func TestATagThatMovesBackEndsOnTheFirstBuildAtAnySpacing(t *testing.T) {
	w := cluster.World(t)
	settings := []string{followDigest, webhooksOnly}
	atOnce := w.Deploy(harness.Workload{Name: "at-once", Settings: settings})
	midway := w.Deploy(harness.Workload{Name: "midway", Replicas: 2, Spec: oneAtATime, Settings: settings})
	after := w.Deploy(harness.Workload{Name: "after", Settings: settings})
	pods := midway.Watch()
	skeg := w.Start()
	moveBack := func(app *harness.App) {
		app.Retag("latest", app.Old)
		skeg.Announce(app.Repository, "latest", app.Old)
	}

	skeg.Announce(after.Repository, "latest", after.Push("latest", "new", harness.Good))
	second := midway.Push("latest", "new", harness.Unready)
	skeg.Announce(midway.Repository, "latest", second)
	superseded := atOnce.Push("latest", "new", harness.Good)
	skeg.Announce(atOnce.Repository, "latest", superseded)
	moveBack(atOnce)
	skeg.Announce(atOnce.Repository, "latest", superseded) // Hints may come twice, and out of order.
	w.Eventually("a pod runs the second build", func() bool { return anyPodRuns(midway, second) })
	moveBack(midway)
	after.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "")
	moveBack(after)

	midway.AwaitUpdate(1, v1alpha1.PhaseSuperseded, "")
	midway.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	after.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "")
	atOnce.AwaitServing("old")
	w.Consistently("all serve the first build", harness.QuietPeriod, func() bool {
		return atOnce.Serves("old") && midway.Serves("old") && after.Serves("old")
	})
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
	expectEqual(t, "pods created", pods.PodsCreated(), 2)
	expectEqual(t, "error notices", len(w.Sink.Notices("error")), 0)
}

func TestAStrategyThatCannotFetchTheImageIsHeldUntilItIsChanged(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Settings: polledDigest("skeg.dev/strategy=terminate"),
		Pod:      func(pod *corev1.PodSpec) { pod.Containers[0].ImagePullPolicy = corev1.PullIfNotPresent },
	})
	pods := app.Watch()
	w.Start()

	app.Push("latest", "new", harness.Good)

	expectMention(t, app.AwaitUpdate(1, v1alpha1.PhasePending, "StrategyCannotWork").Status.Message, "imagePullPolicy")
	w.Kubectl("annotate", "deployment/web", "skeg.dev/strategy-")
	app.ExpectSuccess("new")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}

func TestAThirdFlipOfATagIsHeld(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Settings: polledDigest()})
	w.Start()
	w.Eventually("the baseline is stored", func() bool {
		return strings.Contains(w.Kubectl("get", "configmaps", "-o", "yaml"), app.Old)
	})

	second := app.Push("latest", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	app.Retag("latest", app.Old)
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	app.Retag("latest", second)

	expectEqual(t, "the hold has an end", app.AwaitUpdate(3, v1alpha1.PhasePending, "TagFlapping").Status.HeldUntil != nil, true)
}

func TestAFixReachesAWorkloadThatIsDown(t *testing.T) {
	w := cluster.World(t)
	var apps []*harness.App
	for name, kind := range map[string]string{"stateless": "Deployment", "stateful": "StatefulSet"} {
		apps = append(apps, w.Create(harness.Workload{
			Name: name, Kind: kind, Settings: polledDigest("skeg.dev/max-restarts=1"),
		}, harness.Crash))
	}
	apps = append(apps, w.Create(harness.Workload{
		Name: "recreated", Spec: "strategy: {type: Recreate}", Settings: polledDigest(),
	}, harness.Unready))
	w.Start()

	for _, app := range apps {
		w.Eventually("the broken build has run", func() bool { return anyPodRuns(app, app.Old) })
		app.Push("latest", "new", harness.Good)
	}

	for _, app := range apps {
		app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "")
		expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new")
	}
}

func TestABaselineMovesOnWithAnUpdate(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Settings: []string{followDigest, webhooksOnly}})
	skeg := w.Start()
	baselineContains := func(digest string) func() bool {
		return func() bool {
			data := w.Kubectl("get", "configmap/skeg-baselines", "--ignore-not-found", "-o", "jsonpath={.data}")
			return strings.Contains(data, digest)
		}
	}
	w.Eventually("there is a baseline", baselineContains("sha256:"))

	digest := app.Push("latest", "new", harness.Good)
	skeg.Announce(app.Repository, "latest", digest)

	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	w.Eventually("the baseline is the new digest", baselineContains(digest))
}
