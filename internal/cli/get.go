package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

type getOptions struct {
	configFlags
	output      outputFormat
	recordsOnly bool
}

func getCommand() *cobra.Command {
	var o getOptions
	cmd := &cobra.Command{
		Use: "get [WORKLOAD | TYPE]", Short: "List the tracked images, problems first",
		Example: "  # Every tracked image in the cluster\n  skeg get -A\n\n" +
			"  # With containers, images and records, and without asking any registry\n  skeg get -o wide --records-only",
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: o.completeWorkload(client.UpdatableKinds()),
		RunE: o.run,
	}
	o.bindScope(cmd)
	o.output.bind(cmd)
	cmd.Flags().BoolVar(&o.recordsOnly, "records-only", false, "ask no registry; show only what the daemon has found")
	return cmd
}

func (o *getOptions) run(cmd *cobra.Command, args []string) error {
	s, err := o.connect()
	if err != nil {
		return err
	}
	statuses, err := o.statuses(cmd.Context(), s, args)
	if err != nil {
		return err
	}
	err = o.print(cmd, s, args, statuses)
	for _, warning := range s.namespaceWarnings(cmd.Context()) {
		printWarning(cmd, warning)
	}
	return err
}

func (o *getOptions) print(cmd *cobra.Command, s *session, args []string, statuses []update.ImageStatus) error {
	switch {
	case len(statuses) > 0, o.output.structured():
		return o.output.print(cmd, listOf(statuses), func(out *printer) {
			printStatuses(out, statuses, o.allNamespaces, o.output.wide())
			printWarnings(newPrinter(cmd.ErrOrStderr()), statuses, o.allNamespaces)
		})
	case len(args) > 0:
		printNote(cmd, "No %s %s has a policy.", kindOf(args[0], client.UpdatableKinds()), s.describeScope())
	default:
		printNoPolicyNote(cmd, s)
	}
	return nil
}

func printNoPolicyNote(cmd *cobra.Command, s *session) {
	printNote(cmd, "No workload %s has a policy. To give one a policy:", s.describeScope())
	printNote(cmd, "kubectl annotate deploy/NAME skeg.dev/policy=minor")
}

func (o *getOptions) statuses(ctx context.Context, s *session, args []string) ([]update.ImageStatus, error) {
	var only rollout.Kind
	if len(args) == 1 && !strings.Contains(args[0], "/") {
		if only = kindOf(args[0], client.UpdatableKinds()); only != "" {
			args = nil
		}
	}
	// A workload gets its platforms when it is read. Without them, the scan would choose a tag that the daemon passes over.
	if !o.recordsOnly {
		if err := s.Cluster.LoadNodes(ctx); err != nil {
			return nil, err
		}
	}
	workloads, err := s.workloads(ctx, args)
	if err != nil {
		return nil, err
	}
	workloads = slices.DeleteFunc(workloads, func(w *client.Workload) bool { return only != "" && w.Key.Kind != only })
	if !o.recordsOnly {
		s.Scan(ctx, workloads...)
	}
	var statuses []update.ImageStatus
	for _, w := range workloads {
		for _, st := range w.Status() {
			if isHeldByNamespace(w) && !o.output.structured() {
				// One warning below the table has the cause.
				st.Why = strings.Replace(st.Why, sanitize.Line(w.Invalid.Error()), policy.ErrNamespace.Error(), 1)
			}
			statuses = append(statuses, st)
		}
	}
	slices.SortFunc(statuses, func(a, b update.ImageStatus) int { return update.CompareStatus(&a, &b) })
	return statuses, nil
}

func printStatuses(out *printer, statuses []update.ImageStatus, namespaces, wide bool) {
	images, containers := map[string]int{}, wide
	for _, st := range statuses {
		workload := displayName(st.Kind, st.Name, st.Namespace, true)
		images[workload]++
		containers = containers || images[workload] > 1
	}
	shown := []bool{namespaces, true, containers, true, true, true, true, true, wide, wide, true}
	table := [][]cell{cells("NAMESPACE", "NAME", "CONTAINER", "POLICY", "RUNNING", "AVAILABLE", "STATE", "READY", "IMAGE", "RECORD", "WHY")}
	for _, st := range statuses {
		if client.IsUpToDate(&st) && !wide {
			st.Why = ""
		}
		if st.Soak != nil {
			// It comes last, so that it does not read as the reason for a hold.
			st.AddWhy(st.Soak.Describe(time.Now()))
		}
		table = append(table, slices.Concat(
			cells(st.Namespace, resourceName(st.Kind, st.Name), st.Container, st.Policy, st.Running, st.Available),
			[]cell{{string(st.State), stateColour(st.State)}},
			cells(fmt.Sprintf("%d/%d", st.Ready, st.Wanted), st.Image, st.Record, st.Why)))
	}
	out.table("", selectColumns(table, shown))
}

// printWarnings leaves out the warnings that a row already gives as its reason.
func printWarnings(out *printer, statuses []update.ImageStatus, namespaces bool) {
	for _, st := range statuses {
		for _, warning := range st.Warnings {
			if !strings.Contains(st.Why, warning) {
				out.warning(displayName(st.Kind, st.Name, st.Namespace, namespaces) + ": " + warning)
			}
		}
	}
}

// selectColumns returns the table with only the columns that are shown.
func selectColumns(table [][]cell, shown []bool) [][]cell {
	selected := make([][]cell, len(table))
	for i, row := range table {
		for j, c := range row {
			if shown[j] {
				selected[i] = append(selected[i], c)
			}
		}
	}
	return selected
}

func stateColour(state update.StatusState) colour {
	switch {
	case state.Trouble():
		return red
	case state == update.StateCurrent:
		return green
	}
	return yellow
}
