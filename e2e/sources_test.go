package e2e

import (
	"fmt"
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

// applyManyDeployments creates twenty Deployments with no pods that follow the digest of an image.
func applyManyDeployments(w *harness.World, imageOf func(i int) string) {
	var manifest strings.Builder
	for i := range 20 {
		fmt.Fprintf(&manifest, `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: crowd-%[1]d, annotations: {skeg.dev/policy: digest, skeg.dev/poll-schedule: "@every 1s"}}
spec:
  replicas: 0
  selector: {matchLabels: {app: crowd-%[1]d}}
  template: {metadata: {labels: {app: crowd-%[1]d}}, spec: {containers: [{name: app, image: %[2]q}]}}
`, i, imageOf(i))
	}
	w.Apply(manifest.String())
}

func awaitWarningEvent(w *harness.World, app *harness.App, words string) {
	w.Eventually("a Warning says "+words, func() bool {
		return slices.ContainsFunc(app.Events(corev1.EventTypeWarning), func(e corev1.Event) bool {
			return strings.Contains(e.Message, words)
		})
	})
}

func TestSourceTheRealRegistrysOwnNotificationsUpdateAWorkload(t *testing.T) {
	const token = "a-token-for-the-real-registry"
	w := cluster.World(t)
	skeg := w.Start("--webhook-token=" + token)
	host := w.OwnRegistry(fmt.Sprintf(
		"notifications: {endpoints: [{name: skeg, url: %s/v1/webhooks/registry, timeout: 5s, "+
			"headers: {Authorization: [Bearer %s]}}]}", skeg.URL, token))
	image := host + "/" + w.Repository("web").Path
	workload := gated(webhooksOnly)
	workload.Pod = func(pod *corev1.PodSpec) { pod.Containers[0].Image = image + ":1.0.0" }
	app := w.Create(workload, harness.Good)
	w.Eventually("Skeg tracks the image", func() bool {
		return strings.Contains(skeg.Get("/metrics").Body, "skeg_tracked_images 1")
	})
	app.CopyTag("1.0.0", host)
	app.Push("1.1.0", "new", harness.Good)

	app.CopyTag("1.1.0", host)

	u := app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "trigger", u.Spec.Trigger, v1alpha1.TriggerWebhook)
	w.Consistently("Skeg's own pulls, which are announced too, cause nothing", harness.QuietPeriod, func() bool {
		return app.SpecImage() == image+":1.1.0" && len(app.Updates()) == 1
	})
}

func TestSourceAStrayTagIsPassedOverWithAWarning(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{
		Idle: true, Tag: "5.2.3", Settings: []string{"skeg.dev/policy=major", pollOften},
	}, harness.Good)
	app.PushBuiltAt("20.04.1", time.Now().AddDate(-4, 0, 0))
	app.Push("5.2.4", "new", harness.Good)

	w.Start()

	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	awaitWarningEvent(w, app, "20.04.1 is passed over as a stray")
	expectUntouched(w, app, ":5.2.4", 1)
}

func TestSourceADeletedCurrentTagIsWarnedOfAndLeftOnlyForAHigherOne(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Idle: true, Tag: "1.5.0", Settings: []string{followMinor, pollOften}}, harness.Good)
	app.Push("1.4.0", "lower", harness.Good)
	app.DeleteManifest(app.Old)

	w.Start()

	awaitWarningEvent(w, app, "1.5.0 is not in the registry")
	expectUntouched(w, app, ":1.5.0", 0)
	app.Push("1.6.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.6.0")
}

func TestSourceTwentyWorkloadsCostOneHeadAnIntervalAndHeedRetryAfter(t *testing.T) {
	w := cluster.World(t)
	shared := w.Repository("shared")
	shared.Push("latest", "old", harness.Good)
	applyManyDeployments(w, func(int) string { return shared.Image + ":latest" })
	skeg := w.Start()
	w.Eventually("the first looks are over", func() bool { return len(shared.Calls()) >= 4 })

	began, before := time.Now(), len(shared.Calls())
	w.Eventually("five more requests are made", func() bool { return len(shared.Calls()) >= before+5 })
	calls := shared.Calls()
	if got, intervals := len(calls)-before, int(time.Since(began).Seconds()); got > intervals+2 {
		t.Errorf("%d requests in %d intervals", got, intervals)
	}
	for _, call := range calls {
		expectEqual(t, "request", call.Method+" "+call.Resource, "HEAD manifests")
	}

	shared.Break(func(reply http.ResponseWriter, _ harness.Call) bool {
		reply.Header().Set("Retry-After", "600")
		return harness.Refuse(reply, http.StatusTooManyRequests, "TOOMANYREQUESTS")
	})
	w.Eventually("Skeg says that it waits", func() bool { return strings.Contains(skeg.Log(), "limits requests") })
	before = len(shared.Calls())
	w.Consistently("the registry is left alone", harness.QuietPeriod, func() bool { return len(shared.Calls()) == before })
}

func TestSourceARegistryThatNeverAnswersDelaysNoOther(t *testing.T) {
	w := cluster.World(t)
	var asked, abandoned atomic.Int32
	dead := w.OwnFront(func(_ http.ResponseWriter, call harness.Call) bool {
		asked.Add(1)
		<-call.Context().Done()
		abandoned.Add(1)
		return true
	})
	applyManyDeployments(w, func(i int) string { return fmt.Sprintf("%s/%s/crowd-%d:latest", dead.Host, w.Namespace, i) })
	app := w.Create(gated(), harness.Good)
	w.Start()
	w.Eventually("the dead registry is asked", func() bool { return asked.Load() > 0 })

	app.Push("1.1.0", "new", harness.Good)

	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "requests that had timed out by then", abandoned.Load(), 0)
}

func TestSourceAPushUnderAnotherHostNameNeedsAnAlias(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated(webhooksOnly), harness.Good)
	app.Push("1.1.0", "new", harness.Good)
	host, _, _ := strings.Cut(app.Image, "/")
	push := fmt.Sprintf(`{"name": "harbor.example.com/%s", "tag": "1.1.0"}`, app.Path)

	plain := w.Start()
	expectMention(t, plain.Webhook("native", push).Body, "no workload matched", app.Image)
	expectUntouched(w, app, ":1.0.0", 0)
	plain.Kill()

	w.Start("--registry-alias=harbor.example.com="+host).Webhook("native", push)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")
}

func TestSourceForceTakesAnyTagOnlyFromAnAuthenticatedWebhook(t *testing.T) {
	const token = "a-token-for-the-pipeline"
	w := cluster.World(t)
	app := w.Create(harness.Workload{Idle: true, Tag: "main-f00dfee", Settings: []string{"keel.sh/policy=force"}}, harness.Good)
	app.Push("feature-abcdef0", "new", harness.Good)
	push := fmt.Sprintf(`{"name": %q, "tag": "feature-abcdef0"}`, app.Image)
	skeg := w.Start("--webhook-token="+token, "--webhook-log-only")

	skeg.Webhook("native", push)
	expectUntouched(w, app, ":main-f00dfee", 0)

	skeg.Webhook("native", push, "Authorization: Bearer "+token)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectUntouched(w, app, ":feature-abcdef0", 1)
}

func TestSourceABadSettingGivesOneEventAndOneNoticeAcrossARestart(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Idle: true, Settings: []string{"keel.sh/policy=regexp:["}}, harness.Good)
	skeg := w.Start()
	expectMention(t, app.AwaitNotice("Warning").Message, "keel.sh/policy", "regexp:[")
	awaitWarningEvent(w, app, "keel.sh/policy")

	skeg.Restart()

	w.Consistently("there is one Event and one notice", harness.QuietPeriod, func() bool {
		events := app.Events(corev1.EventTypeWarning)
		return len(events) == 1 && events[0].Count <= 1 && len(w.Sink.Notices()) == 1
	})
	expectMention(t, skeg.Get("/metrics").Body, "skeg_invalid_workloads 1")
}

func TestKeelsCommandLineStartsSkegWhichNamesWhatHasNoEffect(t *testing.T) {
	w := cluster.World(t)

	skeg := w.Start("--no-incluster", "--ui-dir=/www", "HELM_DRIVER=sql", "SLACK_APP_TOKEN=xapp-secret")

	expectMention(t, skeg.Log(), "--no-incluster", "--ui-dir", "HELM_DRIVER", "SLACK_APP_TOKEN")
	expectEqual(t, "the token is in the log", strings.Contains(skeg.Log(), "xapp-secret"), false)
	expectMention(t, skeg.Get("/v1/approvals").Body, "skeg approve")
}
