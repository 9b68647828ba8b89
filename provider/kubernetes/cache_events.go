package kubernetes

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
)

// The methods here keep the Cache's maps in step with its informers. A deletion
// carries the object's last state, which may differ from the one that was indexed.

func (c *Cache) workloadChanged(before, after *Workload) {
	key := cmp.Or(after, before).Key
	c.mu.Lock()
	notify := c.putLocked(key, after)
	c.mu.Unlock()
	if notify || c.shouldNotify(after) {
		c.onChange(key)
	}
}

// putLocked stores a workload with its Namespace's present settings, or removes it if it is nil.
// It reports whether the workload was deleted, or has or had settings.
func (c *Cache) putLocked(key Key, after *Workload) bool {
	before := c.workloads[key]
	if before != nil {
		delete(c.workloads, key)
		delete(c.byUID, before.UID)
		for _, repository := range before.repositories() {
			removeFromIndex(c.tracking, repository, func(k Key) bool { return k == key })
		}
	}
	if after == nil {
		return true
	}
	after = after.inNamespace(c.namespaces[key.Namespace].effective.settings(), c.client.defaults)
	c.workloads[key], c.byUID[after.UID] = after, after
	for _, repository := range after.repositories() {
		c.tracking[repository] = append(c.tracking[repository], key)
	}
	return before.HasSettings() || after.HasSettings()
}

func (w *Workload) repositories() []image.Repository {
	var all []image.Repository
	for _, container := range w.Containers {
		if repository := container.Image.Repository; repository != "" && !w.Settings.OptedOut && !slices.Contains(all, repository) {
			all = append(all, repository)
		}
	}
	return all
}

func (c *Cache) revisionChanged(before, after *revision) {
	c.mu.Lock()
	if before != nil {
		removeFromIndex(c.revisions, c.ownerOf[before.uid], func(r *revision) bool { return r.uid == before.uid })
		delete(c.ownerOf, before.uid)
	}
	if after != nil && after.owner != "" {
		c.revisions[after.owner], c.ownerOf[after.uid] = append(c.revisions[after.owner], after), after.owner
	}
	c.mu.Unlock()
	c.ownerChanged(cmp.Or(after, before).owner)
}

func (c *Cache) podChanged(before, after *pod) {
	c.mu.Lock()
	if before != nil {
		removeFromIndex(c.pods, before.owner, func(p *pod) bool { return p.UID == before.UID })
	}
	if after != nil && after.owner != "" {
		c.pods[after.owner] = append(c.pods[after.owner], after)
	}
	c.mu.Unlock()
	if before != nil && (after == nil || after.owner != before.owner) {
		c.ownerChanged(before.owner)
	}
	if after != nil {
		c.ownerChanged(after.owner)
	}
}

func (c *Cache) ownerChanged(owner types.UID) {
	c.mu.RLock()
	w := cmp.Or(c.byUID[owner], c.byUID[c.ownerOf[owner]])
	c.mu.RUnlock()
	if c.shouldNotify(w) {
		c.onChange(w.Key)
	}
}

func (c *Cache) shouldNotify(w *Workload) bool {
	return w.HasSettings() || w != nil && c.alsoNotify != nil && c.alsoNotify(w.Key)
}

func (c *Cache) nodeChanged(before, after *node) {
	if after == nil {
		c.client.nodes.remove(before.Name)
	} else {
		c.client.nodes.put(after)
	}
	// A DaemonSet's rollout may have been waiting for this node alone, or have left its pod out.
	if isReady := after != nil && after.Ready; before != nil && before.Ready != isReady {
		for _, key := range c.daemonSets() {
			c.onChange(key)
		}
	}
}

// removeFromIndex removes the matching values under a key, and the key with its last value.
func removeFromIndex[K comparable, V any](lists map[K][]V, key K, matches func(V) bool) {
	if lists[key] = slices.DeleteFunc(lists[key], matches); len(lists[key]) == 0 {
		delete(lists, key)
	}
}
