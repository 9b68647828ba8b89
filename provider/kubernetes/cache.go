package kubernetes

import (
	"context"
	"maps"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/provider/rollout"
)

// Scope says what a Cache watches.
type Scope struct {
	// Namespaces has one empty name to mean all of them.
	Namespaces []string
	// LabelSelector narrows the workloads.
	LabelSelector string
	// Nodes is false where they may not be read.
	Nodes bool
	// AlsoNotify, unless nil, selects workloads whose changes are reported although they have no settings.
	AlsoNotify func(Key) bool
	// OnNamespace, unless nil, is called when a Namespace's settings change.
	OnNamespace func(name string)
}

// Cache follows workloads and their pods through watches, and keeps only the fields in use.
type Cache struct {
	client      *Client
	informers   informer.Set
	onChange    func(Key)
	alsoNotify  func(Key) bool
	onNamespace func(string)

	mu         sync.RWMutex
	namespaces map[string]cachedNamespace
	workloads  map[Key]*Workload
	byUID      map[types.UID]*Workload
	tracking   map[image.Repository][]Key
	pods       map[types.UID][]*pod
	revisions  map[types.UID][]*revision
	// ownerOf leads from a ReplicaSet to its Deployment.
	ownerOf map[types.UID]types.UID
}

// NewCache returns a cache that calls onChange when a workload with settings, or one of its pods, changes,
// when the settings of a workload's Namespace change, and when any workload is deleted.
func NewCache(client *Client, scope Scope, onChange func(Key)) *Cache {
	c := &Cache{
		client: client, onChange: onChange, alsoNotify: scope.AlsoNotify, onNamespace: scope.OnNamespace, namespaces: map[string]cachedNamespace{},
		workloads: map[Key]*Workload{}, byUID: map[types.UID]*Workload{}, tracking: map[image.Repository][]Key{},
		pods: map[types.UID][]*pod{}, revisions: map[types.UID][]*revision{}, ownerOf: map[types.UID]types.UID{},
	}
	client.cache = c
	for _, namespace := range scope.Namespaces {
		c.watchNamespace(namespace, scope.LabelSelector)
	}
	if scope.Nodes {
		informer.Watch(&c.informers, client.source(corev1.GroupName, "nodes", "", ""), &corev1.Node{},
			func(o runtime.Object) *node { return convertNode(o.(*corev1.Node)) }, c.nodeChanged)
	}
	return c
}

// cachedWorkload lets an informer hold a Workload in place of the whole object.
type cachedWorkload struct{ *Workload }

func (w cachedWorkload) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: w.Key.Namespace, Name: w.Key.Name, ResourceVersion: w.ResourceVersion}
}

func (c *Cache) watchNamespace(namespace, selector string) {
	own := informer.Source{Client: c.client.restFor(corev1.GroupName), Resource: "namespaces", Name: namespace, Optional: true}
	informer.Watch(&c.informers, own, &corev1.Namespace{}, convertNamespace, c.namespaceChanged)
	for k := range kinds() {
		if k.updatable() {
			source := c.client.source(k.resource.Group, k.resource.Resource, namespace, selector)
			informer.Watch(&c.informers, source, k.newObject(), func(o runtime.Object) cachedWorkload {
				w, _ := k.convert(o, c.Namespace(o.(metav1.Object).GetNamespace()), c.client.defaults)
				return cachedWorkload{w.trim()}
			}, func(before, after cachedWorkload) { c.workloadChanged(before.Workload, after.Workload) })
		}
	}
	sets := c.client.source(appsv1.GroupName, replicaSets, namespace, "")
	sets.Keep = mayHavePods
	informer.Watch(&c.informers, sets, &appsv1.ReplicaSet{}, convertRevision, c.revisionChanged)
	informer.Watch(&c.informers, c.client.source(appsv1.GroupName, controllerRevisions, namespace, ""), &appsv1.ControllerRevision{},
		convertRevision, c.revisionChanged)
	informer.Watch(&c.informers, c.client.source(corev1.GroupName, "pods", namespace, ""), &corev1.Pod{},
		func(o runtime.Object) *pod { return convertPod(o.(*corev1.Pod)).compact() }, c.podChanged)
}

// Run watches until the context ends.
func (c *Cache) Run(ctx context.Context) { c.informers.Run(ctx) }

// Synced reports whether every first list has arrived.
func (c *Cache) Synced() bool { return c.informers.Synced() }

// Snapshot returns the workload as the watches last showed it. Its parts may be of different ages.
func (c *Cache) Snapshot(key Key) (Snapshot, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	w, ok := c.workloads[key]
	if !ok {
		return Snapshot{}, false
	}
	return ownerIndex{pods: c.pods, revisions: c.revisions, nodes: c.client.nodes}.snapshot(w), true
}

// Workload returns one workload without its pods, or nil.
func (c *Cache) Workload(key Key) *Workload {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.workloads[key]
}

// Workloads returns all of them, managed or not.
func (c *Cache) Workloads() []*Workload {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Values(c.workloads))
}

// Tracking returns the workloads that track a repository.
func (c *Cache) Tracking(repository image.Repository) []Key {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Clone(c.tracking[repository])
}

// Repositories returns every tracked repository.
func (c *Cache) Repositories() []image.Repository {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Collect(maps.Keys(c.tracking))
}

// HasSettings reports whether the workload has settings for Skeg, valid or not. A nil one has none.
func (w *Workload) HasSettings() bool {
	return w != nil && (w.Settings.Managed() || w.Invalid != nil || len(w.Settings.Warnings) > 0)
}

func (c *Cache) daemonSets() []Key {
	var keys []Key
	for _, w := range c.Workloads() {
		if w.Key.Kind == rollout.KindDaemonSet && w.HasSettings() {
			keys = append(keys, w.Key)
		}
	}
	return keys
}
