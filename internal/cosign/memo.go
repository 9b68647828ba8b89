package cosign

import (
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const memoEntries = 8192

// memo keeps the most recently used answers, and lets callers with the same key share one.
type memo[K comparable, V any] struct {
	mu    sync.Mutex
	cells *lru.Cache
}

type cell[V any] struct {
	mu      sync.Mutex
	kept    bool
	started time.Time
	value   V
}

func newMemo[K comparable, V any]() *memo[K, V] { return &memo[K, V]{cells: lru.New(memoEntries)} }

// get returns the answer of a call of find that started at since or later.
// An answer that find does not want kept goes only to the callers that waited for it.
func (m *memo[K, V]) get(key K, since time.Time, find func() (value V, keep bool)) V {
	c := m.cell(key)
	waited := !c.mu.TryLock()
	if waited {
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	if c.started.IsZero() || c.started.Before(since) || !c.kept && !waited {
		c.started = time.Now()
		c.value, c.kept = find()
	}
	return c.value
}

func (m *memo[K, V]) cell(key K) *cell[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if held, ok := m.cells.Get(key); ok {
		return held.(*cell[V])
	}
	c := &cell[V]{}
	m.cells.Add(key, c)
	return c
}
