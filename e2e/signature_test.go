package e2e

import (
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/cosign/cosigntest"
)

func awaitUnverified(w *harness.World, app *harness.App, n int64, why string) {
	w.Eventually("the update waits because "+why, func() bool {
		return strings.Contains(app.AwaitUpdate(n, v1alpha1.PhasePending, "AwaitingSignature").Status.Message, why)
	})
}

func TestGateAnImageWaitsForItsSignatureAndIsPinnedToIt(t *testing.T) {
	for name, c := range map[string]struct {
		format          cosigntest.Format
		create, setting string
	}{
		"sig tag and a Secret": {cosigntest.SimpleSigning, "create secret generic release --from-file=", "secret/release"},
		"bundle and a ConfigMap": {
			cosigntest.Bundle, "create configmap release --from-literal=note=ours --from-file=key.pem=",
			"configmap/release/key.pem",
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := cluster.World(t)
			ours, theirs := cosigntest.NewKey(t), cosigntest.NewKey(t)
			args := strings.Fields(c.create)
			args[len(args)-1] += ours.PublicFile
			w.Kubectl(args...)
			// The workload is not polled and gets only one webhook, so Skeg must check for the signature again by
			// itself.
			app := w.Create(gated(webhooksOnly, "skeg.dev/verify="+c.setting), harness.Good)
			skeg := w.Start()
			digest := app.Push("1.0.1", "new", harness.Good)
			skeg.Announce(app.Repository, "1.0.1", digest)
			awaitUnverified(w, app, 1, "the image has no signature")

			theirs.Sign(w.Registry+"/"+app.Path+"@"+digest, c.format)
			skeg.Restart()
			awaitUnverified(w, app, 1, "not by this key")
			expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.0")

			ours.Sign(w.Registry+"/"+app.Path+"@"+digest, c.format)
			app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
			expectEqual(t, "image", app.SpecImage(), app.Image+":1.0.1@"+digest)
		})
	}
}

func TestGateAMissingKeyFailsClosedAndSaysSo(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(gated("skeg.dev/verify=secret/release"), harness.Good)
	w.Start()

	app.Push("1.0.1", "new", harness.Good)

	awaitUnverified(w, app, 1, "there is no Secret release in namespace "+w.Namespace)
	expectMention(t, app.AwaitNotice("Waiting").Message, "there is no Secret release")
	expectUntouched(w, app, ":1.0.0", 1)
}
