// Package scan asks registries which images a container could run.
//
// A Resolver answers one query, by putting the policy's choice of tags together with what those tags really serve.
// A Scanner does that in the background for the daemon's workloads: it caches the results, polls, and scans again
// when a webhook announces a push.
package scan

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/trigger/poll"
)

// Options are the parts that a Scanner works with.
type Options struct {
	Resolver  Resolver
	Inbox     Inbox
	Baselines Baselines
	// Tracking returns the workloads that track a repository.
	Tracking func(image.Repository) []kubernetes.Key
	// OnUntracked, unless nil, is called for a repository that no workload tracks any more.
	OnUntracked func(image.Repository)
	// OnNewResult, unless nil, is called when one of a workload's scans has another outcome than before.
	OnNewResult func(kubernetes.Key)
}

// Inbox keeps hints until they have been acted on.
type Inbox interface {
	Hints(image.Repository) []image.Hint
	All() []image.Hint
	Done(image.Hint)
}

// Baselines keeps the first digest that was seen for a tag that has no pods to compare it with.
type Baselines interface {
	Get(uid types.UID, container string, ref image.Reference) image.Digest
	Put(uid types.UID, container string, ref image.Reference, digest image.Digest)
	Forget(uid types.UID, container string)
}

// Scanner runs the scans of one term as leader.
type Scanner struct {
	Options
	// ctx bounds the registry requests, which outlast the reconcile that starts them.
	ctx     context.Context
	started time.Time
	requeue func(kubernetes.Key)
	onError func(kubernetes.Key, error)

	pool   *pool
	poller *poll.Poller[subscriber]
	acks   *ackTracker
}

// NewScanner returns a scanner that works until the context ends. It calls requeue whenever a workload should be
// reconciled, and onError for the first of each run of failed scans.
func NewScanner(ctx context.Context, o Options, requeue func(kubernetes.Key), onError func(kubernetes.Key, error)) *Scanner {
	o.Resolver.largeLists = newLargeLists()
	s := &Scanner{Options: o, ctx: ctx, started: time.Now(), requeue: requeue, onError: onError, pool: newPool(ctx)}
	s.poller, s.acks = poll.New(s.poll), &ackTracker{Options: &s.Options, hints: map[hintID]*hintAcks{}, missed: map[kubernetes.Key]bool{}}
	return s
}

// Run clears out the inbox from time to time, until the scanner's context ends.
func (s *Scanner) Run() {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case now := <-ticker.C:
			s.acks.sweep(now)
		}
	}
}

// Stop ends the polls and waits for the scans in flight. No Workload may be used afterwards.
func (s *Scanner) Stop() {
	s.poller.Stop()
	s.pool.running.Wait()
}

// resolveOrRecover keeps a panic over one repository's tags from stopping the updates of all the others.
func (s *Scanner) resolveOrRecover(ctx context.Context, request Request) (_ update.Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v", cause)
		}
	}()
	return s.Resolver.Resolve(ctx, request)
}

// release lets the registry client drop its cache for a repository, once no workload tracks that.
func (s *Scanner) release(repository image.Repository) {
	if repository == "" || len(s.Tracking(repository)) > 0 {
		return
	}
	if s.pool.forget(repository); s.OnUntracked != nil {
		s.OnUntracked(repository)
	}
}
