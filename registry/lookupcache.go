package registry

import (
	"context"
	"time"

	"skeg.dev/skeg/registry/internal/memo"
)

const (
	lookupTimeout = 10 * time.Second
	// The pause between reads that fail or find nothing new grows fourfold between these two.
	minRereadInterval = 2 * time.Second
	maxRereadInterval = 5 * time.Minute
)

// refreshReason says why a value that was read before asOf should be read again. The zero value is no reason.
type refreshReason struct {
	asOf time.Time
	// refused is true if a credential was refused.
	refused bool
	// notFoundOrLimited is true after a 404 or a rate limit, which a new pull secret could fix.
	notFoundOrLimited bool
}

// lookupCache reads Secrets and the like once, and again only when there is a reason.
type lookupCache[V any] struct {
	cache *memo.Cache[string, lookupResult[V]]
	equal func(a, b V) bool
}

type lookupResult[V any] struct {
	value    V
	err      error
	interval time.Duration
}

func newLookupCache[V any](equal func(a, b V) bool) *lookupCache[V] {
	return &lookupCache[V]{cache: memo.New[string, lookupResult[V]](cacheLimits(lookupTimeout, longCacheTTL)), equal: equal}
}

// get returns the last good value along with an error, so that an API server that is away stops no poll.
func (l *lookupCache[V]) get(ctx context.Context, key string, refresh refreshReason, read func(context.Context) (V, error)) (V, error) {
	cached, err := l.cache.Get(ctx, key, time.Time{}, func(ctx context.Context) (lookupResult[V], error) {
		value, err := read(ctx)
		if err != nil {
			return lookupResult[V]{err: err, interval: minRereadInterval}, nil
		}
		return lookupResult[V]{value: value}, nil
	})
	if err != nil {
		return cached.value, err
	}
	since := cached.staleBefore(refresh)
	if since.IsZero() {
		return cached.value, nil
	}
	latest, err := l.cache.Get(ctx, key, since, func(ctx context.Context) (lookupResult[V], error) {
		value, err := read(ctx)
		if err == nil && !l.equal(value, cached.value) {
			return lookupResult[V]{value: value}, nil
		}
		if err != nil {
			value = cached.value
		}
		return lookupResult[V]{value: value, err: err, interval: min(max(4*cached.interval, minRereadInterval), maxRereadInterval)}, nil
	})
	if err != nil {
		return cached.value, err
	}
	return latest.value, latest.err
}

func (l lookupResult[V]) staleBefore(refresh refreshReason) time.Time {
	switch {
	case l.err != nil:
		return time.Now().Add(-l.interval)
	case refresh.refused:
		return refresh.asOf.Add(-l.interval)
	case refresh.notFoundOrLimited:
		return refresh.asOf.Add(-maxRereadInterval)
	}
	return time.Time{}
}
