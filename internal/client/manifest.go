package client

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

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"
	sigsyaml "sigs.k8s.io/yaml"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const maxManifestBytes = 32 << 20

// objectHeader is what is read of every object.
type objectHeader struct {
	Kind     rollout.Kind           `json:"kind"`
	Items    []runtime.RawExtension `json:"items"`
	Metadata struct{ Name string }  `json:"metadata"`
}

// CheckManifests checks the settings of the workloads in a YAML or JSON file. It asks no cluster and no registry.
func CheckManifests(file string, in io.Reader) ([]PlanEntry, error) {
	text, err := io.ReadAll(io.LimitReader(in, maxManifestBytes+1))
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", file, err)
	} else if len(text) > maxManifestBytes {
		return nil, fmt.Errorf("read %q: it is over 32 MiB", file)
	}
	var entries []PlanEntry
	documents := yaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\uFEFF")))))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var found []PlanEntry
		if err == nil {
			found, err = checkDocument(document)
		}
		if err != nil {
			found = []PlanEntry{{Invalid: sanitize.Line(fmt.Sprintf("document %d: %v", n, err))}}
		}
		entries = append(entries, found...)
	}
	for i := range entries {
		entries[i].File = sanitize.Line(file)
	}
	return entries, nil
}

func checkDocument(document []byte) ([]PlanEntry, error) {
	document, err := toJSON(document)
	if err != nil {
		return nil, err
	}
	var h objectHeader
	if !bytes.HasPrefix(bytes.TrimSpace(document), []byte("{")) {
		return nil, nil
	} else if err := json.Unmarshal(document, &h); err != nil {
		return nil, err
	}
	if kind, known := Kind(h.Kind); known {
		return checkWorkload(kind, h.Metadata.Name, document), nil
	}
	if h.Kind == "Namespace" {
		return checkNamespace(h.Metadata.Name, document), nil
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

// toJSON does not go by the opening brace alone, since YAML in flow style has one too.
func toJSON(document []byte) ([]byte, error) {
	if yaml.IsJSONBuffer(document) && json.NewDecoder(bytes.NewReader(document)).Decode(new(json.RawMessage)) == nil {
		return document, nil
	}
	return sigsyaml.YAMLToJSON(document)
}

// checkOtherKind finds a policy on a misspelt kind, or on one that has pods and that Skeg does not know.
func checkOtherKind(h objectHeader, document []byte) []PlanEntry {
	// Errors are ignored, since an unknown kind may have any shape. The fields that could be decoded are still set.
	meta, _ := readField[metav1.ObjectMeta](document, "metadata")
	hasPods := func(like kubernetes.KindInfo) bool {
		template, _ := readField[corev1.PodTemplateSpec](document, like.TemplatePath...)
		return like.Updatable && len(template.Spec.Containers) > 0
	}
	if !hasPolicy(meta) || !slices.ContainsFunc(kubernetes.Kinds(), hasPods) {
		return nil
	}
	return []PlanEntry{{Invalid: sanitize.Line(fmt.Sprintf(
		"the policy of %q has no effect on kind %q; want %s", h.Metadata.Name, h.Kind, OneOf(UpdatableKinds())))}}
}

func checkNamespace(name string, document []byte) []PlanEntry {
	meta, err := readField[metav1.ObjectMeta](document, "metadata")
	if err = cmp.Or(err, policy.ParseNamespace(meta.Annotations).Err()); err != nil {
		return []PlanEntry{{Invalid: sanitize.Line(fmt.Sprintf("Namespace %q: %v", name, err))}}
	}
	return nil
}

func checkWorkload(kind kubernetes.KindInfo, name string, document []byte) []PlanEntry {
	var template corev1.PodTemplateSpec
	meta, err := readField[metav1.ObjectMeta](document, "metadata")
	if err == nil && kind.Updatable {
		template, err = readField[corev1.PodTemplateSpec](document, kind.TemplatePath...)
	}
	var invalid string
	switch {
	case err != nil:
		invalid = err.Error()
	case !kind.Updatable && hasPolicy(meta):
		invalid = fmt.Sprintf("a %s cannot be updated, so its policy has no effect", kind.Name)
	case !kind.Updatable:
		return nil
	case hasPolicy(template.ObjectMeta) && !hasPolicy(meta):
		invalid = fmt.Sprintf("the policy is on the pod template, where it has no effect; move it to the %s's own metadata", kind.Name)
	default:
		return describe(kubernetes.Draft(kind.Name, &meta, &template, policy.Defaults{}))
	}
	return []PlanEntry{{Namespace: sanitize.Line(meta.Namespace), Kind: kind.Name, Name: sanitize.Line(name), Invalid: sanitize.Line(invalid)}}
}

// readField decodes what a path of fields leads to. That is zero if it is missing.
func readField[T any](document []byte, path ...string) (value T, err error) {
	for i, name := range path {
		var fields map[string]json.RawMessage
		if json.Unmarshal(document, &fields) != nil {
			return value, fmt.Errorf("%s is not an object", strings.Join(path[:i], "."))
		} else if document = fields[name]; document == nil {
			return value, nil
		}
	}
	err = json.Unmarshal(document, &value)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Type.Kind() == reflect.String {
		return value, fmt.Errorf("%s.%s has a %s where Kubernetes wants a string; put it in quotes", strings.Join(path, "."), wrong.Field, wrong.Value)
	} else if err != nil {
		return value, fmt.Errorf("read %s: %w", strings.Join(path, "."), err)
	}
	return value, nil
}

func hasPolicy(meta metav1.ObjectMeta) bool {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(meta.Annotations)), maps.Keys(meta.Labels))
	return slices.ContainsFunc(keys, func(key string) bool { return policy.IsKey(key) && strings.Contains(strings.ToLower(key), "/policy") })
}

// DraftWorkload returns a workload that is in no cluster, and has this image and policy.
func DraftWorkload(ref image.Reference, rule string) (*Workload, error) {
	meta := &metav1.ObjectMeta{Annotations: map[string]string{"skeg.dev/policy": rule}}
	container := corev1.Container{Name: "app", Image: ref.String(), ImagePullPolicy: corev1.PullAlways}
	w := kubernetes.Draft("", meta, &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}, policy.Defaults{})
	if w.Invalid != nil {
		return nil, fmt.Errorf("--policy %q: %w", rule, cmp.Or(errors.Unwrap(w.Invalid), w.Invalid))
	} else if !w.Settings.Managed() {
		return nil, fmt.Errorf("--policy %q allows no update", rule)
	}
	return NewWorkload(kubernetes.Snapshot{Workload: w}, nil), nil
}
