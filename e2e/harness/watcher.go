package harness

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
)

// Watcher watches every change of an app's pods, to measure how many a rollout replaced and how many stayed ready.
type Watcher struct {
	app *App

	mu        sync.Mutex
	ready     sets.Set[types.UID]
	lastReady time.Time
	minReady  int
	created   int
}

// Watch follows the app's pods from now until the test ends.
func (a *App) Watch() *Watcher {
	a.w.t.Helper()
	pods := a.w.Kube.CoreV1().Pods(a.w.Namespace)
	list, err := pods.List(a.w.t.Context(), a.selector())
	a.w.Must(err)
	w := &Watcher{app: a, ready: sets.New[types.UID]()}
	for i := range list.Items {
		if isReady(&list.Items[i]) {
			w.ready.Insert(list.Items[i].UID)
		}
	}
	w.minReady = w.ready.Len()
	changes, err := watchtools.NewRetryWatcherWithContext(a.w.t.Context(), list.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.LabelSelector = a.selector().LabelSelector
			return pods.Watch(ctx, options)
		},
	})
	a.w.Must(err)
	a.w.background(func() {
		for change := range changes.ResultChan() {
			w.handleEvent(change)
		}
	})
	return w
}

func (w *Watcher) handleEvent(change watch.Event) {
	pod, ok := change.Object.(*corev1.Pod)
	if !ok {
		w.app.w.t.Errorf("the watch of pods broke, so its figures are void: %v", change.Object)
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if change.Type == watch.Added {
		w.created++
	}
	if change.Type != watch.Deleted && isReady(pod) {
		if !w.ready.Has(pod.UID) {
			w.lastReady = time.Now()
		}
		w.ready.Insert(pod.UID)
	} else {
		w.ready.Delete(pod.UID)
	}
	w.minReady = min(w.minReady, w.ready.Len())
}

// FewestReady returns the lowest number of ready pods at any instant.
func (w *Watcher) FewestReady() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.minReady
}

// LastReady returns when the watch last showed a pod turn ready.
func (w *Watcher) LastReady() time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.lastReady
}

// PodsCreated returns how many pods were created.
func (w *Watcher) PodsCreated() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.created
}

// Visit gives the app a Service and calls it ten times a second until the test
// ends. The function that it returns lists the requests that have failed.
func (a *App) Visit() (failed func() []Reply) {
	a.w.t.Helper()
	ctx := a.w.t.Context()
	service, err := a.w.Kube.CoreV1().Services(a.w.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: a.spec.Name},
		Spec: corev1.ServiceSpec{
			Selector: a.spec.labels(), Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}},
		},
	}, metav1.CreateOptions{})
	a.w.Must(err)
	visit := func() Reply { return Request(ctx, http.MethodGet, "http://"+service.Spec.ClusterIP, "") }
	a.w.Eventually("the Service answers", func() bool { return visit().Status == http.StatusOK })
	var mu sync.Mutex
	var failures []Reply
	a.w.background(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if reply := visit(); reply.Status != http.StatusOK {
				mu.Lock()
				failures = append(failures, reply)
				mu.Unlock()
			}
		}
	})
	return func() []Reply {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(failures)
	}
}

// background runs work that ends with the test's context, and keeps the test from ending before it.
func (w *World) background(work func()) {
	var group sync.WaitGroup
	group.Go(work)
	w.t.Cleanup(group.Wait)
}
