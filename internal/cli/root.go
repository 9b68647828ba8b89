// Package cli is the command line: it parses arguments and prints answers.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/version"
)

// Main runs the command that args name, with the program's own name first, and returns its exit code.
func Main(ctx context.Context, args []string, in io.Reader, out, errOut io.Writer) int {
	root := rootCommand()
	program, args := strings.TrimSuffix(filepath.Base(args[0]), ".exe"), args[1:]
	if program == "kubectl-skeg" || program == "kubectl_complete-skeg" {
		configureAsPlugin(root)
	}
	if program == "kubectl_complete-skeg" {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	root.SetArgs(commandFirst(root, args))
	root.SetIn(in)
	root.SetOut(out)
	root.SetErr(errOut)
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	// An error that no command has classified comes from cobra's parser.
	failure := &exitError{code: exitUsage, cause: err}
	errors.As(err, &failure)
	if failure.cause != nil {
		_, _ = fmt.Fprintln(errOut, "skeg:", sanitize.Line(failure.cause.Error()))
	}
	return failure.code
}

// commandFirst moves the command before the flags. Otherwise Cobra would take it for the value of a flag such as -q.
func commandFirst(root *cobra.Command, args []string) []string {
	if len(args) == 0 || !strings.HasPrefix(args[0], "-") {
		return args
	}
	for i := 1; i < len(args); i++ {
		named := slices.IndexFunc(root.Commands(), func(cmd *cobra.Command) bool { return cmd.Name() == args[i] })
		if named >= 0 && !wantsValue(root.Commands()[named].Flags(), args[i-1]) {
			return slices.Concat(args[i:i+1], args[:i], args[i+1:])
		}
	}
	return args
}

func wantsValue(flags *pflag.FlagSet, arg string) bool {
	var flag *pflag.Flag
	switch name, long := strings.CutPrefix(arg, "--"); {
	case long && !strings.Contains(name, "="):
		flag = flags.Lookup(name)
	case len(arg) == 2 && arg[0] == '-':
		flag = flags.ShorthandLookup(arg[1:])
	default:
		return false
	}
	return flag == nil || flag.NoOptDefVal == ""
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use: "skeg", Short: "Keep Kubernetes workloads on the newest image that their policy allows",
		Example: "  # What would Skeg do here? Needs no daemon, and changes nothing\n  skeg plan -A\n\n" +
			"  # Follow a rollout, and learn why it fails\n  skeg status deploy/web",
		Version: version.String(), SilenceErrors: true, SilenceUsage: true,
		SuggestionsMinimumDistance: 2, Args: unknownCommand,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.SetFlagErrorFunc(flagError)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = title
			classifyErrors(cmd)
		}
		root.AddCommand(commands...)
	}
	group("Ask:", planCommand(), getCommand(), explainCommand(), statusCommand(), waitCommand(), historyCommand())
	group("Act:", approveCommand(), rejectCommand(), rollbackCommand(), blockCommand(), retryCommand(), unpinCommand(),
		checkCommand(), pauseCommand(), resumeCommand(), freezeCommand(), unfreezeCommand())
	group("Operate:", runCommand(), uiCommand(), doctorCommand(), crdCommand(), versionCommand())
	root.AddCommand(optionsCommand())
	root.SetUsageFunc(printUsage)
	return root
}

func configureAsPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl skeg"}
	for _, cmd := range append(slices.Clone(root.Commands()), root) {
		cmd.Example = strings.ReplaceAll(cmd.Example, "  skeg ", "  kubectl skeg ")
	}
}

func unknownCommand(root *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if suggestions := root.SuggestionsFor(args[0]); len(suggestions) > 0 {
		return fmt.Errorf("unknown command %q; did you mean %s?", args[0], strings.Join(suggestions, " or "))
	}
	return fmt.Errorf("unknown command %q; see %s --help", args[0], root.CommandPath())
}

func flagError(cmd *cobra.Command, err error) error {
	// Keel has no commands, so its manifests pass flags alone.
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && !cmd.HasParent() {
		if run, _, _ := cmd.Find([]string{"run"}); run.Flags().Lookup(unknown.GetSpecifiedName()) != nil {
			return fmt.Errorf("--%s needs a command; to start the daemon, put run before the flags", unknown.GetSpecifiedName())
		}
	}
	if bad, ok := errors.AsType[*pflag.InvalidValueError](err); ok && bad.GetFlag().Value.Type() == "uint16" {
		err = fmt.Errorf("--%s %q is not a whole number from 0 to 65535", bad.GetFlag().Name, bad.GetValue())
	}
	return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
}
