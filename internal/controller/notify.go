package controller

import (
	"cmp"
	"context"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

const logTailTimeout = 5 * time.Second

// readLogTail reads the log for the notice of a failure, before a rollback removes the pod.
func (r *reconciler) readLogTail(ctx context.Context, culprit rollout.ContainerKey) {
	if r.FailureLogLines == 0 || culprit.Container == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, logTailTimeout)
	defer cancel()
	var err error
	if r.logTail, err = r.Inspector.LogTail(ctx, r.snapshot.Key.Namespace, culprit.Pod, culprit.Container, r.FailureLogLines); err != nil {
		r.log().WithError(err).Debug("the notice will have no log lines")
	}
}

// previousStatus returns the status that a record had before this save. For a record that
// was deleted mid-rollout and is being created again, that is the status kept in memory.
func (r *reconciler) previousStatus(record *v1alpha1.ImageUpdate) v1alpha1.ImageUpdateStatus {
	if stored := cmp.Or(r.history.Get(record.Name), r.ws.local.Rolling.Get(record.Name)); stored != nil {
		return stored.Status
	}
	return v1alpha1.ImageUpdateStatus{}
}

// newNotices returns the notices that have not been saved yet. The slice shares the record's array, so edits change the record.
func (r *reconciler) newNotices(record *v1alpha1.ImageUpdate) []v1alpha1.Notice {
	return record.Status.Notices[min(len(r.previousStatus(record).Notices), len(record.Status.Notices)):]
}

func (r *reconciler) addReceivers(record *v1alpha1.ImageUpdate) {
	notices := r.newNotices(record)
	for i := range notices {
		if notice := notify.OfRecord(&r.state.Workload, record, notices[i]); notice.Level != "" {
			notices[i].Undelivered = r.Notifier.Receivers(notice)
		}
	}
}

// flushNotices sends the stored notices, and saves which receivers have got theirs.
func (r *reconciler) flushNotices(ctx context.Context) error {
	if !slices.ContainsFunc(r.history, update.HasUndeliveredNotices) {
		r.ws.outbox = nil
		return nil
	}
	awaitsPatch := r.awaitsPatch()
	for _, stored := range r.history {
		if !update.HasUndeliveredNotices(stored) {
			continue
		}
		record := stored.DeepCopy()
		if !r.sendNotices(record) || awaitsPatch {
			continue
		}
		// Notices often come in pairs, and one write can store the arrival of both.
		if by := r.ws.outbox.ExpectsDeliveryBy(r.now); !by.IsZero() && update.HasUndeliveredNotices(record) {
			r.requeueBy(by)
		} else if err := r.save(ctx, record); err != nil {
			return err
		}
	}
	return nil
}

// awaitsPatch reports whether a patch is running, or has yet to reach the cache. Its arrival leads to the next
// reconcile, so what the receivers have got can be saved then, without a write that competes with the patch.
func (r *reconciler) awaitsPatch() bool {
	for _, delivery := range r.deliveries.Last(r.snapshot.Key) {
		isRunning := delivery.State == update.DeliveryRunning && delivery.WriteBack == nil
		if isRunning || delivery.Generation > r.snapshot.State.Generation {
			return true
		}
	}
	return false
}

// sendNotices reports whether it has changed the record, by removing receivers that have got their notices.
func (r *reconciler) sendNotices(record *v1alpha1.ImageUpdate) bool {
	if c, key := r.Controller, r.snapshot.Key; r.ws.outbox == nil {
		r.ws.outbox = &notify.Outbox{Sender: c.Notifier, OnDelivered: func() { c.Changed(key) }}
	}
	r.ws.outbox.LogTail = r.logTail
	changed := r.ws.outbox.Flush(&r.state.Workload, record, r.now)
	r.requeueBy(r.ws.outbox.ResendAt(r.now))
	return changed
}
