package cli

import (
	"os"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/daemon"
)

func runCommand() *cobra.Command {
	var config daemon.Config
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon",
		Long: "Run the daemon, in a cluster or on a kubeconfig.\n\n" +
			"Each flag is also a variable: --registry-mirror is SKEG_REGISTRY_MIRROR. Keel's variables work too.",
		Example: "  # Log what would be updated, and write nothing\n  skeg run --dry-run\n\n" +
			"  # Manage one namespace\n  skeg run -n shop",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.ReadEnvironment(cmd.Flags(), os.Environ()); err != nil {
				return err
			}
			return daemon.Run(cmd.Context(), config, cmd.ErrOrStderr())
		},
	}
	config.Flags(cmd.Flags())
	return cmd
}
