package gitops

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const repository = "registry.test/shop/web"

// fixture stands in for the cluster. The Git servers are real.
type fixture struct {
	*Writer
	t *testing.T

	mu        sync.Mutex
	objects   map[string][]byte
	annotated []string
	workloads map[kubernetes.Key]*kubernetes.Workload
	records   map[kubernetes.Key]update.History
}

func newFixture(t *testing.T, secret map[string][]byte) *fixture {
	f := &fixture{t: t, objects: map[string][]byte{}, workloads: map[kubernetes.Key]*kubernetes.Workload{}, records: map[kubernetes.Key]update.History{}}
	f.Writer = New(Options{Cluster: f, Workloads: f, ArgoCDNamespace: DefaultArgoCDNamespace, Log: &logrus.Logger{Out: io.Discard}})
	f.setSecret("git", secret)
	return f
}

func (f *fixture) setSecret(name string, data map[string][]byte) {
	f.objects["Secret shop/"+name], _ = json.Marshal(corev1.Secret{Data: data})
}

// add stores objects that are given as YAML.
func (f *fixture) add(objects ...string) {
	for _, text := range objects {
		var header metav1.PartialObjectMetadata
		encoded, err := yaml.YAMLToJSON([]byte(text))
		if err != nil || json.Unmarshal(encoded, &header) != nil {
			f.t.Fatalf("%v: %s", err, text)
		}
		f.objects[fmt.Sprintf("%s %s/%s", header.Kind, header.Namespace, header.Name)] = encoded
	}
}

func (f *fixture) Get(_ context.Context, o Object) ([]byte, error) {
	if f.objects[o.String()] == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: o.Kind}, o.Name)
	}
	return f.objects[o.String()], nil
}

func (f *fixture) Annotate(_ context.Context, o Object, key, _ string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.annotated = append(f.annotated, o.String()+" "+key)
	return nil
}

func (f *fixture) Workloads() []*kubernetes.Workload { return slices.Collect(maps.Values(f.workloads)) }

func (f *fixture) Workload(key kubernetes.Key) *kubernetes.Workload { return f.workloads[key] }

func (f *fixture) State(key kubernetes.Key) *update.State {
	return kube.Fold(kubernetes.Snapshot{Workload: f.workloads[key]}, false, f.records[key])
}

// workload adds a Deployment on version 1.0.0. A mark is KEY=VALUE, and a key with no prefix is a setting.
func (f *fixture) workload(name string, marks ...string) *kubernetes.Workload {
	meta := &metav1.ObjectMeta{Namespace: "shop", Name: name, Labels: map[string]string{}, Annotations: map[string]string{}}
	for _, mark := range slices.Concat([]string{"policy=minor", "write-back=git", "git-secret=git"}, marks) {
		key, value, _ := strings.Cut(mark, "=")
		if !strings.Contains(key, "/") {
			meta.Annotations["skeg.dev/"+key] = value
		} else {
			meta.Annotations[key], meta.Labels[key] = value, value
		}
	}
	template := &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: repository + ":1.0.0"}}}}
	w := kubernetes.Draft(rollout.KindDeployment, meta, template, policy.Defaults{})
	if w.Invalid != nil {
		f.t.Fatal(w.Invalid)
	}
	f.workloads[w.Key] = w
	return w
}

// change puts an update to this tag on record, as one that is on its way.
func (f *fixture) change(w *kubernetes.Workload, tag string) *deliver.ChangeSet {
	from := w.Containers[0].Image
	to, sequence := from.With(tag, ""), len(f.records[w.Key])+1
	record := &v1alpha1.ImageUpdate{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: fmt.Sprint(w.Key.Name, "-", sequence)},
		Spec: v1alpha1.ImageUpdateSpec{Sequence: int64(sequence), Trigger: v1alpha1.TriggerPoll, Containers: []v1alpha1.ContainerUpdate{
			{Name: "app", From: update.ImageOf(from, ""), To: update.ImageOf(to, image.Digest("sha256:"+strings.Repeat("a", 64)))},
		}},
		Status: v1alpha1.ImageUpdateStatus{Phase: v1alpha1.PhaseRolling, Rollout: &v1alpha1.Rollout{}, Summary: v1alpha1.Summary{To: tag}},
	}
	f.records[w.Key] = f.records[w.Key].With(record)
	u := update.ReadUpdate(record)
	u.WriteBack.Method = w.Settings.WriteBackMethod()
	return &deliver.ChangeSet{
		Workload: w, Update: u, Write: update.Write{Images: map[string]image.Reference{"app": to}}, Known: map[string][]image.Reference{"app": {from, to}},
	}
}

// must makes a call that has to succeed, and stores its receipt as the controller would.
func (f *fixture) must(kind update.ActionKind, change *deliver.ChangeSet) update.Receipt {
	f.t.Helper()
	receipt, err := f.call(f.t.Context(), kind, *change)
	if err != nil {
		f.t.Fatalf("%s: %v", kind, err)
	}
	method := change.Update.WriteBack.Method
	change.Update.WriteBack, change.Last, change.Repeat = receipt.WriteBack, receipt, true
	change.Update.WriteBack.Method, change.Update.WriteBack.At = method, time.Now()
	return receipt
}

// afterCrash returns the change as a new process has it, if no receipt was stored.
func afterCrash(change *deliver.ChangeSet) *deliver.ChangeSet {
	again, u := *change, *change.Update
	u.WriteBack = update.WriteBack{Method: u.WriteBack.Method}
	again.Update, again.Last, again.Repeat = &u, update.Receipt{}, true
	return &again
}

func deployment(name, tag string) string {
	return fmt.Sprintf("# The %[1]s.\r\napiVersion: apps/v1\r\nkind: Deployment\r\nmetadata: {name: %[1]s}\r\nspec:\r\n  template:\r\n    spec:\r\n"+
		"      containers:\r\n      - name: app\r\n        image: '%s:%s'  # Ünïcode", name, repository, tag)
}

func expectError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got %v, want an error that mentions %q", err, part)
		}
	}
}
