package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

type rollbackOptions struct {
	mutateOptions
	toText, container string
	to                versionArgument
	requests          []rollbackRequest
}

// rollbackRequest is a request that this command has stored.
type rollbackRequest struct {
	workload *client.Workload
	// record names the update to roll back, or the block that asks for a chosen version.
	record string
}

func rollbackCommand() *cobra.Command {
	o := &rollbackOptions{mutateOptions: mutateOptions{takesVersion: true}}
	o.checkFlags, o.appliesTo, o.mutate = o.parseFlags, o.canRollBack, o.request
	o.afterAll = func(cmd *cobra.Command, s *session) error {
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

// request blocks the image that --image names before anything else, so that it stays blocked even if the rollback is refused.
func (o *rollbackOptions) request(ctx context.Context, s *session, w *client.Workload) (string, error) {
	if !o.namesVersion() {
		return o.rollBack(ctx, s, w)
	}
	blocked, has, err := o.block(ctx, s, w, true)
	if apierrors.IsForbidden(err) {
		// A role from before there were manual blocks allows rollbacks only.
		_, targetErr := w.RollbackTarget(o.selectsChange)
		blocked, has = "not blocked by name, since you may not create ImageUpdates", targetErr == nil
	} else if err != nil {
		return "", err
	}
	switch {
	case !has:
		return blocked, nil
	case o.toText == "" && slices.ContainsFunc(w.All, w.AwaitsRollback):
		return blocked + "; a rollback is due already", nil
	}
	if w, err = o.reread(ctx, s, w); err != nil {
		return "", err
	}
	done, err := o.rollBack(ctx, s, w)
	if err != nil {
		return "", fmt.Errorf("%s, but the workload still has it: %w", blocked, err)
	}
	return done, nil
}

// reread returns the workload with the record that this command has just added.
func (o *rollbackOptions) reread(ctx context.Context, s *session, w *client.Workload) (*client.Workload, error) {
	if o.dryRun {
		return w, nil
	}
	return s.Get(ctx, w.Key)
}

func (o *rollbackOptions) rollBack(ctx context.Context, s *session, w *client.Workload) (string, error) {
	actor, err := s.actor(ctx)
	if err != nil {
		return "", err
	}
	var choices []update.RollbackChoice
	switch {
	case o.toText != "":
		choices, err = o.choose(w)
	case o.named && o.imageText == "", o.namesVersion() && o.selectsLatest(w):
		// Among many workloads, a repeated command must not take further back those that it has rolled back already.
		choices, err = w.FurtherRollback(actor.By)
	}
	switch {
	case err != nil:
		return "", err
	case choices != nil:
		return o.rollBackTo(ctx, s, actor, w, choices)
	}
	return o.undoUpdate(ctx, actor, w)
}

// selectsLatest reports whether the workload's last update or rollback was to the image that --image names.
func (o *rollbackOptions) selectsLatest(w *client.Workload) bool {
	return w.Latest != nil && slices.ContainsFunc(w.Latest.Changes, o.selectsChange)
}

func (o *rollbackOptions) undoUpdate(ctx context.Context, actor client.Actor, w *client.Workload) (string, error) {
	u, err := w.RollbackTarget(o.selectsChange)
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
			to := w.Image(c.Name).RollbackImage(c)
			good = append(good, update.Short(to.Tag, to.Digest))
			blocked = append(blocked, update.Short(c.To.Tag, image.Digest(c.To.Digest)))
		}
	}
	return describeRollback(good, blocked), nil
}

func describeRollback(good, blocked []string) string {
	return fmt.Sprintf("asked for a rollback to %s; %s is now blocked", strings.Join(good, ", "), strings.Join(blocked, ", "))
}
