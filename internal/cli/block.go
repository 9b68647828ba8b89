package cli

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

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
		if has {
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

// block blocks the image that --image names in one workload. It also reports whether the workload's template has that image.
func (o *mutateOptions) block(ctx context.Context, s *session, w *client.Workload, forRollback bool) (done string, has bool, err error) {
	actor, err := s.actor(ctx)
	if err != nil {
		return "", false, err
	}
	// The registry is asked once for all workloads, so that they block the same image and a dead registry costs one wait.
	if o.served == nil && o.image.Digest == "" {
		o.served = new(s.Served(ctx, w, o.image.Repository, o.image.Tag))
	}
	request := update.BlockRequest{Image: o.image, Served: *cmp.Or(o.served, &o.image.Digest), ForRollback: forRollback}
	u, err := actor.Block(ctx, w.State, request)
	if already, ok := errors.AsType[update.AlreadyBlockedError](err); ok {
		return update.Short(o.image.Tag, o.image.Digest) + " is " + already.Error(), w.HasImage(request), nil
	} else if err != nil {
		return "", false, err
	}
	return "blocked " + u.Changes[0].BlockedImage(), w.HasImage(request), nil
}

func retryCommand() *cobra.Command {
	o := &mutateOptions{allowsAll: true, takesVersion: true}
	o.appliesTo = func(w *client.Workload) bool { return len(o.retryTargets(w)) > 0 }
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		actor, err := s.actor(ctx)
		if err != nil {
			return "", err
		}
		targets := o.retryTargets(w)
		if err := o.checkOnlySelected(targets); err != nil {
			return "", err
		}
		lifted, err := actor.Retry(ctx, w.State, targets)
		return describeRetry(w, lifted), err
	}
	return o.command(&cobra.Command{
		Use: "retry", Short: "Unblock an image that failed, or was rejected, blocked or rolled back",
		Example: "  skeg retry deploy/web\n\n  # Only this image, wherever it is blocked\n  skeg retry -A --image ghcr.io/acme/web:1.4.2",
	})
}

// retryTargets returns the records whose blocks to lift. A retry of every workload in scope leaves what skeg block has blocked.
func (o *mutateOptions) retryTargets(w *client.Workload) []*update.Update {
	if o.namesVersion() {
		return w.BlockingRecords(o.selectsChange)
	}
	return w.RetryTargets(func(c *update.Change) bool {
		return o.selectsChange(c) && (o.named || o.imageText != "" || !c.Update.IsPlainBlock())
	})
}

// checkOnlySelected refuses to lift, for one named image, the block of a record that holds another image too.
func (o *mutateOptions) checkOnlySelected(targets []*update.Update) error {
	for _, u := range targets {
		for _, c := range u.Changes {
			if o.namesVersion() && c.Blocked && !o.selectsChange(c) {
				return update.Refuse("update %s blocks that image together with %s; a retry without a tag lifts both", u.Name, c.To.Image)
			}
		}
	}
	return nil
}

// describeRetry lists the images that are unblocked, and those whose blocks stay and still matter.
func describeRetry(w *client.Workload, lifted []*update.Update) string {
	var unblocked, kept []string
	for _, img := range w.Images {
		for _, c := range img.Blocks {
			switch name := c.BlockedImage(); {
			case slices.Contains(lifted, c.Update):
				unblocked = appendNew(unblocked, name)
			case c.Outdated && !c.Update.IsPlainBlock(), isCovered(img, c, lifted):
			case c.CoversLowerTags() && img.Rule.ChoosesTags():
				kept = appendNew(kept, name+" and lower tags")
			default:
				kept = appendNew(kept, name)
			}
		}
	}
	done := "unblocked " + strings.Join(unblocked, ", ")
	if slices.ContainsFunc(lifted, w.AwaitsRollback) {
		done += "; that cancels the rollback that was due"
	}
	if kept != nil {
		done += "; still blocked: " + strings.Join(kept, ", ")
	}
	return done
}

// isCovered reports whether another block that stays says all that this one would.
func isCovered(img *update.ImageState, c *update.Change, lifted []*update.Update) bool {
	return slices.ContainsFunc(img.Blocks, func(other *update.Change) bool {
		stays := !slices.Contains(lifted, other.Update) && !other.Outdated && other.CoversLowerTags()
		sameTag := c.To.Tag == other.To.Tag && !c.CoversLowerTags() && img.Rule.ChoosesTags()
		return stays && (sameTag || img.Rule.Lower(c.To.Tag, other.To.Tag))
	})
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
