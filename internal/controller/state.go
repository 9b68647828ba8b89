package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// workloadState is what this process keeps about a workload between reconciles. A restart may lose it.
type workloadState struct {
	uid   types.UID
	scans *scan.Workload
	local update.LocalState
	// liveVersion is the resource version of the last live read.
	liveVersion string
	// unconfirmed has, by record, the resource version at which a write failed that may have been stored all the same.
	unconfirmed map[string]string
	// logged has the last warnings and dry-run lines, so that each is logged once.
	logged []string
	// pruneAt is when it is the workload's turn to delete old records. It is zero unless it waits for that.
	pruneAt time.Time
	// outbox is nil while no notice is on its way.
	outbox *notify.Outbox
	// active is set only during a rollout, or while a record cannot be saved. It is nil otherwise, to save memory.
	active *activeState
}

type activeState struct {
	// workload is the last version seen. It is kept so that a notice can still be sent after the workload is deleted.
	workload  *kubernetes.Workload
	refusal   update.EvictionRefusal
	saveError update.SaveError
	warning   update.ObjectWarning
}

func (c *Controller) get(key kubernetes.Key) *workloadState {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.workloads[key]
}

func (c *Controller) getOrCreate(w *kubernetes.Workload) *workloadState {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.workloads[w.Key] == nil {
		c.workloads[w.Key] = &workloadState{uid: w.UID, scans: c.scanner.Add(w)}
	}
	return c.workloads[w.Key]
}

// isBehind reports whether a cached workload is older than one that was read live.
func (ws *workloadState) isBehind(w *kubernetes.Workload) bool {
	if order, err := resourceversion.CompareResourceVersion(w.ResourceVersion, ws.liveVersion); err == nil && order < 0 {
		return true
	}
	ws.liveVersion = ""
	return false
}

// noteWrite keeps track of the records whose stored version is in doubt.
func (ws *workloadState) noteWrite(record *v1alpha1.ImageUpdate, err error) {
	switch {
	case err == nil:
		delete(ws.unconfirmed, record.Name)
	case isRefusal(err), record.ResourceVersion == "":
	case ws.unconfirmed == nil:
		ws.unconfirmed = map[string]string{record.Name: record.ResourceVersion}
	default:
		ws.unconfirmed[record.Name] = record.ResourceVersion
	}
}

// handleDeletion drops a workload that was deleted, or that has left this instance's part of the cluster.
func (c *Controller) handleDeletion(ctx context.Context, key kubernetes.Key) error {
	ws := c.get(key)
	if ws != nil && len(ws.local.Rolling) > 0 {
		live, err := c.Cluster.Read(ctx, key)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err != nil || live.UID != ws.uid || live.State.Gone {
			c.failRollouts(ctx, ws)
		}
	}
	c.limiter.set(key, false, false)
	c.deliveries.Forget(key, func(string) bool { return true })
	c.mu.Lock()
	delete(c.workloads, key)
	c.mu.Unlock()
	if ws != nil {
		ws.scans.Close()
	}
	return nil
}

// failRollouts gives a verdict to the rollouts of a deleted workload. Its records are
// being garbage-collected with it, so the notices go out whether or not the verdicts can be saved.
func (c *Controller) failRollouts(ctx context.Context, ws *workloadState) {
	gone, history := *ws.active.workload, ws.local.Rolling
	gone.State.Gone = true
	for _, record := range c.Records.History(&gone) {
		history = history.With(record)
	}
	r := &reconciler{Controller: c, ws: ws, snapshot: kubernetes.Snapshot{Workload: &gone}, history: history, now: time.Now()}
	r.state = kube.Fold(r.snapshot, true, history)
	plan := update.Decide(r.state, update.Facts{}, r.now)
	c.deliveries.Forget(gone.Key, func(string) bool { return true })
	for _, action := range plan.Actions {
		r.startDelivery(action)
	}
	for _, record := range plan.Records {
		if record.ResourceVersion == "" || r.save(ctx, record) != nil {
			r.addReceivers(record)
			r.report(record)
		}
		r.sendNotices(record)
	}
}
