package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/provider/kubernetes"
)

// reconciler is one reconcile of one workload. A crash may end it at any point.
type reconciler struct {
	*Controller
	ws       *workloadState
	active   activeState
	snapshot kubernetes.Snapshot
	// history includes what this reconcile has saved, and state does not.
	history update.History
	state   *update.State
	now     time.Time
	// logTail is the end of the log of the container that made a rollout fail.
	logTail   string
	requeueAt time.Time
}

func (c *Controller) reconcile(ctx context.Context, key kubernetes.Key) error {
	// The deliveries are read first, so that no snapshot is older than what is known about them.
	deliveries := c.deliveries.Last(key)
	snapshot, exists := c.Cache.Snapshot(key)
	if !exists || snapshot.State.Gone {
		return c.handleDeletion(ctx, key)
	}
	ws := c.getOrCreate(snapshot.Workload)
	if ws.uid != snapshot.UID {
		// The workload was deleted and created again. Drop the old one's state, and then reconcile the new one.
		if err := c.handleDeletion(ctx, key); err != nil {
			return err
		}
		c.Changed(key)
		return nil
	}
	if ws.isBehind(snapshot.Workload) {
		return nil // The watch will bring the newer version.
	}
	r := &reconciler{Controller: c, ws: ws, snapshot: snapshot}
	if ws.active != nil {
		r.active = *ws.active
	}
	began := time.Now()
	plan, err := r.decide(ctx, deliveries)
	if plan == nil {
		return err
	}
	if len(plan.Needs.Scans) > 0 && time.Since(began) >= update.FreshFor {
		plan.Warnings = append(plan.Warnings, update.SlowReadsWarning())
	}
	if c.DryRun {
		r.logPlan(ctx, plan)
		plan = &update.Plan{ResultsHandled: true}
	} else if err = r.execute(ctx, plan); err == nil {
		r.forgetDeliveries(deliveries)
	}
	idle := err == nil && r.requeueAt.IsZero() && len(plan.Records) == 0 && !r.state.HasOpenUpdates()
	r.requeueBy(ws.scans.Finish(r.state, plan, idle, r.now))
	// After an error the queue retries with a backoff, which a requeue that is due already would bypass.
	bypassesBackoff := err != nil && !r.requeueAt.After(r.now)
	if !r.requeueAt.IsZero() && !bypassesBackoff {
		c.requeueAfter(key, time.Until(r.requeueAt))
	}
	return err
}

// decide calls update.Decide until the plan needs nothing more. The plan is nil after an error or a deletion.
func (r *reconciler) decide(ctx context.Context, deliveries map[string]update.Delivery) (*update.Plan, error) {
	key, live, readWarning := r.snapshot.Key, false, false
	facts := update.Facts{
		Deliveries: deliveries, MaxRollouts: r.MaxRollouts, Retention: r.Retention, WatchedSince: r.started, Local: r.ws.local,
		EvictionRefusal: r.active.refusal, SaveError: r.active.saveError,
	}
	if r.LastOutage != nil && r.LastOutage().After(r.started) {
		facts.WatchedSince = r.LastOutage()
	}
	for {
		r.now, r.history = time.Now(), r.Records.History(r.snapshot.Workload)
		r.state = kube.Fold(r.snapshot, live, r.history, r.readUpstreams(ctx, false)...)
		facts.Scans, r.requeueAt = r.ws.scans.Sync(r.state, r.now)
		facts.SlotFree, facts.Warning = r.limiter.mayTake(key), r.active.warning
		plan := update.Decide(r.state, facts, r.now)
		switch needs := plan.Needs; {
		case r.DryRun:
			return &plan, nil
		case needs.LiveRead:
			snapshot, err := r.Cluster.Read(ctx, key)
			gone := err == nil && (snapshot.UID != r.ws.uid || snapshot.State.Gone)
			if apierrors.IsNotFound(err) || gone {
				return nil, nil // The watch will bring the deletion.
			} else if err != nil {
				return nil, err
			}
			r.snapshot, r.ws.liveVersion, live, facts.LiveUpstreams = snapshot, snapshot.ResourceVersion, true, nil
		case needs.Upstreams:
			facts.LiveUpstreams = r.readUpstreams(ctx, true)
		case needs.WarningOf != "" && !readWarning:
			r.active.warning, readWarning = r.lastWarning(ctx, needs.WarningOf), true
		case len(needs.Claims) > 0:
			facts.ExclusiveClaims = r.exclusiveClaims(ctx, needs.Claims)
		case !needs.Slot || r.limiter.take(key):
			return &plan, nil
		}
	}
}

func (r *reconciler) readUpstreams(ctx context.Context, live bool) update.Upstreams {
	switch {
	case len(r.snapshot.Settings.Gates.After()) == 0:
		return nil
	case live:
		return upstream.Read(ctx, r.Upstreams.Live, r.snapshot.Workload)
	}
	return upstream.Read(ctx, r.Upstreams.Cached, r.snapshot.Workload)
}

// lastWarning ignores errors, since the Event only adds detail to a message.
func (r *reconciler) lastWarning(ctx context.Context, uid string) update.ObjectWarning {
	warning := update.ObjectWarning{UID: uid, ReadAt: r.now}
	if all, _ := r.Inspector.Warnings(ctx, r.snapshot.Key.Namespace, uid); len(all) > 0 {
		last := all[len(all)-1]
		warning.Text, warning.At = last.Reason+": "+last.Message, last.At
	}
	return warning
}

// exclusiveClaims counts a claim that cannot be read as shared, since the answer only leads to a warning.
func (r *reconciler) exclusiveClaims(ctx context.Context, claims []string) map[string]bool {
	exclusive := map[string]bool{}
	for _, claim := range claims {
		exclusive[claim], _ = r.Inspector.ClaimIsExclusive(ctx, r.snapshot.Key.Namespace, claim)
	}
	return exclusive
}

func (r *reconciler) requeueBy(t time.Time) { r.requeueAt = times.Earlier(r.requeueAt, t) }
