package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/rollout"
)

func getCommand() *cobra.Command {
	var (
		r           reach
		output      format
		recordsOnly bool
	)
	cmd := &cobra.Command{
		Use: "get [WORKLOAD | TYPE]", Short: "List the tracked images, trouble first",
		Example: "  # Every tracked image in the cluster\n  skeg get -A\n\n" +
			"  # With containers, images and records, and without asking any registry\n  skeg get -o wide --records-only",
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: r.completeWorkload(observe.UpdatableKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := r.connect()
			if err != nil {
				return err
			}
			rows, err := s.rows(cmd, args, recordsOnly)
			if err != nil {
				return err
			}
			if len(rows) == 0 && !output.structured() {
				if len(args) > 0 {
					note(cmd, "No %s %s has a policy.", kindOf(args[0], observe.UpdatableKinds()), s.where())
				} else {
					noteNoPolicy(cmd, s)
				}
				return nil
			}
			return output.print(cmd, listOf(rows), func(out *screen) { printRows(out, rows, r.everywhere, output.wide()) })
		},
	}
	r.bindScope(cmd)
	output.bind(cmd)
	cmd.Flags().BoolVar(&recordsOnly, "records-only", false, "ask no registry; show only what the daemon has found")
	return cmd
}

func noteNoPolicy(cmd *cobra.Command, s *session) {
	note(cmd, "No workload %s has a policy. To give one a policy:", s.where())
	note(cmd, "kubectl annotate deploy/NAME skeg.dev/policy=minor")
}

func (s *session) rows(cmd *cobra.Command, args []string, recordsOnly bool) ([]survey.Row, error) {
	var only rollout.Kind
	if len(args) == 1 && !strings.Contains(args[0], "/") {
		if only = kindOf(args[0], observe.UpdatableKinds()); only != "" {
			args = nil
		}
	}
	situations, err := s.situations(cmd.Context(), args)
	if err != nil {
		return nil, err
	}
	situations = slices.DeleteFunc(situations, func(s plan.Situation) bool { return only != "" && s.Key.Kind != only })
	var inquiries []observe.Inquiry
	if recordsOnly {
		for _, situation := range situations {
			inquiries = append(inquiries, observe.Inquiry{Situation: situation})
		}
	} else if err = s.Cluster.LoadNodes(cmd.Context()); err == nil {
		inquiries = s.Ask(cmd.Context(), situations...)
	}
	var rows []survey.Row
	for _, inquiry := range inquiries {
		rows = append(rows, inquiry.Rows()...)
	}
	survey.Sort(rows)
	return rows, err
}

func printRows(out *screen, rows []survey.Row, namespaces, wide bool) {
	type workload struct{ namespace, name string }
	images, containers := map[workload]int{}, wide
	for _, row := range rows {
		key := workload{row.Namespace, spell(row.Kind, row.Name)}
		images[key]++
		containers = containers || images[key] > 1
	}
	shown := []bool{namespaces, true, containers, true, true, true, true, true, wide, wide, true}
	table := [][]cell{cells("NAMESPACE", "NAME", "CONTAINER", "POLICY", "RUNNING", "AVAILABLE", "STATE", "READY", "IMAGE", "RECORD", "WHY")}
	for _, row := range rows {
		if row.State == survey.Current && row.Reason == "" && !wide {
			row.Why = ""
		}
		table = append(table, slices.Concat(
			cells(row.Namespace, spell(row.Kind, row.Name), row.Container, row.Policy, row.Running, row.Available),
			[]cell{{string(row.State), stateColour(row.State)}},
			cells(fmt.Sprintf("%d/%d", row.Ready, row.Wanted), row.Image, row.Record, row.Why)))
	}
	out.table("", columns(table, shown))
}

// columns keeps those that are shown.
func columns(table [][]cell, shown []bool) [][]cell {
	narrowed := make([][]cell, len(table))
	for i, row := range table {
		for j, c := range row {
			if shown[j] {
				narrowed[i] = append(narrowed[i], c)
			}
		}
	}
	return narrowed
}

func stateColour(state survey.State) colour {
	switch {
	case state.Trouble():
		return red
	case state == survey.Current:
		return green
	}
	return yellow
}
