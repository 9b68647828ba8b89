package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/imageyaml"
	"skeg.dev/skeg/internal/update"
)

type planOptions struct {
	configFlags
	output        outputFormat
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
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: o.completeWorkload(client.UpdatableKinds()),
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
	var entries []client.PlanEntry
	var err error
	hasImage, hasFiles, hasWorkload := o.image != "" || o.policy != "", o.files != nil, len(args) > 0
	switch {
	case hasWorkload && hasImage, hasWorkload && hasFiles, hasImage && hasFiles:
		return exitErrorf(exitUsage, "give only one of a workload, -f and --image")
	case hasImage:
		entries, err = o.forImage(cmd)
	case hasFiles:
		entries, err = o.forFiles(cmd)
	default:
		entries, err = o.forCluster(cmd, args)
	}
	if err != nil {
		return err
	}
	if err := o.output.print(cmd, listOf(entries), func(out *printer) { printPlan(out, entries, o.allNamespaces) }); err != nil {
		return err
	}
	switch {
	case slices.ContainsFunc(entries, func(e client.PlanEntry) bool { return e.Invalid != "" }):
		return exit(exitFailed)
	case slices.ContainsFunc(entries, func(e client.PlanEntry) bool { return e.Error != "" }):
		return exit(exitNoAnswer)
	}
	return nil
}

func (o *planOptions) forCluster(cmd *cobra.Command, args []string) ([]client.PlanEntry, error) {
	s, err := o.connect()
	if err != nil {
		return nil, err
	}
	if err := s.Cluster.LoadNodes(cmd.Context()); err != nil {
		return nil, err
	}
	workloads, err := s.workloads(cmd.Context(), args)
	if err != nil {
		return nil, err
	} else if len(workloads) == 0 {
		printNoPolicyNote(cmd, s)
	}
	return s.Plan(cmd.Context(), workloads...), nil
}

func (o *planOptions) forImage(cmd *cobra.Command) ([]client.PlanEntry, error) {
	if o.image == "" || o.policy == "" {
		return nil, exitErrorf(exitUsage, "--image and --policy go together, as in --image nginx:1.27.0 --policy minor")
	}
	ref, err := image.Parse(o.image)
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	workload, err := client.DraftWorkload(ref, o.policy)
	if err != nil {
		return nil, &exitError{exitUsage, err}
	}
	registryOnly, err := o.newClient(nil)
	if err != nil {
		return nil, err
	}
	return registryOnly.Plan(cmd.Context(), workload), nil
}

func (o *planOptions) forFiles(cmd *cobra.Command) ([]client.PlanEntry, error) {
	var entries []client.PlanEntry
	names := slices.Clone(o.files)
	for i, root := range o.files {
		var found []client.PlanEntry
		var err error
		if root == "-" {
			names[i] = "stdin"
			found, err = client.CheckManifests(names[i], cmd.InOrStdin())
		} else if found, err = checkTree(root); err == nil {
			err = checkCheckout(root, found)
		}
		if err != nil {
			return nil, &exitError{exitUsage, err}
		}
		entries = append(entries, found...)
	}
	if len(entries) == 0 {
		printNote(cmd, "No workload in %s has a policy.", strings.Join(names, ", "))
	}
	return entries, nil
}

func checkTree(root string) ([]client.PlanEntry, error) {
	var entries []client.PlanEntry
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root = filepath.Clean(root) + string(filepath.Separator) // The separator makes WalkDir follow a link to a folder.
	}
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		isManifest := path == root || slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
		if err != nil || entry.IsDir() || !isManifest {
			return err
		}
		file, err := os.Open(path) //nolint:gosec // The user chose the path.
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		found, err := client.CheckManifests(path, file)
		entries = append(entries, found...)
		return err
	})
	return entries, err
}

// checkCheckout looks for the values that write-backs would change, in the Git checkout around a folder or a file.
func checkCheckout(path string, entries []client.PlanEntry) error {
	if !slices.ContainsFunc(entries, func(e client.PlanEntry) bool { return e.WriteBack != nil }) {
		return nil
	}
	dir, err := filepath.Abs(path)
	if info, statErr := os.Stat(dir); statErr == nil && !info.IsDir() {
		dir = filepath.Dir(dir)
	}
	top := checkoutAround(dir)
	root, openErr := os.OpenRoot(top)
	if err = errors.Join(err, openErr); err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	inside, err := filepath.Rel(top, dir)
	client.CheckCheckout(entries, imageyaml.NewTree(imageyaml.OpenDir(root)), filepath.ToSlash(inside))
	return err
}

// checkoutAround returns the folder itself if it is in no checkout.
func checkoutAround(dir string) string {
	for top := dir; top != filepath.Dir(top); top = filepath.Dir(top) {
		if _, err := os.Lstat(filepath.Join(top, ".git")); err == nil {
			return top
		}
	}
	return dir
}

func printPlan(out *printer, entries []client.PlanEntry, namespaces bool) {
	for i, e := range entries {
		if i > 0 {
			out.line("")
		}
		out.line(out.colourize(bold, planTitle(e, namespaces)))
		out.field("policy", e.Policy)
		printPlanEntry(out, e)
	}
}

func planTitle(e client.PlanEntry, namespaces bool) string {
	if e.Kind == "" {
		return cmp.Or(e.File, e.Image)
	}
	title := displayName(e.Kind, e.Name, e.Namespace, namespaces)
	if e.Container != "" {
		title += ", container " + e.Container
	}
	if e.File != "" {
		title = e.File + ": " + title
	}
	return title
}

// printPlanEntry prints the fields that plan and explain share.
func printPlanEntry(out *printer, e client.PlanEntry) {
	if name, pin, _ := strings.Cut(e.Image, "@"); e.Kind != "" {
		out.field("image", update.Short(name, image.Digest(pin)))
	}
	if e.Running != nil {
		out.field("running", client.ShortImage(*e.Running))
	}
	if to := e.WouldDeploy; to != nil {
		out.field("would deploy", client.ShortImage(*to))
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
	printWriteBack(out, e.WriteBack)
	out.field("managed by", e.ManagedBy)
	out.field("written by", e.Writer)
	out.field("Keel", e.Keel)
	for _, warning := range e.Warnings {
		out.field("warning", warning)
	}
	out.field("invalid", e.Invalid)
	out.field("no answer", e.Error)
}

func printWriteBack(out *printer, w *client.WriteBack) {
	if w == nil {
		return
	}
	where := string(w.Method)
	if w.Repository != "" {
		where += fmt.Sprintf(" to branch %s of %s", w.Branch, w.Repository)
	} else if w.Release != "" {
		where += " to release " + w.Release
	}
	out.field("write-back", where)
	out.field("value", w.Key)
	out.field("shared with", strings.Join(w.SharedWith, ", "))
	for line := range strings.Lines(w.Diff) {
		// The client has sanitized it, and its indentation must stay.
		out.line("    " + strings.TrimRight(line, "\n"))
	}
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
