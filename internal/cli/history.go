package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

type historyOptions struct {
	configFlags
	output outputFormat
	since  string
}

func historyCommand() *cobra.Command {
	var o historyOptions
	cmd := &cobra.Command{
		Use: "history [WORKLOAD]", Short: "List past and current updates, oldest first",
		Example: "  skeg history deploy/web\n\n  # With times, records and causes\n  skeg history deploy/web -o wide\n\n" +
			"  # What changed last week, and who did it?\n  skeg history -A --since 7d",
		Args: cobra.MaximumNArgs(2), ValidArgsFunction: o.completeWorkload(client.UpdatableKinds()),
		RunE: o.run,
	}
	o.bindScope(cmd)
	o.output.bind(cmd)
	cmd.Flags().StringVar(&o.since, "since", "", "only what changed since: 7d, 09:00 or 2027-01-04")
	return cmd
}

func (o *historyOptions) run(cmd *cobra.Command, args []string) error {
	now := time.Now()
	since, err := o.parseSince(cmd, now)
	if err != nil {
		return err
	}
	s, err := o.connect()
	if err != nil {
		return err
	}
	updates, subject, err := s.history(cmd.Context(), args)
	if err != nil {
		return err
	}
	updates = slices.DeleteFunc(updates, func(u *update.Update) bool {
		return u.Spec.Trigger == v1alpha1.TriggerBaseline || lastActivity(u).Before(since)
	})
	if len(updates) == 0 && !o.output.structured() {
		if !since.IsZero() {
			subject += " since " + formatInstant(since)
		}
		printNote(cmd, "No update %s is on record.", subject)
		return nil
	}
	var records update.History
	for _, u := range updates {
		u.ManagedFields = nil
		records = append(records, u.ImageUpdate)
	}
	columns := historyColumns{namespace: o.allNamespaces, workload: len(args) == 0, wide: o.output.wide()}
	return o.output.print(cmd, listOf(records), func(out *printer) { printHistory(out, updates, now, columns) })
}

// parseSince returns the zero time if the flag is not given.
func (o *historyOptions) parseSince(cmd *cobra.Command, now time.Time) (time.Time, error) {
	if !cmd.Flag("since").Changed {
		return time.Time{}, nil
	}
	since, err := parseInstant(o.since, now, past)
	switch {
	case err != nil:
		return since, exitErrorf(exitUsage, "--since %q: %w", o.since, err)
	case since.After(now):
		return since, exitErrorf(exitUsage, "--since %q is %s, which is in the future", o.since, formatInstant(since))
	}
	return since, nil
}

// history returns the records of the named workload or of all in scope, and a phrase that says which.
func (s *session) history(ctx context.Context, args []string) ([]*update.Update, string, error) {
	if len(args) == 0 {
		updates, err := s.History(ctx, s.scope)
		return updates, s.describeScope(), err
	}
	w, err := s.workload(ctx, args)
	if err != nil {
		return nil, "", err
	}
	return w.All, "of " + resourceName(w.Key.Kind, w.Key.Name), nil
}

// lastActivity counts a vote and another tool's change too, since they answer who did what.
func lastActivity(u *update.Update) time.Time {
	times := []time.Time{u.ChangedAt()}
	for _, vote := range u.Spec.Votes {
		times = append(times, vote.At.Time)
	}
	if u.Status.Rollout != nil {
		times = append(times, u.Status.Rollout.StartedAt.Time)
	}
	if u.Status.Override != nil {
		times = append(times, u.Status.Override.At.Time)
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// historyColumns selects the optional columns.
type historyColumns struct{ namespace, workload, wide bool }

func printHistory(out *printer, updates []*update.Update, now time.Time, show historyColumns) {
	table := [][]cell{cells(
		"AGE", "WHEN", "NAMESPACE", "NAME", "FROM", "TO", "TRIGGER", "RESULT", "TOOK", "RECORD", "BY", "BY", "WHY")}
	for _, u := range updates {
		table = append(table, historyRow(u, now))
	}
	// Only the last column can wrap, so BY appears twice and one of the two is shown.
	wide := show.wide
	out.table("", selectColumns(table, []bool{
		!wide, wide, show.namespace, show.workload, true, true, true, true, true, wide, !wide, wide, wide,
	}))
}

func historyRow(u *update.Update, now time.Time) []cell {
	status, created := u.Status, u.CreationTimestamp.Time
	result := string(status.Phase)
	if stable := u.StableCondition(); stable != nil && stable.Status == metav1.ConditionFalse {
		result, status.Message = result+", regressed", stable.Message
	}
	if source := cmp.Or(u.WriteBack.URL, u.WriteBack.String()); source != "" {
		status.Message += " (" + source + ")"
	}
	if u.IsBlock() {
		// A block has no status until the daemon has seen it.
		result, status.Summary = string(v1alpha1.PhaseRecorded), v1alpha1.Summary{To: blockedImages(u)}
	}
	return slices.Concat(
		cells(duration.HumanDuration(now.Sub(created)), created.UTC().Format(time.RFC3339), u.Namespace, recordSubject(u)),
		cells(status.Summary.From, status.Summary.To, string(u.Spec.Trigger)),
		[]cell{{result, phaseColour(u)}},
		cells(rolloutDuration(u, now), u.Name, describeActors(u), describeActors(u), status.Message))
}

// recordSubject names a record's workload, whose kind may be one that only a later release knows.
func recordSubject(u *update.Update) string {
	kind, name := rollout.Kind(u.Spec.Workload.Kind), u.Spec.Workload.Name
	if !slices.Contains(client.UpdatableKinds(), kind) {
		return strings.ToLower(string(kind)) + "/" + name
	}
	return resourceName(kind, name)
}

func blockedImages(u *update.Update) string {
	var images []string
	for _, c := range u.Changes {
		images = append(images, c.BlockedImage())
	}
	return strings.Join(slices.Compact(images), ",")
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

// describeActors names the sender or the person that caused an update, and all who have acted on it since.
func describeActors(u *update.Update) string {
	var parts []string
	if u.Spec.By != "" {
		parts = append(parts, u.Spec.By)
	}
	if actor := u.ClaimedActor(); actor != "" {
		// The quotes keep a caller's text from passing for a vote or a request.
		parts = append(parts, fmt.Sprintf("caller claims %q", actor))
	}
	if voters := u.Voters(v1alpha1.DecisionApprove); len(voters) > 0 {
		parts = append(parts, "approved by "+strings.Join(voters, ", "))
	}
	if voters := u.Voters(v1alpha1.DecisionReject); len(voters) > 0 {
		parts = append(parts, "rejected by "+strings.Join(voters, ", "))
	}
	for _, request := range u.Spec.Requests {
		parts = append(parts, strings.ToLower(string(request.Action))+" asked by "+update.DescribeRequester(request))
	}
	if override := u.Status.Override; override != nil {
		parts = append(parts, "overridden by "+cmp.Or(override.Manager, "an unknown tool"))
	}
	return strings.Join(slices.Compact(parts), "; ")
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
