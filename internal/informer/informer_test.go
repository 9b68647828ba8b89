package informer

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

type podName struct{ name string }

func (s *podName) GetObjectMeta() metav1.Object { return &metav1.ObjectMeta{Name: s.name} }

// pagingServer serves lists in pages and refuses to stream them, like an API server with an older etcd.
type pagingServer struct {
	t           *testing.T
	pods        atomic.Int64
	transformed atomic.Int64
	// expire ends the watch in a way that calls for a new list.
	expire chan struct{}
}

func (s *pagingServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query := r.URL.Query()
	switch {
	case query.Get("labelSelector") != "app=web":
		s.t.Errorf("the selector is missing from %s", r.URL)
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case query.Has("watch") && !query.Has("timeoutSeconds"):
		<-r.Context().Done() // This watch runs beside a list.
	case query.Has("watch"):
		select {
		case <-s.expire:
			_, _ = fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","code":410,"reason":"Expired"}}`)
		case <-r.Context().Done():
		}
	default:
		from, _ := strconv.ParseInt(query.Get("continue"), 10, 64)
		limit, _ := strconv.ParseInt(query.Get("limit"), 10, 64)
		if query.Get("resourceVersion") != "" || s.transformed.Load() < from {
			s.t.Errorf("%s was asked for with only %d pods transformed, or in a way that lets a server ignore the limit",
				r.URL, s.transformed.Load())
		}
		_ = json.NewEncoder(w).Encode(s.page(from, limit))
	}
}

func (s *pagingServer) page(from, limit int64) corev1.PodList {
	list := corev1.PodList{
		TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, ListMeta: metav1.ListMeta{ResourceVersion: "7"},
	}
	for i := from; i < min(from+limit, s.pods.Load()); i++ {
		list.Items = append(list.Items, corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("pod-", i)}})
	}
	if from+limit < s.pods.Load() {
		list.Continue = fmt.Sprint(from + limit)
	}
	return list
}

func TestAListIsTransformedPageByPageAndARelistFindsWhatWasDeleted(t *testing.T) {
	const pods = 2*pageSize + 1
	api := &pagingServer{t: t, expire: make(chan struct{})}
	api.pods.Store(pods)
	server := httptest.NewServer(api)
	t.Cleanup(server.Close)
	client := typedcorev1.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).RESTClient()
	added, deleted := make(chan string, pods), make(chan string, pods)
	var set Set
	Watch(&set, Source{Client: client, Resource: "pods", LabelSelector: "app=web"}, &corev1.Pod{},
		func(o runtime.Object) *podName { api.transformed.Add(1); return &podName{o.(*corev1.Pod).Name} },
		func(before, after *podName) {
			if before == nil {
				added <- after.name
			} else if after == nil {
				deleted <- before.name
			}
		})
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { set.Run(t.Context()) })

	names := map[string]bool{}
	for len(names) < pods {
		names[<-added] = true
	}
	api.pods.Store(pods - 1)
	api.expire <- struct{}{}
	if got, want := <-deleted, fmt.Sprint("pod-", pods-1); got != want || !set.Synced() {
		t.Errorf("deleted %s, want %s; synced: %t", got, want, set.Synced())
	}
}

func TestAnObjectThatStopsMatchingKeepCountsAsDeleted(t *testing.T) {
	all := watch.NewFakeWithChanSize(4, false)
	kept, unscheduled := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a"}}, &corev1.Pod{}
	all.Add(kept)
	all.Modify(unscheduled)
	all.Action(watch.Bookmark, unscheduled)
	all.Modify(kept)

	filtered := Source{Keep: func(o runtime.Object) bool { return o.(*corev1.Pod).Spec.NodeName != "" }}.narrow(all)

	for _, want := range []watch.EventType{watch.Added, watch.Deleted, watch.Bookmark} {
		if got := <-filtered.ResultChan(); got.Type != want {
			t.Errorf("got %s, want %s", got.Type, want)
		}
	}
	filtered.Stop()
	for range filtered.ResultChan() { //nolint:revive // The channel must close even with an event unsent.
	}
	if !all.IsStopped() {
		t.Error("the watch behind it goes on")
	}
}
