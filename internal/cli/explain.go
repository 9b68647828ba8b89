package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const maxPassedTags = 10

func explainCommand() *cobra.Command {
	var (
		flags  configFlags
		output outputFormat
	)
	cmd := &cobra.Command{
		Use: "explain WORKLOAD", Short: "Say why a workload is, or is not, being updated",
		Example: "  skeg explain deploy/web\n\n  # With every tag that was passed over\n  skeg explain deploy/web -o wide",
		Args:    oneTarget, ValidArgsFunction: flags.completeWorkload(client.UpdatableKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := flags.connect()
			if err != nil {
				return err
			}
			if err := s.Cluster.LoadNodes(cmd.Context()); err != nil {
				return err
			}
			workload, err := s.workload(cmd.Context(), args)
			if err != nil {
				return err
			}
			e := s.Explain(cmd.Context(), workload)
			if _, err := s.configuredNamespaces(cmd.Context()); err != nil {
				printWarning(cmd, describeUnreadNamespace(err))
			}
			return output.print(cmd, e, func(out *printer) { printExplanation(out, e, output.wide()) })
		},
	}
	flags.bind(cmd)
	output.bind(cmd)
	return cmd
}

func printExplanation(out *printer, e client.Explanation, wide bool) {
	for _, note := range e.Notes {
		out.wrap("Note: ", note)
	}
	switch {
	case e.Invalid != "":
		out.wrap(out.colourize(red, "Invalid: "), resourceName(e.Kind, e.Name)+" gets no updates: "+e.Invalid)
		out.line("")
	case !e.Managed:
		out.wrap("", noPolicyMessage(kubernetes.Key{Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}))
		for _, warning := range e.Warnings {
			out.wrap("warning: ", warning)
		}
		return
	}
	for _, img := range e.Images {
		printImageExplanation(out, img, wide)
		out.line("")
	}
	table := [][]cell{cells("SETTING", "VALUE (SOURCE)")}
	for _, setting := range e.Settings {
		table = append(table, cells(setting.Key, fmt.Sprintf("%s (%s)", setting.Value, setting.From)))
	}
	out.table("", table)
}

func printImageExplanation(out *printer, a client.ImageExplanation, wide bool) {
	now := a.Now
	out.line(out.colourize(bold, planTitle(a.Plan, false)))
	state := string(now.State)
	if now.Reason != "" {
		state += " (" + now.Reason + ")"
	}
	if now.Why != "" && now.State != update.StateCurrent {
		state += ": " + now.Why
	}
	out.field("state", state)
	out.field("record", now.Record)
	out.field("source", cmp.Or(now.WriteBack.URL, now.WriteBack.String()))
	if now.Soak != nil {
		out.field("soak", now.Soak.Describe(time.Now()))
	}
	if now.State == update.StateHeld {
		a.Plan.Gate = nil // The state already names the gate.
	}
	printPlanEntry(out, a.Plan)
	out.field("credential", a.Credential)
	for _, block := range a.Blocks {
		out.field("blocked", fmt.Sprintf("%s, until skeg retry: %s", block.Image, block.Why))
	}
	if len(a.PassedOver) > 0 {
		printPassedOver(out, a.PassedOver, wide)
	}
}

func printPassedOver(out *printer, tags []client.Passed, wide bool) {
	out.line("  passed over:")
	var table [][]cell
	for i, passed := range tags {
		if i == maxPassedTags && !wide {
			table = append(table, cells("...", fmt.Sprintf("%d more; -o wide lists them", len(tags)-i)))
			break
		}
		table = append(table, cells(passed.Tag, passed.Why))
	}
	out.table("    ", table)
}
