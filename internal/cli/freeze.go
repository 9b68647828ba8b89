package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	maxReasonBytes = 500
	// maxFreezeYears catches a mistyped year.
	maxFreezeYears = 10
)

// namespaceOptions describe a command that changes one Namespace or all of them.
type namespaceOptions struct {
	configFlags
	session *session
	// namespaces has kube-system first, since new namespaces take their freeze from it.
	namespaces []*kubernetes.Namespace
}

func (o *namespaceOptions) command(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = cobra.NoFileCompletions
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if len(args) > 0 {
			return fmt.Errorf("unexpected %q; name a namespace with -n, and quote a value that has spaces", args[0])
		}
		if o.allNamespaces && cmd.Flag("namespace").Changed {
			return errors.New("give -n or -A, not both")
		}
		return rejectEmptyFlags(cmd, "namespace")
	}
	o.bind(cmd)
	o.bindDryRun(cmd)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "every namespace")
	return cmd
}

// load reads the Namespaces and the caller's name.
func (o *namespaceOptions) load(ctx context.Context) (err error) {
	if o.session, err = o.connect(); err != nil {
		return err
	}
	found, err := o.session.Cluster.Namespaces(ctx, o.session.scope.Namespace)
	if apierrors.IsNotFound(err) {
		return exitErrorf(exitNoMatch, "there is no namespace %q", o.session.scope.Namespace)
	} else if err != nil {
		return err
	}
	if system, ok := found[metav1.NamespaceSystem]; ok {
		o.namespaces = append(o.namespaces, system)
		delete(found, system.Name)
	}
	for _, name := range slices.Sorted(maps.Keys(found)) {
		o.namespaces = append(o.namespaces, found[name])
	}
	o.session.user, err = client.WhoAmI(ctx, o.session.api)
	return err
}

// each changes every Namespace, and prints what was done unless that is empty. It continues after a Namespace that
// fails, and exits with the highest code.
func (o *namespaceOptions) each(
	cmd *cobra.Command, change func(context.Context, *kubernetes.Namespace) (string, error),
) error {
	code, out := 0, newPrinter(cmd.OutOrStdout())
	for _, n := range o.namespaces {
		switch done, err := change(cmd.Context(), n); {
		case errors.Is(err, context.Canceled):
			return err
		case apierrors.IsNotFound(err) && o.allNamespaces:
			// It has been deleted since it was listed.
		case err != nil:
			failure := classify(err)
			code = max(code, failure.code)
			printNote(cmd, "skeg: %v", failure.cause)
		case done != "":
			out.wrap("", "namespace "+n.Name+": "+done+o.dryRunSuffix())
		}
	}
	return exit(code)
}

type freezeOptions struct {
	namespaceOptions
	until  string
	freeze policy.Freeze
}

func freezeCommand() *cobra.Command {
	o := &freezeOptions{}
	cmd := o.command(&cobra.Command{
		Use: "freeze --until WHEN", Short: "Hold a namespace's updates for a time",
		Long: "Hold a namespace's updates for a time, for workloads created later too.\n" +
			"Rollbacks are not held. A time without a zone is local, and a date means\nthe start of that day.",
		Example: "  skeg freeze -n prod --until 2027-01-04 --reason holidays\n\n" +
			"  # Every namespace, and those created meanwhile\n  skeg freeze -A --until 2h --reason \"incident 482\"",
		RunE: o.run,
	})
	cmd.Flags().StringVar(&o.until, "until", "", `the end: 2h, 3d, 18:00, 2027-01-04 or "2027-01-04 09:00"`)
	cmd.Flags().StringVar(&o.freeze.Reason, "reason", "", "why, for those who wait for an update")
	return cmd
}

func (o *freezeOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.parse(time.Now()); err != nil {
		return &exitError{exitUsage, err}
	}
	if err := o.load(cmd.Context()); err != nil {
		return err
	}
	o.freeze.By = o.session.user
	err := o.each(cmd, o.freezeOne)
	for _, warning := range o.session.daemonAccessWarnings(cmd.Context(), o.namespaces) {
		printWarning(cmd, warning)
	}
	return err
}

func (o *freezeOptions) parse(now time.Time) error {
	if strings.TrimSpace(o.until) == "" {
		return errors.New("say when the freeze ends, as in --until 2h; skeg pause has no end")
	}
	until, err := parseInstant(o.until, now, future)
	// The annotation has whole seconds.
	o.freeze.Until, o.freeze.Reason = until.Truncate(time.Second), strings.TrimSpace(sanitize.Line(o.freeze.Reason))
	switch {
	case err != nil:
		return fmt.Errorf("--until %q: %w", o.until, err)
	case !o.freeze.Holds(now):
		return fmt.Errorf("--until %q is %s, which has passed", o.until, formatInstant(until))
	case until.After(now.AddDate(maxFreezeYears, 0, 0)):
		return fmt.Errorf("--until %q is more than %d years away", o.until, maxFreezeYears)
	case len(o.freeze.Reason) > maxReasonBytes:
		return fmt.Errorf("--reason is longer than %d bytes", maxReasonBytes)
	}
	return nil
}

func (o *freezeOptions) freezeOne(ctx context.Context, n *kubernetes.Namespace) (string, error) {
	now, freeze, before := time.Now(), o.freeze, n.Settings.Freeze()
	coversNew := n.FreezesNewNamespaces(now) || (o.allNamespaces && n.Name == metav1.NamespaceSystem)
	if o.allNamespaces && before.Until.After(freeze.Until) {
		if coversNew == n.FreezesNewNamespaces(now) {
			return "stays " + before.String(), nil
		}
		// New namespaces can only take kube-system's freeze, and that must not be cut short.
		freeze.Until = before.Until
	}
	done := "frozen until " + formatInstant(freeze.Until)
	if coversNew {
		done += ", as is any namespace created meanwhile"
	}
	if before.Holds(now) {
		done += "; it was " + before.String()
	}
	return done, o.session.Cluster.Freeze(ctx, n, freeze, o.allNamespaces)
}

type unfreezeOptions struct{ namespaceOptions }

func unfreezeCommand() *cobra.Command {
	o := &unfreezeOptions{}
	return o.command(&cobra.Command{
		Use: "unfreeze", Short: "End a freeze early, and leave pauses as they are",
		Example: "  skeg unfreeze -n prod\n  skeg unfreeze -A",
		RunE:    o.run,
	})
}

func (o *unfreezeOptions) run(cmd *cobra.Command, _ []string) error {
	if err := o.load(cmd.Context()); err != nil {
		return err
	}
	if o.allNamespaces && !slices.ContainsFunc(o.namespaces, (*kubernetes.Namespace).HasFreeze) {
		printNote(cmd, "No namespace is frozen.")
	}
	return o.each(cmd, o.unfreezeOne)
}

func (o *unfreezeOptions) unfreezeOne(ctx context.Context, n *kubernetes.Namespace) (string, error) {
	now, done := time.Now(), "not frozen"
	switch before := n.Settings.Freeze(); {
	case n.FreezesNewNamespaces(now):
		done = "unfrozen, as are the namespaces created meanwhile; it was " + before.String()
	case before.Holds(now):
		done = "unfrozen; it was " + before.String()
	case n.HasFreeze() && before.Until.IsZero():
		done = "removed a freeze that had no valid end"
	}
	switch {
	case !o.allNamespaces:
		return done, o.session.Cluster.Unfreeze(ctx, n, o.session.user)
	case n.HasFreeze():
		return done, o.session.Cluster.UnfreezeWithAll(ctx, n)
	}
	return "", nil
}
