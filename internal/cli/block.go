package cli

import (
	"cmp"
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
		done, has, err := o.block(ctx, s, w, false)
		if len(has) > 0 {
			done += "; the workload has that image, and keeps it until skeg rollback"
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

// block blocks the image that --image names in one workload. It also returns the containers that have
// that image in the template, even if it could not store the block.
func (o *mutateOptions) block(
	ctx context.Context, s *session, w *client.Workload, forRollback bool,
) (done string, has []*update.ImageState, err error) {
	actor, err := s.actor(ctx)
	if err != nil {
		return "", nil, err
	}
	// The registry is asked once for all workloads, so that they block the same image and a dead registry costs one wait.
	if o.served == nil && o.image.Digest == "" {
		o.served = new(s.Served(ctx, w, o.image.Repository, o.image.Tag))
	}
	request := update.BlockRequest{Image: o.image, Served: *cmp.Or(o.served, &o.image.Digest), ForRollback: forRollback}
	has = w.ImagesMatching(request)
	u, err := actor.Block(ctx, w.State, request)
	if already, ok := errors.AsType[update.AlreadyBlockedError](err); ok {
		return update.Short(o.image.Tag, o.image.Digest) + " is " + already.Error(), has, nil
	} else if err != nil {
		return "", has, err
	}
	return "blocked " + u.Changes[0].BlockedImage(), has, nil
}
