package cli

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/follow"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/policy"
)

const exitCodes = "Exit codes: 0 live, 1 failed, 2 timed out, 3 held by a gate, 4 superseded,\n5 nothing matches, 64 usage error, 69 no answer from the cluster."

// followOptions are what status and wait share.
type followOptions struct {
	reach
	follow.Options
	output format
	quiet  bool
}

func (o *followOptions) bindPatience(cmd *cobra.Command, timeoutUsage string) {
	o.output.bind(cmd)
	fs := cmd.Flags()
	fs.Var((*durationValue)(&o.Timeout), "timeout", timeoutUsage)
	fs.BoolVar(&o.FailFast, "fail-fast", false, "take the first pull error or crash as the verdict")
	fs.BoolVar(&o.ThroughGates, "through-gates", false, "keep waiting while a gate holds")
	fs.Int64Var(&o.LogLines, "tail", o.LogLines, "lines of a failed container's log to show")
	fs.BoolVarP(&o.quiet, "quiet", "q", false, "show the verdict alone")
}

func statusCommand() *cobra.Command {
	o := followOptions{Options: follow.Options{LogLines: 10}}
	cmd := &cobra.Command{
		Use: "status WORKLOAD", Short: "Follow a rollout to its verdict, and say why",
		Long: "Follow a workload to its verdict, and say why. Skeg need not manage it.\n" +
			"It takes a " + observe.OneOf(observe.JudgedKinds()) + ".\n\n" + exitCodes,
		Example: "  skeg status deploy/web\n\n  # Give up at the first crash, or after five minutes\n  skeg status job/migrate --fail-fast --timeout 5m",
		Args:    oneTarget, ValidArgsFunction: o.completeWorkload(observe.JudgedKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := o.connect()
			if err != nil {
				return err
			}
			key, err := s.locate(cmd.Context(), args, observe.JudgedKinds())
			if err != nil {
				return err
			}
			return o.follow(cmd, s, true, func() (follow.Report, error) {
				return follow.Status(cmd.Context(), s.Observer, key, o.Options)
			})
		},
	}
	o.bind(cmd)
	o.bindPatience(cmd, "longest wait (default: until progress stops for the workload's own deadline, else 10m)")
	return cmd
}

func waitCommand() *cobra.Command {
	o := followOptions{Options: follow.Options{Timeout: 15 * time.Minute}}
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
	o.bindPatience(cmd, "longest wait; 0 means no limit")
	cmd.Flags().StringVar(&text, "image", "", "REPO:TAG, REPO@DIGEST or REPO:TAG@DIGEST")
	return cmd
}

func (o *followOptions) waitFor(cmd *cobra.Command, text string) error {
	wanted, err := image.Parse(text)
	if err != nil {
		return &exitError{exitUsage, err}
	} else if wanted.Tag == "" && wanted.Digest == "" {
		return fail(exitUsage, "--image %q needs a tag or a digest", text)
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	return o.follow(cmd, s, false, func() (follow.Report, error) {
		report, err := follow.Wait(cmd.Context(), s.Observer, s.scope, wanted, o.Options)
		if err == nil && len(report.Workloads) == 0 {
			report.Message += " " + s.where()
		}
		return report, err
	})
}

// follow narrates a wait, pod by pod if pods is true, and prints its verdict.
func (o *followOptions) follow(cmd *cobra.Command, s *session, pods bool, wait func() (follow.Report, error)) error {
	if o.LogLines < 0 {
		return fail(exitUsage, "--tail %d is negative", o.LogLines)
	}
	out := cmd.OutOrStdout()
	if o.output.structured() {
		out = cmd.ErrOrStderr()
	}
	if o.quiet {
		out = io.Discard
	}
	n := &narrator{out: newScreen(out), start: time.Now(), pods: pods, namespaces: o.everywhere, said: map[string]string{}}
	o.Progress, o.Trouble = n.progress, n.trouble
	_ = s.Cluster.LoadNodes(cmd.Context()) // Without them, a DaemonSet waits for failed nodes too.
	report, err := wait()
	if err != nil {
		return err
	}
	n.lastWords(report)
	if err := o.output.print(cmd, report, func(out *screen) { printVerdict(out, report, n, o.output.wide()) }); err != nil {
		return err
	}
	return exit(codeOf(report.Result))
}

func codeOf(result follow.Result) int {
	switch result {
	case follow.Live, follow.Applied:
		return 0
	case follow.TimedOut:
		return exitTimedOut
	case follow.Held:
		return exitHeld
	case follow.Superseded:
		return exitSuperseded
	case follow.NoMatch:
		return exitNoMatch
	}
	return exitFailed
}

// durationValue reads durations as the settings do, days included.
type durationValue time.Duration

func (*durationValue) Type() string { return "duration" }

func (d *durationValue) String() string {
	if *d == 0 {
		return "0"
	}
	return fmt.Sprint(time.Duration(*d))
}

func (d *durationValue) Set(text string) error {
	parsed, err := policy.ParseDuration(text)
	*d = durationValue(parsed)
	return err
}
