// Package client backs the command line and the web page. With the caller's own credentials it reads
// workloads, waits for verdicts, and writes votes and requests. All that it shows comes from package update.
package client

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/gitops"
	"skeg.dev/skeg/internal/helm"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

const (
	// scanTimeout is short, since a person is waiting.
	scanTimeout        = 30 * time.Second
	maxConcurrentScans = 16
)

// Client reads a cluster and its registries. Without a cluster it can still ask registries.
type Client struct {
	Cluster  *kubernetes.Client
	Records  *store.RecordClient
	Registry *registry.Client
	Resolver scan.Resolver
	// Git is nil if write-backs are not to be looked into, as on the web page.
	Git  *gitops.Inspector
	Helm helm.Deliverer
}

// Scope selects workloads. An empty namespace means all.
type Scope struct{ Namespace, Selector string }

// Workload is a workload's state at one time.
type Workload struct {
	*update.State
	Key kubernetes.Key
	// Source is the workload as it was read. After a live read it has the untracked containers too.
	Source *kubernetes.Workload
	Now    time.Time
	// Scans is nil until the registries have been asked.
	Scans map[string]update.Scan
}

// NewWorkload computes the state of a snapshot. The history must be the workload's own.
func NewWorkload(snapshot kubernetes.Snapshot, history update.History) *Workload {
	return &Workload{State: kube.Fold(snapshot, false, history), Key: snapshot.Key, Source: snapshot.Workload, Now: time.Now()}
}

// Status returns what the daemon's own decision says about each tracked image.
func (w *Workload) Status() []update.ImageStatus {
	return update.Decide(w.State, update.Facts{Scans: w.Scans}, w.Now).Status
}

// IsUpToDate reports whether the image is current and no tag was passed over, so that a list need not show the reason.
func IsUpToDate(st *update.ImageStatus) bool {
	return st.State == update.StateCurrent && st.Reason == "" && st.Result != nil && len(st.Result.PassedOver) == 0
}

// ShortImage formats a recorded image as update.Short does.
func ShortImage(i v1alpha1.Image) string { return update.Short(i.Tag, image.Digest(i.Digest)) }

// PreferPassedUpstream returns the updates that do not wait for an upstream, or all of them if every one does.
func PreferPassedUpstream(updates []*update.Update) []*update.Update {
	if passed := slices.DeleteFunc(slices.Clone(updates), (*update.Update).AwaitsUpstream); len(passed) > 0 {
		return passed
	}
	return updates
}

// HasPolicy reports whether the workload has a policy, or invalid settings that may be meant as one.
func (w *Workload) HasPolicy() bool { return w.Settings.Managed() || w.Invalid != nil }

// RegistryAccess says where the workload's registry credentials are.
func (w *Workload) RegistryAccess() registry.Access { return registry.Access(w.Access) }

// Get reads one workload of any kind. The records are read first, so that the pods
// are never older than the verdicts on them. If the CRD is missing, there are no records.
func (c *Client) Get(ctx context.Context, key kubernetes.Key) (*Workload, error) {
	w, err := c.read(ctx, key)
	if err == nil {
		c.addUpstreams(ctx, w)
	}
	return w, err
}

func (c *Client) read(ctx context.Context, key kubernetes.Key) (*Workload, error) {
	var records update.History
	var recordsErr error
	if kind, _ := Kind(key.Kind); kind.Updatable {
		records, recordsErr = c.Records.Named(ctx, key)
	}
	snapshot, err := c.Cluster.Read(ctx, key)
	if err != nil {
		return nil, err
	}
	w := NewWorkload(snapshot, store.HistoryOf(snapshot.Workload, records))
	if recordsErr != nil && !apierrors.IsNotFound(recordsErr) && w.HasPolicy() {
		return nil, recordsErr
	}
	return w, nil
}

// List reads the workloads in scope that have settings for Skeg, including those whose settings have no effect.
func (c *Client) List(ctx context.Context, scope Scope) ([]*Workload, error) {
	records, err := c.Records.List(ctx, scope.Namespace)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	snapshots, err := c.Cluster.List(ctx, scope.Namespace, scope.Selector)
	var all []*Workload
	for _, snapshot := range snapshots {
		if snapshot.HasSettings() {
			all = append(all, NewWorkload(snapshot, store.HistoryOf(snapshot.Workload, records[snapshot.Key])))
		}
	}
	c.addUpstreams(ctx, all...)
	return all, err
}

// Scan sets the workloads' Scans, by asking the registries what skeg check would make the daemon ask.
func (c *Client) Scan(ctx context.Context, workloads ...*Workload) {
	since := time.Now()
	var group errgroup.Group
	group.SetLimit(maxConcurrentScans)
	for _, w := range workloads {
		group.Go(func() error {
			w.Scans = map[string]update.Scan{}
			for _, img := range w.Tracked() {
				c.scanImage(ctx, w, img, since)
			}
			return nil
		})
	}
	_ = group.Wait() // Each scan keeps its own error.
}

func (c *Client) scanImage(ctx context.Context, w *Workload, img *update.ImageState, since time.Time) {
	triggers := update.Triggers{Check: true}
	query, wanted := w.Query(img, triggers, w.Now)
	if !wanted {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, scanTimeout)
	defer cancel()
	if result, err := c.Resolver.Resolve(ctx, scan.Request{Query: query, Since: since}); err != nil {
		w.Scans[img.Name] = update.Scan{Triggers: triggers, Err: err}
	} else {
		w.Scans[img.Name] = update.Scan{Triggers: triggers, Query: w.Compact(query), Result: &result, Since: since}
	}
}
