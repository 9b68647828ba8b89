package deliver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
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

// Each call for Git fetches a repository, and a write-back that is refused needs a person. So those back off further.
const (
	firstSlowBackoff = time.Second
	maxSlowBackoff   = 2 * time.Minute
)

// Runner calls the deliverers in the background, so that a slow one occupies no reconcile worker.
type Runner struct {
	ctx        context.Context
	deliverers Deliverers
	done       func(kubernetes.Key, error)
	running    sync.WaitGroup

	mu sync.Mutex
	// calls has the last call for each of a workload's records.
	calls map[kubernetes.Key]map[string]*call
}

type call struct {
	update.Delivery
	failures int
}

// NewRunner returns a runner whose calls end with the context. It calls done after each of them.
func NewRunner(ctx context.Context, deliverers Deliverers, done func(kubernetes.Key, error)) *Runner {
	return &Runner{ctx: ctx, deliverers: deliverers, done: done, calls: map[kubernetes.Key]map[string]*call{}}
}

// Start begins a Deliver, Check or Cancel action. It does nothing while the update's last call is still running.
func (r *Runner) Start(kind update.ActionKind, change ChangeSet) {
	key, settings := change.Workload.Key, change.Workload.Settings
	next := &call{Delivery: update.Delivery{Kind: kind, State: update.DeliveryRunning, WriteBack: settings.WriteBack, Check: settings.Check}}
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.calls[key][change.Update.Name]; last != nil && last.State == update.DeliveryRunning {
		return
	} else if last != nil {
		next.failures, next.FailingSince, change.Last = last.failures, last.FailingSince, last.Receipt
	}
	if r.calls[key] == nil {
		r.calls[key] = map[string]*call{}
	}
	r.calls[key][change.Update.Name] = next
	r.running.Go(func() {
		receipt, err := r.callOrRecover(kind, change)
		r.finish(next, change, receipt, err)
		r.done(key, err)
	})
}

// callOrRecover keeps a panic over one workload's files from stopping the updates of all the others.
func (r *Runner) callOrRecover(kind update.ActionKind, change ChangeSet) (_ update.Receipt, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return r.deliverers.call(r.ctx, kind, change)
}

func (r *Runner) finish(c *call, change ChangeSet, receipt update.Receipt, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.EndedAt = time.Now(); err == nil {
		c.State, c.Receipt, c.failures, c.FailingSince = update.DeliverySent, receipt, 0, time.Time{}
		if c.Kind == update.Cancel && receipt.String() == "" {
			c.State = update.DeliveryCancelled
		}
		return
	}
	first, limit := firstBackoff, maxBackoff
	if method := change.Update.WriteBack.Method; method.UsesGit() || method != "" && IsRefused(err) {
		first, limit = firstSlowBackoff, maxSlowBackoff
	}
	c.State, c.Err, c.Refused = update.DeliveryFailed, err.Error(), IsRefused(err)
	c.FailingSince, c.RetryAt = cmp.Or(c.FailingSince, c.EndedAt), c.EndedAt.Add(min(first<<min(c.failures, 16), limit))
	c.failures++
	if wait, ok := errors.AsType[*WaitError](err); ok {
		if c.Waiting = true; wait.Until.After(c.RetryAt) {
			c.RetryAt = wait.Until
		}
	}
}

// Last returns the state of the last call for each of the workload's records.
func (r *Runner) Last(key kubernetes.Key) map[string]update.Delivery {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.calls[key]) == 0 {
		return nil
	}
	deliveries := map[string]update.Delivery{}
	for name, c := range r.calls[key] {
		deliveries[name] = c.Delivery
	}
	return deliveries
}

// Forget drops the state of the calls for those of the workload's records that the function selects.
func (r *Runner) Forget(key kubernetes.Key, selected func(record string) bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.calls[key], func(name string, _ *call) bool { return selected(name) })
	if len(r.calls[key]) == 0 {
		delete(r.calls, key)
	}
}

// Wait returns once no call is running.
func (r *Runner) Wait() { r.running.Wait() }
