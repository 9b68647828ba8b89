package scan

import (
	"maps"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/kubernetes"
)

// ackTracker removes a hint from the inbox once every workload that tracks its repository has acknowledged it.
type ackTracker struct {
	*Options
	mu    sync.Mutex
	hints map[hintID]*hintAcks
	// missed has the workloads that had not acknowledged a hint when it expired.
	missed map[kubernetes.Key]bool
}

type hintAcks struct {
	hint    image.Hint
	arrived time.Time
	ackedBy map[kubernetes.Key]bool
}

// arrival returns when this process first saw the hint.
func (t *ackTracker) arrival(hint image.Hint) time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.getOrCreateLocked(hint).arrived
}

func (t *ackTracker) getOrCreateLocked(hint image.Hint) *hintAcks {
	if t.hints[idOf(hint)] == nil {
		t.hints[idOf(hint)] = &hintAcks{hint: hint, arrived: time.Now(), ackedBy: map[kubernetes.Key]bool{}}
	}
	return t.hints[idOf(hint)]
}

func (t *ackTracker) ack(id hintID, key kubernetes.Key) {
	t.mu.Lock()
	acks := t.hints[id]
	isNew := acks != nil && !acks.ackedBy[key]
	if isNew {
		acks.ackedBy[key] = true
	}
	t.mu.Unlock()
	if isNew {
		t.removeIfDone(acks.hint)
	}
}

func (t *ackTracker) removeIfDone(hint image.Hint) {
	tracking := t.Tracking(hint.Repository)
	t.mu.Lock()
	acks := t.getOrCreateLocked(hint)
	done := !slices.ContainsFunc(tracking, func(key kubernetes.Key) bool { return !acks.ackedBy[key] })
	if done {
		delete(t.hints, idOf(hint))
	}
	t.mu.Unlock()
	if done {
		t.Inbox.Done(hint)
	}
}

// sweep removes the hints that no workload will acknowledge, and forgets those that have left the inbox.
func (t *ackTracker) sweep(now time.Time) {
	inInbox := map[hintID]bool{}
	for _, hint := range t.Inbox.All() {
		inInbox[idOf(hint)] = true
		// A young hint stays, since another replica's cache may know of a workload that this one's does not yet.
		if now.Sub(hint.Received) > time.Minute {
			t.removeIfDone(hint)
		}
		// A workload with invalid settings never acknowledges a hint.
		if now.Sub(t.arrival(hint)) > unreachableTimeout+hintTimeout {
			t.expire(hint)
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.hints, func(id hintID, acks *hintAcks) bool { return !inInbox[id] && acks.arrived.Before(now) })
}

func (t *ackTracker) expire(hint image.Hint) {
	tracking := t.Tracking(hint.Repository)
	t.mu.Lock()
	for _, key := range tracking {
		if !t.getOrCreateLocked(hint).ackedBy[key] {
			t.missed[key] = true
		}
	}
	t.mu.Unlock()
	t.Inbox.Done(hint)
}

// takeMissed reports whether the workload has missed a hint since the last call.
func (t *ackTracker) takeMissed(key kubernetes.Key) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	missed := t.missed[key]
	delete(t.missed, key)
	return missed
}
