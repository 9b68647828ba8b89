package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/wait"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// rollbackStartTimeout is how long the daemon gets to react to the requests, before the command warns that it has not.
	rollbackStartTimeout = 5 * time.Second
	rollbackPollInterval = 250 * time.Millisecond
)

type rollbackOptions struct {
	mutateOptions
	requests []rollbackRequest
}

// rollbackRequest is a request that this command has stored.
type rollbackRequest struct {
	workload *client.Workload
	// record names the update to roll back.
	record string
}

func rollbackCommand() *cobra.Command {
	o := &rollbackOptions{}
	o.appliesTo, o.mutate = o.canRollBack, o.request
	o.afterAll = func(cmd *cobra.Command, s *session) {
		o.awaitDaemon(cmd.Context(), newPrinter(cmd.ErrOrStderr()), func(ctx context.Context) (historyByWorkload, error) {
			return o.listRecords(ctx, s)
		})
	}
	return o.command(&cobra.Command{
		Use: "rollback", Short: "Return to the last good image, and block the present one",
		Long:    "Return to the last good image, and block the present one until skeg retry.\nThe daemon does the work; skeg status follows it.",
		Example: "  skeg rollback deploy/web\n\n  # Wherever the last update was to this image\n  skeg rollback -A --image ghcr.io/acme/web:1.4.2",
	})
}

func (o *rollbackOptions) canRollBack(w *client.Workload) bool {
	_, err := w.RollbackTarget(o.selectsChange)
	return err == nil
}

func (o *rollbackOptions) request(ctx context.Context, s *session, w *client.Workload) (string, error) {
	u, err := w.RollbackTarget(o.selectsChange)
	if err != nil {
		return "", err
	}
	actor, err := s.actor(ctx)
	if err != nil {
		return "", err
	}
	if err := actor.Rollback(ctx, w.State, u); err != nil {
		return "", err
	}
	o.requests = append(o.requests, rollbackRequest{w, u.Name})
	var good, blocked []string
	for _, c := range u.Changes {
		if c.InPlace {
			good = append(good, update.Short(c.LastGood.Tag, image.Digest(c.LastGood.Digest)))
			blocked = append(blocked, update.Short(c.To.Tag, image.Digest(c.To.Digest)))
		}
	}
	return fmt.Sprintf("asked for a rollback to %s; %s is now blocked", strings.Join(good, ", "), strings.Join(blocked, ", ")), nil
}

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

// awaitDaemon warns of each rollback that does not start. The requests are stored either way, so that is no error.
func (o *rollbackOptions) awaitDaemon(ctx context.Context, out *printer, list func(context.Context) (historyByWorkload, error)) {
	if len(o.requests) == 0 {
		return
	}
	warn := func(r rollbackRequest, text string) {
		out.wrap(out.colourize(yellow, "Warning: "), o.displayName(r.workload)+": "+text)
	}
	var listErr error
	_ = wait.PollUntilContextTimeout(ctx, rollbackPollInterval, rollbackStartTimeout, true, func(ctx context.Context) (bool, error) {
		histories, err := list(ctx)
		if ctx.Err() == nil {
			listErr = err
		}
		o.requests = slices.DeleteFunc(o.requests, func(r rollbackRequest) bool {
			started, delay := r.progress(histories[r.workload.Key])
			if delay != "" {
				warn(r, delay)
			}
			return started || delay != ""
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
}

// progress reports whether the rollback has a record. If it has none, delay is the daemon's reason, if it gave one.
func (r rollbackRequest) progress(history update.History) (started bool, delay string) {
	state := update.Fold(r.workload.Workload, history)
	u := state.Update(r.record)
	if u == nil {
		return false, ""
	}
	if state.RollbackOf(u) != nil {
		return true, ""
	}
	return false, u.RollbackDelay()
}
