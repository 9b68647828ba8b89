// Package gitops writes updates to the Git repository that a workload is deployed from, as commits or as pull requests.
//
// A call finds its repository (source.go, target.go) and joins the queue of that branch (queue.go). The calls in a
// queue share one fetch (checkout.go). Each then finds its values (edit.go), and commits (commit.go) or proposes
// (request.go) its change. Nothing is kept between calls: a marker in each commit and request leads back to its update.
package gitops

import (
	"context"
	"errors"
	"sync"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/semaphore"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// Workloads are the other workloads that this daemon tracks. One of them may share the value that an update changes.
type Workloads interface {
	Workloads() []*kubernetes.Workload
	// Workload and State return nil for one that is gone.
	Workload(kubernetes.Key) *kubernetes.Workload
	State(kubernetes.Key) *update.State
}

// Options are the parts of a Writer. Workloads and Log are needed only for deliveries.
type Options struct {
	Cluster   Cluster
	Workloads Workloads
	// ArgoCDNamespace has the Applications whose tracking IDs name no namespace.
	ArgoCDNamespace string
	// ClusterName may be empty. It goes into messages and branch names, since several clusters may share a repository.
	ClusterName string
	Log         logrus.FieldLogger
}

// Writer is the deliver.Deliverer for the methods git and pull-request.
type Writer struct {
	Options
	// checkouts limits how many repositories are in memory at once.
	checkouts *semaphore.Weighted

	mu     sync.Mutex
	queues map[branchKey]*queue
}

// New returns a Writer. It has no goroutine and no connection while no call is running.
func New(options Options) *Writer {
	return &Writer{Options: options, checkouts: semaphore.NewWeighted(maxCheckouts), queues: map[branchKey]*queue{}}
}

// Deliver implements deliver.Deliverer.
func (w *Writer) Deliver(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return w.call(ctx, update.Deliver, change)
}

// Check implements deliver.Deliverer.
func (w *Writer) Check(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return w.call(ctx, update.Check, change)
}

// Cancel implements deliver.Deliverer. It closes a pull request, and never takes a commit back.
func (w *Writer) Cancel(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return w.call(ctx, update.Cancel, change)
}

func (w *Writer) call(ctx context.Context, kind update.ActionKind, change deliver.ChangeSet) (update.Receipt, error) {
	t, err := w.targetOf(ctx, change.Workload, currentImages(change.Update))
	if err != nil {
		return update.Receipt{}, err
	}
	j := &job{kind: kind, ChangeSet: change, target: t, done: make(chan struct{})}
	w.enqueue(ctx, j)
	<-j.done
	return j.receipt, classify(j.err)
}

// currentImages returns what the update's containers run now.
func currentImages(u *update.Update) map[string]image.Reference {
	images := map[string]image.Reference{}
	for _, c := range u.Changes {
		if ref, err := image.Parse(c.From.Image); err == nil {
			images[c.Name] = ref
		}
	}
	return images
}

// classify turns a permanent error into a refusal, and a rate limit into a wait. Any other error is retried.
func classify(err error) error {
	if limit, ok := errors.AsType[*forge.RateLimitError](err); ok {
		return &deliver.WaitError{Message: err.Error(), Until: limit.RetryAt}
	}
	for _, permanent := range []error{git.ErrRefused, git.ErrNoBranch, git.ErrTooLarge} {
		if errors.Is(err, permanent) {
			return deliver.Refused(err)
		}
	}
	return err
}
