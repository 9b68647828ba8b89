// Package controller runs the loop: a queue of workload keys, and for each key
// one pass that brings the workload a step closer to what its policy wants.
package controller

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/trigger/poll"
)

const (
	// Workers wait on the API server alone, never on a registry.
	workers = 16
	// longestPass frees a worker from an API server that does not answer.
	longestPass = 30 * time.Second
)

// Controller converges workloads. Its methods are safe to call before Run, as a standby does.
type Controller struct {
	Options
	lanes   *resolve.Lanes
	poller  *poll.Poller[subject]
	slots   *slots
	hints   *hintBook
	metrics *metrics

	// lifetime bounds the registry's work, which outlasts the pass that asks for it.
	lifetime context.Context
	started  time.Time

	mu sync.Mutex
	// queue is nil on a standby.
	queue    workqueue.TypedRateLimitingInterface[kubernetes.Key]
	memories map[kubernetes.Key]*memory
}

// New returns a controller that does nothing until Run.
func New(options Options) *Controller {
	c := &Controller{Options: options, lanes: resolve.NewLanes(options.Resolver)}
	c.poller = poll.New(c.pollDue)
	c.metrics = newMetrics(c)
	return c
}

// Changed says that a workload, one of its pods or one of its records has changed.
func (c *Controller) Changed(key kubernetes.Key) { c.changedAfter(key, 0) }

func (c *Controller) changedAfter(key kubernetes.Key, delay time.Duration) {
	c.mu.Lock()
	queue := c.queue
	c.mu.Unlock()
	if queue != nil {
		queue.AddAfter(key, delay)
	}
}

// Run works until the context ends. The caches must be in sync. It may be
// called again, for another term as leader, and then starts with no memory.
func (c *Controller) Run(ctx context.Context) {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[kubernetes.Key](20*time.Millisecond, 10*time.Second)
	queue := workqueue.NewTypedRateLimitingQueue(backoff)
	c.lifetime, c.started = ctx, time.Now()
	c.slots, c.hints = newSlots(c.MaxRollouts, c.Changed), newHintBook(c.Cache, c.Inbox)
	c.reset(queue)
	for _, w := range c.Cache.Workloads() {
		if history := c.Records.History(w); w.HasSettings() || len(history) > 0 {
			c.slots.update(w.Key, history.Rolling() != nil, false)
			queue.Add(w.Key)
		}
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for c.work(ctx, queue) {
			}
		})
	}
	c.hints.sweepUntil(ctx)
	queue.ShutDown()
	running.Wait()
	c.poller.Stop()
	c.lanes.Wait()
	c.reset(nil)
}

func (c *Controller) reset(queue workqueue.TypedRateLimitingInterface[kubernetes.Key]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.memories = queue, map[kubernetes.Key]*memory{}
	c.metrics.leading.Store(queue != nil)
}

func (c *Controller) work(ctx context.Context, queue workqueue.TypedRateLimitingInterface[kubernetes.Key]) bool {
	key, closed := queue.Get()
	if closed {
		return false
	}
	defer queue.Done(key)
	if ctx.Err() != nil {
		return false
	}
	if c.Lease != nil && !c.Lease.Held() {
		queue.AddAfter(key, time.Second)
		return true
	}
	passCtx, cancel := context.WithTimeout(ctx, longestPass)
	defer cancel()
	err := c.reconcile(passCtx, key)
	if err == nil {
		queue.Forget(key)
		return true
	}
	// A conflict only means that a cache was behind.
	if ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		c.metrics.errors.Inc()
		c.Log.WithField("workload", key.String()).WithError(err).Warn("will try again")
	}
	queue.AddRateLimited(key)
	return true
}

// errNeedsProof stops a pass on cached state before a step that a stale cache
// could make wrong: an eviction, a verdict, or a restart of pods.
var errNeedsProof = errors.New("this step needs a read from the API server")

func (c *Controller) reconcile(ctx context.Context, key kubernetes.Key) error {
	snapshot, exists := c.Cache.Snapshot(key)
	if !exists || snapshot.State.Gone {
		return c.forget(ctx, key)
	}
	if m := c.recall(key); m != nil && m.uid != snapshot.UID {
		if err := c.forget(ctx, key); err != nil {
			return err
		}
	}
	m := c.remember(snapshot.Workload)
	if m.isBehind(snapshot.Workload) {
		return nil // The watch will bring the newer version.
	}
	if err := c.newPass(m, snapshot, false).run(ctx); !errors.Is(err, errNeedsProof) {
		return err
	}
	snapshot, err := c.Cluster.Read(ctx, key)
	if apierrors.IsNotFound(err) || err == nil && (snapshot.UID != m.uid || snapshot.State.Gone) {
		return nil // The watch will bring the deletion.
	} else if err != nil {
		return err
	}
	m.newestVersion = snapshot.ResourceVersion
	return c.newPass(m, snapshot, true).run(ctx)
}
