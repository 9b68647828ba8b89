package e2e

import (
	"fmt"
	"strings"
	"testing"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/e2e/harness"
	"skeg.dev/skeg/internal/git/gittest"
)

// shopTemplate has two workloads that share a value, and one with a value of its own.
const shopTemplate = `
{{- range $name, $image := dict "web" .Values.image "worker" .Values.image "report" .Values.report.image }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  annotations: {{ get $.Values.settings $name | default dict | toJson }}
spec:
  replicas: 0
  selector: {matchLabels: {app: {{ $name }}}}
  template:
    metadata: {labels: {app: {{ $name }}}}
    spec:
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: app
          image: "{{ $image.repository }}:{{ $image.tag | default $.Chart.AppVersion }}"
          args: [serve, ""]
          env: [{name: B, value: "1"}, {name: A, value: $(B)}]
          ports: [{containerPort: 8080}]
          resources: {}
{{- end }}
`

const helmSettings = "{skeg.dev/policy: minor, skeg.dev/poll-schedule: '@every 1s', skeg.dev/write-back: helm%s}"

// helmRelease is a release of a chart with a subchart and a hook.
type helmRelease struct {
	*harness.App
	t     *testing.T
	w     *harness.World
	chart string
}

func installShop(t *testing.T, w *harness.World, values string, flags ...string) helmRelease {
	t.Helper()
	// The harness makes the repository, and Helm the workload.
	app := w.Create(harness.Workload{Idle: true, Tag: "1.0.0"}, harness.Good)
	w.Kubectl("delete", "deployment", "web")
	r := helmRelease{app, t, w, w.WriteFiles(gittest.Files{
		"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: 1.0.0}", "templates/shop.yaml": shopTemplate,
		"values.yaml":                 fmt.Sprintf("image: {repository: %[1]s, tag: ''}\nreport: {image: {repository: %[1]s, tag: 1.0.0}}\nsettings: {}", app.Image),
		"charts/db/Chart.yaml":        "{apiVersion: v2, name: db, version: 1.0.0}",
		"charts/db/templates/db.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: db}}",
		"templates/hook.yaml":         "{apiVersion: v1, kind: ConfigMap, metadata: {name: hook, annotations: {helm.sh/hook: pre-upgrade}}}",
		"mine.yaml":                   "password: example-password\nbig: 9007199254740991\n" + values,
	})}
	r.helm(append([]string{"install", "shop", r.chart, "--values", r.chart + "/mine.yaml"}, flags...)...)
	return r
}

func (r helmRelease) helm(args ...string) string {
	r.t.Helper()
	result := r.w.Run("helm", append(args, "--namespace", r.w.Namespace)...)
	expectHelmSuccess(r.t, result)
	return result.Stdout
}

// tags returns those of report, web and worker.
func (r helmRelease) tags() string {
	return strings.ReplaceAll(r.w.Kubectl("get", "deployments", "-o", "jsonpath={..image}"), r.Image+":", "")
}

func (r helmRelease) expectTags(want string) {
	r.t.Helper()
	if got := r.tags(); got != want {
		r.t.Fatalf("report, web and worker have %s, want %s", got, want)
	}
}

func TestHelmTellsTheTruthAfterAnUpdateAndKeepsWorking(t *testing.T) {
	for _, apply := range []string{"--server-side=true", "--server-side=false"} {
		t.Run(apply, func(t *testing.T) {
			w := cluster.World(t)
			r := installShop(t, w, "settings: {web: "+fmt.Sprintf(helmSettings, "")+"}", apply)
			w.Kubectl("set", "resources", "deployment/web", "--requests=cpu=1m")
			w.Kubectl("set", "env", "deployment/web", "C=mine")
			spec := func() string { return w.Kubectl("get", "deployment/web", "-o", "jsonpath={.spec}") }
			specBefore, valuesBefore := spec(), r.helm("get", "values", "shop")
			w.Start("--helm")

			r.Push("1.1.0", "new", harness.Good)
			r.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
			r.expectTags("1.0.0 1.1.0 1.1.0")
			if want := strings.Replace(specBefore, ":1.0.0", ":1.1.0", 1); spec() != want {
				t.Errorf("more than the image has changed:\n%s\n%s", spec(), want)
			}
			if got := strings.Replace(r.helm("get", "values", "shop"), "image:\n  tag: 1.1.0\n", "", 1); got != valuesBefore {
				t.Errorf("more than the tag has changed:\n%s", got)
			}
			expectMention(t, r.helm("history", "shop"), "superseded", "deployed", "Skeg: update deployment/web to 1.1.0")
			if maps := w.Kubectl("get", "configmaps", "-o", "name"); !strings.Contains(maps, "/db") || strings.Contains(maps, "/hook") {
				t.Errorf("the ConfigMaps are %s", maps)
			}

			manifest := r.helm("get", "manifest", "shop")
			r.helm("upgrade", "shop", r.chart, "--reuse-values")
			if r.expectTags("1.0.0 1.1.0 1.1.0"); r.helm("get", "manifest", "shop") != manifest {
				t.Errorf("Skeg's manifest is not what Helm renders:\n%s", manifest)
			}
			r.helm("rollback", "shop", "1")
			r.AwaitNotice("Reverted")
			w.Consistently("the rollback stands", harness.QuietPeriod, func() bool { return r.tags() == "1.0.0 1.0.0 1.0.0" })
			r.helm("upgrade", "shop", r.chart, "--reuse-values", "--set=image.tag=2.0.0")
			r.expectTags("1.0.0 2.0.0 2.0.0")
		})
	}
}

func TestHelmWriteBackWaitsForAnOperationAndForAWorkloadThatSharesTheValue(t *testing.T) {
	w := cluster.World(t)
	r := installShop(t, w, fmt.Sprintf("settings: {web: %s, worker: %s}", fmt.Sprintf(helmSettings, ""), fmt.Sprintf(helmSettings, ", skeg.dev/notify-only: 'true'")))
	const secret = "secret/sh.helm.release.v1.shop.v1"
	w.Kubectl("label", "--overwrite", secret, "status=pending-upgrade")
	w.Start("--helm")
	awaitWait := func(cause string) {
		w.Eventually("the update waits, since "+cause, func() bool {
			return strings.Contains(r.AwaitUpdate(1, v1alpha1.PhaseRolling, "WriteBackWaiting").Status.Message, cause)
		})
		r.expectTags("1.0.0 1.0.0 1.0.0")
	}

	r.Push("1.1.0", "new", harness.Good)
	awaitWait("is pending-upgrade")
	w.Kubectl("label", "--overwrite", secret, "status=deployed")
	awaitWait("worker shares the value image.tag, and is held")

	w.Kubectl("annotate", "deployment/worker", "skeg.dev/notify-only-")
	r.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	r.expectTags("1.0.0 1.1.0 1.1.0")
	if history := r.helm("history", "shop"); strings.Count(history, "Skeg:") != 1 {
		t.Errorf("want one revision for both:\n%s", history)
	}
}

func TestHelmWriteBackTakesOverFromAPatchAndKeepsItsHistoryShort(t *testing.T) {
	w := cluster.World(t)
	r := installShop(t, w, "")
	annotate(w, r.App, "policy=minor", "poll-schedule=@every 1s")
	w.Start("--helm")
	r.Push("1.1.0", "new", harness.Good)
	r.AwaitUpdate(1, v1alpha1.PhaseApplied, "")

	annotate(w, r.App, "write-back=helm")
	for n := int64(2); n <= 13; n++ {
		r.Push(fmt.Sprintf("1.%d.0", n), "new", harness.Good)
		r.AwaitUpdate(n, v1alpha1.PhaseApplied, "")
	}

	if history := r.helm("history", "shop"); strings.Count(history, "Skeg:") != 10 || !strings.Contains(history, "Install complete") {
		t.Errorf("want Skeg's last ten revisions and all of Helm's:\n%s", history)
	}
	r.helm("upgrade", "shop", r.chart, "--reuse-values", "--set=image.tag=2.0.0")
	r.expectTags("1.0.0 2.0.0 2.0.0")
}

func TestKeelsBlockInTheValuesWorksWithTheChartsRights(t *testing.T) {
	w := cluster.World(t)
	r := installShop(t, w, "keel: {policy: minor, trigger: poll, pollSchedule: '@every 1s', approvals: 0, images: [{repository: image.repository, tag: image.tag}]}")
	w.Release().Install(fmt.Sprintf("{watchNamespaces: [%[1]s], helm: {namespaces: [%[1]s]}}", w.Namespace))

	r.Push("1.1.0", "new", harness.Good)
	r.AwaitUpdate(1, v1alpha1.PhaseApplied, "")
	r.expectTags("1.0.0 1.1.0 1.1.0")
	expectMention(t, w.Run(w.Skeg(), "explain", "-n", w.Namespace, r.Ref(), "--insecure-registry").Output(),
		"the Helm values' setting keel.sh/policy", "helm to release "+w.Namespace+"/shop", "/worker")

	if annotations := w.Kubectl("get", "deployment/report", "-o", "jsonpath={.metadata.annotations}"); strings.Contains(annotations, "skeg.dev/") {
		t.Errorf("a workload with a value of its own has got the settings: %s", annotations)
	}

	r.helm("upgrade", "shop", r.chart, "--reuse-values", "--set=keel.policy=")
	w.Eventually("the settings are gone", func() bool {
		return !strings.Contains(w.Kubectl("get", "deployments", "-o", "jsonpath={..metadata.annotations}"), "skeg.dev/")
	})
}
