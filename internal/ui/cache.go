package ui

import (
	"crypto/rand"
	"fmt"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// coalesceInterval is how long a view is reused even if workloads have changed.
	coalesceInterval = 250 * time.Millisecond
	// viewTTL is how long a view is refreshed in parts. After that it is dropped, and the next request builds a new one.
	viewTTL = time.Minute
)

// view has the rows of all workloads at one revision, trouble first. It is immutable.
type view struct {
	revision  string
	createdAt time.Time
	// rows are pointers, so that the next view shares those that have not changed.
	rows      []*imageRow
	workloads int
}

// statusCache keeps a view while there are viewers, and rereads only the workloads that have changed.
type statusCache struct {
	options     *Options
	getWorkload func(kubernetes.Key) (*client.Workload, bool)
	// replicaID distinguishes this process's revisions from those of another replica.
	replicaID string

	// refreshMu is held while a view is built. It is separate from mu, so that the watches do not wait for that.
	refreshMu sync.Mutex
	view      *view

	mu      sync.Mutex
	changes uint64
	// stale is nil while there is no view.
	stale map[kubernetes.Key]bool
}

func newStatusCache(options *Options, getWorkload func(kubernetes.Key) (*client.Workload, bool)) *statusCache {
	return &statusCache{options: options, getWorkload: getWorkload, replicaID: rand.Text()[:8]}
}

func (v *view) isUsableAt(revision string) bool {
	return v.revision == revision || time.Since(v.createdAt) < coalesceInterval
}

func (c *statusCache) changed(key kubernetes.Key) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes++
	if c.stale != nil {
		c.stale[key] = true
	}
}

// revision must be read before the data that it describes, so that no change is missed.
func (c *statusCache) revision() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Sprintf("%s-%d", c.replicaID, c.changes)
}

func (c *statusCache) current() *view {
	c.refreshMu.Lock()
	defer c.refreshMu.Unlock()
	revision := c.revision()
	if c.view != nil && c.view.isUsableAt(revision) {
		return c.view
	}
	stale := c.swapStale(map[kubernetes.Key]bool{})
	if c.view == nil {
		time.AfterFunc(viewTTL, c.drop)
		c.view, stale = &view{}, c.allKeys()
	}
	c.view = c.refresh(c.view, stale, revision)
	return c.view
}

// refresh returns a view like old, with fresh rows for the stale workloads.
func (c *statusCache) refresh(old *view, stale map[kubernetes.Key]bool, revision string) *view {
	next := &view{revision: revision, rows: make([]*imageRow, 0, len(old.rows)+len(stale))}
	dropped := map[kubernetes.Key]bool{}
	for _, row := range old.rows {
		if key := row.key(); stale[key] {
			dropped[key] = true
		} else {
			next.rows = append(next.rows, row)
		}
	}
	next.workloads = old.workloads - len(dropped)
	for key := range stale {
		w, ok := c.getWorkload(key)
		if !ok {
			continue
		}
		rows := rowsOf(w)
		next.rows = append(next.rows, rows...)
		if len(rows) > 0 {
			next.workloads++
		}
	}
	slices.SortFunc(next.rows, func(a, b *imageRow) int { return update.CompareStatus(&a.ImageStatus, &b.ImageStatus) })
	next.createdAt = time.Now()
	return next
}

func (c *statusCache) allKeys() map[kubernetes.Key]bool {
	all := map[kubernetes.Key]bool{}
	for _, w := range c.options.Workloads.Workloads() {
		if w.HasSettings() {
			all[w.Key] = true
		}
	}
	return all
}

func (c *statusCache) swapStale(next map[kubernetes.Key]bool) map[kubernetes.Key]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	stale := c.stale
	c.stale = next
	return stale
}

func (c *statusCache) drop() {
	c.refreshMu.Lock()
	defer c.refreshMu.Unlock()
	c.view = nil
	c.swapStale(nil)
}
