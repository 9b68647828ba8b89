package notify

import (
	"context"
	"errors"
	"sync"
	"time"
)

const (
	maxQueued      = 1024 // For one receiver.
	maxPerWorkload = 32   // So that one workload cannot fill the queue.

	initialBackoff = 500 * time.Millisecond
	maxBackoff     = 15 * time.Second
	maxThrottle    = time.Hour

	// Each consecutive failure lengthens the interval between sends for the whole queue, so that a receiver that is
	// down gets about one request a second instead of one for each workload.
	sendIntervalStep = 20 * time.Millisecond
	maxSendInterval  = time.Second

	// The caller's cache lags behind its own writes, so it may send a notice again that was just completed. The queue
	// keeps the IDs of completed notices for a while to avoid delivering them twice.
	maxCompletedIDs = 2048
	completedIDTTL  = 10 * time.Minute

	warningInterval = time.Minute
)

// delivery is a notice on its way to one receiver.
type delivery struct {
	notice   Notice
	channels []string // The channels that do not have the notice yet.
	done     func()

	inFlight bool
	backoff  time.Duration // Zero until the first failure.
	due      time.Time

	notFoundSince time.Time // Zero unless the latest failure was a notFoundError.
}

// recordFailure records a failed attempt. It returns how long the attempts have been failing with nothing but
// notFoundError, which is zero after any other error.
func (d *delivery) recordFailure(err error, now time.Time) time.Duration {
	if !errors.As(err, &notFoundError{}) {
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

type addResult int

const (
	added addResult = iota
	alreadyQueued
	alreadyCompleted
	queueFull
)

// queue orders and paces one receiver's deliveries.
type queue struct {
	mu      sync.Mutex
	changed chan struct{} // Closed and replaced to wake the workers.
	// Only the first delivery of each workload is sent, which keeps them in order.
	byWorkload map[string][]*delivery
	queued     map[string]bool // By ID.

	// These map IDs to times of completion. When completed is full, it replaces previouslyCompleted.
	completed, previouslyCompleted map[string]time.Time

	sendInterval               time.Duration
	nextSendAt, throttledUntil time.Time
	lastWarning                time.Time
}

func newQueue() *queue {
	return &queue{
		changed:    make(chan struct{}),
		byWorkload: map[string][]*delivery{},
		queued:     map[string]bool{},
		completed:  map[string]time.Time{},
	}
}

func (q *queue) add(job *delivery) addResult {
	q.mu.Lock()
	defer q.mu.Unlock()
	id, workload := job.notice.ID, job.notice.identifier()
	switch {
	case q.queued[id]:
		return alreadyQueued
	case time.Since(q.completed[id]) < completedIDTTL, time.Since(q.previouslyCompleted[id]) < completedIDTTL:
		return alreadyCompleted
	case len(q.queued) >= maxQueued, len(q.byWorkload[workload]) >= maxPerWorkload:
		return queueFull
	}
	job.due = time.Now()
	q.queued[id] = true
	q.byWorkload[workload] = append(q.byWorkload[workload], job)
	q.wake()
	return added
}

// take waits for a delivery that is due, and returns nil when ctx ends. The caller must pass the delivery to complete
// or retry.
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
	if pause := max(q.nextSendAt.Sub(now), q.throttledUntil.Sub(now)); pause > 0 {
		return nil, pause, q.changed
	}
	wait = maxAge
	for _, deliveries := range q.byWorkload {
		switch job := deliveries[0]; {
		case job.inFlight:
		case job.due.After(now):
			wait = min(wait, job.due.Sub(now))
		case best == nil || job.before(best):
			best = job
		}
	}
	if best != nil {
		best.inFlight = true
		q.nextSendAt = now.Add(q.sendInterval)
	}
	return best, wait, q.changed
}

func (q *queue) retry(job *delivery) {
	q.mu.Lock()
	defer q.mu.Unlock()
	job.inFlight = false
	job.backoff = min(max(2*job.backoff, initialBackoff), maxBackoff)
	job.due = time.Now().Add(job.backoff)
	q.wake()
}

// complete removes job from the queue and calls its done function.
func (q *queue) complete(job *delivery) {
	defer job.done() // After the unlock.
	q.mu.Lock()
	defer q.mu.Unlock()
	workload := job.notice.identifier()
	q.byWorkload[workload][0] = nil
	if q.byWorkload[workload] = q.byWorkload[workload][1:]; len(q.byWorkload[workload]) == 0 {
		delete(q.byWorkload, workload)
	}
	delete(q.queued, job.notice.ID)
	if len(q.completed) >= maxCompletedIDs {
		q.previouslyCompleted, q.completed = q.completed, map[string]time.Time{}
	}
	q.completed[job.notice.ID] = time.Now()
	q.wake()
}

func (q *queue) succeeded() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.sendInterval, q.nextSendAt = 0, time.Time{}
}

// failed slows the queue down after an error, and stops it for the pause that the receiver asked for, if any. It
// reports whether enough time has passed to log another warning.
func (q *queue) failed(pause time.Duration) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	now := time.Now()
	q.sendInterval = min(q.sendInterval+sendIntervalStep, maxSendInterval)
	if until := now.Add(min(pause, maxThrottle)); until.After(q.throttledUntil) {
		q.throttledUntil = until
	}
	if now.Sub(q.lastWarning) < warningInterval {
		return false
	}
	q.lastWarning = now
	return true
}

func (q *queue) isThrottled() bool {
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
