package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

func versioned() harness.Workload {
	return harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}}
}

func TestARepeatedWebhookRollsOnce(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Replicas: 2, Settings: []string{followDigest, webhooksOnly}})
	pods := app.Watch()
	skeg := w.Start()
	app.Push("latest", "new", harness.Good)

	skeg.Announce(app.Repository, "latest", "")
	w.Eventually("the rollout has begun", func() bool { return pods.PodsCreated() > 0 })
	skeg.Announce(app.Repository, "latest", "")
	app.AwaitServing("new")
	skeg.Announce(app.Repository, "latest", "")

	app.ExpectSuccess("new")
	expectEqual(t, "pods created", pods.PodsCreated(), 2)
}

func TestDockerHubsWebhookKeepsTheShortName(t *testing.T) {
	w := cluster.World(t)
	workload := versioned()
	workload.DockerHub = true
	app := w.Deploy(workload)
	skeg := w.Start("--registry-mirror=docker.io=" + w.Registry)
	app.Push("1.1.0", "new", harness.Good)

	skeg.Webhook("dockerhub", fmt.Sprintf(`{"push_data": {"tag": "1.1.0"}, "repository": {"repo_name": %q}}`, app.Path))

	app.ExpectSuccess("new")
	expectEqual(t, "image", app.SpecImage(), app.Path+":1.1.0")
}

func TestQuaysWebhookWithSeveralTagsGoesStraightToTheBest(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(versioned())
	pods := app.Watch()
	skeg := w.Start()
	app.Push("1.1.0", "between", harness.Good)
	app.Push("1.2.0", "new", harness.Good)
	app.Push("2.0.0", "too-far", harness.Good)

	skeg.Webhook("quay", fmt.Sprintf(`{"docker_url": %q, "updated_tags": ["1.1.0", "2.0.0", "1.2.0"]}`, app.Image))

	app.ExpectSuccess("new")
	expectEqual(t, "pods created", pods.PodsCreated(), 1)
}

func TestAzuresWebhook(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(versioned())
	skeg := w.Start()
	digest := app.Push("1.1.0", "new", harness.Good)
	host, _, _ := strings.Cut(app.Image, "/")

	skeg.Webhook("azure", fmt.Sprintf(
		`{"action": "push", "target": {"repository": %q, "tag": "1.1.0", "digest": %q}, "request": {"host": %q}}`,
		app.Path, digest, host))

	app.ExpectSuccess("new")
}

func TestAWebhookForAMissingTagChangesNothingAndBlocksNothing(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(versioned())
	skeg := w.Start()

	skeg.Announce(app.Repository, "1.99.0", "")
	w.Eventually("Skeg has asked the registry", func() bool {
		return slices.ContainsFunc(app.Calls(), func(call harness.Call) bool { return !call.FromNode })
	})
	w.Consistently("the image is unchanged", harness.QuietPeriod, func() bool { return app.SpecImage() == app.Image+":1.0.0" })

	skeg.Announce(app.Repository, "1.1.0", app.Push("1.1.0", "new", harness.Good))
	app.ExpectSuccess("new")
}

func TestAWebhookThatComesBeforeTheImageIsKeptUntilTheRegistryHasIt(t *testing.T) {
	w := cluster.World(t)
	late := w.Create(harness.Workload{
		Name: "late", Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly},
	}, harness.Good)
	stale := w.Deploy(harness.Workload{Name: "stale", Settings: []string{followDigest, webhooksOnly}})
	skeg := w.Start()
	forLate, forStale := late.Push("staging", "new", harness.Good), stale.Push("staging", "new", harness.Good)

	skeg.Announce(late.Repository, "1.1.0", forLate)
	skeg.Announce(stale.Repository, "latest", forStale)
	w.Consistently("nothing is updated", harness.QuietPeriod, func() bool { return len(w.Records()) == 0 })
	late.Retag("1.1.0", forLate)
	stale.Retag("latest", forStale)

	expectEqual(t, "trigger", late.AwaitUpdate(1, v1alpha1.PhaseApplied, "").Spec.Trigger, v1alpha1.TriggerWebhook)
	stale.ExpectSuccess("new")
	w.Eventually("the inbox is empty", func() bool {
		return w.Kubectl("get", "configmap/skeg-inbox", "-o", "jsonpath={.data}") == ""
	})
}
