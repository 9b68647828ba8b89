// Package controller runs the daemon's loop. For each workload in its queue it gathers
// the state and the facts, calls update.Decide, and executes the plan. It decides nothing itself.
package controller

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// Workers wait only for API servers, including those of upstreams, and never for a registry or a delivery.
	workers          = 16
	reconcileTimeout = 30 * time.Second
)

type queue = workqueue.TypedRateLimitingInterface[kubernetes.Key]

// Controller reconciles workloads. Its methods are safe to call while Run is not running, as on a standby.
type Controller struct {
	Options
	metrics *metrics

	// These belong to one call of Run.
	started      time.Time
	scanner      *scan.Scanner
	deliveries   *deliver.Runner
	limiter      *rolloutLimiter
	pruneLimiter *rate.Limiter

	mu sync.Mutex
	// queue is nil on a standby.
	queue     queue
	workloads map[kubernetes.Key]*workloadState
}

// New returns a controller that does nothing until Run.
func New(options Options) *Controller {
	c := &Controller{Options: options}
	c.Scan.Tracking, c.metrics = c.Cache.Tracking, newMetrics(c)
	return c
}

// Changed queues a workload because it, one of its pods or one of its records has changed.
func (c *Controller) Changed(key kubernetes.Key) { c.requeueAfter(key, 0) }

// Hinted queues the workloads that an announced push concerns.
func (c *Controller) Hinted(hint image.Hint) {
	for _, key := range c.Cache.Tracking(hint.Repository) {
		c.Changed(key)
	}
}

// Scans returns what this replica knows from the registries about a workload. A standby knows nothing.
func (c *Controller) Scans(state *update.State) map[string]update.Scan {
	if ws := c.get(kubernetes.Key(state.Key)); ws != nil && ws.uid == state.UID {
		return ws.scans.Scans(state)
	}
	return nil
}

func (c *Controller) requeueAfter(key kubernetes.Key, delay time.Duration) {
	c.mu.Lock()
	queue := c.queue
	c.mu.Unlock()
	if queue != nil {
		queue.AddAfter(key, delay)
	}
}

// Run works until the context ends. The caches must be in sync. It may be
// called again for another term as leader, and remembers nothing of the last one.
func (c *Controller) Run(ctx context.Context) {
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[kubernetes.Key](20*time.Millisecond, 10*time.Second)
	queue := workqueue.NewTypedRateLimitingQueue(backoff)
	c.started, c.limiter = time.Now(), newRolloutLimiter(c.MaxRollouts, c.Changed)
	c.pruneLimiter = rate.NewLimiter(prunesPerSecond, pruneBurst)
	c.scanner = scan.NewScanner(ctx, c.Scan, c.Changed, c.warnOfRegistry)
	c.deliveries = deliver.NewRunner(ctx, c.Deliverers, func(key kubernetes.Key, err error) {
		c.logFailure(ctx, key, err)
		c.Changed(key)
	})
	c.reset(queue)
	c.queueWorkloads(queue)
	for _, n := range c.Cache.Namespaces() {
		c.NamespaceChanged(n.Name)
	}
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for c.processNext(ctx, queue) {
			}
		})
	}
	c.scanner.Run()
	queue.ShutDown()
	running.Wait()
	c.scanner.Stop()
	c.deliveries.Wait()
	c.reset(nil)
}

// queueWorkloads puts the workloads with a rollout in progress first, since a failing one must not wait behind thousands of others.
func (c *Controller) queueWorkloads(queue queue) {
	var others []kubernetes.Key
	for _, w := range c.Cache.Workloads() {
		switch {
		case c.Records.Open(w).IsRolling():
			c.limiter.set(w.Key, true, false)
			queue.Add(w.Key)
		case w.HasSettings() || len(c.Records.History(w)) > 0:
			others = append(others, w.Key)
		}
	}
	for _, key := range others {
		queue.Add(key)
	}
}

func (c *Controller) reset(queue queue) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue, c.workloads = queue, map[kubernetes.Key]*workloadState{}
	c.metrics.leading.Store(queue != nil)
}

func (c *Controller) processNext(ctx context.Context, queue queue) bool {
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
	reconcileCtx, cancel := context.WithTimeout(ctx, reconcileTimeout)
	defer cancel()
	if err := c.reconcileOrRecover(reconcileCtx, key); err != nil {
		c.logFailure(ctx, key, err)
		queue.AddRateLimited(key)
	} else {
		queue.Forget(key)
	}
	return true
}

// reconcileOrRecover keeps a panic over one workload from stopping the updates of all the others.
func (c *Controller) reconcileOrRecover(ctx context.Context, key kubernetes.Key) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
			c.Log.WithFields(logrus.Fields{"workload": key.String(), "stack": string(debug.Stack())}).Error(err)
		}
	}()
	if key.Kind == kindNamespace {
		c.reconcileNamespace(ctx, key)
		return nil
	}
	return c.reconcile(ctx, key)
}

// logFailure ignores conflicts, which only mean that a cache was behind, and deliveries that only wait.
func (c *Controller) logFailure(ctx context.Context, key kubernetes.Key, err error) {
	if errors.As(err, new(*deliver.WaitError)) {
		return
	}
	if err != nil && ctx.Err() == nil && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
		c.metrics.errors.Inc()
		c.Log.WithField("workload", key.String()).WithError(err).Warn("will try again")
	}
}
