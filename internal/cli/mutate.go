package cli

import (
	"context"
	"errors"
	"slices"
	"strings"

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
	// served is the digest that the tag of --image points to. It is nil unless the registry has been asked.
	served *image.Digest

	// allowsAll is true if the command may change every workload in scope.
	allowsAll bool
	// takesVersion is true if --image may have a tag or a digest. It may then go with a workload's name too.
	takesVersion bool
	// named is true if the arguments name one workload.
	named bool
	// checkFlags checks the command's own flags. It may be nil.
	checkFlags func(*cobra.Command) error
	// appliesTo filters the workloads when the command selects many. It may be nil.
	appliesTo func(*client.Workload) bool
	// mutate changes one workload, and returns a description of what it did.
	mutate func(context.Context, *session, *client.Workload) (string, error)
	// afterAll runs once, after the last workload, unless this is a dry run. It may be nil.
	afterAll func(*cobra.Command, *session) error
}

func (o *mutateOptions) command(cmd *cobra.Command) *cobra.Command {
	cmd.Use += " [WORKLOAD]"
	cmd.Args, cmd.ValidArgsFunction, cmd.RunE = cobra.MaximumNArgs(2), o.completeWorkload(client.UpdatableKinds()), o.run
	o.bindScope(cmd)
	o.bindDryRun(cmd)
	usage := "every workload that tracks this repository"
	if o.takesVersion {
		usage += ", as REPO or REPO:TAG"
	}
	cmd.Flags().StringVar(&o.imageText, "image", "", usage)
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
	o.named, o.imageText = len(args) > 0, strings.TrimSpace(o.imageText)
	byScope := o.all || o.selector != "" || wholeCluster
	switch many := o.imageText != "" || byScope; {
	case o.named && (byScope || many && !o.takesVersion):
		return exitErrorf(exitUsage, "give a workload's name or a flag that selects many, not both")
	case !o.named && !many && o.allowsAll:
		return exitErrorf(exitUsage, "name a workload, as in %s deploy/web, or give --image, -l, --all or -A", cmd.CommandPath())
	case !o.named && !many:
		return exitErrorf(exitUsage, "name a workload, as in %s deploy/web, or give --image or -l", cmd.CommandPath())
	case o.imageText == "":
		return nil
	}
	var err error
	if o.image, err = image.Parse(o.imageText); err != nil {
		return &exitError{exitUsage, err}
	}
	if o.namesVersion() && !o.takesVersion {
		return exitErrorf(exitUsage, "--image takes a repository here, with no tag or digest: %s", o.image.Name)
	}
	return nil
}

func (o *mutateOptions) namesVersion() bool { return o.image.Tag != "" || o.image.Digest != "" }

func (o *mutateOptions) run(cmd *cobra.Command, args []string) error {
	if err := o.checkArguments(cmd, args); err != nil {
		return err
	}
	if o.checkFlags != nil {
		if err := o.checkFlags(cmd); err != nil {
			return err
		}
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	workloads, err := o.selectWorkloads(cmd, s, args)
	if err != nil {
		return err
	}
	return o.mutateAll(cmd, s, workloads)
}

// mutateAll continues after a workload that fails, and exits with the highest code.
func (o *mutateOptions) mutateAll(cmd *cobra.Command, s *session, workloads []*client.Workload) error {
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
			out.wrap("", o.displayName(w)+": "+done+o.dryRunSuffix())
		}
	}
	if o.afterAll != nil && !o.dryRun {
		if err := o.afterAll(cmd, s); err != nil {
			code = max(code, classify(err).code)
		}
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
		if len(o.selectedImages(workloads[0])) == 0 && o.imageText != "" {
			return nil, exitErrorf(exitNoMatch, "%s does not track %s", o.displayName(workloads[0]), o.image.Name)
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
	switch {
	case !w.HasPolicy():
		return false
	case o.imageText != "" && len(o.selectedImages(w)) == 0:
		return false
	}
	return o.appliesTo == nil || o.appliesTo(w)
}

// selectedImages returns the workload's images of the repository that --image names, or all of them without that flag.
func (o *mutateOptions) selectedImages(w *client.Workload) []*update.ImageState {
	return slices.DeleteFunc(slices.Clone(w.Images), func(img *update.ImageState) bool {
		return o.imageText != "" && img.Spec.Repository != o.image.Repository
	})
}

// selectsChange reports whether a change is to the image that --image names. Without that flag, every change is selected.
func (o *mutateOptions) selectsChange(c *update.Change) bool {
	if o.imageText == "" {
		return true
	}
	to, _ := image.Parse(c.To.Image)
	sameTag := o.image.Tag == "" || o.image.Tag == c.To.Tag
	sameDigest := o.image.Digest == "" || string(o.image.Digest) == c.To.Digest
	underOtherTag := o.served != nil && *o.served != "" && string(*o.served) == c.To.Digest
	return to.Repository == o.image.Repository && (sameTag && sameDigest || underOtherTag)
}

func (s *session) actor(ctx context.Context) (client.Actor, error) {
	var err error
	if s.user == "" {
		s.user, err = client.WhoAmI(ctx, s.api)
	}
	return client.Actor{Records: s.Records, By: s.user}, err
}
