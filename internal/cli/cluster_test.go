package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/internal/kube"
)

// fakeCluster is an API server with one amd64 node and some Deployments that have no pods, and a registry.
// It does not store writes. The tests in e2e use a real cluster.
type fakeCluster struct {
	t           *testing.T
	kubeconfig  string
	repository  string
	crd         string
	deployments []appsv1.Deployment
}

func newFakeCluster(t *testing.T) *fakeCluster {
	t.Helper()
	c := &fakeCluster{t: t, kubeconfig: filepath.Join(t.TempDir(), "kubeconfig"), crd: kube.CRDManifest}
	api, registry := httptest.NewServer(c), httptest.NewServer(memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(api.Close)
	t.Cleanup(registry.Close)
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	c.repository = registry.Listener.Addr().String() + "/web"
	config := fmt.Sprintf("{current-context: test, contexts: [{name: test, context: {cluster: test}}], "+
		"clusters: [{name: test, cluster: {server: %q}}]}", api.URL)
	if err := os.WriteFile(c.kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	c.push("1.0.0", "amd64")
	return c
}

// push returns the digest of the new image.
func (c *fakeCluster) push(tag, architecture string) string {
	c.t.Helper()
	build, configErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture, Author: tag})
	ref, nameErr := name.NewTag(c.repository + ":" + tag)
	digest, digestErr := build.Digest()
	if err := errors.Join(configErr, nameErr, digestErr, remote.Write(ref, build, remote.WithContext(c.t.Context()))); err != nil {
		c.t.Fatal(err)
	}
	return digest.String()
}

// deploy adds a Deployment at 1.0.0, and returns its pod spec. Each annotation is KEY=VALUE.
func (c *fakeCluster) deploy(name string, annotations ...string) *corev1.PodSpec {
	d := appsv1.Deployment{
		TypeMeta:   metav1.TypeMeta{APIVersion: "apps/v1", Kind: "Deployment"},
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name, Annotations: map[string]string{}},
		Spec:       appsv1.DeploymentSpec{Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}},
	}
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		d.Annotations[key] = value
	}
	d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "app", Image: c.repository + ":1.0.0"}}
	c.deployments = append(c.deployments, d)
	return &c.deployments[len(c.deployments)-1].Spec.Template.Spec
}

func (c *fakeCluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	resource := path.Base(r.URL.Path)
	for _, d := range c.deployments {
		if d.Name == resource {
			_ = json.NewEncoder(w).Encode(d)
			return
		}
	}
	deployments, _ := json.Marshal(c.deployments)
	body, found := map[string]string{
		"deployments": `{apiVersion: apps/v1, kind: DeploymentList, items: ` + string(deployments) + `}`,
		"nodes": `{apiVersion: v1, kind: NodeList, items: [{
			metadata: {name: node, labels: {kubernetes.io/os: linux, kubernetes.io/arch: amd64}},
			status: {nodeInfo: {operatingSystem: linux, architecture: amd64}, conditions: [{type: Ready, status: "True"}]}}]}`,
		"statefulsets":          `{apiVersion: apps/v1, kind: StatefulSetList}`,
		"daemonsets":            `{apiVersion: apps/v1, kind: DaemonSetList}`,
		"replicasets":           `{apiVersion: apps/v1, kind: ReplicaSetList}`,
		"controllerrevisions":   `{apiVersion: apps/v1, kind: ControllerRevisionList}`,
		"cronjobs":              `{apiVersion: batch/v1, kind: CronJobList}`,
		"pods":                  `{apiVersion: v1, kind: PodList}`,
		"selfsubjectreviews":    `{apiVersion: authentication.k8s.io/v1, kind: SelfSubjectReview, status: {userInfo: {username: ops}}}`,
		"imageupdates.skeg.dev": c.crd,
	}[resource]
	if !found {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	text, err := yaml.YAMLToJSON([]byte(body))
	if err != nil {
		c.t.Error(err)
	}
	_, _ = w.Write(text)
}

// run runs a command whose words are separated by spaces, and checks its exit code.
func (c *fakeCluster) run(command string, wantCode int) (stdout, stderr string) {
	c.t.Helper()
	code, stdout, stderr := run(c.t, "", append(strings.Fields(command), "--kubeconfig", c.kubeconfig)...)
	if code != wantCode {
		c.t.Errorf("skeg %s: exit code %d, want %d:\n%s%s", command, code, wantCode, stdout, stderr)
	}
	return stdout, stderr
}

func expectMention(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("no mention of %q in:\n%s", phrase, text)
		}
	}
}
