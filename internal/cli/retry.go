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

func retryCommand() *cobra.Command {
	o := &mutateOptions{allowsAll: true, takesVersion: true}
	o.appliesTo = func(w *client.Workload) bool { return len(o.retries(w)) > 0 }
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		actor, err := s.actor(ctx)
		if err != nil {
			return "", err
		}
		added, err := actor.Retry(ctx, w.State, o.retries(w))
		if err != nil && len(added) > 0 {
			err = fmt.Errorf("%s; then: %w", describeRetry(w, added), err)
		}
		return describeRetry(w, added), err
	}
	return o.command(&cobra.Command{
		Use: "retry", Short: "Unblock an image that failed, or was rejected, blocked or rolled back",
		Example: "  skeg retry deploy/web\n\n  # Only this image, wherever it is blocked\n  skeg retry -A --image ghcr.io/acme/web:1.4.2",
	})
}

// retries returns the requests to add. Without a workload's name or --image, the blocks from skeg block stay in force.
func (o *mutateOptions) retries(w *client.Workload) []update.Retry {
	if o.namesVersion() {
		return w.RetriesOfImage(o.selectsChange)
	}
	return update.RetriesOf(w.RetryTargets(func(c *update.Change) bool {
		return o.selectsChange(c) && (o.named || o.imageText != "" || !c.Update.IsPlainBlock())
	})...)
}

// describeRetry lists the images that are unblocked, and those whose blocks stay and still matter.
func describeRetry(w *client.Workload, added []update.Retry) string {
	isLifted := func(c *update.Change) bool {
		return slices.ContainsFunc(added, func(r update.Retry) bool { return r.Lifts(c) })
	}
	var unblocked, kept []string
	cancelsRollback := false
	for _, img := range w.Images {
		staying := slices.DeleteFunc(slices.Clone(img.Blocks), isLifted)
		prefix := ""
		if hasSeveralRepositories(w.Images) {
			prefix = img.Name + " "
		}
		for _, c := range img.Blocks {
			switch name := prefix + c.BlockedImage(); {
			case isLifted(c):
				unblocked, cancelsRollback = appendNew(unblocked, name), cancelsRollback || w.ChangeAwaitsRollback(c)
			case c.Outdated && !c.Update.IsPlainBlock(), isImplied(img, c, staying):
			case c.CoversLowerTags() && img.Rule.ChoosesTags():
				kept = appendNew(kept, name+" and lower tags")
			default:
				kept = appendNew(kept, name)
			}
		}
	}
	done := "unblocked " + strings.Join(unblocked, ", ")
	if cancelsRollback {
		done += "; that cancels the rollback that was due"
	}
	if kept != nil {
		done += "; still blocked: " + strings.Join(kept, ", ")
	}
	return done
}

// isImplied reports whether a wider block is listed among those that stay, so that this one need not be.
func isImplied(img *update.ImageState, c *update.Change, staying []*update.Change) bool {
	return slices.ContainsFunc(staying, func(other *update.Change) bool {
		isWider := other.CoversLowerTags() && (!c.CoversLowerTags() || img.Rule.Lower(c.To.Tag, other.To.Tag))
		return isWider && !other.Outdated && img.Covers(other, c)
	})
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}
