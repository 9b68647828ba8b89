package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/internal/kube"
)

// skegImage is the image that `make image` pushed for this run of the tests.
var skegImage struct { //nolint:gochecknoglobals // Linking takes seconds, so all releases share one.
	once sync.Once
	tag  string
	err  error
}

// SkegImage returns the repository and tag of Skeg's own image.
func (w *World) SkegImage() (repository, tag string) {
	w.t.Helper()
	repository = w.skegRepository()
	skegImage.once.Do(func() {
		skegImage.tag = "e2e-" + rand.Text()[:8]
		build := exec.CommandContext(w.t.Context(), "make", "-C", w.Root, "image",
			"IMAGE="+repository+":"+skegImage.tag, "PLATFORMS=")
		if output, err := build.CombinedOutput(); err != nil {
			skegImage.err = fmt.Errorf("make image: %w: %s", err, output)
		}
	})
	w.Must(skegImage.err)
	return repository, skegImage.tag
}

func (w *World) skegRepository() string { return w.Registry + "/skeg" }

// Release is Skeg in pods, named skeg, in a namespace of its own that enforces the restricted level.
type Release struct {
	// Home is the namespace that the release is installed in.
	Home string
	// Suffix is the last part of the names of the release's cluster-wide objects. It is the namespace that they were
	// rendered for.
	Suffix string
	// Chart is the folder that Helm installs.
	Chart string
	// Flags are added to each helm command, such as another --kubeconfig.
	Flags []string
	// Sink is the address at which pods reach the world's sink.
	Sink string

	w *World
}

// Release creates the release's namespace, but does not install the chart yet. It installs the CRD first, because
// releases of parallel tests that all found it missing would race to own it.
func (w *World) Release() *Release {
	w.t.Helper()
	w.Must(kube.EnsureCRD(w.t.Context(), w.Kube.CoreV1().RESTClient()))
	r := &Release{
		Home: w.Namespace + "-skeg", Chart: filepath.Join(w.Root, "chart", "skeg"), Sink: w.serveForPods(w.Sink.receive), w: w,
	}
	r.Suffix = r.Home
	home := metav1.ObjectMeta{Name: r.Home, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "restricted"}}
	_, err := w.Kube.CoreV1().Namespaces().Create(w.t.Context(), &corev1.Namespace{ObjectMeta: home}, metav1.CreateOptions{})
	w.Must(err)
	w.t.Cleanup(r.remove)
	return r
}

// remove deletes the release's objects by name instead of running helm uninstall, so that it also cleans up after an
// install with kubectl, or one that failed halfway.
func (r *Release) remove() {
	kubectl := func(args ...string) Result {
		return r.w.run(context.Background(), "kubectl", append([]string{"--namespace", r.Home}, args...)...)
	}
	if r.w.t.Failed() {
		r.w.t.Log(kubectl("get", "pods,events", "-o", "wide").Output())
		r.w.t.Log(kubectl("logs", "--selector=app.kubernetes.io/name=skeg", "--prefix", "--tail=40").Output())
	}
	deleteArgs := []string{"delete", "--ignore-not-found", "--wait=false", "namespace/" + r.Home}
	for _, object := range []string{
		"validatingadmissionpolicybinding/skeg", "validatingadmissionpolicy/skeg",
		"clusterrolebinding/skeg", "clusterrole/skeg", "clusterrole/skeg-viewer", "clusterrole/skeg-approver",
		"clusterrole/skeg-freezer", "validatingadmissionpolicybinding/skeg-freezer", "validatingadmissionpolicy/skeg-freezer",
	} {
		deleteArgs = append(deleteArgs, object+"."+r.Suffix)
	}
	if result := kubectl(deleteArgs...); result.Code != 0 {
		r.w.t.Errorf("remove the release: %s", result.Output())
	}
}

// Helm runs helm in the release's namespace.
func (r *Release) Helm(args ...string) Result {
	return r.w.Run("helm", slices.Concat([]string{"--namespace", r.Home}, r.Flags, args)...)
}

// Try installs or upgrades the release with these YAML values. Unless they
// name namespaces, it manages only the workload that is named after the world.
func (r *Release) Try(values string) Result {
	r.w.t.Helper()
	repository, tag := r.w.SkegImage()
	base := fmt.Sprintf(`
image: {repository: %q, tag: %q}
registries: {insecure: true}
extraEnv: [{name: WEBHOOK_ENDPOINT, value: %q}]
admissionPolicy: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}}
`, repository, tag, r.Sink, r.w.Namespace)
	if !strings.Contains(values, "watchNamespaces") {
		base += "labelSelector: app=" + r.w.Namespace
	}
	args := []string{"upgrade", "--install", "skeg", r.Chart}
	for _, text := range []string{base, values} {
		file := filepath.Join(r.w.t.TempDir(), "values.yaml")
		r.w.Must(os.WriteFile(file, []byte(text), 0o600))
		args = append(args, "--values", file)
	}
	return r.Helm(args...)
}

// Install is a Try that must succeed, and waits until the new pods are ready.
func (r *Release) Install(values string) {
	r.w.t.Helper()
	if result := r.Try(values); result.Code != 0 {
		r.w.t.Fatalf("helm upgrade --install: %s", result.Output())
	}
	r.AwaitReady()
}

// AwaitReady waits until the Deployment has rolled out.
func (r *Release) AwaitReady() {
	r.w.t.Helper()
	r.Kubectl("rollout", "status", "deployment/skeg", "--timeout="+DefaultTimeout.String())
}

// Kubectl runs kubectl in the release's namespace. It must succeed.
func (r *Release) Kubectl(args ...string) string {
	r.w.t.Helper()
	return r.w.Kubectl(append([]string{"--namespace", r.Home}, args...)...)
}

// Token returns the webhook token.
func (r *Release) Token() string {
	r.w.t.Helper()
	return r.Kubectl("get", "secret", "skeg-webhook", "-o", "go-template={{.data.token | base64decode}}")
}

// URL returns the address of port 9300 of a Service, once it answers.
func (r *Release) URL(service string) string {
	r.w.t.Helper()
	url := "http://" + net.JoinHostPort(r.Kubectl("get", "service", service, "-o", "jsonpath={.spec.clusterIP}"), "9300")
	r.w.Eventually("the Service answers", func() bool {
		return Request(r.w.t.Context(), http.MethodGet, url+"/readyz", "").Status == http.StatusOK
	})
	return url
}

// Leader returns the name of the pod that holds the Lease.
func (r *Release) Leader() string {
	r.w.t.Helper()
	var pod string
	r.w.Eventually("a replica leads", func() bool {
		holder := r.Kubectl("get", "lease", "skeg", "--ignore-not-found", "-o", "jsonpath={.spec.holderIdentity}")
		pod, _, _ = strings.Cut(holder, "_")
		return pod != ""
	})
	return pod
}
