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

// format is the value of --output.
type format struct{ name string }

func formats() []string { return []string{"wide", "json", "yaml"} }

func (f *format) bind(cmd *cobra.Command) {
	cmd.Flags().VarP(f, "output", "o", strings.Join(formats(), ", "))
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(formats(), cobra.ShellCompDirectiveNoFileComp)) // The flag exists.
}

func (f *format) String() string { return f.name }
func (*format) Type() string     { return "format" }

func (f *format) Set(text string) error {
	if f.name = strings.ToLower(strings.TrimSpace(text)); !slices.Contains(formats(), f.name) {
		return errors.New("want " + strings.Join(formats(), ", "))
	}
	return nil
}

func (f *format) wide() bool       { return f.name == "wide" }
func (f *format) structured() bool { return f.name == "json" || f.name == "yaml" }

// print writes the value for a program, or else lets forPeople write.
func (f *format) print(cmd *cobra.Command, value any, forPeople func(*screen)) error {
	if !f.structured() {
		out := newScreen(cmd.OutOrStdout())
		forPeople(out)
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

// list leaves room beside the items, as kubectl's lists do.
type list[T any] struct {
	Items []T `json:"items"`
}

func listOf[T any](items []T) list[T] { return list[T]{append([]T{}, items...)} }

// note tells the person something that is no part of the answer.
func note(cmd *cobra.Command, format string, args ...any) {
	newScreen(cmd.ErrOrStderr()).say("", fmt.Sprintf(format, args...))
}
