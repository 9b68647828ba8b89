package ui

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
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
	histories map[kubernetes.Key]record.History
	host      string
	unsynced  bool
	reads     int
}

func newFixture(t testing.TB) *fixture {
	f := &fixture{t: t, host: "registry.test", snapshots: map[kubernetes.Key]kubernetes.Snapshot{}, histories: map[kubernetes.Key]record.History{}}
	f.Page = New(Options{
		Workloads: f, Histories: f, Log: logrus.New(), LastOutage: func() time.Time { return time.Time{} },
		Guard: func(*http.Request) (string, error) { return "ada", nil },
	})
	return f
}

func (f *fixture) Synced() bool { return !f.unsynced }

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

func (f *fixture) History(w *kubernetes.Workload) record.History { return f.histories[w.Key] }

// deploy adds a Deployment at 1.0.0 with three ready pods. Each setting is KEY=VALUE.
func (f *fixture) deploy(name string, settings ...string) *kubernetes.Workload {
	annotations := map[string]string{"skeg.dev/policy": "minor"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		annotations["skeg.dev/"+key] = value
	}
	ref, err := image.Parse(f.host + "/shop/" + name + ":1.0.0")
	if err != nil {
		f.t.Fatal(err)
	}
	w := &kubernetes.Workload{
		Key:        kubernetes.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: name},
		State:      rollout.Workload{Kind: rollout.KindDeployment, Replicas: 3},
		Containers: []kubernetes.Container{{Name: "app", Role: policy.RoleMain, Image: ref}},
	}
	w.Settings, w.Invalid = policy.Parse(policy.Metadata{Annotations: annotations, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}}}, policy.Defaults{})
	f.snapshots[w.Key] = kubernetes.Snapshot{Workload: w, Pods: readyPods(w, 3)}
	f.Changed(w.Key)
	return w
}

func readyPods(w *kubernetes.Workload, n int) []rollout.Pod {
	pods := make([]rollout.Pod, n)
	for i := range pods {
		pods[i] = rollout.Pod{
			Name: fmt.Sprintf("%s-%04d", w.Key.Name, i), ReadySince: time.Now(), Current: true,
			Containers: []rollout.Container{{Name: "app", Image: w.Containers[0].Image.String(), ImageID: oldDigest, Ready: true}},
		}
	}
	return pods
}

// updateView adds a record, and writes its image to the workload if it has begun.
func (f *fixture) updateView(w *kubernetes.Workload, tag string, phase v1alpha1.Phase, reason string) *v1alpha1.ImageUpdate {
	history, from := f.histories[w.Key], w.Containers[0].Image
	u, to := record.New(w, history, time.Now()), from.With(tag, "")
	before := v1alpha1.Image{Image: from.String(), Tag: from.Tag, Digest: oldDigest}
	u.Spec.Containers = []v1alpha1.ContainerUpdate{{Name: "app", From: before, LastGood: before, To: v1alpha1.Image{Image: to.String(), Tag: tag, Digest: newDigest}}}
	if phase != v1alpha1.PhasePending && phase != v1alpha1.PhaseRejected {
		u.Status.Rollout, w.Containers[0].Image = &v1alpha1.Rollout{Order: history.NextOrder(), Generation: 2, Wanted: 3}, to
	}
	record.SetPhase(u, phase, reason, "because", time.Now())
	f.histories[w.Key] = history.With(u)
	f.Changed(w.Key)
	return u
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
