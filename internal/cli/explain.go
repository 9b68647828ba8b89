package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/preview"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/provider/kubernetes"
)

const mostPassed = 10

func explainCommand() *cobra.Command {
	var (
		r      reach
		output format
	)
	cmd := &cobra.Command{
		Use: "explain WORKLOAD", Short: "Say why a workload is, or is not, being updated",
		Example: "  skeg explain deploy/web\n\n  # With every tag that was passed over\n  skeg explain deploy/web -o wide",
		Args:    oneTarget, ValidArgsFunction: r.completeWorkload(observe.UpdatableKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := r.connect()
			if err != nil {
				return err
			}
			if err := s.Cluster.LoadNodes(cmd.Context()); err != nil {
				return err
			}
			situation, err := s.situation(cmd.Context(), args)
			if err != nil {
				return err
			}
			e := preview.Explain(cmd.Context(), s.Observer, situation)
			return output.print(cmd, e, func(out *screen) { printExplanation(out, e, output.wide()) })
		},
	}
	r.bind(cmd)
	output.bind(cmd)
	return cmd
}

func printExplanation(out *screen, e preview.Explanation, wide bool) {
	switch {
	case e.Invalid != "":
		out.say(out.tint(red, "Invalid: "), spell(e.Kind, e.Name)+" gets no updates: "+e.Invalid)
		out.line("")
	case !e.Managed:
		out.say("", unmanaged(kubernetes.Key{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}))
		for _, warning := range e.Warnings {
			out.say("warning: ", warning)
		}
		return
	}
	for _, account := range e.Images {
		printAccount(out, account, wide)
		out.line("")
	}
	table := [][]cell{cells("SETTING", "VALUE (SOURCE)")}
	for _, setting := range e.Settings {
		table = append(table, cells(setting.Key, fmt.Sprintf("%s (%s)", setting.Value, setting.From)))
	}
	out.table("", table)
}

func printAccount(out *screen, a preview.Account, wide bool) {
	now := a.Now
	out.line(out.tint(bold, planTitle(a.Plan, false)))
	state := string(now.State)
	if now.Reason != "" {
		state += " (" + now.Reason + ")"
	}
	if now.Why != "" && now.State != survey.Current {
		state += ": " + now.Why
	}
	out.field("state", state)
	out.field("record", now.Record)
	if now.State == survey.Held {
		a.Plan.Gate = nil // The state has said it.
	}
	printIntent(out, a.Plan)
	out.field("credential", a.Credential)
	for _, block := range a.Blocks {
		out.field("blocked", fmt.Sprintf("%s, until skeg retry: %s", block.Image, block.Why))
	}
	if len(a.PassedOver) == 0 {
		return
	}
	out.line("  passed over:")
	var table [][]cell
	for i, passed := range a.PassedOver {
		if i == mostPassed && !wide {
			table = append(table, cells("...", fmt.Sprintf("%d more; -o wide lists them", len(a.PassedOver)-i)))
			break
		}
		table = append(table, cells(passed.Tag, passed.Why))
	}
	out.table("    ", table)
}
