package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/e2e/harness"
)

// releaseWorkload is the one workload that a cluster-wide release of this world manages.
func releaseWorkload(w *harness.World) harness.Workload {
	return harness.Workload{Name: w.Namespace, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}}
}

// callService announces a tag to a release, and returns the status of the answer.
func callService(ctx context.Context, url, token string, app *harness.App, tag string, headers ...string) int {
	if url += "/v1/webhooks/native"; token != "" {
		url += "?token=" + token
	}
	return harness.Request(ctx, http.MethodPost, url, fmt.Sprintf(`{"name": %q, "tag": %q}`, app.Image, tag), headers...).Status
}

func TestTheChartUpdatesOnAWebhookWithTheTokenAndUninstallsCleanly(t *testing.T) {
	w := cluster.World(t)
	app, release := w.Create(releaseWorkload(w), harness.Good), w.Release()
	release.Install("")
	url, token := release.URL("skeg"), release.Token()
	app.AwaitServing("old")
	app.Push("1.1.0", "new", harness.Good)

	expectEqual(t, "status without the token", callService(t.Context(), url, "", app, "1.1.0"), http.StatusUnauthorized)
	expectEqual(t, "records after the refusal", len(w.Records()), 0)
	expectEqual(t, "status with ?token=", callService(t.Context(), url, token, app, "1.1.0"), http.StatusOK)
	expectEqual(t, "status with Bearer",
		callService(t.Context(), url, "", app, "1.1.0", "Authorization: Bearer "+token), http.StatusOK)
	app.ExpectSuccess("new")
	log := release.Kubectl("logs", release.Leader())
	if strings.Contains(log, "may not") || strings.Contains(log, "forbidden") || strings.Contains(log, token) {
		t.Errorf("the log shows a missing permission, or the token:\n%s", log)
	}

	pods := app.Watch()
	result := release.Helm("uninstall", "skeg")
	expectEqual(t, "exit code of helm uninstall: "+result.Output(), result.Code, 0)
	w.Consistently("the app serves on", harness.QuietPeriod, func() bool { return app.Serves("new") })
	expectEqual(t, "pods created", pods.PodsCreated(), 0)
	expectEqual(t, "records kept", len(w.Records()), 1)
}

// heldRollout is an update by eviction that a disruption budget stops after its first pod.
type heldRollout struct {
	app        *harness.App
	pods       *harness.Watcher
	release    *harness.Release
	url, token string
}

func holdRollout(t *testing.T, w *harness.World) heldRollout {
	t.Helper()
	workload := releaseWorkload(w)
	workload.Tag, workload.Kind, workload.Replicas = "latest", "StatefulSet", 2
	workload.Settings = []string{followDigest, webhooksOnly, "skeg.dev/strategy=terminate"}
	h := heldRollout{app: w.Create(workload, harness.Good), release: w.Release()}
	w.Kubectl("create", "pdb", "hold", "--selector=apps.kubernetes.io/pod-index=0", "--min-available=1")
	h.release.Install("")
	h.app.AwaitServing("old")
	h.url, h.token, h.pods = h.release.URL("skeg"), h.release.Token(), h.app.Watch()
	h.app.Push("latest", "new", harness.Good)
	expectEqual(t, "status", callService(t.Context(), h.url, h.token, h.app, "latest"), http.StatusOK)
	w.Eventually("the first pod is replaced", func() bool { return h.pods.PodsCreated() == 1 })
	return h
}

func (h heldRollout) finish(t *testing.T, w *harness.World) {
	t.Helper()
	expectEqual(t, "pods created under the budget", h.pods.PodsCreated(), 1)
	w.Kubectl("delete", "pdb", "hold")
	h.app.ExpectSuccess("new")
	expectEqual(t, "pods created", h.pods.PodsCreated(), 2)
	expectEqual(t, "records", len(w.Records()), 1)
}

func TestTheChartUpgradesInTheMiddleOfARolloutAndRefusesNoWebhook(t *testing.T) {
	w := cluster.World(t)
	h := holdRollout(t, w)
	ctx, stop := context.WithCancel(t.Context())
	var calling sync.WaitGroup
	defer calling.Wait()
	defer stop()
	calling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			expectEqual(t, "status during the upgrade", callService(t.Context(), h.url, h.token, h.app, "latest"), http.StatusOK)
		}
	})

	h.release.Install("podLabels: {upgraded: 'true'}")
	w.Eventually("the old replicas are gone", func() bool {
		old, err := w.Kube.CoreV1().Pods(h.release.Home).List(t.Context(), metav1.ListOptions{LabelSelector: "!upgraded"})
		return err == nil && len(old.Items) == 0
	})
	stop()

	expectEqual(t, "the token is kept", h.release.Token() == h.token, true)
	h.finish(t, w)
}

func TestTheChartLosesNothingWhenItsLeaderIsKilledMidRollout(t *testing.T) {
	w := cluster.World(t)
	h := holdRollout(t, w)
	leader := h.release.Leader()

	// Nothing in a pod can send SIGKILL to its first process. SIGQUIT ends it as abruptly, with the Lease still held.
	// Only the user of Skeg's image may send it a signal.
	sameUser := "--custom=" + tempManifest(t, `{"securityContext": {"runAsUser": 65532}}`)
	h.release.Kubectl("debug", leader, "--profile=restricted", sameUser, "--target=skeg", "--image="+h.app.Image+":latest",
		"--", "sh", "-c", "kill -QUIT 1")
	h.release.Kubectl("wait", "pod/"+leader, "--for=jsonpath={.status.containerStatuses[0].lastState.terminated.exitCode}=2",
		"--timeout="+harness.DefaultTimeout.String())

	h.finish(t, w)
}

func TestTheChartInstallsWithRolesAloneForSomeoneWithNoClusterRights(t *testing.T) {
	w := cluster.World(t)
	app, release := w.Create(versioned(), harness.Good), w.Release()
	release.Flags = []string{"--kubeconfig", w.KubeconfigFor("installer")}
	bind := []string{
		"create", "rolebinding", "installer", "--clusterrole=cluster-admin", "--serviceaccount=" + w.Namespace + ":installer",
	}
	w.Kubectl(bind...)
	release.Kubectl(bind...)
	release.Kubectl("create", "secret", "generic", "mine", "--from-literal=token=chosen\n")

	values := fmt.Sprintf("{watchNamespaces: [%s], replicaCount: 1, existingSecret: mine, service: {name: keel}}", w.Namespace)
	release.Install(values)
	release.Install(values)
	app.AwaitServing("old")
	app.Push("1.1.0", "new", harness.Good)

	expectEqual(t, "status", callService(t.Context(), release.URL("keel"), "chosen", app, "1.1.0"), http.StatusOK)
	app.ExpectSuccess("new")
}

func TestTheChartKeepsItsGeneratedTokenOnceExistingSecretNamesIt(t *testing.T) {
	w := cluster.World(t)
	release := w.Release()
	values := fmt.Sprintf("watchNamespaces: [%s]\nreplicaCount: 0\n", w.Namespace)
	release.Install(values)
	token := release.Token()

	release.Install(values + "existingSecret: skeg-webhook")
	expectEqual(t, "the token is kept by the upgrade", release.Token() == token, true)

	expectEqual(t, "exit code of helm uninstall", release.Helm("uninstall", "skeg").Code, 0)
	release.Install(values + "existingSecret: skeg-webhook")
	expectEqual(t, "the token is kept by a new install", release.Token() == token, true)
}

func TestTheChartDoesNotStartOnAnEmptyToken(t *testing.T) {
	w := cluster.World(t)
	release := w.Release()
	release.Kubectl("create", "secret", "generic", "empty", "--from-literal=token=")

	result := release.Try(fmt.Sprintf("{watchNamespaces: [%s], replicaCount: 1, existingSecret: empty}", w.Namespace))

	expectEqual(t, "exit code: "+result.Output(), result.Code, 0)
	w.Eventually("the pod's status says why it ended", func() bool {
		return strings.Contains(release.Kubectl("get", "pods", "-o", "jsonpath={..terminated.message}"), "token is blank")
	})
}

const overlay = `
namespace: %[1]s
resources: [base]
images: [{name: skeg.invalid/skeg, newName: %[2]q, newTag: %[3]q}]
replicas: [{name: skeg, count: 1}]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --namespace=%[4]s}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --insecure-registry}
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: WEBHOOK_ENDPOINT, value: %[5]q}}
  - target: {kind: ValidatingAdmissionPolicyBinding}
    patch: |
      - {op: add, path: /spec/matchResources, value: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[4]s}}}}
`

func TestKustomizeInstallsSkegWithWebhooksShutUntilThereIsAToken(t *testing.T) {
	w := cluster.World(t)
	app := w.Create(harness.Workload{Tag: "1.0.0", Settings: []string{followMinor, pollOften}}, harness.Good)
	release, folder := w.Release(), t.TempDir()
	release.Suffix = "skeg"
	repository, tag := w.SkegImage()
	w.Must(os.CopyFS(filepath.Join(folder, "base"), os.DirFS(filepath.Join(w.Root, "deployment"))))
	w.Must(os.WriteFile(filepath.Join(folder, "kustomization.yaml"),
		fmt.Appendf(nil, overlay, release.Home, repository, tag, w.Namespace, release.Sink), 0o600))

	release.Kubectl("apply", "-k", folder)
	release.AwaitReady()

	url := release.URL("skeg")
	for _, guess := range []string{"", "$(WEBHOOK_SECRET_token)", "mine"} {
		expectEqual(t, "status for token "+guess, callService(t.Context(), url, guess, app, "1.1.0"), http.StatusUnauthorized)
	}
	app.AwaitServing("old")
	app.Push("1.1.0", "new", harness.Good)
	app.ExpectSuccess("new")

	release.Kubectl("create", "secret", "generic", "skeg-webhook", "--from-literal=token=mine\n")
	release.Kubectl("rollout", "restart", "deployment/skeg")
	w.Eventually("the token is accepted", func() bool {
		return callService(t.Context(), url, "mine", app, "1.1.0") == http.StatusOK
	})

	removeAsDocumented(t, w, release, folder)
	expectEqual(t, "the app serves on", app.Serves("new"), true)
}

// keepCRDPatch is appended to an overlay's patches to leave out the CRD, which must not be deleted because other tests
// use it.
const keepCRDPatch = `
  - patch: "{$patch: delete, apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: imageupdates.skeg.dev}}"
`

// removeAsDocumented runs the manual's own command on the overlay in folder.
func removeAsDocumented(t *testing.T, w *harness.World, release *harness.Release, folder string) {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(w.Root, "docs", "install.md"))
	w.Must(err)
	_, rest, found := strings.Cut(string(manual), "\nkubectl delete -k deployment")
	expectEqual(t, "install.md has the command", found, true)
	flags, _, _ := strings.Cut(rest, "\n")
	file := filepath.Join(folder, "kustomization.yaml")
	text, err := os.ReadFile(file)
	w.Must(err)
	w.Must(os.WriteFile(file, append(text, keepCRDPatch...), 0o600))

	release.Kubectl(append([]string{"delete", "-k", folder, "--wait=false"}, strings.Fields(flags)...)...)

	left := release.Kubectl("get", "-k", folder, "--ignore-not-found", "-o", "name")
	expectEqual(t, "left beside the namespace", strings.TrimSpace(strings.TrimPrefix(left, "namespace/"+release.Home)), "")
}

func TestGoInstallGivesABinaryThatWorksFromAnyFolder(t *testing.T) {
	w := cluster.World(t)
	app, folder := w.Create(harness.Workload{Settings: []string{followDigest, pollOften}}, harness.Good), t.TempDir()
	install := exec.CommandContext(t.Context(), "go", "install", "./cmd/skeg")
	install.Dir, install.Env = w.Root, append(os.Environ(), "GOBIN="+folder)
	if output, err := install.CombinedOutput(); err != nil {
		t.Fatalf("go install: %s", output)
	}
	// The harness runs ROOT/bin/skeg from the test's folder, so put a script there that runs the installed binary from
	// another folder.
	elsewhere := *w.Cluster
	elsewhere.Root, w.Cluster = folder, &elsewhere
	w.Must(os.Mkdir(filepath.Dir(w.Skeg()), 0o700))
	script := fmt.Appendf(nil, "#!/bin/sh\ncd / && exec %q/skeg \"$@\"\n", folder)
	w.Must(os.WriteFile(w.Skeg(), script, 0o700)) //nolint:gosec // It is a program.

	app.AwaitServing("old")
	w.Start()
	app.Push("latest", "new", harness.Good)
	app.ExpectSuccess("new")
}
