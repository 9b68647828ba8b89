package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
)

const helpWidth = 80

// printUsage replaces Cobra's usage template. If text/template is reachable, the linker
// keeps every exported method in the program, which adds to the daemon's memory.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	section := func(title, body string) {
		if body = strings.TrimRight(body, " \n"); body != "" {
			text.WriteString(title + "\n" + body + "\n\n")
		}
	}
	section("Usage:", useLines(cmd))
	section("Examples:", cmd.Example)
	ungrouped := "Available Commands:"
	for _, group := range cmd.Groups() {
		section(group.Title, commandLines(cmd, group.ID))
		ungrouped = "Additional Commands:"
	}
	section(ungrouped, commandLines(cmd, ""))
	section("Flags:", cmd.LocalFlags().FlagUsagesWrapped(helpWidth))
	section("Global Flags:", cmd.InheritedFlags().FlagUsagesWrapped(helpWidth))
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "Use \"%s [command] --help\" for more information about a command.\n\n", cmd.CommandPath())
	}
	if cmd.Flags().Lookup("as") != nil {
		fmt.Fprintf(&text, "Use \"%s options\" for the shared cluster and registry flags.\n\n", cmd.Root().DisplayName())
	}
	_, err := io.WriteString(cmd.OutOrStderr(), strings.TrimSuffix(text.String(), "\n"))
	return err
}

func useLines(cmd *cobra.Command) (lines string) {
	if cmd.Runnable() {
		lines = "  " + cmd.UseLine() + "\n"
	}
	if cmd.HasAvailableSubCommands() {
		lines += "  " + cmd.CommandPath() + " [command]\n"
	}
	return lines
}

func commandLines(parent *cobra.Command, group string) string {
	var lines strings.Builder
	for _, cmd := range parent.Commands() {
		if listed := cmd.IsAvailableCommand() || cmd.Name() == "help"; listed && cmd.GroupID == group {
			fmt.Fprintf(&lines, "  %-*s %s\n", cmd.NamePadding(), cmd.Name(), cmd.Short)
		}
	}
	return lines.String()
}
