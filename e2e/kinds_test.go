package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// parallelPods makes a StatefulSet start sooner. Its updates still go one pod at a time, in order.
const parallelPods = "podManagementPolicy: Parallel\n"

// oneAtATime allows one pod of a small Deployment to be unavailable, so that Skeg chooses to evict pods.
const oneAtATime = "strategy: {rollingUpdate: {maxUnavailable: 1, maxSurge: 0}}"

func polledTags(settings ...string) []string { return append(settings, followMinor, pollOften) }

func polledDigest(settings ...string) []string { return append(settings, followDigest, pollOften) }

func TestAStatefulSetIsEvictedFromTheHighestOrdinalDown(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Kind: "StatefulSet", Replicas: 2, Spec: parallelPods, Settings: polledDigest()})
	pods := app.Watch()
	w.Start()

	app.Push("latest", "new", harness.Good)

	app.ExpectSuccess("new")
	byName := app.Pods()
	expectEqual(t, "web-1 was replaced before web-0", byName[1].CreationTimestamp.Before(&byName[0].CreationTimestamp), true)
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
	expectEqual(t, "generation", app.Object().GetGeneration(), 1)
}

func TestAPartitionGivesAppliedWithTheCounts(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Kind: "StatefulSet", Replicas: 3, Tag: "1.0.0", Spec: parallelPods, Settings: polledTags()})
	pods := app.Watch()
	w.Start()

	for i, step := range []struct{ partition, updated int }{{3, 0}, {5, 0}, {2, 1}} {
		w.Kubectl("patch", "statefulset/web", "-p",
			fmt.Sprintf(`{"spec": {"updateStrategy": {"rollingUpdate": {"partition": %d}}}}`, step.partition))
		if step.updated > 0 {
			// Lowering the partition releases the last image to one pod.
			w.Eventually("web-2 is replaced", func() bool { return strings.Join(app.Serving(), " ") == "new-1 old old" })
		}
		app.Push(fmt.Sprintf("1.1.%d", i), fmt.Sprintf("new-%d", i), harness.Good)
		update := app.AwaitUpdate(int64(i+1), v1alpha1.PhaseApplied, "Partitioned")
		expectMention(t, update.Status.Message, fmt.Sprintf("%d of 3 pods", step.updated))
	}

	expectEqual(t, "builds", strings.Join(app.Serving(), " "), "new-2 old old")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 2)
	expectEqual(t, "success and error notices", len(w.Sink.Notices("success", "error")), 0)
}

func TestOnDeleteLosesPodsOnlyUnderAnExplicitTerminate(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Kind: "StatefulSet", Replicas: 2, Tag: "1.0.0",
		Spec: parallelPods + "updateStrategy: {type: OnDelete}", Settings: polledTags(),
	})
	pods := app.Watch()
	w.Start()

	app.Push("1.1.0", "waits", harness.Good)

	expectMention(t, app.AwaitUpdate(1, v1alpha1.PhaseApplied, "OnDelete").Status.Message, "2 of 2 pods wait for deletion")
	w.Consistently("the old pods stay", harness.QuietPeriod, func() bool { return pods.FewestReady() == 2 })

	w.Kubectl("annotate", "statefulset/web", "skeg.dev/strategy=terminate")
	app.Push("1.2.0", "new", harness.Good)

	app.ExpectSuccess("new")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
	expectEqual(t, "pods created", pods.PodsCreated(), 2)
}

func TestAStatefulSetsStuckPodIsRemovedAfterARollback(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{
		Kind: "StatefulSet", Replicas: 2, Tag: "1.0.0",
		Settings: polledTags("skeg.dev/max-restarts=1", "skeg.dev/on-failure=rollback"),
	})
	pods := app.Watch()
	w.Start()

	app.Push("1.1.0", "broken", harness.Crash)

	app.ExpectFailure("web-1 container app", "exit code 1")
	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("RolledBack").Serving, " "), "old old")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")
	expectEqual(t, "fewest ready pods", pods.FewestReady(), 1)
	expectEqual(t, "success notices", len(w.Sink.Notices("success")), 0)
}

func TestADaemonSetTakesAMovedTagAndANewOne(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Kind: "DaemonSet", Tag: "1.0.0", Settings: []string{"skeg.dev/policy=force", pollOften}})
	pods := app.Watch()
	w.Start()

	app.Push("1.0.0", "rebuilt", harness.Good)
	expectEqual(t, "builds at the notice", strings.Join(app.AwaitNotice("Succeeded").Serving, " "), "rebuilt")
	expectEqual(t, "generation", app.Object().GetGeneration(), 1)

	w.Sink.Forget()
	app.Push("1.1.0", "new", harness.Slow(2))
	app.ExpectSuccess("new")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")
	expectEqual(t, "pods created", pods.PodsCreated(), 2)
}

func TestWorkloadsWithNoPodsArePatchedOnceAndCalledApplied(t *testing.T) {
	w := cluster.World(t)
	idle := w.Deploy(harness.Workload{Name: "idle", Idle: true, Tag: "1.0.0", Settings: polledTags()})
	cron := w.Deploy(harness.Workload{Name: "cron", Kind: "CronJob", Tag: "1.0.0", Spec: "suspend: true", Settings: polledTags()})
	w.Kubectl("create", "job", "by-hand", "--from=cronjob/cron")
	jobs := func() string {
		return w.Kubectl("get", "jobs", "-o",
			"jsonpath={.items[*].metadata.uid} {.items[*].spec.template.spec.containers[*].image}")
	}
	before := jobs()
	w.Start()

	idle.Push("1.1.0", "new", harness.Good)
	cron.Push("1.1.0", "new", harness.Good)

	expectMention(t, idle.AwaitUpdate(1, v1alpha1.PhaseApplied, "NoPods").Status.Message, "applied, no pods to verify")
	expectMention(t, cron.AwaitUpdate(1, v1alpha1.PhaseApplied, "NotYetRun").Status.Message, "applied, not yet run")
	w.Consistently("each was patched once", 5*time.Second, func() bool {
		return idle.Object().GetGeneration() == 2 && cron.Object().GetGeneration() == 2 && len(w.Records()) == 2
	})
	expectEqual(t, "the CronJob's image", cron.SpecImage(), cron.Image+":1.1.0")
	expectEqual(t, "jobs", jobs(), before)
	expectEqual(t, "level", idle.AwaitNotice("Applied").Level, "info")
	expectEqual(t, "success notices", len(w.Sink.Notices("success")), 0)
}

// withInitContainers puts an init container on each side of a native sidecar.
func withInitContainers(setup, proxy *harness.Repository) func(*corev1.PodSpec) {
	return func(pod *corev1.PodSpec) {
		alive := &corev1.Probe{
			ProbeHandler:   corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", ":"}}},
			TimeoutSeconds: 5, PeriodSeconds: 2,
		}
		pod.InitContainers = []corev1.Container{
			{Name: "zeroth", Image: setup.Image + ":1.0.0"},
			{
				Name: "proxy", Image: proxy.Image + ":1.0.0",
				RestartPolicy: new(corev1.ContainerRestartPolicyAlways), StartupProbe: alive,
			},
			{
				Name: "migrate", Image: setup.Image + ":latest", ImagePullPolicy: corev1.PullAlways,
				Env: []corev1.EnvVar{{Name: "MODE", Value: "up"}},
			},
		}
	}
}

func TestContainersWithTheirOwnPoliciesChangeInOnePatchThatTouchesNothingElse(t *testing.T) {
	w := cluster.World(t)
	setup, proxy := w.Repository("setup"), w.Repository("proxy")
	setup.Push("1.0.0", "old", harness.Finish)
	setup.Push("latest", "old", harness.Finish)
	proxy.Push("1.0.0", "old", harness.Unready)
	app := w.Deploy(harness.Workload{
		Tag: "1.0.0", Pod: withInitContainers(setup, proxy),
		Settings: polledTags("skeg.dev/policy.proxy=patch", "skeg.dev/policy.migrate=digest"),
	})
	spec := func() string { return w.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec}") }
	want := strings.NewReplacer(app.Image+":1.0.0", app.Image+":1.1.0", proxy.Image+":1.0.0", proxy.Image+":1.0.1").Replace(spec())
	app.Push("1.1.0", "new", harness.Good)
	proxy.Push("1.0.1", "new", harness.Unready)
	proxy.Push("1.1.0", "too new", harness.Unready)
	setup.Push("1.1.0", "not tracked", harness.Finish)

	w.Start()

	app.AwaitUpdate(1, v1alpha1.PhaseSucceeded, "PodsReady")
	expectEqual(t, "spec", spec(), want)
	expectEqual(t, "generation", app.Object().GetGeneration(), 2)

	migration := setup.Push("latest", "new", harness.Finish)

	expectEqual(t, "container", app.AwaitUpdate(2, v1alpha1.PhaseSucceeded, "PodsReady").Spec.Containers[0].Name, "migrate")
	expectMention(t, app.Pods()[0].Status.InitContainerStatuses[2].ImageID, migration)
}

func TestAPausedDeploymentWaitsAcrossARestartAndStaysPaused(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Kubectl("rollout", "pause", "deployment/web")
	generation := app.Object().GetGeneration()
	skeg := w.Start()

	app.Push("1.1.0", "new", harness.Good)

	app.AwaitUpdate(1, v1alpha1.PhasePending, "Paused")
	skeg.Restart()
	w.Consistently("the spec is untouched", harness.QuietPeriod, func() bool { return app.Object().GetGeneration() == generation })
	w.Kubectl("rollout", "resume", "deployment/web")
	app.ExpectSuccess("new")
	expectEqual(t, "records", len(app.Updates()), 1)
}

// The test cluster's runtime cannot mount an image volume, so the workload has no pods.
func TestImageVolumesTakeANewTagAndArePinnedToAMovedOne(t *testing.T) {
	w := cluster.World(t)
	data := w.Repository("data")
	data.Push("1.0.0", "old", harness.Good)
	data.Push("latest", "old", harness.Good)
	settings := []string{"skeg.dev/policy.rules=minor", "skeg.dev/policy.model=digest", pollOften}
	app := w.Create(harness.Workload{Idle: true, Settings: settings, Pod: func(pod *corev1.PodSpec) {
		for name, tag := range map[string]string{"rules": "1.0.0", "model": "latest"} {
			source := corev1.VolumeSource{Image: &corev1.ImageVolumeSource{Reference: data.Image + ":" + tag}}
			pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		}
	}}, harness.Good)
	reference := func(name string) string {
		return w.Kubectl("get", "deployment/web", "-o",
			`jsonpath={.spec.template.spec.volumes[?(@.name=="`+name+`")].image.reference}`)
	}
	if reference("rules") == "" {
		t.Skip("this API server drops image volumes; one that hack/testcluster starts does not")
	}
	w.Start()
	data.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "NoPods")
	expectEqual(t, "the versioned volume", reference("rules"), data.Image+":1.1.0")

	moved := data.Push("latest", "new", harness.Good)

	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "NoPods")
	expectEqual(t, "the followed volume", reference("model"), data.Image+":latest@"+moved)
}
