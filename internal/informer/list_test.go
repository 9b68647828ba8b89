package informer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

func podAt(name, version string) corev1.Pod {
	return corev1.Pod{
		TypeMeta: metav1.TypeMeta{Kind: "Pod", APIVersion: "v1"}, ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version},
	}
}

// busyServer has pods that change while they are listed, a watch that breaks off, and a snapshot that expires before the last page.
type busyServer struct {
	// sawChanges is closed once the client has taken the last change, and resumedAt gets the version of the watch after the list.
	sawChanges chan struct{}
	resumedAt  chan string
}

func (s *busyServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	query, encoder := r.URL.Query(), json.NewEncoder(w)
	page := func(next string, pods ...corev1.Pod) {
		_ = encoder.Encode(corev1.PodList{
			TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, ListMeta: metav1.ListMeta{ResourceVersion: "10", Continue: next}, Items: pods,
		})
	}
	event := func(kind watch.EventType, pod corev1.Pod) {
		_ = encoder.Encode(metav1.WatchEvent{Type: string(kind), Object: runtime.RawExtension{Object: &pod}})
	}
	switch {
	case query.Has("sendInitialEvents"):
		w.WriteHeader(http.StatusUnprocessableEntity)
	case query.Has("timeoutSeconds"):
		s.resumedAt <- query.Get("resourceVersion")
		<-r.Context().Done()
	case query.Has("watch") && query.Get("resourceVersion") == "10":
		event(watch.Deleted, podAt("early-deleted", "11"))
		event(watch.Modified, podAt("early-changed", "12"))
	case query.Has("watch") && query.Get("resourceVersion") == "12":
		event(watch.Deleted, podAt("late-deleted", "13"))
		event(watch.Modified, podAt("late-changed", "14"))
		event(watch.Bookmark, podAt("", "15"))
		event(watch.Added, podAt("new", "16"))
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case query.Get("continue") == "":
		page("second", podAt("early", "1"), podAt("early-changed", "2"), podAt("early-deleted", "3"))
	case query.Get("continue") == "second":
		select {
		case <-s.sawChanges:
		case <-r.Context().Done():
		}
		page("expired", podAt("late-changed", "4"), podAt("late-deleted", "5"))
	case query.Get("continue") == "expired":
		w.WriteHeader(http.StatusGone)
		_, _ = fmt.Fprint(w, `{"kind":"Status","apiVersion":"v1","status":"Failure","code":410,"reason":"Expired","metadata":{"continue":"last"}}`)
	default:
		page("", podAt("last", "6"))
	}
}

// versionSink has the resource version of each pod.
type versionSink struct {
	versions map[string]string
	onPod    func(*corev1.Pod)
}

func (s *versionSink) Add(pod *corev1.Pod) {
	s.versions[pod.Name] = pod.ResourceVersion
	s.onPod(pod)
}
func (s *versionSink) Update(pod *corev1.Pod) { s.Add(pod) }
func (s *versionSink) Delete(pod *corev1.Pod) { delete(s.versions, pod.Name) }

func (s *versionSink) List(list func(func(*corev1.Pod)) (string, error)) error {
	_, err := list(s.Add)
	return err
}

func TestALongListKeepsUpWithChangesAndOutlastsItsSnapshot(t *testing.T) {
	want := map[string]string{"early": "1", "early-changed": "12", "late-changed": "14", "new": "16", "last": "6"}
	for name, add := range map[string]func(*Set, Source, *versionSink){
		"Stream": func(set *Set, source Source, sink *versionSink) { Stream(set, source, &corev1.Pod{}, sink) },
		"Watch": func(set *Set, source Source, sink *versionSink) {
			transform := func(object runtime.Object) *corev1.Pod {
				sink.onPod(object.(*corev1.Pod))
				return object.(*corev1.Pod)
			}
			Watch(set, source, &corev1.Pod{}, transform, func(_, after *corev1.Pod) { sink.Add(after) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			api := &busyServer{sawChanges: make(chan struct{}), resumedAt: make(chan string, 1)}
			server := httptest.NewServer(api)
			t.Cleanup(server.Close)
			noteChanges := sync.OnceFunc(func() { close(api.sawChanges) })
			sink := &versionSink{map[string]string{}, func(pod *corev1.Pod) {
				if pod.Name == "new" {
					noteChanges()
				}
			}}
			var set Set
			client := typedcorev1.NewForConfigOrDie(&rest.Config{Host: server.URL, QPS: -1}).RESTClient()
			add(&set, Source{Client: client, Resource: "pods"}, sink)
			var running sync.WaitGroup
			t.Cleanup(running.Wait)
			running.Go(func() { set.Run(t.Context()) })

			if version := <-api.resumedAt; version != "16" {
				t.Errorf("the watch goes on from version %s, want 16", version)
			}
			err := wait.PollUntilContextCancel(t.Context(), time.Millisecond, true, func(context.Context) (bool, error) { return set.Synced(), nil })
			if err != nil || !maps.Equal(sink.versions, want) {
				t.Errorf("got %v, want %v", sink.versions, want)
			}
		})
	}
}

func TestAListFailsIfItsChangesAreLost(t *testing.T) {
	api := &busyServer{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !r.URL.Query().Has("watch") {
			api.ServeHTTP(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprint(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","code":410,"reason":"Expired"}}`)
	}))
	t.Cleanup(server.Close)
	source := Source{Client: typedcorev1.NewForConfigOrDie(&rest.Config{Host: server.URL}).RESTClient(), Resource: "pods"}

	_, err := source.listWhileWatching(t.Context(), func(runtime.Object) {}, nil)

	if !apierrors.IsResourceExpired(err) {
		t.Errorf("got %v, want the watch's error", err)
	}
}
