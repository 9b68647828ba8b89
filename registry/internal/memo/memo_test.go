package memo

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func newCache() *Cache[int, int32] {
	return New[int, int32](Limits{
		Timeout: time.Minute, Idle: time.Hour, Entries: 16,
		Failure: func(error) time.Duration { return 5 * time.Second },
	})
}

// counter returns a fetch that takes a second and gives its own number.
func counter(err error) func(context.Context) (int32, error) {
	var calls atomic.Int32
	return func(ctx context.Context) (int32, error) {
		n := calls.Add(1)
		select {
		case <-time.After(time.Second):
			return n, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestAFetchThatStartedTooEarlyIsNotJoined(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, fetch, began := newCache(), counter(nil), time.Now()
		go func() { _, _ = cache.Get(t.Context(), 0, began, fetch) }()
		time.Sleep(time.Second / 2)
		if n, _ := cache.Get(t.Context(), 0, time.Now(), fetch); n != 2 {
			t.Errorf("a later caller got fetch %d", n)
		}
		if n, _ := cache.Get(t.Context(), 0, began, fetch); n != 2 {
			t.Errorf("an earlier since got fetch %d, not the latest", n)
		}
	})
}

func TestACancelledCallerDoesNotFailTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, fetch, began := newCache(), counter(nil), time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		if _, err := cache.Get(ctx, 0, began, fetch); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("the impatient caller got %v", err)
		}
		if n, err := cache.Get(t.Context(), 0, began, fetch); n != 1 || err != nil {
			t.Errorf("got fetch %d, %v", n, err)
		}
	})
}

func TestAFailureIsReusedBriefly(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache, broken := newCache(), errors.New("broken")
		_, _ = cache.Get(t.Context(), 0, time.Time{}, counter(broken))
		if _, err := cache.Get(t.Context(), 0, time.Time{}, counter(nil)); !errors.Is(err, broken) {
			t.Errorf("at once: %v", err)
		}
		time.Sleep(5 * time.Second)
		if _, err := cache.Get(t.Context(), 0, time.Time{}, counter(nil)); err != nil {
			t.Errorf("later: %v", err)
		}
	})
}

func TestOnlyUnusedEntriesAreEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache()
		cache.Put(0, 1)
		for key := 1; key < 100; key++ {
			time.Sleep(time.Second)
			cache.Put(key, 1)
			if _, ok := cache.Peek(0); !ok || len(cache.entries) > 16 {
				t.Fatalf("key in use kept: %t; %d entries", ok, len(cache.entries))
			}
		}
		time.Sleep(2 * time.Hour)
		if cache.Put(0, 1); len(cache.entries) != 1 {
			t.Errorf("%d entries are left", len(cache.entries))
		}
	})
}

func TestAnExpiredFailureIsEvictedWithinMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := newCache()
		_, _ = cache.Get(t.Context(), 0, time.Time{}, counter(errors.New("no such tag")))
		cache.Put(1, 1)
		time.Sleep(2 * time.Minute)
		cache.Put(2, 2)
		if len(cache.entries) != 2 || cache.entries[0] != nil {
			t.Errorf("kept %v", cache.entries)
		}
	})
}
