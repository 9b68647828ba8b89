package bench

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"k8s.io/client-go/rest"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"skeg.dev/skeg/e2e/harness"
)

const mebibyte = 1 << 20

// countedKinds leaves out Leases, which the cluster's own components renew all the time.
var countedKinds = regexp.MustCompile(`[{,]resource="(deployments|statefulsets|daemonsets|cronjobs|replicasets|` +
	`controllerrevisions|pods|nodes|secrets|serviceaccounts|configmaps|events|imageupdates)"`)

// usage is what a daemon has used since its start. Memory is in MiB.
type usage struct {
	peak, resident, liveHeap float64
	cpuSeconds               float64
	goroutines               int
}

func (w bench) usage(skeg *harness.Daemon) usage {
	w.b.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", skeg.PID()))
	w.Must(err)
	metrics := skeg.Get("/metrics").Body
	// The garbage collector's next target is GOGC percent above the live heap, so the live heap can be derived from
	// it.
	growth := 1 + w.parseMetric(metrics, "go_gc_gogc_percent")/100
	return usage{
		peak:       w.parseMetric(string(status), "VmHWM:") / 1024,
		resident:   w.parseMetric(string(status), "VmRSS:") / 1024,
		liveHeap:   w.parseMetric(metrics, "go_memstats_next_gc_bytes") / growth / mebibyte,
		cpuSeconds: w.parseMetric(metrics, "process_cpu_seconds_total"),
		goroutines: int(w.parseMetric(metrics, "go_goroutines")),
	}
}

// parseMetric returns the second word of the line whose first word is the name.
func (w bench) parseMetric(text, name string) float64 {
	w.b.Helper()
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == name {
			value, err := strconv.ParseFloat(words[1], 64)
			w.Must(err)
			return value
		}
	}
	w.b.Fatalf("no %s in:\n%s", name, text)
	return 0
}

// apiRequests is the API server's own count, from all clients and without watches.
func (w bench) apiRequests() int {
	w.b.Helper()
	metrics, err := w.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(w.b.Context())
	w.Must(err)
	var sum float64
	for line := range strings.Lines(string(metrics)) {
		if strings.HasPrefix(line, "apiserver_request_total{") && countedKinds.MatchString(line) &&
			!strings.Contains(line, `verb="WATCH"`) {
			sum += w.parseMetric(line, strings.Fields(line)[0])
		}
	}
	return int(sum)
}

func (w bench) awaitQuietCluster() {
	w.b.Helper()
	w.awaitStable("the cluster is quiet", w.apiRequests)
}

// recordWrites returns a daemon option that routes its API requests through a proxy, and a function that lists the
// writes that the proxy has seen.
func (w bench) recordWrites() (option string, writes func() []string) {
	client := w.Kube.CoreV1().RESTClient().(*rest.RESTClient)
	apiServer := client.Get().URL()
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: apiServer.Scheme, Host: apiServer.Host})
	proxy.Transport, proxy.FlushInterval = client.Client.Transport, -1
	proxy.ErrorHandler = func(reply http.ResponseWriter, _ *http.Request, _ error) { reply.WriteHeader(http.StatusBadGateway) }
	var mu sync.Mutex
	var seen []string
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		// An access review is a POST, but it stores nothing.
		if request.Method != http.MethodGet && !strings.HasPrefix(request.URL.Path, "/apis/authorization.k8s.io/") {
			mu.Lock()
			seen = append(seen, request.Method+" "+request.URL.Path)
			mu.Unlock()
		}
		proxy.ServeHTTP(reply, request)
	}))
	w.b.Cleanup(server.Close)
	kubeconfig := w.EditKubeconfig(func(c *clientcmdapi.Cluster, _ *clientcmdapi.AuthInfo) {
		*c = clientcmdapi.Cluster{Server: server.URL}
	})
	return "KUBERNETES_CONFIG=" + kubeconfig, func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(seen)
	}
}

// measureStart returns the cost of a daemon that has started cold and polled twice.
func (s *fixture) measureStart(repositories int) usage {
	const interval = 10 * time.Second
	s.registry.reset()
	skeg := s.Start(pollEvery(interval))
	defer skeg.Kill()
	s.awaitFirstScan(repositories)
	time.Sleep(2 * interval)
	return s.usage(skeg)
}

func printMemoryComparison(objects string, without, with usage) {
	pair := func(name string, without, with float64) {
		printResult(name+" without the "+objects, without, "MiB")
		printResult("  added by the "+objects, with-without, "MiB")
	}
	pair("peak memory", without.peak, with.peak)
	pair("settled resident memory", without.resident, with.resident)
	pair("live heap", without.liveHeap, with.liveHeap)
}
