package helm

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/provider/kubernetes"
)

// fieldManager is Helm's own. Under any other name, the next helm upgrade would fail with a conflict.
const fieldManager = "helm"

// liveWorkload is a workload as the API server has it.
type liveWorkload struct {
	*unstructured.Unstructured
	client rest.Interface
	key    kubernetes.Key
	kind   kubernetes.KindInfo
}

func readWorkload(ctx context.Context, client rest.Interface, key kubernetes.Key) (*liveWorkload, error) {
	w := &liveWorkload{client: client, key: key}
	w.kind, _ = updatableKind(key.Kind)
	var err error
	w.Unstructured, err = w.do(ctx, client.Get())
	return w, err
}

func (w *liveWorkload) do(ctx context.Context, request *rest.Request) (*unstructured.Unstructured, error) {
	resource := w.kind.Resource
	result := request.AbsPath("/apis", resource.Group, resource.Version).Namespace(w.key.Namespace).Resource(resource.Resource).Name(w.key.Name).
		SetHeader("Accept", runtime.ContentTypeJSON).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, fmt.Errorf("%s: %w", w.key, err)
	}
	body, _ := result.Raw()
	answer := &unstructured.Unstructured{}
	return answer, answer.UnmarshalJSON(body)
}

func (w *liveWorkload) listPath(c container) []string {
	list, _ := listOf(c.Role)
	return slices.Concat(w.kind.TemplatePath, []string{"spec", list})
}

// entries returns the list that has the container, in a workload or in a part of one.
func (w *liveWorkload) entries(in object, c container) []any {
	found, _, _ := unstructured.NestedFieldNoCopy(in, w.listPath(c)...)
	entries, _ := found.([]any)
	return entries
}

func isNamed(item any, name string) bool {
	entry, _ := item.(object)
	return entry["name"] == name
}

// entryOf returns a container's entry, or nil. If add is true, it adds one that is missing.
func (w *liveWorkload) entryOf(in object, c container, add bool) object {
	entries := w.entries(in, c)
	if i := slices.IndexFunc(entries, func(item any) bool { return isNamed(item, c.Name) }); i >= 0 {
		return entries[i].(object)
	}
	if !add || unstructured.SetNestedSlice(in, append(entries, object{"name": c.Name}), w.listPath(c)...) != nil {
		return nil
	}
	return w.entryOf(in, c, false)
}

// position returns a container's index in its list.
func (w *liveWorkload) position(c container) int {
	return slices.IndexFunc(w.entries(w.Object, c), func(item any) bool { return isNamed(item, c.Name) })
}

func (w *liveWorkload) imageOf(c container) image.Reference {
	_, field := listOf(c.Role)
	text, _, _ := unstructured.NestedString(w.entryOf(w.Object, c, false), field...)
	ref, _ := image.Parse(text)
	return ref
}

// bodyWith returns a patch that has the given fields and the new images, and that fails if the workload has changed.
func (w *liveWorkload) bodyWith(fields object, moves []move) ([]byte, error) {
	body := &unstructured.Unstructured{Object: runtime.DeepCopyJSON(fields)}
	body.SetGroupVersionKind(w.GroupVersionKind())
	body.SetName(w.GetName())
	body.SetResourceVersion(w.GetResourceVersion())
	for _, moved := range moves {
		_, field := listOf(moved.Role)
		entry := w.entryOf(body.Object, moved.container, true)
		if entry == nil || unstructured.SetNestedField(entry, moved.to.String(), field...) != nil {
			return nil, fmt.Errorf("%s: container %s has an unknown format", w.key, moved.Name)
		}
	}
	return json.Marshal(body.Object)
}

// write sets the images as Helm would, and changes no other field. It returns the new generation.
func (w *liveWorkload) write(ctx context.Context, moves []move, dryRun bool) (int64, error) {
	patch := func(kind types.PatchType, fields object) (*unstructured.Unstructured, error) {
		body, err := w.bodyWith(fields, moves)
		if err != nil {
			return nil, err
		}
		request := w.client.Patch(kind).Param("fieldManager", fieldManager).Body(body)
		if kind == types.ApplyPatchType {
			request.Param("force", "true") // An earlier patch may have made Skeg the image's owner.
		}
		if dryRun {
			request.Param("dryRun", metav1.DryRunAll)
		}
		return w.do(ctx, request)
	}
	// An apply removes the fields that its manager had and now leaves out, so it has to repeat them. Helm 3 has none.
	kind := types.ApplyPatchType
	owned, err := ownedByHelm(w.Object, w.GetManagedFields())
	if err != nil {
		return 0, err
	} else if owned == nil {
		kind, owned = types.StrategicMergePatchType, object{}
	}
	written, err := patch(kind, owned)
	if err != nil {
		return 0, err
	}
	if dryRun && kind == types.ApplyPatchType {
		plain, err := patch(types.StrategicMergePatchType, object{})
		if err != nil {
			return 0, err
		} else if !reflect.DeepEqual(plain.Object["spec"], written.Object["spec"]) {
			return 0, deliver.Refused(fmt.Errorf("to write %s as Helm would change more than its images; run helm upgrade once", w.key))
		}
	}
	return written.GetGeneration(), nil
}
