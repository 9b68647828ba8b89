package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// setSoak changes the length of a soak. A test starts with a long one, and shortens it when the image is to pass.
func setSoak(w *harness.World, app *harness.App, length string) {
	w.Kubectl("annotate", "--overwrite", app.Ref(), "skeg.dev/soak="+length)
}

func TestAnImageGoesDownAChainOnlyAsItProvesStable(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	canary := w.Deploy(harness.Workload{Name: "canary", Tag: "1.0.0", Settings: polledTags("skeg.dev/fail-fast=true")})
	api := w.Deploy(harness.Workload{
		Name: "api", Tag: "1.0.0", Shares: canary, Settings: polledTags("skeg.dev/after=deploy/canary", "skeg.dev/approvals=1"),
	})
	report := w.Deploy(harness.Workload{Name: "report", Kind: "CronJob", Tag: "1.0.0", Settings: polledTags("skeg.dev/after=deployment/api")})
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "BASIC_AUTH_USER=ops", "BASIC_AUTH_PASSWORD=secret")
	page := openTab(t, w, "http://ops:secret@"+address+"/workloads/"+w.Namespace+"/deployment/api")

	digest := canary.Push("1.1.0", "new", harness.Good)
	reportDigest := report.Push("1.1.0", "report", harness.Finish)
	canary.AwaitSoak(1, "Soaking")
	api.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingUpstream")
	page.await("#chain", "canary", "Soaking ends in", "api", "1.0.0", "In deployment/canary, 1.1.0 is soaking", "report")
	page.checkPhoneLayout("chain")
	sh.expect("get", 0, "in deployment/canary, 1.1.0 is soaking")
	sh.expect("approve --yes deploy/api", 1, "before it has passed upstream")

	setSoak(w, canary, "1s")
	api.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingApproval")
	canary.Push("1.2.0", "broken", harness.Crash)
	canary.AwaitUpdate(2, v1alpha1.PhaseFailed, "ContainerCrashing")
	sh.expect("wait --stable --image "+canary.Image+":1.2.0", 1)
	sh.expect("approve --yes deploy/api", 0, digest)
	api.AwaitSoak(1, "Soaking")
	expectEqual(t, "the API's image", api.SpecImage(), api.Image+":1.1.0@"+digest)
	expectEqual(t, "the CronJob's image", report.SpecImage(), report.Image+":1.0.0")

	setSoak(w, api, "1s")
	report.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "the CronJob's image", report.SpecImage(), report.Image+":1.1.0@"+reportDigest)

	sh.expect("rollback deploy/api", 0)
	w.Eventually("the follower is warned", func() bool {
		warnings := report.NoticesOf("Warning")
		return len(warnings) > 0 && strings.Contains(warnings[len(warnings)-1].Message, "skeg rollback -n "+w.Namespace+" cronjob/report")
	})
}

func TestAFollowerOfAMovingTagGetsTheDigestThatPassed(t *testing.T) {
	w := cluster.World(t)
	staging := w.Deploy(harness.Workload{Name: "staging", Settings: polledDigest("skeg.dev/soak=1s")})
	production := w.Deploy(harness.Workload{
		Name: "production", Shares: staging, Settings: polledDigest("skeg.dev/after=deployment/staging", "skeg.dev/paused=true"),
	})
	w.Start()
	passed := staging.Push("latest", "passed", harness.Good)
	staging.AwaitSoak(1, "StayedUp")
	setSoak(w, staging, "1h")
	staging.Push("latest", "soaking", harness.Good)
	staging.AwaitSoak(2, "Soaking")

	w.Kubectl("annotate", production.Ref(), "skeg.dev/paused-")

	production.ExpectSuccess("passed")
	expectEqual(t, "image", production.SpecImage(), production.Image+":latest@"+passed)
}

// awaitHold waits until the app's first update is held for its upstream, with this in its message.
func awaitHold(w *harness.World, app *harness.App, message string) {
	w.Eventually("the record says "+message, func() bool {
		return strings.Contains(app.AwaitUpdate(1, v1alpha1.PhasePending, "AwaitingUpstream").Status.Message, message)
	})
}

func TestAFollowerSaysWhatIsMissingAndTakesWhatAPersonDeployed(t *testing.T) {
	w := cluster.World(t)
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/after=deployment/manual")})
	digest := app.Push("1.1.0", "new", harness.Good)
	w.Start()
	after := func(value string) { w.Kubectl("annotate", "--overwrite", app.Ref(), "skeg.dev/after="+value) }

	awaitHold(w, app, "does not exist")
	w.Eventually("there is a Warning Event", func() bool { return len(app.Events(corev1.EventTypeWarning)) > 0 })
	after("elsewhere/deployment/manual")
	awaitHold(w, app, "is out of scope")
	after("staging:deployment/manual")
	awaitHold(w, app, "--upstream staging=KUBECONFIG")
	after("deployment/web")
	awaitHold(w, app, "is part of a cycle")
	after("deployment/manual")
	manual := w.Deploy(harness.Workload{Name: "manual", Idle: true, Tag: "1.1.0", Shares: app})
	awaitHold(w, app, "has no pods")
	w.Kubectl("scale", manual.Ref(), "--replicas=1")
	awaitHold(w, app, "1.1.0 is soaking")

	setSoak(w, manual, "5s")

	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0@"+digest)
}

// readerKubeconfig follows the manual's steps for an account that reads the staging cluster, and returns its kubeconfig.
func readerKubeconfig(t *testing.T, w *harness.World) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(w.Root, "docs", "promotion.md"))
	w.Must(err)
	_, rest, _ := strings.Cut(string(page), "```yaml\n")
	manifest, rest, _ := strings.Cut(rest, "```")
	w.Apply(strings.ReplaceAll(manifest, "namespace: staging", "namespace: "+w.Namespace))
	_, script, _ := strings.Cut(rest, "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	file := filepath.Join(t.TempDir(), "staging.yaml")
	if r := w.Run("sh", "-ec", strings.NewReplacer("staging.yaml", file, "-n staging", "-n "+w.Namespace).Replace(script)); r.Code != 0 {
		t.Fatalf("the manual's commands failed: %s", r.Output())
	}
	return file
}

func TestAnImageIsPromotedFromAnotherCluster(t *testing.T) {
	w := cluster.World(t)
	staging := w.Deploy(harness.Workload{Tag: "1.0.0", Settings: polledTags()})
	w.Start()
	production := w.SecondCluster()
	production.Kubectl("create", "cronjob", "report", "--schedule=@yearly", "--image="+staging.Image+":1.0.0")
	production.Kubectl("annotate", "cronjob/report", followMinor, pollOften, "skeg.dev/after=staging:deployment/web")
	w.Start("--kubeconfig="+production.Kubeconfig, "--upstream=staging="+readerKubeconfig(t, w))
	await := func(resource, path, text string) {
		t.Helper()
		w.Eventually("production shows "+text, func() bool {
			return strings.Contains(production.Kubectl("get", resource, "-o=jsonpath={.items[*]"+path+"}"), text)
		})
	}

	digest := staging.Push("1.1.0", "new", harness.Good)
	await("imageupdates", ".status.message", "in staging:deployment/web, 1.1.0 is soaking")
	setSoak(w, staging, "1s")
	await("cronjobs", "..image", staging.Image+":1.1.0@"+digest)
}

func TestAFollowerWaitsWhileItsUpstreamsClusterIsDown(t *testing.T) {
	w := cluster.World(t)
	staging := w.SecondCluster()
	app := w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: polledTags("skeg.dev/after=staging:deployment/web")})
	app.Push("1.1.0", "new", harness.Good)
	staging.Stop()
	w.Start("--upstream=staging=" + staging.Kubeconfig)
	awaitHold(w, app, "its cluster is unreachable")

	staging.Start()
	awaitHold(w, app, "does not exist")
	staging.Kubectl("create", "deployment", "web", "--replicas=0", "--image="+app.Image+":1.1.0")
	awaitHold(w, app, "has no pods")

	staging.Stop()
	awaitHold(w, app, "its cluster is unreachable")
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")
}
