package notify

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	maxQueued      = 1024 // For one receiver.
	maxPerWorkload = 32   // So that one workload cannot take all the room.

	firstBackoff = 500 * time.Millisecond
	maxBackoff   = 15 * time.Second
	maxThrottle  = time.Hour

	// Failures in a row slow the whole queue, so that a receiver that is down
	// sees about one request a second and not one per workload.
	paceStep = 20 * time.Millisecond
	maxPace  = time.Second

	// The caller's cache lags behind its own writes, so it may offer a notice
	// that was just settled. Remembering those spares the receiver a repeat.
	maxRemembered = 2048
	rememberFor   = 10 * time.Minute

	warnEvery = time.Minute
)

// delivery is a notice on its way to one receiver.
type delivery struct {
	notice   Notice
	channels []string // Those that still lack it.
	done     func()

	busy    bool
	backoff time.Duration // Zero until the first failure.
	due     time.Time

	notFoundSince time.Time // Zero unless the latest failure was a notFound.
}

// recordFailure notes a failed attempt, and returns for how long every failure has been a notFound.
func (d *delivery) recordFailure(err error, now time.Time) time.Duration {
	if !errors.As(err, &notFound{}) {
		d.notFoundSince = time.Time{}
		return 0
	}
	if d.notFoundSince.IsZero() {
		d.notFoundSince = now
	}
	return now.Sub(d.notFoundSince)
}

// before puts first attempts ahead of retries, so that notices which keep
// failing hold up no others.
func (d *delivery) before(other *delivery) bool {
	if fresh := d.backoff == 0; fresh != (other.backoff == 0) {
		return fresh
	}
	return d.due.Before(other.due)
}

type admission int

const (
	admitted admission = iota
	alreadyQueued
	alreadySettled
	noRoom
)

// queue orders and paces one receiver's deliveries.
type queue struct {
	mu      sync.Mutex
	changed chan struct{}          // Closed and replaced to wake the workers.
	lanes   map[string][]*delivery // By workload; only the first of each is tried.
	queued  map[string]bool        // By ID.

	settled, settledBefore map[string]time.Time // By ID, in two generations.

	pace                       time.Duration
	pacedUntil, throttledUntil time.Time
	lastWarning                time.Time
}

func newQueue() *queue {
	return &queue{
		changed: make(chan struct{}),
		lanes:   map[string][]*delivery{},
		queued:  map[string]bool{},
		settled: map[string]time.Time{},
	}
}

func (q *queue) add(job *delivery) admission {
	q.mu.Lock()
	defer q.mu.Unlock()
	id, workload := job.notice.ID, job.notice.identifier()
	switch {
	case q.queued[id]:
		return alreadyQueued
	case time.Since(q.settled[id]) < rememberFor, time.Since(q.settledBefore[id]) < rememberFor:
		return alreadySettled
	case len(q.queued) >= maxQueued, len(q.lanes[workload]) >= maxPerWorkload:
		return noRoom
	}
	job.due = time.Now()
	q.queued[id] = true
	q.lanes[workload] = append(q.lanes[workload], job)
	q.wake()
	return admitted
}

// take waits for a delivery that is due, or returns nil when ctx ends. The
// caller passes it on to settle or retry.
func (q *queue) take(ctx context.Context) *delivery {
	for ctx.Err() == nil {
		job, wait, changed := q.next(time.Now())
		if job != nil {
			return job
		}
		select {
		case <-ctx.Done():
		case <-changed:
		case <-time.After(wait):
		}
	}
	return nil
}

func (q *queue) next(now time.Time) (best *delivery, wait time.Duration, changed <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if pause := max(q.pacedUntil.Sub(now), q.throttledUntil.Sub(now)); pause > 0 {
		return nil, pause, q.changed
	}
	wait = maxAge
	for _, lane := range q.lanes {
		switch job := lane[0]; {
		case job.busy:
		case job.due.After(now):
			wait = min(wait, job.due.Sub(now))
		case best == nil || job.before(best):
			best = job
		}
	}
	if best != nil {
		best.busy = true
		q.pacedUntil = now.Add(q.pace)
	}
	return best, wait, q.changed
}

func (q *queue) retry(job *delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	job.busy = false
	job.backoff = min(max(2*job.backoff, firstBackoff), maxBackoff)
	job.due = time.Now().Add(job.backoff)
	q.wake()
}

// settle removes job and tells its owner.
func (q *queue) settle(job *delivery) {
	defer job.done() // After the unlock.
	q.mu.Lock()
	defer q.mu.Unlock()
	workload := job.notice.identifier()
	q.lanes[workload][0] = nil
	if q.lanes[workload] = q.lanes[workload][1:]; len(q.lanes[workload]) == 0 {
		delete(q.lanes, workload)
	}
	delete(q.queued, job.notice.ID)
	if len(q.settled) >= maxRemembered {
		q.settledBefore, q.settled = q.settled, map[string]time.Time{}
	}
	q.settled[job.notice.ID] = time.Now()
	q.wake()
}

func (q *queue) succeeded() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.pace, q.pacedUntil = 0, time.Time{}
}

// failed notes an error and the pause that came with it, and reports whether
// it is time for another line in the log.
func (q *queue) failed(pause time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	q.pace = min(q.pace+paceStep, maxPace)
	if until := now.Add(min(pause, maxThrottle)); until.After(q.throttledUntil) {
		q.throttledUntil = until
	}
	if now.Sub(q.lastWarning) < warnEvery {
		return false
	}
	q.lastWarning = now
	return true
}

func (q *queue) throttled() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return time.Now().Before(q.throttledUntil)
}

func (q *queue) length() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.queued)
}

func (q *queue) wake() {
	close(q.changed)
	q.changed = make(chan struct{})
}
