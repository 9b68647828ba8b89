package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"
)

// outputFormat is the value of --output.
type outputFormat struct{ name string }

func outputFormats() []string { return []string{"wide", "json", "yaml"} }

func (f *outputFormat) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", strings.Join(outputFormats(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(outputFormats(), cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func (f *outputFormat) String() string { return f.name }
func (*outputFormat) Type() string     { return "format" }

func (f *outputFormat) Set(text string) error {
	if f.name = strings.ToLower(strings.TrimSpace(text)); !slices.Contains(outputFormats(), f.name) {
		return errors.New("want " + strings.Join(outputFormats(), ", "))
	}
	return nil
}

func (f *outputFormat) wide() bool       { return f.name == "wide" }
func (f *outputFormat) structured() bool { return f.name == "json" || f.name == "yaml" }

// print writes the value as JSON or YAML, or else calls printText.
func (f *outputFormat) print(cmd *cobra.Command, value any, printText func(*printer)) error {
	if !f.structured() {
		out := newPrinter(cmd.OutOrStdout())
		printText(out)
		return out.err
	}
	text, err := json.MarshalIndent(value, "", "  ")
	if text = append(text, '\n'); err == nil && f.name == "yaml" {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = cmd.OutOrStdout().Write(text)
	}
	if err != nil {
		return fmt.Errorf("write the output: %w", err)
	}
	return nil
}

// list wraps the items in an object, as kubectl does, so that fields can be added later.
type list[T any] struct {
	Items []T `json:"items"`
}

func listOf[T any](items []T) list[T] { return list[T]{append([]T{}, items...)} }

// printNote writes a line to stderr, since it is not part of the answer.
func printNote(cmd *cobra.Command, format string, args ...any) {
	newPrinter(cmd.ErrOrStderr()).wrap("", fmt.Sprintf(format, args...))
}

func printWarning(cmd *cobra.Command, text string) { newPrinter(cmd.ErrOrStderr()).warning(text) }
