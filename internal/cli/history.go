package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/observe"
	"skeg.dev/skeg/internal/record"
)

func historyCommand() *cobra.Command {
	var (
		r      reach
		output format
	)
	cmd := &cobra.Command{
		Use: "history WORKLOAD", Short: "List a workload's updates, oldest first",
		Example: "  skeg history deploy/web\n\n  # With times, records and causes\n  skeg history deploy/web -o wide",
		Args:    oneTarget, ValidArgsFunction: r.completeWorkload(observe.UpdatableKinds()),
		RunE: func(cmd *cobra.Command, args []string) error {
			s, err := r.connect()
			if err != nil {
				return err
			}
			situation, err := s.situation(cmd.Context(), args)
			if err != nil {
				return err
			}
			history := situation.History
			if len(history) == 0 && !output.structured() {
				note(cmd, "No update of %s is on record.", spell(situation.Key.Kind, situation.Key.Name))
				return nil
			}
			for _, u := range history {
				u.ManagedFields = nil
			}
			return output.print(cmd, listOf(history), func(out *screen) { printHistory(out, history, situation.Now, output.wide()) })
		},
	}
	r.bind(cmd)
	output.bind(cmd)
	return cmd
}

func printHistory(out *screen, history record.History, now time.Time, wide bool) {
	table := [][]cell{cells("AGE", "WHEN", "FROM", "TO", "TRIGGER", "RESULT", "TOOK", "RECORD", "BY", "BY", "WHY")}
	for _, u := range history {
		status, created := u.Status, u.CreationTimestamp.Time
		table = append(table, slices.Concat(
			cells(duration.HumanDuration(now.Sub(created)), created.UTC().Format(time.RFC3339), status.Summary.From, status.Summary.To, string(u.Spec.Trigger)),
			[]cell{{string(status.Phase), phaseColour(u)}},
			cells(took(u, now), u.Name, byWhom(u), byWhom(u), status.Message)))
	}
	// The last column is the one that may wrap.
	out.table("", columns(table, []bool{!wide, wide, true, true, true, true, true, wide, !wide, wide, wide}))
}

func took(u *v1alpha1.ImageUpdate, now time.Time) string {
	if u.Status.Rollout == nil {
		return ""
	}
	if u.Status.FinishedAt != nil {
		now = u.Status.FinishedAt.Time
	}
	return duration.HumanDuration(now.Sub(u.Status.Rollout.StartedAt.Time))
}

// byWhom names the sender or the person that caused an update, and those who voted on it.
func byWhom(u *v1alpha1.ImageUpdate) string {
	var parts []string
	if u.Spec.By != "" {
		parts = append(parts, u.Spec.By)
	}
	if voters := record.Voters(u, v1alpha1.DecisionApprove); len(voters) > 0 {
		parts = append(parts, "approved by "+strings.Join(voters, ", "))
	}
	if voters := record.Voters(u, v1alpha1.DecisionReject); len(voters) > 0 {
		parts = append(parts, "rejected by "+strings.Join(voters, ", "))
	}
	return strings.Join(parts, "; ")
}

func phaseColour(u *v1alpha1.ImageUpdate) colour {
	switch {
	case record.Good(u):
		return green
	case record.Failed(u):
		return red
	}
	return yellow
}
