package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

type rollbackOptions struct {
	mutateOptions
	toText, container string
	to                versionArgument
	requests          []rollbackRequest
	// blockErr is set if the caller was not allowed to block the image that --image names.
	blockErr error
}

// rollbackRequest is a stored request for a rollback.
type rollbackRequest struct {
	workload *client.Workload
	// record names the update to roll back, or the block that asks for a chosen version.
	record string
	// containers are those that have to go back.
	containers []string
}

func rollbackCommand() *cobra.Command {
	o := &rollbackOptions{mutateOptions: mutateOptions{takesVersion: true}}
	o.checkFlags, o.appliesTo, o.mutate = o.parseFlags, o.canRollBack, o.request
	o.afterAll = func(cmd *cobra.Command, s *session) error {
		if len(o.requests) == 0 {
			return o.blockErr
		}
		return o.awaitDaemon(cmd.Context(), newPrinter(cmd.ErrOrStderr()), func(ctx context.Context) (historyByWorkload, error) {
			return o.listRecords(ctx, s)
		})
	}
	cmd := o.command(&cobra.Command{
		Use: "rollback", Short: "Return to the last good image, and block the present one",
		Long: "Return to the last good image, and block the present one until skeg retry.\n" +
			"A second rollback goes one good version further back.\nThe daemon does the work; skeg status follows it.",
		Example: "  skeg rollback deploy/web\n  skeg rollback deploy/web --to 1.3.0\n\n" +
			"  # Wherever this image runs, and block it everywhere\n  skeg rollback -A --image ghcr.io/acme/web:1.4.2",
	})
	cmd.Flags().StringVar(&o.toText, "to", "", "the earlier version to return to: TAG, TAG@DIGEST or DIGEST")
	cmd.Flags().StringVarP(&o.container, "container", "c", "", "the container that --to is for, if there are several")
	return cmd
}

func (o *rollbackOptions) parseFlags(cmd *cobra.Command) (err error) {
	switch err := rejectEmptyFlags(cmd, "to", "container"); {
	case err != nil:
		return err
	case o.toText == "" && o.container != "":
		return exitErrorf(exitUsage, "--container goes with --to; without it, name the container's repository with --image")
	case o.toText == "":
		return nil
	}
	o.to, err = parseVersionArgument(o.toText)
	return err
}

func (o *rollbackOptions) canRollBack(w *client.Workload) bool {
	_, err := w.RollbackTarget(o.selectsChange)
	return err == nil || o.toText != "" || o.namesVersion()
}

func (o *rollbackOptions) request(ctx context.Context, s *session, w *client.Workload) (string, error) {
	if o.namesVersion() {
		return o.rollBackImage(ctx, s, w)
	}
	return o.rollBack(ctx, s, w, o.selectsChange)
}

// rollBack stores one request, for an update with a selected change.
func (o *rollbackOptions) rollBack(ctx context.Context, s *session, w *client.Workload, selected func(*update.Change) bool) (string, error) {
	actor, err := s.actor(ctx)
	if err != nil {
		return "", err
	}
	var choices []update.RollbackChoice
	selectsLatest := w.Latest != nil && w.Latest.AnyChange(selected)
	switch {
	case o.toText != "":
		choices, err = o.choose(w)
	case o.named && o.imageText == "", o.namesVersion() && selectsLatest:
		// Go further back only if the person has named the workload or its present image. Otherwise a repeated
		// command for many workloads would take back again those that it has rolled back already.
		choices, err = w.FurtherRollback(actor.By, selected)
	}
	switch {
	case err != nil:
		return "", err
	case choices != nil:
		return o.rollBackTo(ctx, s, actor, w, choices)
	}
	return o.undoUpdate(ctx, actor, w, selected)
}

func (o *rollbackOptions) undoUpdate(ctx context.Context, actor client.Actor, w *client.Workload, selected func(*update.Change) bool) (string, error) {
	u, err := w.RollbackTarget(selected)
	if err != nil {
		return "", err
	}
	if err := actor.Rollback(ctx, w.State, u); err != nil {
		return "", err
	}
	var good, blocked, containers []string
	for _, c := range u.Changes {
		if c.InPlace {
			to := w.Image(c.Name).RollbackImage(c)
			good = appendNew(good, update.Short(to.Tag, to.Digest))
			blocked = appendNew(blocked, client.ShortImage(c.To))
			containers = append(containers, c.Name)
		}
	}
	o.await(w, u, containers...)
	return describeRollback(good, blocked), nil
}

// await has the command wait at its end until the daemon has begun the rollback that the record asks for.
func (o *rollbackOptions) await(w *client.Workload, u *update.Update, containers ...string) {
	if i := slices.IndexFunc(o.requests, func(r rollbackRequest) bool { return r.workload.Key == w.Key && r.record == u.Name }); i >= 0 {
		o.requests[i].containers = append(o.requests[i].containers, containers...)
		return
	}
	o.requests = append(o.requests, rollbackRequest{w, u.Name, containers})
}

// awaits reports whether the command has a request for the container's rollback.
func (o *rollbackOptions) awaits(w *client.Workload, container string) bool {
	return slices.ContainsFunc(o.requests, func(r rollbackRequest) bool {
		return r.workload.Key == w.Key && slices.Contains(r.containers, container)
	})
}

func describeRollback(good, blocked []string) string {
	return fmt.Sprintf("asked for a rollback to %s; %s is now blocked", strings.Join(good, ", "), strings.Join(blocked, ", "))
}
