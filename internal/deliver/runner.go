package deliver

import (
	"context"
	"sync"
	"time"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// The backoff after a call that failed. It starts low, since most failures are conflicts.
const (
	firstBackoff = 20 * time.Millisecond
	maxBackoff   = 10 * time.Second
)

// redeliverAfter is how long a change may take to arrive before Deliver is called again, in case it was lost on its way.
const redeliverAfter = time.Minute

// Runner calls a Deliverer in the background, so that a slow one occupies no reconcile worker.
type Runner struct {
	ctx       context.Context
	deliverer Deliverer
	done      func(kubernetes.Key, error)
	running   sync.WaitGroup

	mu    sync.Mutex
	calls map[kubernetes.Key]*call
}

// call is a workload's last call to the deliverer.
type call struct {
	update.Delivery
	failures int
}

// NewRunner returns a runner whose calls end with the context. It calls done after each of them.
func NewRunner(ctx context.Context, deliverer Deliverer, done func(kubernetes.Key, error)) *Runner {
	return &Runner{ctx: ctx, deliverer: deliverer, done: done, calls: map[kubernetes.Key]*call{}}
}

// Start begins a Deliver or Cancel action. It does nothing while the workload's last call is still running.
func (r *Runner) Start(kind update.ActionKind, change ChangeSet) {
	key, next := change.Workload.Key, &call{Delivery: update.Delivery{Update: change.Update, State: update.DeliveryRunning}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.calls[key]; last != nil && last.State == update.DeliveryRunning {
		return
	} else if last != nil && last.Update == change.Update {
		next.failures = last.failures
	}
	r.calls[key] = next
	r.running.Go(func() {
		var receipt Receipt
		var err error
		state := update.DeliverySent
		if kind == update.Cancel {
			state, err = update.DeliveryCancelled, r.deliverer.Cancel(r.ctx, change)
		} else {
			receipt, err = r.deliverer.Deliver(r.ctx, change)
		}
		r.finish(next, state, receipt, err)
		r.done(key, err)
	})
}

func (r *Runner) finish(c *call, state update.DeliveryState, receipt Receipt, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		c.State, c.Generation, c.failures = state, receipt.Generation, 0
		if state == update.DeliverySent {
			c.RetryAt = time.Now().Add(redeliverAfter)
		}
		return
	}
	c.State, c.RetryAt = update.DeliveryFailed, time.Now().Add(min(firstBackoff<<min(c.failures, 16), maxBackoff))
	if c.failures++; isRefused(err) {
		c.Refusal = err.Error()
	}
}

// Last returns the state of the workload's last call. It is zero if there has been none.
func (r *Runner) Last(key kubernetes.Key) update.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.calls[key]; last != nil {
		return last.Delivery
	}
	return update.Delivery{}
}

// Forget drops the state of the workload's last call.
func (r *Runner) Forget(key kubernetes.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.calls, key)
}

// Wait returns once no call is running.
func (r *Runner) Wait() { r.running.Wait() }
