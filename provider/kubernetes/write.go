package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// The field managers under which Skeg writes.
const (
	// ManagerDaemon owns the images that the daemon writes.
	ManagerDaemon = "skeg"
	// ManagerCommand owns what a person writes with the command line.
	ManagerCommand = "skeg-cli"
)

// Patch is one write to a workload's pod template.
type Patch struct {
	// Images maps the names of containers and image volumes to their new images.
	Images map[string]image.Reference
	// RestartFor, unless empty, becomes the workload's RestartedFor.
	RestartFor string
	// Manager is ManagerDaemon if it is empty.
	Manager string
}

// Patch writes what the patch names and nothing else, and returns the workload's new
// generation. It fails with a conflict if the workload has changed since it was read.
func (c *Client) Patch(ctx context.Context, w *Workload, patch Patch) (int64, error) {
	k := kindOf(w.Key.Kind)
	body, err := patch.encode(w, k.templatePath)
	if err != nil {
		return 0, fmt.Errorf("patch %s: %w", w.Key, err)
	}
	if patch.Manager == "" {
		patch.Manager = ManagerDaemon
	}
	object, err := c.restFor(k.resource.Group).Patch(types.StrategicMergePatchType).
		Namespace(w.Key.Namespace).Resource(k.resource.Resource).Name(w.Key.Name).
		Param("fieldManager", patch.Manager).Body(body).Do(ctx).Get()
	if err != nil {
		return 0, fmt.Errorf("patch %s: %w", w.Key, err)
	}
	return object.(metav1.Object).GetGeneration(), nil
}

type jsonObject = map[string]any

func (p Patch) encode(w *Workload, templatePath []string) ([]byte, error) {
	if templatePath == nil {
		return nil, errors.New("this kind cannot be updated")
	}
	lists := map[string][]jsonObject{}
	for name, ref := range p.Images {
		// A strategic merge would add a container that does not exist.
		container, ok := w.Container(name)
		if !ok {
			return nil, fmt.Errorf("no container %q", name)
		}
		entry := jsonObject{"name": name, "image": ref.String()}
		if container.Role == policy.RoleVolume {
			entry["image"] = jsonObject{"reference": ref.String()}
		}
		lists[podSpecField(container.Role)] = append(lists[podSpecField(container.Role)], entry)
	}
	spec := jsonObject{}
	for list, entries := range lists {
		// The order of a patch's entries becomes the list's, and that of init containers matters.
		position := func(entry jsonObject) int {
			return slices.IndexFunc(w.Containers, func(c Container) bool { return c.Name == entry["name"] })
		}
		slices.SortFunc(entries, func(a, b jsonObject) int { return position(a) - position(b) })
		spec[list] = entries
	}
	body := jsonObject{"spec": spec}
	if p.RestartFor != "" {
		body["metadata"] = jsonObject{"annotations": jsonObject{restartAnnotation: p.RestartFor}}
	}
	for _, field := range slices.Backward(templatePath) {
		body = jsonObject{field: body}
	}
	body["metadata"] = jsonObject{"resourceVersion": w.ResourceVersion}
	return json.Marshal(body)
}

// RefusedError means that the API server has refused an eviction.
type RefusedError struct {
	// Why is the server's message. It names the disruption budget, if that is the cause.
	Why string
	// ByBudget is true if a disruption budget is the cause.
	ByBudget bool
}

func (e *RefusedError) Error() string { return e.Why }

// Evict evicts a pod, if disruption budgets allow it. A UID precondition protects
// a new pod of the same name. A pod that is gone already counts as evicted.
func (c *Client) Evict(ctx context.Context, namespace string, pod rollout.Pod) error {
	eviction := &policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: namespace, Name: pod.Name},
		DeleteOptions: &metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID)},
	}
	// No retry inside client-go: by then the choice of this pod may be out of date.
	err := c.api.CoreV1().RESTClient().Post().Namespace(namespace).Resource("pods").Name(pod.Name).
		SubResource("eviction").MaxRetries(0).Body(eviction).Do(ctx).Error()
	switch cause, byBudget := apierrors.StatusCause(err, policyv1.DisruptionBudgetCause); {
	case err == nil, apierrors.IsNotFound(err):
		return nil
	case byBudget:
		return &RefusedError{Why: cause.Message, ByBudget: true}
	case apierrors.IsForbidden(err), apierrors.IsInternalError(err), apierrors.IsTooManyRequests(err), apierrors.IsBadRequest(err), apierrors.IsInvalid(err):
		return &RefusedError{Why: err.Error()}
	}
	return fmt.Errorf("evict pod %s/%s: %w", namespace, pod.Name, err)
}
