package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/action"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
)

// concerns reports whether --image, if it is given, selects the update.
func (d *deed) concerns(u *v1alpha1.ImageUpdate) bool {
	return d.imageText == "" || slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool {
		to, _ := image.Parse(c.To.Image)
		return to.Repository == d.image.Repository && (d.image.Tag == "" || d.image.Tag == c.To.Tag) &&
			(d.image.Digest == "" || string(d.image.Digest) == c.To.Digest)
	})
}

func rollbackCommand() *cobra.Command {
	d := &deed{}
	d.applies = func(s plan.Situation) bool {
		u := s.History.Latest()
		return u != nil && d.concerns(u) && !record.IsRollback(u) && action.WouldHeed(s.Workload, u) == nil
	}
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		if u := situation.History.Latest(); u != nil && !record.IsRollback(u) {
			if !situation.Shows(u) {
				return "", action.Refuse("nothing to roll back: someone else has changed the image since update %s", u.Name)
			}
			if err := action.WouldHeed(situation.Workload, u); err != nil {
				return "", err
			}
		}
		actor, err := s.actor(ctx)
		if err != nil {
			return "", err
		}
		u, err := actor.Rollback(ctx, situation.History)
		if err != nil {
			return "", err
		}
		var good []string
		for _, c := range u.Spec.Containers {
			good = append(good, survey.Short(c.LastGood.Tag, image.Digest(c.LastGood.Digest)))
		}
		return fmt.Sprintf("asked for a rollback to %s; %s is now blocked", strings.Join(good, ", "), u.Status.Summary.To), nil
	}
	return d.command(&cobra.Command{
		Use: "rollback", Short: "Return to the last good image, and block the present one",
		Long:    "Return to the last good image, and block the present one until skeg retry.\nThe daemon does the work; skeg status follows it.",
		Example: "  skeg rollback deploy/web\n\n  # Wherever the last update was to this image\n  skeg rollback -A --image ghcr.io/acme/web:1.4.2",
	})
}

func retryCommand() *cobra.Command {
	d := &deed{sweeping: true}
	d.applies = func(s plan.Situation) bool { return len(s.History.Where(d.concerns).Where(record.Blocks)) > 0 }
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		actor, err := s.actor(ctx)
		if err != nil {
			return "", err
		}
		lifted, err := actor.Retry(ctx, situation.History.Where(d.concerns))
		var images []string
		for _, u := range lifted {
			images = append(images, u.Status.Summary.To)
		}
		return "unblocked " + strings.Join(images, ", "), err
	}
	return d.command(&cobra.Command{
		Use: "retry", Short: "Unblock an image that failed, or was rejected or rolled back",
		Example: "  skeg retry deploy/web\n  skeg retry -A --image ghcr.io/acme/web",
	})
}

func unpinCommand() *cobra.Command {
	d, force := &deed{}, false
	d.applies = func(s plan.Situation) bool { return len(action.Pinned(s, d.image.Repository)) > 0 }
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		bare, err := action.Unpin(ctx, s.Observer, situation.Key, d.image.Repository, force)
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(bare)) {
			parts = append(parts, fmt.Sprintf("container %s is now %s", name, bare[name]))
		}
		return strings.Join(parts, "; "), err
	}
	cmd := d.command(&cobra.Command{
		Use: "unpin", Short: "Take the digest off an image, and leave its tag",
		Long:    "Take the digest off an image, and leave its tag. The pods restart.\nIt refuses if the tag serves a blocked image, or could pass a gate.",
		Example: "  skeg unpin deploy/web",
	})
	cmd.Flags().BoolVar(&force, "force", false, "unpin whatever the tag serves")
	return cmd
}

func checkCommand() *cobra.Command {
	d := &deed{sweeping: true}
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		if situation.Invalid != nil {
			return "", action.Refuse("its settings are invalid: %v", situation.Invalid)
		}
		return "asked for a poll", s.Cluster.Mark(ctx, situation.Key, action.Check(*situation.Metadata, situation.Now))
	}
	return d.command(&cobra.Command{
		Use: "check", Short: "Have the daemon poll now",
		Example: "  skeg check deploy/web\n\n  # After a push, in place of a webhook\n  skeg check -A --image ghcr.io/acme/web",
	})
}

func pauseCommand() *cobra.Command {
	d := &deed{sweeping: true}
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		result := "paused"
		if situation.Settings.Gates.Paused() {
			result = "already paused"
			if situation.Metadata.Labels[action.PausedLabel] == "true" {
				return result, nil
			}
		}
		return result, s.Cluster.Mark(ctx, situation.Key, action.Pause(*situation.Metadata))
	}
	return d.command(&cobra.Command{
		Use: "pause", Short: "Stop updates until skeg resume",
		Example: "  skeg pause deploy/web\n\n  # Stop everything\n  skeg pause -A",
	})
}

func resumeCommand() *cobra.Command {
	d := &deed{sweeping: true}
	d.do = func(ctx context.Context, s *session, situation plan.Situation) (string, error) {
		marks := action.Resume(*situation.Metadata)
		if len(marks.Annotations)+len(marks.Labels) == 0 {
			return "not paused", nil
		}
		return "resumed", s.Cluster.Mark(ctx, situation.Key, marks)
	}
	return d.command(&cobra.Command{
		Use: "resume", Short: "Let updates go on after skeg pause",
		Example: "  skeg resume deploy/web\n  skeg resume -A",
	})
}
