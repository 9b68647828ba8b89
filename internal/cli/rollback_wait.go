package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// rollbackStartTimeout is how long the daemon gets to react to the requests, before the command warns that it has not.
	rollbackStartTimeout = 5 * time.Second
	rollbackPollInterval = 250 * time.Millisecond
)

type historyByWorkload = map[kubernetes.Key]update.History

// listRecords sends one request, however many workloads there are.
func (o *rollbackOptions) listRecords(ctx context.Context, s *session) (historyByWorkload, error) {
	if len(o.requests) > 1 {
		return s.Records.List(ctx, s.scope.Namespace)
	}
	key := o.requests[0].workload.Key
	history, err := s.Records.Named(ctx, key)
	return historyByWorkload{key: history}, err
}

// awaitDaemon warns of each rollback that does not start. It returns an error only if the daemon finds one impossible,
// since the other requests stay on record and may still be carried out.
func (o *rollbackOptions) awaitDaemon(ctx context.Context, out *printer, list func(context.Context) (historyByWorkload, error)) (refused error) {
	warn := func(r rollbackRequest, text string) { out.warning(o.displayName(r.workload) + ": " + text) }
	var listErr error
	_ = wait.PollUntilContextTimeout(ctx, rollbackPollInterval, rollbackStartTimeout, true, func(context.Context) (bool, error) {
		// Each request has its own timeout, or the end of the wait would look like an error of the last one.
		listCtx, cancel := context.WithTimeout(ctx, rollbackStartTimeout)
		defer cancel()
		histories, err := list(listCtx)
		listErr = err
		o.requests = slices.DeleteFunc(o.requests, func(r rollbackRequest) bool {
			state := update.Fold(r.workload.Workload, histories[r.workload.Key])
			switch u := state.Update(r.record); {
			case u == nil:
				return false
			case !slices.ContainsFunc(r.containers, func(name string) bool { return !state.HasBegunRollback(u, name) }):
			case u.RollbackImpossible() != "":
				warn(r, u.RollbackImpossible())
				refused = update.ErrRefused
			case u.RollbackDelay() != "":
				warn(r, u.RollbackDelay())
			default:
				return false
			}
			return true
		})
		return len(o.requests) == 0, nil
	})
	text := fmt.Sprintf("no daemon has begun the rollback after %s; the request stays on record, "+
		"and skeg doctor shows whether a daemon runs", rollbackStartTimeout)
	if listErr != nil {
		text = fmt.Sprintf("cannot tell whether a daemon has begun the rollback: %v", classify(listErr).cause)
	}
	for _, r := range o.requests {
		if ctx.Err() == nil {
			warn(r, text)
		}
	}
	return refused
}
