package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func TestABadMovedTagIsRolledBackByAPinThatTheNextBuildRemoves(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: polledDigest("skeg.dev/max-restarts=1")})
	pods := app.Watch()
	skeg := w.Start()

	app.Push("latest", "broken", harness.Crash)

	failed := app.AwaitUpdate(1, v1alpha1.PhaseFailed, "ContainerCrashing")
	expectEqual(t, "rollback of", app.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "").Spec.RollbackOf, failed.Name)
	expectEqual(t, "level", app.AwaitNotice("RolledBack").Level, "warn")
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest@"+app.Old)
	skeg.Restart()
	w.Consistently("the bad build stays blocked", harness.QuietPeriod, func() bool { return len(w.Records()) == 2 })
	expectEqual(t, "success notices", len(w.Sink.Notices("success")), 0)

	app.Push("latest", "new", harness.Good)

	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new")
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}

func TestAFailedTagBlocksItselfAndLowerOnesButNotAHigherOne(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true", "skeg.dev/on-failure=rollback")})
	w.Start()
	app.Push("1.2.0", "broken", harness.Crash)
	app.AwaitNotice("RolledBack")

	app.Push("1.1.0", "lower", harness.Good)
	w.Consistently("the first tag stays", harness.QuietPeriod, func() bool { return app.SpecImage() == app.Image+":1.0.0" })

	app.Push("1.2.1", "new", harness.Good)
	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "new")
}

func TestANewerImageSupersedesARolloutAndInheritsTheLastGoodOne(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags("skeg.dev/max-restarts=1", "skeg.dev/on-failure=rollback")})
	pods := app.Watch()
	w.Start()
	app.Push("1.1.0", "stuck", harness.Unready)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	app.Push("1.2.0", "broken", harness.Crash)

	app.AwaitUpdate(1, v1alpha1.PhaseSuperseded, "NewerImage")
	app.AwaitNotice("RolledBack")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}

// applyImageAs sets a Deployment's image by server-side apply, as a GitOps tool or a pipeline does.
func applyImageAs(t *testing.T, w *harness.World, manager, name, image string) {
	t.Helper()
	manifest := fmt.Sprintf(`{"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": %q},
		"spec": {"template": {"spec": {"containers": [{"name": "app", "image": %q}]}}}}`, name, image)
	_, err := w.Kube.AppsV1().Deployments(w.Namespace).Patch(t.Context(), name, types.ApplyPatchType, []byte(manifest),
		metav1.PatchOptions{FieldManager: manager, Force: new(true)})
	w.Must(err)
}

func TestARevertByHandStandsEvenUnderReapply(t *testing.T) {
	w := cluster.World(t)
	undone := w.Deploy(harness.Workload{
		Name: "undone", Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/on-revert=reapply"),
	})
	set := w.Deploy(harness.Workload{Name: "set", Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/on-revert=reapply")})
	// kubectl rollout undo needs a ReplicaSet of the first image.
	undone.AwaitRolledOut()
	skeg := w.Start()
	for _, app := range []*harness.App{undone, set} {
		app.Push("1.1.0", "new", harness.Good)
		app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	}

	undone.AwaitRolledOut()
	w.Kubectl("rollout", "undo", "deployment/undone")
	w.Kubectl("set", "image", "deployment/set", "app="+set.Image+":1.0.0")

	expectMention(t, undone.AwaitNotice("Reverted").Message, `field manager "kubectl`, "Skeg leaves that in place")
	expectMention(t, set.AwaitNotice("Reverted").Message, `field manager "kubectl-set"`, "Skeg leaves that in place")
	w.Eventually("the workload has a Warning Event", func() bool { return len(undone.Events(corev1.EventTypeWarning)) > 0 })
	undone.AwaitDelivered()
	skeg.Restart()
	w.Consistently("both reverts stand", harness.QuietPeriod, func() bool {
		return undone.SpecImage() == undone.Image+":1.0.0" && set.SpecImage() == set.Image+":1.0.0"
	})
	expectEqual(t, "Warning Events", len(undone.Events(corev1.EventTypeWarning)), 1)
	undone.Push("1.2.0", "newer", harness.Good)
	expectEqual(t, "tag", undone.AwaitUpdate(2, v1alpha1.PhaseApplied, "").Spec.Containers[0].To.Tag, "1.2.0")
}

func TestARevertByArgoCDEndsTheRolloutAndNamesTheCure(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Start()
	app.Push("1.0.1", "new", harness.Unready)
	app.AwaitUpdate(1, v1alpha1.PhaseRolling, "PodNotReady")

	applyImageAs(t, w, "argocd-controller", "web", app.Image+":1.0.0")

	app.AwaitUpdate(1, v1alpha1.PhaseSuperseded, "Reverted")
	expectMention(t, app.AwaitNotice("Reverted").Message, "argocd-controller", "ignoreDifferences")
	w.Consistently("the revert stands", harness.QuietPeriod, func() bool { return app.SpecImage() == app.Image+":1.0.0" })
	expectEqual(t, "warnings", len(w.Sink.Notices("warn")), 1)
	expectEqual(t, "success and error notices", len(w.Sink.Notices("success", "error")), 0)
}

func TestReapplyUpdatesOnceMoreAndThenGivesWay(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/on-revert=reapply")})
	w.Start()
	app.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")

	applyImageAs(t, w, "pipeline", "web", app.Image+":1.0.0")
	expectEqual(t, "trigger", app.AwaitUpdate(2, v1alpha1.PhaseApplied, "").Spec.Trigger, v1alpha1.TriggerReapply)
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")

	applyImageAs(t, w, "pipeline", "web", app.Image+":1.0.0")
	w.Eventually("the second revert is announced", func() bool { return len(app.NoticesOf("Reverted")) == 2 })
	w.Consistently("it stands", harness.QuietPeriod, func() bool { return app.SpecImage() == app.Image+":1.0.0" })
}

func TestTheHistoryKeepsRecentRecordsAndTheLastTenAtAnyAge(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	skeg := w.Start()

	for n := int64(1); n <= 12; n++ {
		tag := fmt.Sprintf("1.%d.0", n)
		skeg.Announce(app.Repository, tag, app.Push(tag, tag, harness.Good))
		app.AwaitUpdate(n, v1alpha1.PhaseApplied, "")
	}

	app.AwaitDelivered()
	expectEqual(t, "records while all are recent", len(app.Updates()), 12)
	skeg.Kill()
	w.Start("--record-retention=0")
	w.Eventually("ten records are left", func() bool { return len(app.Updates()) == 10 })
	expectEqual(t, "the oldest one's tag", app.Updates()[0].Spec.Containers[0].To.Tag, "1.3.0")
}

func TestAnOddTimeInARecordStopsNeitherTheWatchNorAStart(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	skeg := w.Start()
	release := func(tag string) {
		skeg.Announce(app.Repository, tag, app.Push(tag, tag, harness.Good))
		w.Eventually("the workload has "+tag, func() bool { return app.SpecImage() == app.Image+":"+tag })
	}
	release("1.1.0")
	record := app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	app.AwaitDelivered()

	w.Kubectl("patch", "imageupdate", record.Name, "--type=merge", "-p", `{"spec": {"votes": [
		{"by": "a", "decision": "Approve", "digests": [], "at": "2026-03-01t12:00:00z"},
		{"by": "b", "decision": "Approve", "digests": [], "at": "9999-12-31T23:59:59-05:00"}]}}`)

	release("1.2.0")
	skeg.Kill()
	skeg = w.Start()
	release("1.3.0")
}

func TestARollbackNeedsAnImageThatTheRegistryStillHas(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Settings: polledDigest("skeg.dev/fail-fast=true")})
	pods := app.Watch()
	app.Break(func(reply http.ResponseWriter, call harness.Call) bool {
		return call.Reference == app.Old && harness.Refuse(reply, http.StatusNotFound, "MANIFEST_UNKNOWN")
	})
	app.Push("latest", "broken", harness.Crash)

	w.Start()

	expectMention(t, app.AwaitNotice("Warning").Message, "cannot roll back", app.Old)
	expectEqual(t, "image", app.SpecImage(), app.Image+":latest")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
}
