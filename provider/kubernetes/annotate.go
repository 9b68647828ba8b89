package kubernetes

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Marks are changes to a workload's own annotations and labels. A nil value removes its key.
type Marks struct {
	Annotations map[string]*string `json:"annotations,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
}

// Mark writes marks for a person. It leaves the pod template alone, so no pod restarts.
func (c *Client) Mark(ctx context.Context, key Key, marks Marks) error {
	body, err := json.Marshal(jsonObject{"metadata": marks})
	if err == nil {
		resource := kindOf(key.Kind).resource
		err = c.restFor(resource.Group).Patch(types.MergePatchType).Namespace(key.Namespace).Resource(resource.Resource).
			Name(key.Name).Param("fieldManager", ManagerCommand).Body(body).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("annotate %s: %w", key, err)
	}
	return nil
}

// Draft returns the settings and containers of a workload that is in no cluster.
func Draft(kind rollout.Kind, meta *metav1.ObjectMeta, template *corev1.PodTemplateSpec, defaults policy.Defaults) *Workload {
	w := &Workload{Key: Key{Kind: kind}, State: rollout.Workload{Kind: kind}}
	w.readTemplate(meta, template, nil, defaults)
	return w
}
