package controller

import (
	"context"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// memory is what this process remembers of a workload between passes. Losing it costs only requests.
type memory struct {
	key kubernetes.Key
	uid types.UID
	// newestVersion is that of the last read from the API server.
	newestVersion string
	// check is the last value of the check setting.
	check string
	undo  undoCheck
	// said has the warnings that were given already.
	said []string
	// watch is nil unless a rollout is in progress.
	watch *watch

	// mu guards the rest, which the poller, the registry's lanes and the notifier also touch.
	mu     sync.Mutex
	looks  []*look
	intake intake
	outbox map[delivery]*sending
}

// watch is what is remembered of a rollout in progress.
type watch struct {
	// workload and record outlive their objects, for the notice that they were deleted.
	workload *kubernetes.Workload
	record   *v1alpha1.ImageUpdate

	refusal                 rollout.Cause
	refusedSince, nextEvict time.Time

	// detail is an Event's word on subject, read at detailAt.
	subject, detail string
	detailAt        time.Time
}

func (c *Controller) recall(key kubernetes.Key) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.memories[key]
}

func (c *Controller) remember(w *kubernetes.Workload) *memory {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.memories[w.Key]
	if m == nil {
		m = &memory{key: w.Key, uid: w.UID, check: w.Settings.Check}
		// A check that was asked for just before this process started still counts.
		if asked, err := time.Parse(time.RFC3339, m.check); err == nil && time.Since(asked) < hintLifetime {
			m.check = ""
		}
		c.memories[w.Key] = m
	}
	return m
}

// isBehind reports whether a cached workload is older than one that was read already.
func (m *memory) isBehind(w *kubernetes.Workload) bool {
	if m.newestVersion == "" {
		return false
	}
	order, err := resourceversion.CompareResourceVersion(w.ResourceVersion, m.newestVersion)
	if err == nil && order < 0 {
		return true
	}
	m.newestVersion = ""
	return false
}

func (m *memory) watching(w *kubernetes.Workload, u *v1alpha1.ImageUpdate) *watch {
	if m.watch == nil || m.watch.record.Name != u.Name {
		m.watch = &watch{}
	}
	m.watch.workload, m.watch.record = w, u
	return m.watch
}

func (m *memory) noteRolling(w *kubernetes.Workload, history record.History) {
	if u := history.Rolling(); u != nil {
		m.watching(w, u)
		return
	}
	// A record that vanished with no verdict may be the first sign that the workload was deleted.
	if m.watch != nil && len(history.Where(func(u *v1alpha1.ImageUpdate) bool { return u.Spec.Sequence >= m.watch.record.Spec.Sequence })) > 0 {
		m.watch = nil
	}
}

// forget lets go of a workload that is deleted, or has left this instance's share of the cluster.
func (c *Controller) forget(ctx context.Context, key kubernetes.Key) error {
	m := c.recall(key)
	if m != nil && m.watch != nil && !c.DryRun {
		now, err := c.Cluster.Read(ctx, key)
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
		if err != nil || now.UID != m.uid || now.State.Gone {
			c.mourn(ctx, m)
		}
	}
	c.slots.update(key, false, false)
	c.mu.Lock()
	delete(c.memories, key)
	c.mu.Unlock()
	if m != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, l := range m.looks {
			c.poller.Unsubscribe(subject{m, l})
			c.release(l.repository)
			c.Baselines.Forget(m.uid, l.container)
		}
	}
	return nil
}

// release frees the registry's answers once a repository's last workload has let go of it.
func (c *Controller) release(repository image.Repository) {
	if c.Untracked != nil && repository != "" && len(c.Cache.Tracking(repository)) == 0 {
		c.Untracked(repository)
	}
}

// mourn ends the rollout of a deleted workload. Its record is being collected
// with it, so the notice goes out whether or not the verdict can be stored.
func (c *Controller) mourn(ctx context.Context, m *memory) {
	p := c.newPass(m, kubernetes.Snapshot{Workload: m.watch.workload}, true)
	u, gone := m.watch.record.DeepCopy(), p.State
	gone.Gone = true
	outcome := rollout.Judge(gone, nil, rollout.Goal{}, plan.ProgressOf(u), p.Now)
	p.conclude(u, outcome)
	if _, err := p.save(ctx, u); err != nil {
		p.report(u, m.watch.record.Status)
	}
	p.offer(u)
}
