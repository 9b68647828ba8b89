package cli

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

func unpinCommand() *cobra.Command {
	o, force := &mutateOptions{}, false
	o.appliesTo = func(w *client.Workload) bool { return len(w.Pinned(o.image.Repository)) > 0 }
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		images, err := s.Unpin(ctx, w.Key, o.image.Repository, force)
		var parts []string
		for _, name := range slices.Sorted(maps.Keys(images)) {
			parts = append(parts, fmt.Sprintf("container %s is now %s", name, images[name]))
		}
		return strings.Join(parts, "; "), err
	}
	cmd := o.command(&cobra.Command{
		Use: "unpin", Short: "Take the digest off an image, and leave its tag",
		Long:    "Take the digest off an image, and leave its tag. The pods restart.\nIt refuses if the tag points to a blocked image, or could bypass a gate.",
		Example: "  skeg unpin deploy/web",
	})
	cmd.Flags().BoolVar(&force, "force", false, "unpin, whichever image the tag points to")
	return cmd
}

func checkCommand() *cobra.Command {
	o := &mutateOptions{allowsAll: true}
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		if w.Invalid != nil {
			return "", update.Refuse("its settings are invalid: %v", w.Invalid)
		}
		return "asked for a poll", s.Cluster.Mark(ctx, w.Key, client.CheckMarks(*w.Source.Metadata, w.Now))
	}
	return o.command(&cobra.Command{
		Use: "check", Short: "Have the daemon poll now",
		Example: "  skeg check deploy/web\n\n  # After a push, in place of a webhook\n  skeg check -A --image ghcr.io/acme/web",
	})
}

func pauseCommand() *cobra.Command {
	o := &mutateOptions{allowsAll: true}
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		done := "paused"
		if w.Settings.Gates.Paused() {
			done = "already paused"
			if w.Source.Metadata.Labels[client.PausedLabel] == "true" {
				return done, nil
			}
		}
		return done, s.Cluster.Mark(ctx, w.Key, client.PauseMarks(*w.Source.Metadata))
	}
	return o.command(&cobra.Command{
		Use: "pause", Short: "Stop updates until skeg resume",
		Example: "  skeg pause deploy/web\n\n  # Stop everything\n  skeg pause -A",
	})
}

func resumeCommand() *cobra.Command {
	o := &mutateOptions{allowsAll: true}
	o.mutate = func(ctx context.Context, s *session, w *client.Workload) (string, error) {
		marks := client.ResumeMarks(*w.Source.Metadata)
		done, own := "resumed", len(marks.Annotations)+len(marks.Labels) > 0
		if !own {
			done = "not paused"
		}
		if w.Source.Metadata.Namespace.Paused() {
			done += "; its Namespace is paused, so updates stay stopped until skeg.dev/paused is removed there"
		} else if freeze := w.Settings.Gates.Freeze(); freeze.Holds(w.Now) {
			done += "; its namespace is " + freeze.String()
		}
		if !own {
			return done, nil
		}
		return done, s.Cluster.Mark(ctx, w.Key, marks)
	}
	return o.command(&cobra.Command{
		Use: "resume", Short: "Resume updates after skeg pause",
		Example: "  skeg resume deploy/web\n  skeg resume -A",
	})
}
