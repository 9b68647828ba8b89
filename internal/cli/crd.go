package cli

import (
	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/crd"
)

func crdCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "crd",
		Short:   "Print the ImageUpdate CustomResourceDefinition",
		Example: "  " + crd.InstallCommand,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write([]byte(crd.Manifest))
			return err
		},
	}
}
