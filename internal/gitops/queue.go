package gitops

import (
	"context"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// Updates that come together should share a commit. So a batch starts once no call has come for quietPeriod, or after maxBatchDelay.
const (
	quietPeriod   = 700 * time.Millisecond
	maxBatchDelay = 3 * time.Second
)

// job is one call, and its result once done is closed.
type job struct {
	kind update.ActionKind
	deliver.ChangeSet
	*target
	// sharedWith has the other containers that its edits would move.
	sharedWith []update.SharedValue

	receipt update.Receipt
	err     error
	done    chan struct{}
}

func (j *job) isPullRequest() bool { return j.Update.WriteBack.Method == policy.WriteBackPullRequest }

// needsForge reports whether the job is about a pull request that is not known to be merged.
func (j *job) needsForge() bool { return j.isPullRequest() && j.Update.WriteBack.Commit == "" }

type branchKey struct{ repository, branch string }

// queue has the calls for one branch. They run one batch at a time, so that Skeg does not race with itself.
type queue struct {
	jobs            []*job
	firstAt, lastAt time.Time
}

// enqueue adds a job. The first job of a queue starts the goroutine that empties it. All calls in one term as leader have the same context.
func (w *Writer) enqueue(ctx context.Context, j *job) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := branchKey{j.remote.Key(), j.branch}
	q := w.queues[key]
	if q == nil {
		q = &queue{}
		w.queues[key] = q
		go w.drain(ctx, key, q)
	}
	if q.lastAt = time.Now(); len(q.jobs) == 0 {
		q.firstAt = q.lastAt
	}
	q.jobs = append(q.jobs, j)
}

func (w *Writer) drain(ctx context.Context, key branchKey, q *queue) {
	for {
		batch, wait := w.nextBatch(key, q)
		switch {
		case batch != nil:
			w.runBatch(ctx, batch)
		case wait == 0:
			return
		default:
			time.Sleep(wait)
		}
	}
}

// nextBatch returns the jobs to run now, or how long to wait for more. With neither, the queue has been removed.
func (w *Writer) nextBatch(key branchKey, q *queue) ([]*job, time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(q.jobs) == 0 {
		delete(w.queues, key)
		return nil, 0
	}
	hasDelivery := slices.ContainsFunc(q.jobs, func(j *job) bool { return j.kind == update.Deliver })
	if wait := min(quietPeriod-time.Since(q.lastAt), maxBatchDelay-time.Since(q.firstAt)); hasDelivery && wait > 0 {
		return nil, wait
	}
	var batch, rest []*job
	for _, j := range q.jobs {
		if j.access == q.jobs[0].access {
			batch = append(batch, j)
		} else {
			rest = append(rest, j)
		}
	}
	q.jobs = rest
	return batch, 0
}

// runBatch gives every job a result, even after a panic over a repository's files.
func (w *Writer) runBatch(ctx context.Context, jobs []*job) {
	defer func() {
		if cause := recover(); cause != nil {
			fail(jobs, fmt.Errorf("panic: %v", cause))
		}
		for _, j := range jobs {
			close(j.done)
		}
	}()
	c, err := w.openCheckout(ctx, jobs[0].target)
	if err != nil {
		fail(jobs, err)
		return
	}
	defer c.close()
	c.commitAll(ctx, slices.DeleteFunc(slices.Clone(jobs), (*job).needsForge))
	for _, j := range jobs {
		if j.needsForge() {
			j.receipt, j.err = c.handleRequest(ctx, j)
		}
	}
	w.requestSyncs(ctx, jobs)
}

func fail(jobs []*job, err error) {
	for _, j := range jobs {
		j.receipt, j.err = update.Receipt{}, err
	}
}

// requestSyncs only logs a failure, since the tool finds the commit at its next poll anyway.
func (w *Writer) requestSyncs(ctx context.Context, jobs []*job) {
	asked := map[Object]bool{{}: true} // The zero Object means that there is no tool to ask.
	for _, j := range jobs {
		if isNew := j.receipt.Commit != "" && j.Update.WriteBack.Commit == ""; !isNew || asked[j.syncer] {
			continue
		}
		asked[j.syncer] = true
		if err := requestSync(ctx, w.Cluster, j.syncer, j.receipt.Commit); err != nil {
			w.Log.WithError(err).Debug("the commit is synced at the tool's next poll")
		}
	}
}
