// Package memo shares one request among all callers that its answer is recent enough for.
package memo

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Limits bound a Cache in time and size.
type Limits struct {
	// Timeout ends a fetch, which no caller's context does.
	Timeout time.Duration
	// Failure says for how long an error is reused. Nil means not at all.
	Failure func(error) time.Duration
	// Idle is how long an unused entry is kept.
	Idle time.Duration
	// Entries is the size past which the least recently used entries go.
	Entries int
}

// Cache holds the latest answer for each key. It is safe for concurrent use.
type Cache[K comparable, V any] struct {
	limits Limits

	mu        sync.Mutex
	entries   map[K]*entry[V]
	lastSweep time.Time
}

type entry[V any] struct {
	started, used time.Time
	done          chan struct{} // nil once value and failure are set
	value         V
	failure       *failure
}

type failure struct {
	err   error
	until time.Time
}

// New returns an empty Cache.
func New[K comparable, V any](limits Limits) *Cache[K, V] {
	return &Cache[K, V]{limits: limits, entries: map[K]*entry[V]{}, lastSweep: time.Now()}
}

// Get returns the answer of a fetch that started at or after since, and starts one if there is none.
func (c *Cache[K, V]) Get(ctx context.Context, key K, since time.Time, fetch func(context.Context) (V, error)) (V, error) {
	var zero V
	if err := ctx.Err(); err != nil {
		return zero, err
	}
	e, done := c.joinOrStart(ctx, key, since, fetch)
	if done != nil {
		select {
		case <-done:
		case <-ctx.Done():
			return zero, ctx.Err()
		}
	}
	if e.failure != nil {
		return zero, e.failure.err
	}
	return e.value, nil
}

func (c *Cache[K, V]) joinOrStart(ctx context.Context, key K, since time.Time, fetch func(context.Context) (V, error)) (*entry[V], <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	e := c.entries[key]
	if e == nil || e.started.Before(since) || e.failure != nil && !now.Before(e.failure.until) {
		e = &entry[V]{started: now, done: make(chan struct{})}
		c.entries[key] = e
		go c.run(context.WithoutCancel(ctx), e, fetch)
	}
	e.used = now
	c.evict(now)
	return e, e.done
}

func (c *Cache[K, V]) run(ctx context.Context, e *entry[V], fetch func(context.Context) (V, error)) {
	ctx, cancel := context.WithTimeout(ctx, c.limits.Timeout)
	defer cancel()
	value, err := fetch(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	e.value = value
	if err != nil {
		e.failure = &failure{err: err}
		if c.limits.Failure != nil {
			e.failure.until = time.Now().Add(c.limits.Failure(err))
		}
	}
	close(e.done)
	e.done = nil
}

// Peek returns the key's value if its latest fetch has succeeded.
func (c *Cache[K, V]) Peek(key K) (value V, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	e := c.entries[key]
	if e == nil || e.done != nil || e.failure != nil {
		return value, false
	}
	e.used = time.Now()
	return e.value, true
}

// Put stores a value that was learned in another way.
func (c *Cache[K, V]) Put(key K, value V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	c.entries[key] = &entry[V]{started: now, used: now, value: value}
	c.evict(now)
}

// Forget drops a key. Callers that wait for it still get their answer.
func (c *Cache[K, V]) Forget(key K) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, key)
}

// ForgetWhere drops every key that passes a test.
func (c *Cache[K, V]) ForgetWhere(test func(K) bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.entries, func(key K, _ *entry[V]) bool { return test(key) })
}

// evict runs as the cache is used, so that a Cache needs no goroutine and no Close.
func (c *Cache[K, V]) evict(now time.Time) {
	if now.Sub(c.lastSweep) > time.Minute {
		c.lastSweep = now
		maps.DeleteFunc(c.entries, func(_ K, e *entry[V]) bool {
			return now.Sub(e.used) > c.limits.Idle || e.failure != nil && now.After(e.failure.until)
		})
	}
	if len(c.entries) <= c.limits.Entries {
		return
	}
	oldestFirst := slices.SortedFunc(maps.Keys(c.entries), func(a, b K) int {
		return c.entries[a].used.Compare(c.entries[b].used)
	})
	for _, key := range oldestFirst[:len(oldestFirst)/8+1] {
		delete(c.entries, key)
	}
}
