package kubernetes

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// cachedNamespace is a Namespace as it is stored, and with the freeze that it may take from kube-system.
type cachedNamespace struct{ stored, effective *Namespace }

// Namespace returns one of the watched Namespaces. It is nil if that does not exist or may not be read.
func (c *Cache) Namespace(name string) *Namespace {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.namespaces[name].effective
}

// Namespaces returns the watched Namespaces that have settings, by name.
func (c *Cache) Namespaces() []*Namespace {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var all []*Namespace
	for _, name := range slices.Sorted(maps.Keys(c.namespaces)) {
		if n := c.namespaces[name].effective; n.Settings != nil {
			all = append(all, n)
		}
	}
	return all
}

// namespaceChanged reads the settings of the Namespace's workloads again, if its own have changed.
func (c *Cache) namespaceChanged(before, after *Namespace) {
	c.mu.Lock()
	names := []string{cmp.Or(after, before).Name}
	if after == nil {
		// Its workloads have gone before it.
		delete(c.namespaces, before.Name)
		c.mu.Unlock()
		return
	}
	c.namespaces[after.Name] = cachedNamespace{stored: after, effective: c.namespaces[after.Name].effective}
	if after.Name == metav1.NamespaceSystem {
		names = slices.Collect(maps.Keys(c.namespaces))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !c.refreshNamespaceLocked(name) })
	var changed []Key
	if len(names) > 0 {
		for _, w := range slices.Collect(maps.Values(c.workloads)) {
			if slices.Contains(names, w.Key.Namespace) {
				c.putLocked(w.Key, w)
				changed = append(changed, w.Key)
			}
		}
	}
	c.mu.Unlock()
	for _, key := range changed {
		c.onChange(key)
	}
	if c.onNamespace != nil {
		for _, name := range names {
			c.onNamespace(name)
		}
	}
}

// refreshNamespaceLocked reports whether the namespace's settings have changed.
func (c *Cache) refreshNamespaceLocked(name string) bool {
	entry := c.namespaces[name]
	previous, next := cmp.Or(entry.effective, &Namespace{}), *entry.stored.withFreezeOf(c.namespaces[metav1.NamespaceSystem].stored)
	changed := !maps.Equal(previous.annotations, next.annotations)
	if !changed {
		next.Settings = previous.Settings // Workloads tell by this pointer whether their settings are up to date.
	}
	c.namespaces[name] = cachedNamespace{entry.stored, &next}
	return changed
}
