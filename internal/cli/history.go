package cli

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
)

func historyCommand() *cobra.Command {
	var (
		flags  configFlags
		output outputFormat
	)
	cmd := &cobra.Command{
		Use: "history WORKLOAD", Short: "List a workload's updates, oldest first",
		Example: "  skeg history deploy/web\n\n  # With times, records and causes\n  skeg history deploy/web -o wide",
		Args:    oneTarget, ValidArgsFunction: flags.completeWorkload(client.UpdatableKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := flags.connect()
			if err != nil {
				return err
			}
			workload, err := s.workload(cmd.Context(), args)
			if err != nil {
				return err
			}
			history := workload.History()
			if len(history) == 0 && !output.structured() {
				printNote(cmd, "No update of %s is on record.", resourceName(workload.Key.Kind, workload.Key.Name))
				return nil
			}
			for _, u := range history {
				u.ManagedFields = nil
			}
			return output.print(cmd, listOf(history), func(out *printer) { printHistory(out, workload.Updates, workload.Now, output.wide()) })
		},
	}
	flags.bind(cmd)
	output.bind(cmd)
	return cmd
}

func printHistory(out *printer, updates []*update.Update, now time.Time, wide bool) {
	table := [][]cell{cells("AGE", "WHEN", "FROM", "TO", "TRIGGER", "RESULT", "TOOK", "RECORD", "BY", "BY", "WHY")}
	for _, u := range updates {
		status, created := u.Status, u.CreationTimestamp.Time
		result := string(status.Phase)
		if stable := u.StableCondition(); stable != nil && stable.Status == metav1.ConditionFalse {
			result, status.Message = result+", regressed", stable.Message
		}
		if source := cmp.Or(u.WriteBack.URL, u.WriteBack.String()); source != "" {
			status.Message += " (" + source + ")"
		}
		table = append(table, slices.Concat(
			cells(duration.HumanDuration(now.Sub(created)), created.UTC().Format(time.RFC3339), status.Summary.From, status.Summary.To, string(u.Spec.Trigger)),
			[]cell{{result, phaseColour(u)}},
			cells(rolloutDuration(u, now), u.Name, describeActors(u), describeActors(u), status.Message)))
	}
	// Only the last column can wrap, so BY appears twice and one of the two is shown.
	out.table("", selectColumns(table, []bool{!wide, wide, true, true, true, true, true, wide, !wide, wide, wide}))
}

func rolloutDuration(u *update.Update, now time.Time) string {
	if u.Status.Rollout == nil {
		return ""
	}
	if u.Status.FinishedAt != nil {
		now = u.Status.FinishedAt.Time
	}
	return duration.HumanDuration(now.Sub(u.Status.Rollout.StartedAt.Time))
}

// describeActors names the sender or the person that caused an update, and those who voted on it.
func describeActors(u *update.Update) string {
	var parts []string
	if u.Spec.By != "" {
		parts = append(parts, u.Spec.By)
	}
	if voters := u.Voters(v1alpha1.DecisionApprove); len(voters) > 0 {
		parts = append(parts, "approved by "+strings.Join(voters, ", "))
	}
	if voters := u.Voters(v1alpha1.DecisionReject); len(voters) > 0 {
		parts = append(parts, "rejected by "+strings.Join(voters, ", "))
	}
	return strings.Join(parts, "; ")
}

func phaseColour(u *update.Update) colour {
	switch {
	case u.EndedWell():
		return green
	case u.Failure() != nil:
		return red
	}
	return yellow
}
