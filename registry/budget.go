package registry

import (
	"errors"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// These bound the memory that registries can make one Client use, however many requests it has in flight.
const (
	// freeBytes is what each answer or list may take without counting, so that large ones never hold up the usual ones.
	freeBytes = 128 << 10
	// bodyBudget is for the answers that are read whole, such as manifests.
	bodyBudget = 16 << 20
	// listBudget is for the tag lists that are being gathered. It has room for the longest that Skeg accepts.
	listBudget = 32 << 20
	// cachedListBudget is for the lists that are kept.
	cachedListBudget = 32 << 20
)

var errOverBudget = errors.New("too many large answers from registries are being read at once; this one will be tried again")

// reservation is one reader's part of a budget. It fails instead of waiting, since readers that each hold a part could wait for ever.
type reservation struct {
	budget     *semaphore.Weighted
	used, held int64
}

// grow counts further bytes.
func (r *reservation) grow(bytes int) error {
	r.used += int64(bytes)
	for r.used > freeBytes+r.held {
		if !r.budget.TryAcquire(freeBytes) {
			return errOverBudget
		}
		r.held += freeBytes
	}
	return nil
}

func (r *reservation) release() {
	r.budget.Release(r.held)
	r.used, r.held = 0, 0
}

// largeLists has the sizes of the large tag lists in the cache, in the order in which they were read.
type largeLists struct {
	mu    sync.Mutex
	lists []largeList
}

type largeList struct {
	key   cacheKey
	bytes int
}

// add notes a list, and returns those that the cache must drop to stay within its budget.
func (l *largeLists) add(key cacheKey, bytes int) (drop []cacheKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lists = slices.DeleteFunc(l.lists, func(old largeList) bool { return old.key == key }); bytes <= freeBytes {
		return nil
	}
	l.lists = append(l.lists, largeList{key, bytes})
	total := 0
	for _, list := range l.lists {
		total += list.bytes
	}
	for total > cachedListBudget && len(l.lists) > 1 {
		total, drop = total-l.lists[0].bytes, append(drop, l.lists[0].key)
		l.lists = l.lists[1:]
	}
	return drop
}
