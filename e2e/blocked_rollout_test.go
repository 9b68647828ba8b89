package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// forbidEvictions gives the app a disruption budget, APP-budget, that needs all its pods.
func forbidEvictions(w *harness.World, app string, replicas int) {
	count := strconv.Itoa(replicas)
	w.Kubectl("create", "poddisruptionbudget", app+"-budget", "--selector=app="+app, "--min-available="+count)
	w.Await("poddisruptionbudget/"+app+"-budget", "jsonpath={.status.currentHealthy}="+count)
}

func TestADisruptionBudgetIsNamedAndNeverBypassed(t *testing.T) {
	w := cluster.World(t)
	pair := w.Deploy(harness.Workload{Name: "pair", Replicas: 2, Spec: oneAtATime, Settings: polledDigest()})
	lone := w.Deploy(harness.Workload{
		Name: "lone", Settings: polledDigest("skeg.dev/strategy=terminate", "skeg.dev/on-failure=hold"),
	})
	forbidEvictions(w, "pair", 2)
	forbidEvictions(w, "lone", 1)
	pairPods, lonePods := pair.Watch(), lone.Watch()
	w.Start()

	pair.Push("latest", "new", harness.Good)
	lone.Push("latest", "new", harness.Good)

	expectMention(t, pair.AwaitUpdate(1, v1alpha1.PhaseRolling, "EvictionBlocked").Status.Message, "pair-budget")
	expectEqual(t, "fewest ready pods under the budget", pairPods.FewestReady(), 2)
	w.Kubectl("patch", "poddisruptionbudget/pair-budget", "-p", `{"spec": {"minAvailable": 1}}`)
	pair.ExpectSuccess("new")
	expectEqual(t, "fewest ready pods", pairPods.FewestReady(), 1)
	lone.AwaitUpdate(1, v1alpha1.PhaseRolling, "EvictionBlocked")
	lone.SetTimeout(time.Second)
	lone.ExpectFailure("lone-budget")
	lone.AwaitUpdate(1, v1alpha1.PhaseTimedOut, "EvictionBlocked")
	expectEqual(t, "fewest ready lone pods", lonePods.FewestReady(), 1)
}

func TestAnExhaustedQuotaIsNamedAndMayHeal(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Kubectl("create", "quota", "one-pod", "--hard=pods=1")
	w.Await("quota/one-pod", "jsonpath={.status.used.pods}=1")
	w.Start()

	app.Push("1.1.0", "new", harness.Good)

	expectMention(t, app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodsNotCreated").Status.Message, "exceeded quota", "one-pod")
	w.Kubectl("delete", "quota/one-pod")
	app.ExpectSuccess("new")
}

func TestALoneReplicaWithAnExclusiveVolumeIsWarnedAndShowsTheSchedulersWords(t *testing.T) {
	w := cluster.World(t)
	const volumeFields = `storageClassName: "", accessModes: [ReadWriteOnce]`
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: ledger},
  spec: {%s, volumeName: %s, resources: {requests: {storage: 1Mi}}}}`, volumeFields, w.Namespace))
	app := w.Create(harness.Workload{Tag: "1.0.0", Settings: polledTags(), Pod: func(pod *corev1.PodSpec) {
		pod.Volumes[0].VolumeSource = corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "ledger"},
		}
	}}, harness.Good)
	w.Start()

	app.Push("1.1.0", "new", harness.Good)

	expectMention(t, app.AwaitNotice("Warning").Message, "ledger", "ReadWriteOnce", "Recreate")
	expectMention(t, app.AwaitUpdate(1, v1alpha1.PhaseRolling, "Unschedulable").Status.Message, "unbound", "0/1 nodes")
	t.Cleanup(func() {
		w.Must(w.Kube.CoreV1().PersistentVolumes().Delete(context.Background(), w.Namespace, metav1.DeleteOptions{}))
	})
	w.Apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %[2]s},
  spec: {%[1]s, capacity: {storage: 1Mi}, hostPath: {path: %[3]q}, claimRef: {namespace: %[2]s, name: ledger}}}`,
		volumeFields, w.Namespace, t.TempDir()))
	// This makes the volume binder act now instead of at its next resync.
	w.Kubectl("annotate", "persistentvolumeclaim/ledger", "bind=now")
	app.ExpectSuccess("new")
}

func TestScalingAndAnEvictionDuringARolloutAreNoFailure(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 2, Spec: oneAtATime, Settings: polledDigest("skeg.dev/fail-fast=true")})
	w.Start()
	barrier := w.Barrier()
	digest := app.Push("latest", "new", barrier.UnreadyUntilOpen())
	w.Eventually("a pod runs the new build", func() bool { return anyPodRuns(app, digest) })

	message := app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady").Status.Message
	name, _, _ := strings.Cut(message, " ")
	w.Must(w.Kube.CoreV1().Pods(w.Namespace).EvictV1(t.Context(), &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: name},
	}))
	w.Kubectl("scale", "deployment/web", "--replicas=4")
	w.Eventually("there are four pods", func() bool { return len(app.Pods()) == 4 })
	w.Kubectl("scale", "deployment/web", "--replicas=3")
	w.Eventually("there are three pods", func() bool { return len(app.Pods()) == 3 })
	barrier.Open()

	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new new new")
	expectEqual(t, "ready", app.Updates()[0].Status.Summary.Ready, "3/3")
	expectEqual(t, "replicas", w.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec.replicas}"), "3")
}

func refusePulls(app *harness.App, status int, code string) {
	app.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		return call.FromNode && harness.Refuse(reply, status, code)
	})
}

func TestPullErrorsAndEarlyCrashesShowTheirCauseAndEndInSuccessIfTheyHeal(t *testing.T) {
	w := cluster.World(t)
	missing := w.Deploy(harness.Workload{Name: "missing", Spec: oneAtATime, Settings: polledDigest()})
	denied := w.Deploy(harness.Workload{Name: "denied", Tag: "1.0.0", Settings: polledTags()})
	flaky := w.Deploy(harness.Workload{Name: "flaky", Tag: "1.0.0", Settings: polledTags()})
	refusePulls(missing, http.StatusNotFound, "MANIFEST_UNKNOWN")
	refusePulls(denied, http.StatusUnauthorized, "UNAUTHORIZED")
	w.Start()
	barrier := w.Barrier()

	missing.Push("latest", "new", harness.Good)
	denied.Push("1.1.0", "new", harness.Good)
	flaky.Push("1.1.0", "new", harness.Flaky(2)+"; "+barrier.CrashUntilOpen())

	expectMention(t, flaky.AwaitUpdate(1, v1alpha1.PhaseRolling, "ContainerCrashing").Status.Message,
		"container app", "exit code 1")
	barrier.Open()
	for app, words := range map[*harness.App]string{missing: "not found", denied: "401"} {
		expectMention(t, app.AwaitUpdate(1, v1alpha1.PhaseRolling, "ImagePullFailed").Status.Message, "container app", words)
		app.Break(nil)
	}
	for _, app := range []*harness.App{missing, denied, flaky} {
		expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new")
	}
	expectEqual(t, "error notices", len(w.Sink.Notices("error")), 0)
}

func TestFailFastTakesTheFirstPullErrorOrCrashAsTheVerdict(t *testing.T) {
	w := cluster.World(t)
	missing := w.Deploy(harness.Workload{Name: "missing", Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true")})
	// With so many restarts allowed, only fail-fast can give a verdict while the test waits.
	crashing := w.Deploy(harness.Workload{
		Name: "crashing", Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true", "skeg.dev/max-restarts=100"),
	})
	refusePulls(missing, http.StatusNotFound, "MANIFEST_UNKNOWN")
	w.Start()

	missing.Push("1.1.0", "new", harness.Good)
	crashing.Push("1.1.0", "new", harness.Crash)

	missing.AwaitUpdate(1, v1alpha1.PhaseFailed, "ImagePullFailed")
	crashing.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	missing.ExpectFailure("not found")
	crashing.ExpectFailure("exit code 1")
}

func TestNoPodIsEvictedWhileTheRegistryFails(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 2, Spec: oneAtATime, Settings: polledDigest()})
	pods := app.Watch()
	w.Start()
	barrier := w.Barrier()
	digest := app.Push("latest", "new", barrier.UnreadyUntilOpen())
	w.Eventually("a pod runs the new build", func() bool { return anyPodRuns(app, digest) })

	app.Break(func(reply http.ResponseWriter, _ harness.Call) bool {
		return harness.Refuse(reply, http.StatusInternalServerError, "UNKNOWN")
	})
	w.Eventually("Skeg has seen the registry fail", func() bool {
		return slices.ContainsFunc(app.Events(corev1.EventTypeWarning), func(e corev1.Event) bool {
			return e.Reason == "RegistryError"
		})
	})
	barrier.Open()

	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "RegistryUnavailable")
	w.Consistently("the old pod stays", harness.QuietPeriod, func() bool { return pods.PodsCreated() == 1 })
	app.Break(nil)
	app.ExpectSuccess("new")
}

func TestARolloutThatCompletesAfterItsTimeoutKeepsItsVerdictAndSaysSo(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Start()
	barrier := w.Barrier()
	digest := app.Push("1.1.0", "new", barrier.UnreadyUntilOpen())
	w.Eventually("a pod runs the new build", func() bool { return anyPodRuns(app, digest) })

	app.SetTimeout(3 * time.Second)

	app.ExpectFailure("no progress for 3s")
	barrier.Open()
	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("CompletedLate").Serving, " "), "new")
	expectEqual(t, "completion is on record", app.AwaitUpdate(1, v1alpha1.PhaseTimedOut, "").Status.CompletedLateAt != nil, true)
	expectEqual(t, "success notices", len(w.Sink.Notices("success")), 0)
}

func TestDeletingAWorkloadEndsItsRolloutAndLetsTheQueuedOneGo(t *testing.T) {
	w := cluster.World(t)
	stuck := w.Deploy(harness.Workload{Name: "stuck", Tag: "1.0.0", Settings: polledTags()})
	next := w.Deploy(harness.Workload{Name: "next", Tag: "1.0.0", Settings: polledTags()})
	skeg := w.Start("--max-concurrent-rollouts=1")
	stuck.Push("1.1.0", "new", harness.Unready)
	stuck.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	next.Push("1.1.0", "new", harness.Good)

	expectMention(t, next.AwaitUpdate(1, v1alpha1.PhasePending, "Queued").Status.Message, "max-concurrent-rollouts")
	skeg.Restart()
	w.Consistently("the queue outlasts a restart", harness.QuietPeriod, func() bool { return next.SpecImage() == next.Image+":1.0.0" })
	w.Kubectl("delete", "deployment/stuck", "--wait=false")
	stuck.ExpectFailure("was deleted")
	next.ExpectSuccess("new")
}

func TestAPauseDuringARolloutStopsEvictionsAndTheTimeoutAcrossARestart(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 2, Spec: oneAtATime, Settings: polledDigest()})
	pods := app.Watch()
	skeg, barrier := w.Start(), w.Barrier()
	app.Push("latest", "new", barrier.UnreadyUntilOpen())
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	w.Kubectl("rollout", "pause", "deployment/web")
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "Paused")
	app.SetTimeout(time.Second)
	skeg.Restart()
	barrier.Open()

	w.Eventually("the first replacement serves", func() bool { return strings.Join(app.Serving(), " ") == "new old" })
	w.Consistently("the other pod stays", harness.QuietPeriod, func() bool { return pods.PodsCreated() == 1 })
	app.SetTimeout(time.Hour)
	w.Kubectl("rollout", "resume", "deployment/web")
	app.ExpectSuccess("new")
}
