package registry

import (
	"container/list"
	"errors"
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
	// cachedListOverhead is about what a list in the cache takes besides its tags.
	cachedListOverhead = 512
	// streamBuffer is how much of an answer HTTP/2 may receive ahead of its reader. Go's default is 4 MiB for each.
	streamBuffer = 256 << 10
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

// listSizes has the sizes of the tag lists in the cache, in the order in which they were read.
type listSizes struct {
	mu    sync.Mutex
	order list.List
	byKey map[cacheKey]*list.Element
	total int
}

type listSize struct {
	key   cacheKey
	bytes int
}

// add notes a list, and returns those that the cache must drop to stay within its budget.
func (l *listSizes) add(key cacheKey, bytes int) (drop []cacheKey) {
	l.mu.Lock()
	defer l.mu.Unlock()
	element, known := l.byKey[key]
	if !known {
		element = l.order.PushBack(&listSize{key: key})
		l.byKey[key] = element
	}
	l.order.MoveToBack(element)
	size := element.Value.(*listSize)
	l.total, size.bytes = l.total-size.bytes+bytes, bytes
	for l.total > cachedListBudget && l.order.Len() > 1 {
		oldest := l.order.Remove(l.order.Front()).(*listSize)
		delete(l.byKey, oldest.key)
		l.total, drop = l.total-oldest.bytes, append(drop, oldest.key)
	}
	return drop
}

func newListSizes() *listSizes { return &listSizes{byKey: map[cacheKey]*list.Element{}} }
