package cli

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/sanitize"
)

type checkResult string

const (
	resultOK        checkResult = "ok"
	resultWarning   checkResult = "warning"
	resultProblem   checkResult = "problem"
	resultUnchecked checkResult = "unchecked"
)

// finding is the result of one check. Its text is safe to show.
type finding struct {
	Check   string      `json:"check"`
	Result  checkResult `json:"result"`
	Message string      `json:"message"`
}

// findingf returns a list of one finding, since most checks can have several.
func findingf(check string, result checkResult, format string, args ...any) []finding {
	return []finding{{check, result, sanitize.Line(fmt.Sprintf(format, args...))}}
}

// doctor checks an installation from the outside, with the caller's credentials, and says what it could not check.
type doctor struct {
	*session
	// daemonNamespace is where to look for Skeg and Keel. If it is empty, the whole cluster is searched.
	daemonNamespace string
}

func doctorCommand() *cobra.Command {
	var (
		flags  configFlags
		output outputFormat
		d      doctor
	)
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check the installation, the settings and the registries",
		Long:    "Check the CRD, the daemon, its permissions and notifiers, the workloads'\nsettings and registries, and whether Keel still runs. Exits 1 on a problem.",
		Example: "  skeg doctor -A",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if d.session, err = flags.connect(); err != nil {
				return err
			}
			findings, err := d.runChecks(cmd.Context())
			if err == nil {
				err = output.print(cmd, listOf(findings), func(out *printer) { printFindings(out, findings) })
			}
			if err == nil && slices.ContainsFunc(findings, func(f finding) bool { return f.Result == resultProblem }) {
				return exit(exitFailed)
			}
			return err
		},
	}
	flags.bindScope(cmd)
	output.bind(cmd)
	cmd.Flags().StringVar(&d.daemonNamespace, "daemon-namespace", "", "look for Skeg and Keel only in this namespace")
	return cmd
}

// runChecks returns an error only if the cluster does not answer at all.
func (d doctor) runChecks(ctx context.Context) ([]finding, error) {
	user, err := client.WhoAmI(ctx, d.api)
	if err != nil {
		return nil, err
	}
	findings := slices.Concat(findingf("cluster", resultOK, "you are %s", user), checkCRD(ctx, d.api.CoreV1().RESTClient()))
	found := d.findInstallations(ctx)
	return slices.Concat(findings, d.checkDaemons(ctx, found), found.checkKeel(), d.checkNamespaces(ctx), d.checkWorkloads(ctx)), nil
}

func printFindings(out *printer, findings []finding) {
	colours := map[checkResult]colour{resultOK: green, resultWarning: yellow, resultProblem: red}
	table := [][]cell{cells("CHECK", "RESULT", "DETAIL")}
	for _, f := range findings {
		table = append(table, []cell{{text: f.Check}, {string(f.Result), colours[f.Result]}, {text: f.Message}})
	}
	out.table("", table)
}
