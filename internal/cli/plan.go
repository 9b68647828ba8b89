package cli

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/preview"
	"skeg.dev/skeg/internal/survey"
)

type planOptions struct {
	reach
	output        format
	files         []string
	image, policy string
}

func planCommand() *cobra.Command {
	var o planOptions
	cmd := &cobra.Command{
		Use: "plan [WORKLOAD]", Short: "Show what Skeg would do, and change nothing",
		Long: "Show what Skeg would do, and change nothing. It needs no daemon and no CRD.",
		Example: "  # In the whole cluster\n  skeg plan -A\n\n" +
			"  # Check the settings in manifests; exits 1 if one is wrong\n  skeg plan -f k8s/\n\n" +
			"  # Try a policy on an image, with no cluster\n  skeg plan --image nginx:1.27.0 --policy minor",
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: o.completeWorkload(observe.UpdatableKinds()),
		RunE: o.run,
	}
	o.bindScope(cmd)
	o.output.bind(cmd)
	cmd.Flags().StringArrayVarP(&o.files, "filename", "f", nil, "manifest, folder of manifests, or - for stdin")
	cmd.Flags().StringVar(&o.image, "image", "", "image to try --policy on")
	cmd.Flags().StringVar(&o.policy, "policy", "", "policy to try on --image")
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command, args []string) error {
	var entries []preview.Entry
	var err error
	switch imagined := o.image != "" || o.policy != ""; {
	case len(args) > 0 && (imagined || o.files != nil), imagined && o.files != nil:
		return fail(exitUsage, "give only one of a workload, -f and --image")
	case imagined:
		entries, err = o.forImage(cmd)
	case o.files != nil:
		entries, err = o.forFiles(cmd)
	default:
		entries, err = o.forCluster(cmd, args)
	}
	if err != nil {
		return err
	}
	if err := o.output.print(cmd, listOf(entries), func(out *screen) { printPlan(out, entries, o.everywhere) }); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(entries, func(e preview.Entry) bool { return e.Invalid != "" }):
		return exit(exitFailed)
	case slices.ContainsFunc(entries, func(e preview.Entry) bool { return e.Error != "" }):
		return exit(exitNoAnswer)
	}
	return nil
}

func (o *planOptions) forCluster(cmd *cobra.Command, args []string) ([]preview.Entry, error) {
	s, err := o.connect()
	if err != nil {
		return nil, err
	}
	if err := s.Cluster.LoadNodes(cmd.Context()); err != nil {
		return nil, err
	}
	situations, err := s.situations(cmd.Context(), args)
	if err != nil {
		return nil, err
	} else if len(situations) == 0 {
		noteNoPolicy(cmd, s)
	}
	return preview.Plan(cmd.Context(), s.Observer, situations...), nil
}

func (o *planOptions) forImage(cmd *cobra.Command) ([]preview.Entry, error) {
	if o.image == "" || o.policy == "" {
		return nil, fail(exitUsage, "--image and --policy go together, as in --image nginx:1.27.0 --policy minor")
	}
	ref, err := image.Parse(o.image)
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	situation, err := preview.Imagined(ref, o.policy)
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	observer, err := o.observer(nil)
	if err != nil {
		return nil, err
	}
	return preview.Plan(cmd.Context(), observer, situation), nil
}

func (o *planOptions) forFiles(cmd *cobra.Command) ([]preview.Entry, error) {
	var entries []preview.Entry
	names := slices.Clone(o.files)
	for i, root := range o.files {
		var found []preview.Entry
		var err error
		if root == "-" {
			names[i] = "stdin"
			found, err = preview.Manifests(names[i], cmd.InOrStdin())
		} else {
			found, err = checkTree(root)
		}
		if err != nil {
			return nil, &exitError{exitUsage, err}
		}
		entries = append(entries, found...)
	}
	if len(entries) == 0 {
		note(cmd, "No workload in %s has a policy.", strings.Join(names, ", "))
	}
	return entries, nil
}

func checkTree(root string) ([]preview.Entry, error) {
	var entries []preview.Entry
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root = filepath.Clean(root) + string(filepath.Separator) // So that a link to a folder is followed.
	}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || path != root && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path))) {
			return err
		}
		file, err := os.Open(path) //nolint:gosec // The user names it.
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		found, err := preview.Manifests(path, file)
		entries = append(entries, found...)
		return err
	})
	return entries, err
}

func printPlan(out *screen, entries []preview.Entry, namespaces bool) {
	for i, e := range entries {
		if i > 0 {
			out.line("")
		}
		out.line(out.tint(bold, planTitle(e, namespaces)))
		out.field("policy", e.Policy)
		printIntent(out, e)
	}
}

func planTitle(e preview.Entry, namespaces bool) string {
	if e.Kind == "" {
		return cmp.Or(e.File, e.Image)
	}
	title := spell(e.Kind, e.Name)
	if namespaces {
		title += " in " + e.Namespace
	}
	if e.Container != "" {
		title += ", container " + e.Container
	}
	if e.File != "" {
		title = e.File + ": " + title
	}
	return title
}

// printIntent writes what plan and explain share.
func printIntent(out *screen, e preview.Entry) {
	if name, pin, _ := strings.Cut(e.Image, "@"); e.Kind != "" {
		out.field("image", survey.Short(name, image.Digest(pin)))
	}
	if e.Running != nil {
		out.field("running", survey.Short(e.Running.Tag, image.Digest(e.Running.Digest)))
	}
	if to := e.WouldDeploy; to != nil {
		out.field("would deploy", survey.Short(to.Tag, image.Digest(to.Digest)))
		if e.Kind != "" {
			out.field("strategy", describeStrategy(e.Strategy))
		}
	} else if e.File == "" && e.Invalid == "" && e.Error == "" {
		out.field("would deploy", "nothing")
	}
	out.field("why", e.Why)
	if e.Gate != nil {
		out.field("held by", e.Gate.Reason+": "+e.Gate.Message)
	}
	out.field("managed by", e.ManagedBy)
	out.field("written by", e.Writer)
	out.field("Keel", e.Keel)
	for _, warning := range e.Warnings {
		out.field("warning", warning)
	}
	out.field("invalid", e.Invalid)
	out.field("no answer", e.Error)
}

func describeStrategy(strategy v1alpha1.Strategy) string {
	what := "write the new tag"
	switch strategy {
	case v1alpha1.StrategyPin:
		what = "write tag@digest"
	case v1alpha1.StrategyTerminate:
		what = "evict old pods, leave the spec alone"
	case v1alpha1.StrategyRestart:
		what = "annotate the pod template"
	}
	return fmt.Sprintf("%s (%s)", strategy, what)
}
