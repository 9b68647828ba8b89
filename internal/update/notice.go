package update

import (
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
)

// Event is what a notice is about. Each final phase is an Event too.
type Event string

// The events that are not phases.
const (
	EventStarted         Event = "Started"
	EventWaiting         Event = "Waiting"
	EventRollbackStarted Event = "RollbackStarted"
	EventRolledBack      Event = "RolledBack"
	EventReverted        Event = "Reverted"
	EventCompletedLate   Event = "CompletedLate"
	EventRegressed       Event = "Regressed"
	EventBlocked         Event = "Blocked"
	EventWarning         Event = "Warning"
)

// Level is how much a notice matters. The empty Level means that it is only an Event and a log line.
type Level string

// The levels.
const (
	LevelInfo    Level = "info"
	LevelSuccess Level = "success"
	LevelWarn    Level = "warn"
	LevelError   Level = "error"
)

// addNotice adds a notice to a record, unless it has that one already. So a notice is stored in the same write as
// the state that it reports. Whoever saves the record adds the receivers.
func (d *decision) addNotice(record *v1alpha1.ImageUpdate, event Event, reason, detail string) {
	isSame := func(n v1alpha1.Notice) bool { return n.Event == string(event) && n.Reason == reason }
	if event == EventRolledBack {
		detail += "; the image that was rolled back stays blocked, so push a fix to go forward"
	}
	if !slices.ContainsFunc(record.Status.Notices, isSame) {
		notice := v1alpha1.Notice{Event: string(event), Reason: reason, At: storedTime(d.now), Detail: CleanMessage(detail)}
		record.Status.Notices = append(record.Status.Notices, notice)
	}
}

// NoticeDetails is a stored notice with all that is needed to format it.
type NoticeDetails struct {
	v1alpha1.Notice
	Level    Level
	Headline string
	// Changes are those that the notice is about.
	Changes []*Change
	// IsVerdict is true if the notice reports how the rollout ended.
	IsVerdict bool
	// Next is the command to run next, if there is one.
	Next string
}

// NoticeDetails describes one of the update's notices.
func (u *Update) NoticeDetails(n v1alpha1.Notice) NoticeDetails {
	event := Event(n.Event)
	details := NoticeDetails{Notice: n, Changes: u.Changes}
	details.Level, details.Headline = Headline(event, n.Reason)
	if u.IsRollback() {
		details.Headline = strings.Replace(details.Headline, "Update", "Rollback", 1)
	}
	isFinal := n.Event == string(u.Status.Phase) || event == EventRolledBack || event == EventCompletedLate || n.Reason == ReasonFailedLater
	details.IsVerdict = isFinal && u.Stage == Done && u.Status.Rollout != nil
	subjects := filter(u.Changes, func(c *Change) bool {
		switch event {
		case EventReverted:
			return c.Reverted()
		case EventCompletedLate:
			return c.verified()
		default:
			return c.Phase != v1alpha1.PhaseSuperseded
		}
	})
	if len(subjects) > 0 && (isFinal || event == EventReverted) {
		details.Changes = subjects
	}
	details.Next = u.nextCommand(details)
	return details
}

// String formats the notice as one line, for an Event or the log.
func (n NoticeDetails) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", n.Headline, describeChanges(n.Changes), n.Detail), ": ")
}

func (u *Update) nextCommand(details NoticeDetails) string {
	var verb string
	switch event := Event(details.Event); {
	case details.Reason == policy.ReasonAwaitingApproval:
		return fmt.Sprintf("skeg approve -n %s imageupdate/%s", u.Namespace, u.Name)
	case (details.Reason == reasonWorkloadDown || details.Reason == ReasonUpstreamFailed && event == EventWarning) && !u.IsRollback():
		verb = "rollback"
	case slices.Contains([]string{reasonWorkloadDown, reasonRollbackImpossible, reasonRollbackDelayed}, details.Reason), details.Level == LevelError:
		verb = "status"
	case event == Event(v1alpha1.PhaseExpired), event == EventReverted && !u.IsRollback() && details.Changes[0].override != overrideReapply:
		verb = "retry"
	default:
		return ""
	}
	return fmt.Sprintf("skeg %s -n %s %s/%s", verb, u.Namespace, strings.ToLower(u.Spec.Workload.Kind), u.Spec.Workload.Name)
}

// Headline returns the level and the first words of a notice.
func Headline(event Event, reason string) (Level, string) {
	switch event {
	case EventStarted:
		return LevelInfo, "Update started"
	case EventWaiting:
		return LevelInfo, "Update is waiting"
	case EventRollbackStarted:
		return LevelInfo, "Rollback started"
	case EventBlocked:
		return LevelInfo, "Image blocked"
	case EventCompletedLate:
		return LevelInfo, "Update completed after all"
	case Event(v1alpha1.PhaseApplied), Event(v1alpha1.PhaseRejected), Event(v1alpha1.PhaseExpired):
		return LevelInfo, "Update " + strings.ToLower(string(event))
	case Event(v1alpha1.PhaseSucceeded):
		return LevelSuccess, "Update succeeded"
	case EventRolledBack:
		return LevelWarn, "Rolled back"
	case EventReverted:
		return LevelWarn, "Update reverted"
	case EventWarning:
		return LevelWarn, warningHeadline(reason)
	case Event(v1alpha1.PhaseFailed):
		return LevelError, "Update failed"
	case EventRegressed:
		return LevelError, "Update regressed"
	case Event(v1alpha1.PhaseTimedOut):
		return LevelError, "Update timed out"
	}
	return "", "Update superseded"
}

func warningHeadline(reason string) string {
	switch reason {
	case ReasonInvalidSettings:
		return "Updates stopped by a bad setting"
	case ReasonPinMissing:
		return "Pinned image is gone from the registry"
	case reasonWorkloadDown:
		return "Workload is down"
	case ReasonUpstreamFailed:
		return "Running image has failed upstream"
	case policy.ReasonAwaitingUpstream:
		return "Promotion is stuck"
	case reasonCommitFailedUpstream:
		return "Committed image has failed upstream"
	case ReasonNotSynced:
		return "Commit is not synced"
	case ReasonWriteBackFailed:
		return "Update cannot be written back"
	case reasonPullRequestLeftOpen:
		return "Pull request is still open"
	case reasonGateUndone:
		return "Gate removed by an undo"
	case reasonRollbackDelayed:
		return "Rollback is waiting"
	case reasonRecordLost:
		return "Failing image has no record"
	case reasonRecordRefused:
		return "Record cannot be stored"
	}
	return "Warning"
}
