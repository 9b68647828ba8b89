package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/action"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/provider/kubernetes"
)

// deed is a command that changes each of some workloads.
type deed struct {
	reach
	imageText string
	image     image.Reference
	all       bool
	// sweeping is true if the command may take every workload in scope.
	sweeping bool
	// applies picks, among many workloads, those that the command makes sense for. It may be nil.
	applies func(plan.Situation) bool
	// do returns what was done, in words.
	do func(context.Context, *session, plan.Situation) (string, error)
}

func (d *deed) command(cmd *cobra.Command) *cobra.Command {
	cmd.Use += " [WORKLOAD]"
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = cobra.MaximumNArgs(2), d.completeWorkload(observe.UpdatableKinds()), d.run
	d.bindScope(cmd)
	cmd.Flags().StringVar(&d.imageText, "image", "", "every workload that tracks this repository")
	if d.sweeping {
		cmd.Flags().BoolVar(&d.all, "all", false, "every workload in the namespace")
	}
	return cmd
}

func (d *deed) checkArguments(cmd *cobra.Command, args []string) (err error) {
	if err := refuseEmpty(cmd, "image", "selector"); err != nil {
		return err
	}
	switch many := d.imageText != "" || d.all || d.selector != "" || d.everywhere && d.sweeping; {
	case len(args) > 0 && many:
		return fail(exitUsage, "give a workload's name or a flag that selects many, not both")
	case len(args) == 0 && !many && d.sweeping:
		return fail(exitUsage, "name a workload, as in %s deploy/web, or give --image, -l, --all or -A", cmd.CommandPath())
	case len(args) == 0 && !many:
		return fail(exitUsage, "name a workload, as in %s deploy/web, or give --image or -l", cmd.CommandPath())
	case d.imageText == "":
		return nil
	}
	if d.image, err = image.Parse(d.imageText); err != nil {
		return &exitError{exitUsage, err}
	} else if (d.image.Tag != "" || d.image.Digest != "") && cmd.Name() != "rollback" {
		return fail(exitUsage, "--image takes a repository here, with no tag or digest: %s", d.image.Name)
	}
	return nil
}

// run goes on after a workload that fails, and exits with the highest code.
func (d *deed) run(cmd *cobra.Command, args []string) error {
	if err := d.checkArguments(cmd, args); err != nil {
		return err
	}
	s, err := d.connect()
	if err != nil {
		return err
	}
	situations, err := s.situations(cmd.Context(), args)
	if err != nil {
		return err
	}
	if len(args) == 0 {
		situations = slices.DeleteFunc(situations, func(s plan.Situation) bool { return !d.tracks(s) || d.applies != nil && !d.applies(s) })
	}
	if len(situations) == 0 {
		return fail(exitNoMatch, "found no workload to %s %s", cmd.Name(), s.where())
	}
	code, out := 0, newScreen(cmd.OutOrStdout())
	for _, situation := range situations {
		name := spell(situation.Key.Kind, situation.Key.Name)
		if d.everywhere {
			name += " in " + situation.Key.Namespace
		}
		done, err := d.do(cmd.Context(), s, situation)
		if errors.Is(err, context.Canceled) {
			return err
		} else if err != nil {
			failure := classify(err)
			code = max(code, failure.code)
			note(cmd, "skeg: %s: %v", name, failure.cause)
			continue
		}
		out.say("", fmt.Sprintf("%s: %s", name, done))
	}
	return exit(code)
}

// tracks reports whether --image, if it is given, selects the workload.
func (d *deed) tracks(s plan.Situation) bool {
	return d.imageText == "" || slices.ContainsFunc(s.Containers, func(c kubernetes.Container) bool {
		_, tracked := s.Settings.Rule(c.Name)
		return c.Image.Repository == d.image.Repository && (tracked || s.Invalid != nil)
	})
}

func (s *session) actor(ctx context.Context) (action.Actor, error) {
	var err error
	if s.user == "" {
		s.user, err = action.WhoAmI(ctx, s.api)
	}
	return action.Actor{Records: s.Records, By: s.user}, err
}
