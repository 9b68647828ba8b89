package controller

import (
	"context"
	"errors"
	"time"

	"skeg.dev/skeg/internal/update"
)

// These limit the deletions of old records in the whole process. After a long stop or a shorter retention there can be
// tens of thousands, and rollouts would wait for minutes if the workers deleted them all at once.
const (
	prunesPerSecond = 50
	pruneBurst      = 100
)

// pruneRetryDelay follows a failed deletion. The queue's own backoff does not help, since waiting for a turn resets it.
const pruneRetryDelay = 10 * time.Second

// prune deletes old records, or queues the workload for the time at which it may.
func (r *reconciler) prune(ctx context.Context, records update.History) (err error) {
	records = records[:min(len(records), pruneBurst)]
	// An update or a rollback waits for the room that a deletion makes in a full quota.
	if len(records) > 0 && !r.active.saveError.Quota {
		now := time.Now()
		if r.ws.pruneAt.IsZero() {
			r.ws.pruneAt = now.Add(r.pruneLimiter.ReserveN(now, len(records)).DelayFrom(now))
		}
		if r.ws.pruneAt.After(now) {
			// Unlike requeueBy, this lets the workload count as idle meanwhile.
			r.requeueAfter(r.snapshot.Key, r.ws.pruneAt.Sub(now))
			return nil
		}
	}
	r.ws.pruneAt = time.Time{}
	for _, record := range records {
		err = errors.Join(err, r.Records.Delete(ctx, record))
	}
	if err != nil {
		r.ws.pruneAt = time.Now().Add(pruneRetryDelay)
	}
	return err
}
