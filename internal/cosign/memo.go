package cosign

import (
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const maxMemoEntries = 8192

// memo is an LRU cache of results. Concurrent callers with the same key share one fetch.
type memo[K comparable, V any] struct {
	mu      sync.Mutex
	entries *lru.Cache
}

type memoEntry[V any] struct {
	mu      sync.Mutex
	cached  bool
	started time.Time
	value   V
}

func newMemo[K comparable, V any]() *memo[K, V] { return &memo[K, V]{entries: lru.New(maxMemoEntries)} }

// get returns the result of a fetch that started at or after since, and calls fetch if there is none. If fetch returns
// false for keep, its result is shared only with the callers that were already waiting.
func (m *memo[K, V]) get(key K, since time.Time, fetch func() (value V, keep bool)) V {
	entry := m.getOrCreate(key)
	waited := !entry.mu.TryLock()
	if waited {
		entry.mu.Lock()
	}
	defer entry.mu.Unlock()
	fresh := !entry.started.IsZero() && !entry.started.Before(since)
	reusable := entry.cached || waited
	if !fresh || !reusable {
		entry.started = time.Now()
		entry.value, entry.cached = fetch()
	}
	return entry.value
}

func (m *memo[K, V]) getOrCreate(key K) *memoEntry[V] {
	m.mu.Lock()
	defer m.mu.Unlock()
	if existing, ok := m.entries.Get(key); ok {
		return existing.(*memoEntry[V])
	}
	entry := &memoEntry[V]{}
	m.entries.Add(key, entry)
	return entry
}
