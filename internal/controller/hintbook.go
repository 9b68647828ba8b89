package controller

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/kubernetes"
)

// hintBook removes a hint from the inbox once every workload that tracks its repository has settled it.
type hintBook struct {
	cache Cache
	inbox Inbox

	mu    sync.Mutex
	pages map[hintID]*hintPage
}

type hintPage struct {
	hint    image.Hint
	arrived time.Time
	settled map[kubernetes.Key]bool
}

func newHintBook(cache Cache, inbox Inbox) *hintBook {
	return &hintBook{cache: cache, inbox: inbox, pages: map[hintID]*hintPage{}}
}

func (b *hintBook) arrival(hint image.Hint) time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.page(hint).arrived
}

func (b *hintBook) page(hint image.Hint) *hintPage {
	page := b.pages[idOf(hint)]
	if page == nil {
		page = &hintPage{hint: hint, arrived: time.Now(), settled: map[kubernetes.Key]bool{}}
		b.pages[idOf(hint)] = page
	}
	return page
}

func (b *hintBook) settle(id hintID, key kubernetes.Key) {
	b.mu.Lock()
	page := b.pages[id]
	news := page != nil && !page.settled[key]
	b.mu.Unlock()
	if news {
		b.close(page.hint, key)
	}
}

// close notes the workloads that have settled a hint, and removes it if they are all there are.
func (b *hintBook) close(hint image.Hint, keys ...kubernetes.Key) {
	tracking := b.cache.Tracking(hint.Repository)
	b.mu.Lock()
	page := b.page(hint)
	for _, key := range keys {
		page.settled[key] = true
	}
	done := !slices.ContainsFunc(tracking, func(key kubernetes.Key) bool { return !page.settled[key] })
	if done {
		delete(b.pages, idOf(hint))
	}
	b.mu.Unlock()
	if done {
		b.inbox.Done(hint)
	}
}

// sweepUntil clears away the hints that no workload will settle, and the pages of hints that were replaced.
func (b *hintBook) sweepUntil(ctx context.Context) {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case now := <-ticker.C:
			held := map[hintID]bool{}
			for _, hint := range b.inbox.All() {
				held[idOf(hint)] = true
				// Another replica's cache may know of a workload before this one's does.
				if now.Sub(hint.Received) > time.Minute {
					b.close(hint)
				}
				// A workload with a bad setting settles nothing.
				if now.Sub(b.arrival(hint)) > hintPatience+hintLifetime {
					b.inbox.Done(hint)
				}
			}
			b.mu.Lock()
			maps.DeleteFunc(b.pages, func(id hintID, page *hintPage) bool { return !held[id] && page.arrived.Before(now) })
			b.mu.Unlock()
		}
	}
}
