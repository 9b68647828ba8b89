package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

// mutateOptions describe a command that changes one workload or many.
type mutateOptions struct {
	configFlags
	imageText string
	image     image.Reference
	all       bool

	// allowsAll is true if the command may change every workload in scope.
	allowsAll bool
	// appliesTo filters the workloads when the command selects many. It may be nil.
	appliesTo func(*client.Workload) bool
	// mutate changes one workload, and returns a description of what it did.
	mutate func(context.Context, *session, *client.Workload) (string, error)
	// afterAll runs once, after the last workload. It may be nil.
	afterAll func(*cobra.Command, *session)
}

func (o *mutateOptions) command(cmd *cobra.Command) *cobra.Command {
	cmd.Use += " [WORKLOAD]"
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = cobra.MaximumNArgs(2), o.completeWorkload(client.UpdatableKinds()), o.run
	o.bindScope(cmd)
	cmd.Flags().StringVar(&o.imageText, "image", "", "every workload that tracks this repository")
	if o.allowsAll {
		cmd.Flags().BoolVar(&o.all, "all", false, "every workload in the namespace")
	}
	return cmd
}

func (o *mutateOptions) checkArguments(cmd *cobra.Command, args []string) error {
	if err := rejectEmptyFlags(cmd, "image", "selector"); err != nil {
		return err
	}
	wholeCluster := o.allNamespaces && o.allowsAll
	switch many := o.imageText != "" || o.all || o.selector != "" || wholeCluster; {
	case len(args) > 0 && many:
		return exitErrorf(exitUsage, "give a workload's name or a flag that selects many, not both")
	case len(args) == 0 && !many && o.allowsAll:
		return exitErrorf(exitUsage, "name a workload, as in %s deploy/web, or give --image, -l, --all or -A", cmd.CommandPath())
	case len(args) == 0 && !many:
		return exitErrorf(exitUsage, "name a workload, as in %s deploy/web, or give --image or -l", cmd.CommandPath())
	case o.imageText == "":
		return nil
	}
	var err error
	if o.image, err = image.Parse(o.imageText); err != nil {
		return &exitError{exitUsage, err}
	}
	if hasVersion := o.image.Tag != "" || o.image.Digest != ""; hasVersion && cmd.Name() != "rollback" {
		return exitErrorf(exitUsage, "--image takes a repository here, with no tag or digest: %s", o.image.Name)
	}
	return nil
}

// run continues after a workload that fails, and exits with the highest code.
func (o *mutateOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.checkArguments(cmd, args); err != nil {
		return err
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	workloads, err := o.selectWorkloads(cmd, s, args)
	if err != nil {
		return err
	}
	code, out := 0, newPrinter(cmd.OutOrStdout())
	for _, w := range workloads {
		done, err := o.mutate(cmd.Context(), s, w)
		switch {
		case errors.Is(err, context.Canceled):
			return err
		case err != nil:
			failure := classify(err)
			code = max(code, failure.code)
			printNote(cmd, "skeg: %s: %v", o.displayName(w), failure.cause)
		default:
			out.wrap("", o.displayName(w)+": "+done)
		}
	}
	if o.afterAll != nil {
		o.afterAll(cmd, s)
	}
	return exit(code)
}

func (o *mutateOptions) displayName(w *client.Workload) string {
	return displayName(w.Key.Kind, w.Key.Name, w.Key.Namespace, o.allNamespaces)
}

func (o *mutateOptions) selectWorkloads(cmd *cobra.Command, s *session, args []string) ([]*client.Workload, error) {
	workloads, err := s.workloads(cmd.Context(), args)
	if err != nil {
		return nil, err
	}
	if len(args) > 0 {
		if !workloads[0].HasPolicy() {
			return nil, exitErrorf(exitNoMatch, "%s", noPolicyMessage(workloads[0].Key))
		}
		return workloads, nil
	}
	if workloads = slices.DeleteFunc(workloads, func(w *client.Workload) bool { return !o.selects(w) }); len(workloads) == 0 {
		return nil, exitErrorf(exitNoMatch, "found no workload to %s %s", cmd.Name(), s.describeScope())
	}
	return workloads, nil
}

// selects reports whether a command for many workloads should change this one.
func (o *mutateOptions) selects(w *client.Workload) bool {
	hasImage := func(img *update.ImageState) bool { return img.Spec.Repository == o.image.Repository }
	switch {
	case !w.HasPolicy():
		return false
	case o.imageText != "" && !slices.ContainsFunc(w.Images, hasImage):
		return false
	}
	return o.appliesTo == nil || o.appliesTo(w)
}

// selectsChange reports whether a change is to the image that --image names. Without that flag, every change is selected.
func (o *mutateOptions) selectsChange(c *update.Change) bool {
	if o.imageText == "" {
		return true
	}
	to, _ := image.Parse(c.To.Image)
	sameTag := o.image.Tag == "" || o.image.Tag == c.To.Tag
	sameDigest := o.image.Digest == "" || string(o.image.Digest) == c.To.Digest
	return to.Repository == o.image.Repository && sameTag && sameDigest
}

func (s *session) actor(ctx context.Context) (client.Actor, error) {
	var err error
	if s.user == "" {
		s.user, err = client.WhoAmI(ctx, s.api)
	}
	return client.Actor{Records: s.Records, By: s.user}, err
}
