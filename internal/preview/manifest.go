package preview

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plain"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const largestManifest = 32 << 20

// head is what is read of every object.
type head struct {
	Kind     rollout.Kind           `json:"kind"`
	Items    []runtime.RawExtension `json:"items"`
	Metadata struct{ Name string }  `json:"metadata"`
}

// manifest is what is read of a workload.
type manifest struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     struct {
		Template    corev1.PodTemplateSpec `json:"template"`
		JobTemplate struct {
			Spec struct {
				Template corev1.PodTemplateSpec `json:"template"`
			} `json:"spec"`
		} `json:"jobTemplate"`
	} `json:"spec"`
}

// Manifests checks the settings of the workloads in a YAML or JSON file. It asks no cluster and no registry.
func Manifests(file string, in io.Reader) ([]Entry, error) {
	text, err := io.ReadAll(io.LimitReader(in, largestManifest+1))
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", file, err)
	} else if len(text) > largestManifest {
		return nil, fmt.Errorf("read %q: it is over 32 MiB", file)
	}
	var entries []Entry
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var found []Entry
		if err == nil {
			found, err = checkDocument(document)
		}
		if err != nil {
			found = []Entry{{Invalid: plain.Line(fmt.Sprintf("document %d: %v", n, err))}}
		}
		entries = append(entries, found...)
	}
	for i := range entries {
		entries[i].File = plain.Line(file)
	}
	return entries, nil
}

func checkDocument(document []byte) ([]Entry, error) {
	document, err := yaml.ToJSON(document)
	if err != nil {
		return nil, err
	}
	var h head
	if !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) {
		return nil, nil
	} else if err := json.Unmarshal(document, &h); err != nil {
		return nil, err
	}
	if slices.Contains(observe.JudgedKinds(), h.Kind) {
		return checkWorkload(h, document), nil
	}
	entries := checkOtherKind(h, document)
	for _, item := range h.Items {
		found, err := checkDocument(item.Raw)
		if err != nil {
			return nil, err
		}
		entries = append(entries, found...)
	}
	return entries, nil
}

// checkOtherKind finds a policy on a misspelt kind, or on one that has pods and that Skeg does not know.
func checkOtherKind(h head, document []byte) []Entry {
	var m manifest
	_ = json.Unmarshal(document, &m) // What does not fit is left out, and the rest is read.
	if !hasPolicy(m.Metadata) || len(m.Spec.Template.Spec.Containers)+len(m.Spec.JobTemplate.Spec.Template.Spec.Containers) == 0 {
		return nil
	}
	return []Entry{{Invalid: plain.Line(fmt.Sprintf(
		"the policy of %q has no effect on kind %q; want Deployment, StatefulSet, DaemonSet or CronJob", h.Metadata.Name, h.Kind))}}
}

func checkWorkload(h head, document []byte) []Entry {
	var m manifest
	named := Entry{Kind: h.Kind, Name: plain.Line(h.Metadata.Name)}
	if err := json.Unmarshal(document, &m); err != nil {
		named.Invalid = plain.Line(err.Error())
		if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type.Kind() == reflect.String {
			named.Invalid = plain.Line(fmt.Sprintf("%s has a %s where Kubernetes wants a string; put it in quotes", wrong.Field, wrong.Value))
		}
		return []Entry{named}
	}
	named.Namespace = plain.Line(m.Metadata.Namespace)
	template := &m.Spec.Template
	if h.Kind == rollout.KindCronJob {
		template = &m.Spec.JobTemplate.Spec.Template
	}
	w := kubernetes.Draft(h.Kind, &m.Metadata, template, policy.Defaults{})
	switch updatable := slices.Contains(observe.UpdatableKinds(), h.Kind); {
	case !updatable && hasPolicy(m.Metadata):
		named.Invalid = fmt.Sprintf("a %s cannot be updated, so its policy has no effect", h.Kind)
	case !updatable:
		return nil
	case hasPolicy(template.ObjectMeta) && !hasPolicy(m.Metadata):
		named.Invalid = fmt.Sprintf("the policy is on the pod template, where it has no effect; move it to the %s's own metadata", h.Kind)
	default:
		return describe(w)
	}
	return []Entry{named}
}

func hasPolicy(meta metav1.ObjectMeta) bool {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(meta.Annotations)), maps.Keys(meta.Labels))
	return slices.ContainsFunc(keys, func(key string) bool { return policy.IsKey(key) && strings.Contains(strings.ToLower(key), "/policy") })
}

// Imagined returns a workload in no cluster that has this image and policy.
func Imagined(ref image.Reference, rule string) (plan.Situation, error) {
	meta := &metav1.ObjectMeta{Annotations: map[string]string{"skeg.dev/policy": rule}}
	container := corev1.Container{Name: "app", Image: ref.String(), ImagePullPolicy: corev1.PullAlways}
	w := kubernetes.Draft("", meta, &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}, policy.Defaults{})
	if w.Invalid != nil {
		return plan.Situation{}, fmt.Errorf("--policy %q: %w", rule, cmp.Or(errors.Unwrap(w.Invalid), w.Invalid))
	} else if !w.Settings.Managed() {
		return plan.Situation{}, fmt.Errorf("--policy %q allows no update", rule)
	}
	return plan.Situation{Snapshot: kubernetes.Snapshot{Workload: w}, Now: time.Now()}, nil
}
