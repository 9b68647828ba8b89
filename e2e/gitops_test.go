package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
)

// tinyChart has the recipe of docs/helm.md behind the value keepLive.
const tinyChart = `
{{- $image := printf "%s:%s" .Values.repository .Values.tag }}
{{- if .Values.keepLive }}
{{- with lookup "apps/v1" "Deployment" .Release.Namespace "web" }}
{{- $image = (index .spec.template.spec.containers 0).image }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations: {skeg.dev/policy: minor, skeg.dev/poll-schedule: "@every 1s", skeg.dev/on-revert: "{{ .Values.onRevert }}"}
spec:
  replicas: 0
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: {{ $image | quote }} }]}}
`

// updatedRelease installs a chart on 1.0.0 with the real helm, and lets Skeg move it to 1.1.0.
func updatedRelease(
	t *testing.T, w *harness.World, onRevert string,
) (app *harness.App, upgrade func(flags ...string) harness.Result) {
	t.Helper()
	dir := t.TempDir()
	w.Must(os.Mkdir(filepath.Join(dir, "templates"), 0o700))
	w.Must(os.WriteFile(filepath.Join(dir, "Chart.yaml"), []byte("{apiVersion: v2, name: web, version: 1.0.0}"), 0o600))
	w.Must(os.WriteFile(filepath.Join(dir, "templates", "web.yaml"), []byte(tinyChart), 0o600))
	// The harness makes the repository, and Helm the workload.
	app = w.Create(harness.Workload{Idle: true, Tag: "1.0.0"}, harness.Good)
	w.Kubectl("delete", "deployment", "web")
	values := "--set=tag=1.0.0,repository=" + app.Image + ",onRevert=" + onRevert
	upgrade = func(flags ...string) harness.Result {
		return w.Run("helm", append([]string{"upgrade", "--install", "web", dir, "--namespace", w.Namespace, values}, flags...)...)
	}
	expectHelmSuccess(t, upgrade())
	w.Start()
	app.Push("1.1.0", "new", harness.Good)
	app.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	return app, upgrade
}

func expectHelmSuccess(t *testing.T, r harness.Result) {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("helm failed: %s", r.Output())
	}
}

func TestHelmConflictsWithSkegsImageUnlessItRendersTheSame(t *testing.T) {
	w := cluster.World(t)
	app, upgrade := updatedRelease(t, w, "hold")
	awaitWarningEvent(w, app, "Helm also manages this workload")

	if r := upgrade(); r.Code == 0 || !strings.Contains(r.Output(), `conflict with "skeg"`) {
		t.Errorf("an upgrade with the old tag gave %d: %s", r.Code, r.Output())
	}
	expectHelmSuccess(t, upgrade("--set=tag=1.1.0"))

	app.Push("1.2.0", "newer", harness.Good)
	app.AwaitUpdate(2, v1alpha1.PhaseApplied, "")
	expectHelmSuccess(t, upgrade("--set=keepLive=true"))
	expectUntouched(w, app, ":1.2.0", 2)
	expectEqual(t, "notices of a revert", len(app.NoticesOf("Reverted")), 0)
}

func TestHelmPutsTheOldImageBackByForceOrWithoutServerSideApply(t *testing.T) {
	for _, flag := range []string{"--force-conflicts", "--server-side=false"} {
		t.Run(flag, func(t *testing.T) {
			w := cluster.World(t)
			app, upgrade := updatedRelease(t, w, "hold")

			expectHelmSuccess(t, upgrade(flag))

			expectMention(t, app.AwaitNotice("Reverted").Message, `"helm"`, "Skeg leaves that in place")
			expectUntouched(w, app, ":1.0.0", 1)
		})
	}
}

func TestHelmsRevertIsUndoneUnderReapply(t *testing.T) {
	w := cluster.World(t)
	app, upgrade := updatedRelease(t, w, "reapply")

	expectHelmSuccess(t, upgrade("--force-conflicts"))

	expectEqual(t, "trigger", app.AwaitUpdate(2, v1alpha1.PhaseApplied, "").Spec.Trigger, v1alpha1.TriggerReapply)
	expectEqual(t, "image", app.SpecImage(), app.Image+":1.1.0")
}
