package kubernetes

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedappsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	typedbatchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// API is the part of client-go's kubernetes.Interface that a Client uses.
type API interface {
	CoreV1() typedcorev1.CoreV1Interface
	AppsV1() typedappsv1.AppsV1Interface
	BatchV1() typedbatchv1.BatchV1Interface
}

// Client reads and writes through the API server, with no cache between.
type Client struct {
	api      API
	defaults policy.Defaults
	nodes    *nodeSet
	// cache is the last one that was made with this client, or nil.
	cache *Cache
}

// NewClient returns a client that reads settings against these defaults.
func NewClient(api API, defaults policy.Defaults) *Client {
	return &Client{api: api, defaults: defaults, nodes: newNodeSet()}
}

func (c *Client) restFor(group string) rest.Interface {
	switch group {
	case appsv1.GroupName:
		return c.api.AppsV1().RESTClient()
	case batchv1.GroupName:
		return c.api.BatchV1().RESTClient()
	}
	return c.api.CoreV1().RESTClient()
}

// LoadNodes reads the nodes once, for a caller that runs no Cache. Without
// permission to read them it does nothing, and snapshots have no platforms.
func (c *Client) LoadNodes(ctx context.Context) error {
	err := c.listEach(ctx, corev1.GroupName, "nodes", "", "", func(object runtime.Object) { c.nodes.put(convertNode(object.(*corev1.Node))) })
	if apierrors.IsForbidden(err) {
		return nil
	}
	return err
}

// Read returns the workload as it is now, and then its pods. A workload that
// does not exist gives an error for which errors.IsNotFound holds.
func (c *Client) Read(ctx context.Context, key Key) (Snapshot, error) {
	k := kindOf(key.Kind)
	if k.name == "" {
		return Snapshot{}, fmt.Errorf("read %s: unknown kind %q", key, key.Kind)
	}
	var namespaces map[string]*Namespace
	var namespaceRead errgroup.Group
	namespaceRead.Go(func() (err error) {
		namespaces, err = c.namespaceSettings(ctx, key.Namespace)
		return err
	})
	object, err := c.restFor(k.resource.Group).Get().Namespace(key.Namespace).Resource(k.resource.Resource).Name(key.Name).Do(ctx).Get()
	if err = cmp.Or(err, namespaceRead.Wait()); err != nil {
		return Snapshot{}, fmt.Errorf("read %s: %w", key, err)
	}
	w, common := k.convert(object, namespaces[key.Namespace], c.defaults)
	w.readWriters(common.meta.ManagedFields, k.templatePath)
	index := ownerIndex{nodes: c.nodes}
	if bare, ok := object.(*corev1.Pod); ok {
		return Snapshot{Workload: w, Pods: []rollout.Pod{index.toRolloutPod(convertPod(bare), true)}}, nil
	}
	if k.pods != nil {
		if index, err = c.readOwnerIndex(ctx, key.Namespace, metav1.FormatLabelSelector(common.selector), k.revisions); err != nil {
			return Snapshot{}, fmt.Errorf("read %s: %w", key, err)
		}
	}
	snapshot := index.snapshot(w)
	if k.revisions == replicaSets {
		snapshot.UndoneGates = undoneGates(w, common.meta.ManagedFields, index.revisions[w.UID])
	}
	return snapshot, nil
}

// List returns the workloads that Skeg could update, managed or not. An empty namespace means all.
func (c *Client) List(ctx context.Context, namespace, labelSelector string) ([]Snapshot, error) {
	namespaces, err := c.namespaceSettings(ctx, namespace)
	if err != nil {
		return nil, err
	}
	var workloads []*Workload
	for k := range kinds() {
		if !k.updatable() {
			continue
		}
		err := c.listEach(ctx, k.resource.Group, k.resource.Resource, namespace, labelSelector, func(object runtime.Object) {
			w, common := k.convert(object, namespaces[object.(metav1.Object).GetNamespace()], c.defaults)
			w.readWriters(common.meta.ManagedFields, k.templatePath)
			workloads = append(workloads, w)
		})
		if err != nil {
			return nil, err
		}
	}
	index, err := c.readOwnerIndex(ctx, namespace, "", replicaSets, controllerRevisions)
	if err != nil {
		return nil, err
	}
	snapshots := make([]Snapshot, len(workloads))
	for i, w := range workloads {
		snapshots[i] = index.snapshot(w)
	}
	return snapshots, nil
}

// readOwnerIndex lists the pods last, so that they are no older than anything else read.
func (c *Client) readOwnerIndex(ctx context.Context, namespace, selector string, revisionResources ...string) (ownerIndex, error) {
	pods, revisions := map[types.UID][]*pod{}, map[types.UID][]*revision{}
	for _, resource := range revisionResources {
		if resource == "" {
			continue
		}
		err := c.listEach(ctx, appsv1.GroupName, resource, namespace, selector, func(object runtime.Object) {
			r := convertRevision(object)
			r.annotations = object.(metav1.Object).GetAnnotations()
			revisions[r.owner] = append(revisions[r.owner], r)
		})
		if err != nil {
			return ownerIndex{}, err
		}
	}
	err := c.listEach(ctx, corev1.GroupName, "pods", namespace, selector, func(object runtime.Object) {
		p := convertPod(object.(*corev1.Pod))
		pods[p.owner] = append(pods[p.owner], p)
	})
	return ownerIndex{pods: pods, revisions: revisions, nodes: c.nodes}, err
}

func (c *Client) source(group, resource, namespace, selector string) informer.Source {
	return informer.Source{Client: c.restFor(group), Resource: resource, Namespace: namespace, LabelSelector: selector}
}

func (c *Client) listEach(ctx context.Context, group, resource, namespace, selector string, visit func(runtime.Object)) error {
	if err := c.source(group, resource, namespace, selector).Each(ctx, visit); err != nil {
		return fmt.Errorf("list %s: %w", resource, err)
	}
	return nil
}
