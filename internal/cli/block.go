package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

func blockCommand() *cobra.Command {
	o := &mutateOptions{takesVersion: true}
	o.checkFlags = func(*cobra.Command) error {
		if !o.namesVersion() {
			return exitErrorf(exitUsage, "name the image to block, as in --image ghcr.io/acme/web:1.4.2")
		}
		return nil
	}
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		request := o.blockRequest(ctx, s, w)
		done, err := s.block(ctx, w, request)
		if len(w.ImagesMatching(request)) > 0 {
			done += "; the workload has that image, and keeps it until skeg rollback"
		} else if u := o.deliveringUpdate(w); u != nil {
			done += "; update " + u.Name + " to that image has begun, and may still arrive"
		}
		return done, err
	}
	return o.command(&cobra.Command{
		Use: "block --image REPO:TAG", Short: "Keep one image from being deployed",
		Long: "Keep one image from being deployed, until skeg retry --image lifts that.\n" +
			"The image need not have been pushed yet. No pod is touched.",
		Example: "  skeg block -A --image ghcr.io/acme/web:1.4.2\n  skeg block deploy/web --image ghcr.io/acme/web@$DIGEST",
	})
}

// blockRequest describes the image that --image names. The registry is asked once for all
// workloads, so that they block the same image and a dead registry costs one wait.
func (o *mutateOptions) blockRequest(ctx context.Context, s *session, w *client.Workload) update.BlockRequest {
	if o.image.Digest != "" {
		return update.BlockRequest{Image: o.image, Served: o.image.Digest}
	}
	if o.served == nil {
		o.served = new(s.Served(ctx, w, o.image.Repository, o.image.Tag))
	}
	return update.BlockRequest{Image: o.image, Served: *o.served}
}

// block stores a block for one workload, unless it has the same one already.
func (s *session) block(ctx context.Context, w *client.Workload, request update.BlockRequest) (done string, err error) {
	actor, err := s.actor(ctx)
	if err != nil {
		return "", err
	}
	u, err := actor.Block(ctx, w.State, request)
	if already, ok := errors.AsType[update.AlreadyBlockedError](err); ok {
		return already.Error(), nil
	} else if err != nil {
		return "", err
	}
	return "blocked " + u.Changes[0].BlockedImage(), nil
}

// deliveringUpdate returns an update to the image that --image names which is being written, or is in Git already. It may be nil.
func (o *mutateOptions) deliveringUpdate(w *client.Workload) *update.Update {
	for _, u := range w.InStage(update.Delivering) {
		if !u.IsRollback() && u.AnyChange(o.selectsChange) {
			return u
		}
	}
	return nil
}
