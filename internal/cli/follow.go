package cli

import (
	"errors"
	"io"
	"time"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/daemon"
)

const exitCodes = "Exit codes: 0 live, 1 failed, 2 timed out, 3 held by a gate, 4 superseded,\n5 nothing matches, 64 usage error, 69 no answer from the cluster."

// followOptions are the options that status and wait share.
type followOptions struct {
	configFlags
	client.FollowOptions
	output outputFormat
	quiet  bool
}

func (o *followOptions) bindFollowFlags(cmd *cobra.Command, timeoutUsage string) {
	o.output.bind(cmd)
	fs := cmd.Flags()
	fs.Var((*daemon.DurationFlag)(&o.Timeout), "timeout", timeoutUsage)
	fs.BoolVar(&o.FailFast, "fail-fast", false, "fail at the first pull error or crash")
	fs.BoolVar(&o.ThroughGates, "through-gates", false, "keep waiting while a gate holds the update")
	fs.BoolVar(&o.Stable, "stable", false, "wait for the soak too, and fail on a regression")
	fs.Int64Var(&o.LogLines, "tail", o.LogLines, "lines of a failed container's log to show")
	fs.BoolVarP(&o.quiet, "quiet", "q", false, "show only the result")
}

func statusCommand() *cobra.Command {
	o := followOptions{FollowOptions: client.FollowOptions{LogLines: 10}}
	cmd := &cobra.Command{
		Use: "status WORKLOAD", Short: "Follow a rollout, and explain its result",
		Long: "Follow a rollout, and explain its result. Skeg need not manage the workload.\n" +
			"It takes a " + client.OneOf(client.StatusKinds()) + ".\n\n" + exitCodes,
		Example: "  skeg status deploy/web\n\n  # Give up at the first crash, or after five minutes\n  skeg status job/migrate --fail-fast --timeout 5m",
		Args:    oneTarget, ValidArgsFunction: o.completeWorkload(client.StatusKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := o.connect()
			if err != nil {
				return err
			}
			key, err := s.resolveTarget(cmd.Context(), args, client.StatusKinds())
			if err != nil {
				return err
			}
			return o.follow(cmd, s, true, func() (client.Report, error) {
				return s.Status(cmd.Context(), key, o.FollowOptions)
			})
		},
	}
	o.bind(cmd)
	o.bindFollowFlags(cmd, "longest wait (default: until progress stops for the workload's own deadline, else 10m)")
	return cmd
}

func waitCommand() *cobra.Command {
	o := followOptions{FollowOptions: client.FollowOptions{Timeout: 15 * time.Minute}}
	var text string
	cmd := &cobra.Command{
		Use: "wait --image IMAGE", Short: "Wait until an image is live in every workload that tracks it",
		Long: "Wait until an image is live in every workload that tracks it. It may be called\nbefore Skeg has seen the push, or when the image already runs.\n\n" + exitCodes,
		Example: "  skeg wait -n shop --image ghcr.io/acme/web:1.4.2\n\n" +
			"  # A tag that moves: name the digest that was pushed\n  skeg wait -A --image ghcr.io/acme/web:main@$DIGEST --timeout 10m",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) > 0 || text == "" {
				return errors.New("wait takes --image REPO:TAG or --image REPO@DIGEST; for a workload, use status")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, _ []string) error { return o.waitFor(cmd, text) },
	}
	o.bindScope(cmd)
	o.bindFollowFlags(cmd, "longest wait, or 1h with --stable; 0 means no limit")
	cmd.Flags().StringVar(&text, "image", "", "REPO:TAG, REPO@DIGEST or REPO:TAG@DIGEST")
	return cmd
}

func (o *followOptions) waitFor(cmd *cobra.Command, text string) error {
	wanted, err := image.Parse(text)
	if err != nil {
		return &exitError{exitUsage, err}
	} else if wanted.Tag == "" && wanted.Digest == "" {
		return exitErrorf(exitUsage, "--image %q needs a tag or a digest", text)
	}
	if o.Stable && !cmd.Flags().Changed("timeout") {
		o.Timeout = time.Hour // The usual limit would not cover two soaks of the default length.
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	return o.follow(cmd, s, false, func() (client.Report, error) {
		report, err := s.Wait(cmd.Context(), s.scope, wanted, o.FollowOptions)
		if err == nil && len(report.Workloads) == 0 {
			report.Message += " " + s.describeScope()
		}
		return report, err
	})
}

// follow prints the progress of a wait, and then its verdict.
func (o *followOptions) follow(cmd *cobra.Command, s *session, showPods bool, wait func() (client.Report, error)) error {
	if o.LogLines < 0 {
		return exitErrorf(exitUsage, "--tail %d is negative", o.LogLines)
	}
	out := cmd.OutOrStdout()
	if o.output.structured() {
		out = cmd.ErrOrStderr()
	}
	if o.quiet {
		out = io.Discard
	}
	progress := &progressPrinter{
		out: newPrinter(out), start: time.Now(), showPods: showPods, showNamespaces: o.allNamespaces, lastLines: map[string]string{},
	}
	o.OnProgress, o.OnError = progress.onProgress, progress.onError
	_ = s.Cluster.LoadNodes(cmd.Context()) // Without the nodes, platforms and failed nodes are inferred from the pods.
	report, err := wait()
	if err != nil {
		return err
	}
	progress.finish(report)
	if err := o.output.print(cmd, report, func(out *printer) { printVerdict(out, report, progress, o.output.wide()) }); err != nil {
		return err
	}
	return exit(exitCodeOf(report.Result))
}

func exitCodeOf(result client.Result) int {
	switch result {
	case client.Live, client.Applied:
		return 0
	case client.TimedOut:
		return exitTimedOut
	case client.Held:
		return exitHeld
	case client.Superseded:
		return exitSuperseded
	case client.NoMatch:
		return exitNoMatch
	}
	return exitFailed
}
