package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skeg.dev/skeg/e2e/harness"
)

// apiProxy is a proxy between one command and the API server. It counts the command's requests for pods, and can make
// all requests fail.
type apiProxy struct {
	// flag is the argument that makes a command use the proxy.
	flag     string
	w        *harness.World
	requests atomic.Int32
	failing  atomic.Bool
}

func newAPIProxy(t *testing.T, w *harness.World) *apiProxy {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", w.Kubeconfig)
	w.Must(err)
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	address, err := url.Parse(config.Host)
	w.Must(err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	proxy.Transport, err = rest.TransportFor(config)
	w.Must(err)
	api := &apiProxy{w: w}
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if api.failing.Load() {
			reply.WriteHeader(http.StatusInternalServerError)
		} else {
			proxy.ServeHTTP(reply, request)
		}
		if strings.Contains(request.URL.Path, "/pods") || api.failing.Load() {
			api.requests.Add(1)
		}
	}))
	t.Cleanup(server.Close)
	api.flag = " --kubeconfig " + w.EditKubeconfig(func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		*c = clientcmdapi.Cluster{Server: server.URL}
	})
	return api
}

// awaitRequests waits until the command has read the pods, or been refused, this many more times.
func (api *apiProxy) awaitRequests(n int32) {
	goal := api.requests.Load() + n
	api.w.Eventually("the command has looked", func() bool { return api.requests.Load() >= goal })
}

func TestStatusFailsAtOnceForAnEvictedBarePodButNotForAnAPIError(t *testing.T) {
	w := cluster.World(t)
	sh, api := shell{t, w}, newAPIProxy(t, w)
	// The command can tell an eviction from a deletion only while the pod exists.
	barrier := w.Barrier()
	app := w.Create(harness.Workload{Kind: "Pod", Pod: barrier.TerminateOnceOpen}, harness.Unready)
	w.Eventually("the pod runs", func() bool { return anyPodRuns(app, app.Old) })
	sh.expect("status pod/web --timeout 1s", 2, "Timed out")
	status := sh.start("status pod/web" + api.flag)
	api.awaitRequests(1)
	api.failing.Store(true)
	api.awaitRequests(4)
	api.failing.Store(false)
	api.awaitRequests(1)

	w.Must(w.Kube.CoreV1().Pods(w.Namespace).EvictV1(t.Context(), &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: "web"}}))

	status(1, "still waiting", "Failed", "evicted")
	barrier.Open()
	sh.expect("status pod/none", 5, "no Pod")
}

func TestStatusFollowsAJobToItsEnd(t *testing.T) {
	w := cluster.World(t)
	sh := shell{t, w}
	w.Create(harness.Workload{Name: "good", Kind: "Job"}, harness.Finish)
	w.Create(harness.Workload{Name: "bad", Kind: "Job", Spec: "backoffLimit: 0"}, harness.Crash)

	sh.expect("status good", 0, "completed")
	sh.expect("status job/bad", 1, "BackoffLimitExceeded", "exit code 1", harness.LastWords)
	sh.expect("status job/bad -o json", 1, `"result": "Failed"`, `"reason": "JobFailed"`)
}

func TestStatusWaitsOutAPullThatHeals(t *testing.T) {
	w := cluster.World(t)
	sh, api := shell{t, w}, newAPIProxy(t, w)
	app := w.Deploy(harness.Workload{Tag: "1.0.0"})
	sh.expect("status deploy/web", 0, "1 of 1 pods ready")
	w.Kubectl("set", "image", "deploy/web", "app="+app.Image+":1.1.0")
	status := sh.start("status deploy/web" + api.flag)
	sh.expect("status deploy/web --fail-fast", 1, "not found")
	api.awaitRequests(2)

	app.Push("1.1.0", "new", harness.Good)

	status(0, "not found", "Live")
	if !app.Serves("new") {
		t.Errorf("status returned while the pods served %q", app.Serving())
	}
}

func TestStatusIsNoSuccessWhenTheRolloutIsUndoneOrPaused(t *testing.T) {
	w := cluster.World(t)
	sh, api := shell{t, w}, newAPIProxy(t, w)
	app := w.Deploy(harness.Workload{Tag: "1.0.0"})
	app.Push("1.1.0", "new", harness.Unready)
	w.Kubectl("set", "image", "deploy/web", "app="+app.Image+":1.1.0")
	status := sh.start("status deploy/web --through-gates" + api.flag)
	api.awaitRequests(1)

	w.Kubectl("rollout", "pause", "deploy/web")
	sh.expect("status deploy/web", 3, "paused")
	w.Kubectl("set", "image", "deploy/web", "app="+app.Image+":1.0.0")

	status(4, "Superseded")
}
