package harness

import (
	"context"
	"crypto/rand"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// DefaultTimeout is how long Eventually waits. It is long because the tests share a few cores.
	DefaultTimeout = 2 * time.Minute
	// QuietPeriod is how long a test waits to check that nothing happens. It is long enough for a daemon that polls every
	// second to do something wrong.
	QuietPeriod = 3 * time.Second

	pollInterval = 200 * time.Millisecond
)

// World is one test's namespace and all that runs for it. It is removed when
// the test ends. Its methods fail the test instead of returning errors.
type World struct {
	*Cluster
	// Namespace is also the first part of the name of each of its repositories.
	Namespace string
	// Sink receives the notices of this world's daemons.
	Sink *Sink

	t    testing.TB
	mu   sync.Mutex
	apps map[string]*App
}

// World marks the test as parallel and returns its world.
func (c *Cluster) World(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return c.Alone(t)
}

// Alone returns a World without marking the test as parallel, so that no other test runs at the same time. It is for a
// top-level test that disturbs the whole cluster, or for a benchmark.
func (c *Cluster) Alone(t testing.TB) *World {
	t.Helper()
	if c == nil {
		t.Skip("no test cluster: run make test-e2e")
		return nil
	}
	w := &World{Cluster: c, Namespace: "e2e-" + strings.ToLower(rand.Text()[:8]), t: t, apps: map[string]*App{}}
	namespaces := c.Kube.CoreV1().Namespaces()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Namespace}}
	_, err := namespaces.Create(t.Context(), namespace, metav1.CreateOptions{})
	w.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(w.run(context.Background(), "kubectl",
				w.kubectlArgs("get", "pods,imageupdates,events", "-o", "wide")...).Output())
		}
		if err := namespaces.Delete(context.Background(), w.Namespace, metav1.DeleteOptions{}); err != nil {
			t.Errorf("delete namespace %q: %v", w.Namespace, err)
		}
	})
	w.Sink = newSink(w)
	return w
}

// Must ends the test if err is not nil.
func (w *World) Must(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

// Eventually waits until the condition holds.
func (w *World) Eventually(what string, condition func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(DefaultTimeout); !condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			w.t.Fatalf("waited %s in vain until %s", DefaultTimeout, what)
		}
	}
}

// Consistently checks that the condition keeps holding for the whole period.
func (w *World) Consistently(what string, period time.Duration, condition func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(period); condition(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return
		}
	}
	w.t.Fatalf("it stopped being true that %s", what)
}

// StopAPIServer stops the API server until the returned function is called or the test ends. The World must come from
// Alone.
func (w *World) StopAPIServer() (start func()) {
	w.t.Helper()
	testcluster := func(verb string) {
		if r := w.run(context.Background(), filepath.Join(w.Root, "hack", "testcluster"), verb); r.Code != 0 {
			w.t.Fatalf("testcluster %s: %s", verb, r.Output())
		}
	}
	start = sync.OnceFunc(func() { testcluster("start-apiserver") })
	w.t.Cleanup(start)
	testcluster("stop-apiserver")
	return start
}
