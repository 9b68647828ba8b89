package harness

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
)

// Barrier stops pods until the test opens it. A test that must act in the middle of a
// rollout uses one, since on a busy machine any fixed delay may be over too soon.
type Barrier struct {
	url  string
	open atomic.Bool
}

// Barrier returns a closed barrier.
func (w *World) Barrier() *Barrier {
	w.t.Helper()
	b := &Barrier{}
	b.url = w.serveCondition(func(string) bool { return b.open.Load() })
	return b
}

// Open releases the pods that are waiting, and lets later pods pass.
func (b *Barrier) Open() { b.open.Store(true) }

// UnreadyUntilOpen is a build that runs, but serves only once the barrier is open.
func (b *Barrier) UnreadyUntilOpen() Behaviour { return Behaviour(waitFor(b.url) + " & wait") }

// CrashUntilOpen is a build that exits with code 1 at each start while the barrier is closed.
func (b *Barrier) CrashUntilOpen() Behaviour {
	return Behaviour("wget -q -O /dev/null " + b.url + " || exit 1")
}

// DiesOnceOpen is a build that serves at once, and exits with code 1 whenever the barrier is open.
func (b *Barrier) DiesOnceOpen() Behaviour { return diesAfter(waitFor(b.url)) }

// TerminateOnceOpen is for Workload.Pod. It keeps a deleted pod running while the barrier is closed.
func (b *Barrier) TerminateOnceOpen(pod *corev1.PodSpec) { delayTermination(pod, b.url) }

// TerminateOnceUnrouted returns a function for Workload.Pod. It keeps a deleted pod
// serving until kube-proxy has stopped sending it requests, however long that takes.
func (w *World) TerminateOnceUnrouted() func(*corev1.PodSpec) {
	w.t.Helper()
	url := w.serveCondition(func(podIP string) bool {
		rules := w.Run(filepath.Join(w.Root, "hack", "testcluster"), "exec", "iptables-save", "-t", "nat")
		return rules.Code == 0 && !strings.Contains(rules.Stdout, "--to-destination "+podIP+":")
	})
	return func(pod *corev1.PodSpec) { delayTermination(pod, url) }
}

func delayTermination(pod *corev1.PodSpec, url string) {
	pod.TerminationGracePeriodSeconds = new(int64(DefaultTimeout.Seconds()))
	pod.Containers[0].Lifecycle = &corev1.Lifecycle{
		PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sh", "-c", waitFor(url)}}},
	}
}

// serveCondition starts a server that answers a pod with 503 until the condition holds for it.
func (w *World) serveCondition(condition func(podIP string) bool) (url string) {
	w.t.Helper()
	return w.serveForPods(func(reply http.ResponseWriter, request *http.Request) {
		if podIP, _, _ := net.SplitHostPort(request.RemoteAddr); !condition(podIP) {
			reply.WriteHeader(http.StatusServiceUnavailable)
		}
	})
}

// serveForPods starts a server that pods can reach until the test ends.
func (w *World) serveForPods(handler http.HandlerFunc) (url string) {
	w.t.Helper()
	listener, err := new(net.ListenConfig).Listen(w.t.Context(), "tcp", net.JoinHostPort(w.HostIP, "0"))
	w.Must(err)
	server := httptest.NewUnstartedServer(handler)
	w.Must(server.Listener.Close())
	server.Listener = listener
	server.Start()
	w.t.Cleanup(server.Close)
	return server.URL
}

// waitFor returns a shell command that waits while the server answers 503. It also ends
// once the server is gone, so that no pod delays the removal of a finished test's namespace.
func waitFor(url string) string {
	return fmt.Sprintf(`while :; do case $(wget -q -O /dev/null %s 2>&1) in *" 503 "*) sleep 1;; *) break;; esac; done`, url)
}
