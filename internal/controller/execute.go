package controller

import (
	"cmp"
	"context"
	"errors"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// execute saves the plan's records, and takes its actions only if all of them were saved.
func (r *reconciler) execute(ctx context.Context, plan *update.Plan) error {
	r.requeueBy(plan.RequeueAt)
	r.readLogTail(ctx, plan.Culprit)
	if !plan.Evicting {
		r.active.refusal = update.EvictionRefusal{}
	}
	err := r.saveAll(ctx, append(r.unconfirmedRecords(plan), plan.Records...))
	if err != nil {
		// These fields of the plan assume that its records were saved.
		plan.ResultsHandled, plan.HoldsSlot, plan.Local.Rolling = false, r.history.IsRolling(), r.ws.local.Rolling
	}
	for i := 0; i < len(plan.Actions) && err == nil; i++ {
		err = r.act(ctx, plan.Actions[i])
	}
	for _, warning := range plan.Warnings {
		r.warn(ctx, warning)
	}
	err = errors.Join(err, r.prune(ctx, plan.Prune), r.flushNotices(ctx))

	r.limiter.set(r.snapshot.Key, plan.HoldsSlot, plan.WantsSlot)
	r.ws.local, r.ws.active = plan.Local, nil
	if len(plan.Local.Rolling) > 0 || r.active.saveError.Message != "" {
		r.active.workload = r.snapshot.Workload
		r.ws.active = new(r.active)
	}
	return err
}

// unconfirmedRecords returns the cached records that a failed write may have outdated, if the plan acts and does
// not save them anyway. Saving them unchanged gives a conflict if the cache is stale, which stops the actions.
func (r *reconciler) unconfirmedRecords(plan *update.Plan) (records update.History) {
	for _, record := range r.history {
		isUnconfirmed := r.ws.unconfirmed[record.Name] == record.ResourceVersion
		if isUnconfirmed && len(plan.Actions) > 0 && plan.Records.Get(record.Name) == nil {
			records = append(records, record.DeepCopy())
		}
	}
	return records
}

func (r *reconciler) saveAll(ctx context.Context, records update.History) error {
	for _, record := range records {
		err := r.save(ctx, record)
		// Creating a record fails with NotFound if the CRD is gone.
		crdGone := apierrors.IsNotFound(err) && record.ResourceVersion == ""
		if (isRefusal(err) || crdGone) && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
			// The API server gives no other sign that a quota is the cause.
			quota := strings.Contains(err.Error(), "exceeded quota")
			r.active.saveError = update.SaveError{Message: err.Error(), Quota: quota, Since: cmp.Or(r.active.saveError.Since, r.now)}
		}
		if err != nil {
			return err
		}
		r.requeueBy(r.now) // The saved record may call for another scan or another step.
	}
	r.active.saveError = update.SaveError{}
	return nil
}

func isRefusal(err error) bool { return apierrors.IsForbidden(err) || apierrors.IsInvalid(err) }

// save stores a record, and then reports what is new in it. It updates the record's metadata in place.
func (r *reconciler) save(ctx context.Context, record *v1alpha1.ImageUpdate) error {
	r.addReceivers(record)
	saved, err := r.Records.Save(ctx, record)
	if r.ws.noteWrite(record, err); err != nil {
		return err
	}
	record.ObjectMeta = *saved.ObjectMeta.DeepCopy()
	r.report(saved)
	r.history = r.history.With(saved)
	return nil
}

func (r *reconciler) act(ctx context.Context, action update.Action) (err error) {
	var hadEffect bool
	switch action.Kind {
	case update.Deliver, update.Check, update.Cancel:
		r.startDelivery(action)
	case update.Restart:
		// A restart changes no image, so it is patched directly and does not go through a deliverer.
		_, err = r.Cluster.Patch(ctx, r.snapshot.Workload, kubernetes.Patch{RestartFor: action.Write.RestartFor})
		hadEffect = err == nil
	case update.Evict:
		hadEffect, err = r.evict(ctx, action.Pods)
	}
	if hadEffect && action.OnSuccess != nil {
		record := r.history.Get(action.Update).DeepCopy()
		action.OnSuccess(record)
		err = errors.Join(err, r.save(ctx, record))
	}
	return err
}

func (r *reconciler) startDelivery(action update.Action) {
	u := update.ReadUpdate(r.history.Get(action.Update).DeepCopy())
	change := deliver.ChangeSet{Workload: r.snapshot.Workload, Update: u, Write: action.Write, Known: action.Known, Repeat: action.Repeat}
	if cause := r.history.Get(u.Spec.RollbackOf); cause != nil {
		change.Cause = update.ReadUpdate(cause.DeepCopy())
	}
	r.deliveries.Start(action.Kind, change)
}

// forgetDeliveries drops the calls that had ended before this reconcile, and whose records were finished by then.
func (r *reconciler) forgetDeliveries(seen map[string]update.Delivery) {
	r.deliveries.Forget(r.snapshot.Key, func(name string) bool {
		delivery, u := seen[name], r.state.Update(name)
		ended := !delivery.EndedAt.IsZero() && delivery.Generation <= r.snapshot.State.Generation
		return ended && r.ws.local.Rolling.Get(name) == nil && (u == nil || u.Stage == update.Done && !u.OutranPullRequest())
	})
}

// evict stops at the first refusal, and reports whether any pod was evicted.
func (r *reconciler) evict(ctx context.Context, pods []rollout.Pod) (evicted bool, err error) {
	for _, pod := range pods {
		if r.Lease != nil {
			if err := r.Lease.Confirm(ctx); err != nil {
				return evicted, err
			}
		}
		err := r.Cluster.Evict(ctx, r.snapshot.Key.Namespace, pod)
		if refused, ok := errors.AsType[*kubernetes.RefusedError](err); ok {
			since := cmp.Or(r.active.refusal.Since, r.now)
			r.active.refusal = update.EvictionRefusal{Pod: pod, Why: refused.Why, ByBudget: refused.ByBudget, Since: since, At: r.now}
			r.requeueBy(r.now) // The next plan says when to try again.
			return evicted, nil
		} else if err != nil {
			return evicted, err
		}
		evicted, r.active.refusal = true, update.EvictionRefusal{}
		r.metrics.evictions.Inc()
		r.log().WithField("pod", pod.Name).Info("evicted an old pod")
	}
	return evicted, nil
}
