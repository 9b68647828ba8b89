package ui

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const (
	oldDigest = "sha256:aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa"
	newDigest = "sha256:bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb"
	webPath   = "/api/v1/workloads/shop/deployment/web"
)

// fixture is a page over caches that the test fills. The tests in e2e have real ones.
type fixture struct {
	*Page
	t         testing.TB
	snapshots map[kubernetes.Key]kubernetes.Snapshot
	histories map[kubernetes.Key]update.History
	host      string
	unsynced  bool
	reads     int
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, host: "registry.test", snapshots: map[kubernetes.Key]kubernetes.Snapshot{}, histories: map[kubernetes.Key]update.History{}}
	f.Page = New(Options{
		Workloads: f, Histories: f, Upstreams: f, Log: logrus.New(), LastOutage: func() time.Time { return time.Time{} },
		Guard: func(*http.Request) (string, error) { return "ada", nil },
	})
	return f
}

func (f *fixture) Synced() bool { return !f.unsynced }

func (f *fixture) Cached(_ context.Context, ref policy.Upstream) (*update.State, error) {
	snapshot, exists := f.snapshots[upstream.KeyOf(ref)]
	if !exists || ref.Cluster != "" {
		return nil, errors.New("does not exist")
	}
	return kube.Fold(snapshot, false, f.histories[snapshot.Key]), nil
}

func (f *fixture) Followers(ref policy.Upstream) (keys []kubernetes.Key) {
	for key, snapshot := range f.snapshots {
		if slices.Contains(upstream.Refs(key.Namespace, snapshot.Settings), ref) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (f *fixture) Workloads() []*kubernetes.Workload {
	var all []*kubernetes.Workload
	for _, s := range f.snapshots {
		all = append(all, s.Workload)
	}
	return all
}

func (f *fixture) Snapshot(key kubernetes.Key) (kubernetes.Snapshot, bool) {
	f.reads++
	s, ok := f.snapshots[key]
	return s, ok
}

func (f *fixture) History(w *kubernetes.Workload) update.History { return f.histories[w.Key] }

// deploy adds a Deployment at 1.0.0 with three ready pods. Each setting is KEY=VALUE.
func (f *fixture) deploy(name string, settings ...string) *kubernetes.Workload {
	annotations := map[string]string{"skeg.dev/policy": "minor"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		annotations["skeg.dev/"+key] = value
	}
	return f.deployPod(name, annotations, corev1.PodSpec{Containers: []corev1.Container{f.container("app", name+":1.0.0")}})
}

func (f *fixture) container(name, imageInShop string) corev1.Container {
	return corev1.Container{Name: name, Image: f.host + "/shop/" + imageInShop}
}

func (f *fixture) deployPod(name string, annotations map[string]string, pod corev1.PodSpec) *kubernetes.Workload {
	meta := &metav1.ObjectMeta{Namespace: "shop", Name: name, Annotations: annotations}
	w := kubernetes.Draft(rollout.KindDeployment, meta, &corev1.PodTemplateSpec{Spec: pod}, policy.Defaults{})
	w.State.Replicas, w.State.Generation, w.State.ObservedGeneration = 3, 2, 2
	f.snapshots[w.Key] = kubernetes.Snapshot{Workload: w, Pods: readyPods(w, 3)}
	f.Changed(w.Key)
	return w
}

// setNamespace reads the workload's settings again, under a Namespace with these annotations.
func setNamespace(w *kubernetes.Workload, annotations map[string]string) {
	w.Metadata.Namespace = policy.ParseNamespace(annotations)
	w.Settings, w.Invalid = policy.Parse(*w.Metadata, policy.Defaults{})
}

func readyPods(w *kubernetes.Workload, n int) []rollout.Pod {
	pods := make([]rollout.Pod, n)
	for i := range pods {
		pods[i] = rollout.Pod{Name: fmt.Sprintf("%s-%04d", w.Key.Name, i), ReadySince: time.Now(), Current: true}
		for _, c := range w.Containers {
			pods[i].Containers = append(pods[i].Containers, rollout.Container{Name: c.Name, Image: c.Image.String(), ImageID: oldDigest, Ready: true})
		}
	}
	return pods
}

// addUpdate adds a record, and writes its image to the workload if it has begun.
func (f *fixture) addUpdate(w *kubernetes.Workload, tag string, phase v1alpha1.Phase, reason string) *v1alpha1.ImageUpdate {
	return f.addUpdateOf(w, &w.Containers[0], tag, phase, reason)
}

func (f *fixture) addUpdateOf(
	w *kubernetes.Workload, c *kubernetes.Container, tag string, phase v1alpha1.Phase, reason string,
) *v1alpha1.ImageUpdate {
	history, to := f.histories[w.Key], c.Image.With(tag, "")
	sequence, before := int64(len(history)+1), update.ImageOf(c.Image, oldDigest)
	u := &v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Key.Namespace, Name: fmt.Sprint(w.Key.Name, "-", sequence), CreationTimestamp: metav1.Now()},
		Spec: v1alpha1.ImageUpdateSpec{Sequence: sequence, Containers: []v1alpha1.ContainerUpdate{
			{Name: c.Name, From: before, LastGood: before, To: update.ImageOf(to, newDigest)},
		}},
		Status: v1alpha1.ImageUpdateStatus{Phase: phase, Reason: reason, Message: "because", Summary: v1alpha1.Summary{To: tag}},
	}
	if phase != v1alpha1.PhasePending && phase != v1alpha1.PhaseRejected {
		u.Status.Rollout, c.Image = &v1alpha1.Rollout{Order: sequence, Generation: 2, Wanted: 3}, to
		for i := range f.snapshots[w.Key].Pods {
			f.snapshots[w.Key].Pods[i].Current = false
		}
	}
	f.histories[w.Key] = history.With(u)
	f.Changed(w.Key)
	return u
}

// addRollback adds the successful rollback of an update.
func (f *fixture) addRollback(w *kubernetes.Workload, bad *v1alpha1.ImageUpdate) {
	u := f.addUpdate(w, bad.Spec.Containers[0].LastGood.Tag, v1alpha1.PhaseSucceeded, "PodsReady")
	u.Spec.RollbackOf, u.Spec.Containers[0].To.Digest = bad.Name, oldDigest
}

// withRecordServer serves the fixture's records and accepts any write without storing it. It returns the list of those writes.
func (f *fixture) withRecordServer() *[]string {
	var writes []string
	f.serveRecords(func(w http.ResponseWriter, r *http.Request) {
		name := path.Base(r.URL.Path)
		if r.Method != http.MethodGet {
			writes = append(writes, r.Method+" "+name)
		}
		record := &v1alpha1.ImageUpdate{}
		if r.Method == http.MethodPost {
			_ = json.NewDecoder(r.Body).Decode(record)
		}
		for _, history := range f.histories {
			if stored := history.Get(name); stored != nil {
				record = stored
			}
		}
		writeJSON(w, http.StatusOK, record)
	})
	return &writes
}

func (f *fixture) serveRecords(handler http.HandlerFunc) {
	f.t.Helper()
	server := httptest.NewServer(handler)
	f.t.Cleanup(server.Close)
	var err error
	if f.options.Records, err = store.NewRecordClient(&rest.Config{Host: server.URL}, "test"); err != nil {
		f.t.Fatal(err)
	}
}

// row returns the first row of the table that has these words.
func (f *fixture) row(words string) imageRow {
	f.t.Helper()
	return get[imagePage](f, "/api/v1/images?q="+url.QueryEscape(words)).Images[0]
}

// call sends one request. Each header is "Name: value".
func (f *fixture) call(method, target, body string, headers ...string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(f.t.Context(), method, target, strings.NewReader(body))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	reply := httptest.NewRecorder()
	f.handler().ServeHTTP(reply, request)
	return reply
}

func get[T any](f *fixture, target string) T {
	f.t.Helper()
	var body T
	if reply := f.call(http.MethodGet, target, ""); reply.Code != http.StatusOK || json.Unmarshal(reply.Body.Bytes(), &body) != nil {
		f.t.Fatalf("GET %s: %d %s", target, reply.Code, reply.Body)
	}
	return body
}

func expectEqual[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectResponse(t *testing.T, reply *httptest.ResponseRecorder, status int, words string) {
	t.Helper()
	if reply.Code != status || !strings.Contains(reply.Body.String(), words) {
		t.Errorf("got %d %s, want %d and %q", reply.Code, reply.Body, status, words)
	}
}
