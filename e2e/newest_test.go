package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

const followHashes = "skeg.dev/policy=newest:sha-*"

func awaitImage(w *harness.World, app *harness.App, suffix string) {
	w.Eventually("the image ends in "+suffix, func() bool { return app.SpecImage() == app.Image+suffix })
}

func TestNewestFollowsPushesByWebhookAndAcrossARestart(t *testing.T) {
	w := cluster.World(t)
	sh, reproducible := shell{t, w}, time.Unix(0, 0)
	app := w.Deploy(harness.Workload{Tag: "sha-8888888", Settings: []string{followHashes, webhooksOnly}})
	app.PushBuiltAt("sha-fffffff", reproducible)
	skeg := w.Start()
	app.AwaitUpdate(1, v1alpha1.PhaseRecorded, "TagsSeen")

	waiting := sh.start(fmt.Sprintf("wait --image %s:sha-2222222 --timeout 90s", app.Image))
	app.Push("sha-2222222", "new", harness.Good)
	skeg.Announce(app.Repository, "sha-2222222", "")
	app.ExpectSuccess("new")
	waiting(0, "Live")

	skeg.Kill()
	app.PushBuiltAt("sha-1111111", reproducible)
	skeg.Restart()
	app.AwaitUpdate(3, v1alpha1.PhaseSucceeded, "")

	skeg.Announce(app.Repository, "sha-2222222", "")
	skeg.Announce(app.Repository, "sha-fffffff", "")
	expectUntouched(w, app, ":sha-1111111", 3)
	sh.expect(fmt.Sprintf("wait --image %s:sha-2222222", app.Image), 4, "moved on to sha-1111111")
	expectEqual(t, "history shows the baseline", strings.Contains(sh.expect("history deploy/web", 0).Stdout, "baseline"), false)
}

func TestNewestWaitsAtATieUntilOneTagIsBlocked(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	app := w.Create(harness.Workload{Idle: true, Tag: "sha-0000000", Settings: []string{followHashes, pollOften}}, harness.Good)
	skeg := w.Start()
	app.AwaitUpdate(1, v1alpha1.PhaseRecorded, "TagsSeen")
	skeg.Kill()
	app.PushBuiltAt("sha-aaaaaaa", time.Unix(0, 0))
	app.PushBuiltAt("sha-bbbbbbb", time.Unix(0, 0))
	skeg.Restart()

	awaitWarningEvent(w, app, "appeared together")
	sh.expect("get -o json", 0, "appeared together", "UnclearTag")
	expectUntouched(w, app, ":sha-0000000", 1)

	sh.expect("block --image "+app.Image+":sha-bbbbbbb", 0)
	awaitImage(w, app, ":sha-aaaaaaa")
}

func TestForceKeepsToAllowedTagsAndNeverGoesBackForARepeatedWebhook(t *testing.T) {
	w := cluster.World(t)
	settings := []string{"skeg.dev/policy=force", "skeg.dev/allow-tags=sha-*", webhooksOnly}
	app := w.Create(harness.Workload{Idle: true, Tag: "sha-0000000", Settings: settings}, harness.Good)
	const token = "a-token-for-this-test"
	skeg := w.Start("--webhook-token=" + token)
	announce := func(tag, digest string) {
		skeg.Webhook("native", fmt.Sprintf(`{"name": %q, "tag": %q, "digest": %q}`, app.Image, tag, digest), "Authorization: Bearer "+token)
	}
	for i, tag := range []string{"sha-aaaaaaa", "sha-bbbbbbb"} {
		announce(tag, app.Push(tag, tag, harness.Good))
		app.AwaitUpdate(int64(i+1), v1alpha1.PhaseApplied, "")
	}

	announce("pr-123", app.Push("pr-123", "unreviewed", harness.Good))
	announce("sha-aaaaaaa", "")
	announce("sha-0000000", "")
	expectUntouched(w, app, ":sha-bbbbbbb", 2)

	announce("sha-aaaaaaa", app.Push("sha-aaaaaaa", "rebuilt", harness.Good))
	awaitImage(w, app, ":sha-aaaaaaa")
}
