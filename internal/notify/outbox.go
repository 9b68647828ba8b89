package notify

import (
	"slices"
	"sync/atomic"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/internal/update"
)

const (
	// resendAfter covers a receiver whose queue was full.
	resendAfter = time.Minute
	// usualDeliveryTime is how long it is worth waiting for a notice to arrive, in order to save it with the others.
	usualDeliveryTime = 2 * time.Second
)

// Sender sends notices in the background.
type Sender interface {
	Receivers(Notice) []string
	Send(receiver string, notice Notice, done func())
}

// Outbox tracks which of one workload's stored notices have been handed to the sender, and which have arrived.
// A record lists the receivers that have yet to get each notice, so a restart loses none.
type Outbox struct {
	Sender Sender
	// OnDelivered is called from another goroutine when a notice has arrived, so that the record can be saved.
	OnDelivered func()
	// LogTail is added to the error notices that are sent for the first time. It is kept out
	// of the record, since those who may read records may not be allowed to read logs.
	LogTail string

	entries map[outboxKey]*outboxEntry
}

type outboxKey struct{ notice, receiver string }

type outboxEntry struct {
	sentAt    time.Time
	delivered atomic.Bool
	logTail   string
}

// Flush sends those of the record's notices that are due. It removes the receivers that
// have got theirs from the record, and reports whether there were any.
func (o *Outbox) Flush(w *update.Workload, record *v1alpha1.ImageUpdate, now time.Time) (changed bool) {
	for i := range record.Status.Notices {
		stored := &record.Status.Notices[i]
		before := len(stored.Undelivered)
		stored.Undelivered = slices.DeleteFunc(stored.Undelivered, func(receiver string) bool {
			return o.send(OfRecord(w, record, *stored), receiver, now)
		})
		changed = changed || len(stored.Undelivered) < before
		if len(stored.Undelivered) == 0 {
			stored.Undelivered, stored.Detail = nil, ""
		}
	}
	return changed
}

// send reports whether the receiver has got the notice already.
func (o *Outbox) send(notice Notice, receiver string, now time.Time) bool {
	key := outboxKey{notice.ID, receiver}
	entry := o.entries[key]
	if entry == nil {
		entry = &outboxEntry{}
		if notice.Level == update.LevelError {
			entry.logTail = o.LogTail
		}
		if o.entries == nil {
			o.entries = map[outboxKey]*outboxEntry{}
		}
		o.entries[key] = entry
	}
	if entry.delivered.Load() {
		return true
	}
	if now.Sub(entry.sentAt) >= resendAfter {
		entry.sentAt, notice.LogTail = now, entry.logTail
		o.Sender.Send(receiver, notice, func() {
			entry.delivered.Store(true)
			o.OnDelivered()
		})
	}
	return false
}

// ResendAt is when to call Flush again if no notice arrives before. It is zero if none is on its way.
// An entry that is overdue after a Flush belongs to a record that is gone.
func (o *Outbox) ResendAt(now time.Time) time.Time { return o.nextDeadline(resendAfter, now) }

// ExpectsDeliveryBy is when a notice that has just been sent should have arrived. It is zero if there is no such notice.
func (o *Outbox) ExpectsDeliveryBy(now time.Time) time.Time {
	return o.nextDeadline(usualDeliveryTime, now)
}

// nextDeadline returns the next time at which an undelivered notice will have been on its way for that long.
func (o *Outbox) nextDeadline(timeout time.Duration, now time.Time) (at time.Time) {
	for _, entry := range o.entries {
		if due := entry.sentAt.Add(timeout); !entry.delivered.Load() && due.After(now) {
			at = times.Earlier(at, due)
		}
	}
	return at
}
