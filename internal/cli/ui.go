package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/ui"
)

func uiCommand() *cobra.Command {
	var (
		flags  configFlags
		listen string
	)
	cmd := &cobra.Command{
		Use: "ui", Short: "Serve the web page on this machine, with your credentials",
		Example: "  skeg ui -A\n  skeg ui -n shop --listen 127.0.0.1:8080",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := ui.CheckLocalAddress(strings.TrimSpace(listen)); err != nil {
				return exitErrorf(exitUsage, "%v", err)
			}
			s, err := flags.connect()
			if err != nil {
				return err
			}
			registries, err := flags.registryOptions()
			if err != nil {
				return err
			}
			return ui.Local(cmd.Context(), ui.LocalOptions{
				Config: s.config, Namespace: s.scope.Namespace, Selector: s.scope.Selector,
				Listen: listen, Registry: registries, Out: cmd.OutOrStdout(),
			})
		},
	}
	flags.bindScope(cmd)
	cmd.Flags().StringVar(&listen, "listen", "127.0.0.1:0", "loopback address to serve on; port 0 picks a free one")
	return cmd
}
