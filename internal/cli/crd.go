package cli

import (
	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/kube"
)

func crdCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "crd",
		Short:   "Print the ImageUpdate CustomResourceDefinition",
		Example: "  " + kube.CRDInstallCommand,
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := cmd.OutOrStdout().Write([]byte(kube.CRDManifest))
			return err
		},
	}
}
