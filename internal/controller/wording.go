package controller

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// event is what a notice tells of. Each final phase is one too.
type event string

const (
	eventStarted         event = "Started"
	eventWaiting         event = "Waiting"
	eventRollbackStarted event = "RollbackStarted"
	eventRolledBack      event = "RolledBack"
	eventReverted        event = "Reverted"
	eventCompletedLate   event = "CompletedLate"
	eventWarning         event = "Warning"
)

// wording returns an event's level and headline. With no level it is an Event and a log line only.
func (e event) wording() (notify.Level, string) {
	switch e {
	case eventStarted:
		return notify.LevelInfo, "Update started"
	case eventWaiting:
		return notify.LevelInfo, "Update is waiting"
	case event(v1alpha1.PhaseApplied):
		return notify.LevelInfo, "Update applied"
	case event(v1alpha1.PhaseRejected):
		return notify.LevelInfo, "Update rejected"
	case event(v1alpha1.PhaseExpired):
		return notify.LevelInfo, "Update expired"
	case eventCompletedLate:
		return notify.LevelInfo, "Update completed after all"
	case eventRollbackStarted:
		return notify.LevelInfo, "Rollback started"
	case event(v1alpha1.PhaseSucceeded):
		return notify.LevelSuccess, "Update succeeded"
	case eventRolledBack:
		return notify.LevelWarn, "Rolled back"
	case eventReverted:
		return notify.LevelWarn, "Update reverted"
	case eventWarning:
		return notify.LevelWarn, "Warning"
	case event(v1alpha1.PhaseFailed):
		return notify.LevelError, "Update failed"
	case event(v1alpha1.PhaseTimedOut):
		return notify.LevelError, "Update timed out"
	}
	return "", "Update superseded"
}

// warningHeadline is empty for a warning that has no headline of its own.
func warningHeadline(reason string) string {
	switch reason {
	case string(plan.ReasonInvalidSettings):
		return "Updates stopped by a bad setting"
	case reasonWorkloadDown:
		return "Workload is down"
	case reasonGateUndone:
		return "Gate removed by an undo"
	case plan.ReasonPinMissing:
		return "Pinned image is gone from the registry"
	}
	return ""
}

func (e event) level() notify.Level {
	level, _ := e.wording()
	return level
}

func noticeID(u *v1alpha1.ImageUpdate, n v1alpha1.Notice) string {
	return strings.TrimSuffix(fmt.Sprintf("%s.%s.%s", u.UID, n.Event, n.Reason), ".")
}

func (p *pass) compose(u *v1alpha1.ImageUpdate, stored v1alpha1.Notice) notify.Notice {
	n := p.noticeOf(event(stored.Event), stored.Reason, stored.Detail)
	n.ID, n.Time, n.Record, n.Next = noticeID(u, stored), stored.At.Time, u.Name, p.nextCommand(u, stored)
	if record.IsRollback(u) {
		n.Headline = strings.Replace(n.Headline, "Update", "Rollback", 1)
	}
	for _, c := range u.Spec.Containers {
		n.Changes = append(n.Changes, notify.Change{
			Container: c.Name, From: c.From.Image, To: c.To.Image, FromDigest: image.Digest(c.From.Digest), ToDigest: image.Digest(c.To.Digest),
		})
	}
	if progress := u.Status.Rollout; progress != nil && !record.Open(u) && isVerdict(u, stored) {
		n.Ready, n.Wanted, n.Took = progress.Available, progress.Wanted, stored.At.Sub(progress.StartedAt.Time)
	}
	if n.Level == notify.LevelSuccess {
		n.ReleaseNotes = p.Settings.ReleaseNotes
	}
	return n
}

func isVerdict(u *v1alpha1.ImageUpdate, n v1alpha1.Notice) bool {
	return n.Event == string(u.Status.Phase) || event(n.Event) == eventRolledBack || event(n.Event) == eventCompletedLate
}

func (p *pass) noticeOf(e event, reason, detail string) notify.Notice {
	level, headline := e.wording()
	if e == eventWarning {
		headline = cmp.Or(warningHeadline(reason), headline)
	}
	return notify.Notice{
		Level: level, Time: p.Now, Event: string(e), Reason: reason, Headline: headline, Detail: detail,
		Kind: string(p.Key.Kind), Namespace: p.Key.Namespace, Name: p.Key.Name, Channels: p.Settings.Notify,
	}
}

func (p *pass) nextCommand(u *v1alpha1.ImageUpdate, n v1alpha1.Notice) string {
	var verb string
	switch e := event(n.Event); {
	case n.Reason == policy.ReasonAwaitingApproval:
		return fmt.Sprintf("skeg approve -n %s imageupdate/%s", u.Namespace, u.Name)
	case n.Reason == reasonWorkloadDown && !record.IsRollback(u):
		verb = "rollback"
	case n.Reason == plan.ReasonRollbackImpossible, n.Reason == reasonWorkloadDown, e.level() == notify.LevelError:
		verb = "status"
	case e == eventRolledBack, e == event(v1alpha1.PhaseExpired), e == eventReverted && record.Blocks(u):
		verb = "retry"
	default:
		return ""
	}
	return fmt.Sprintf("skeg %s -n %s %s/%s", verb, p.Key.Namespace, strings.ToLower(string(p.Key.Kind)), p.Key.Name)
}

// report shows what is new in a saved record as Events, log lines and metrics.
func (p *pass) report(u *v1alpha1.ImageUpdate, before v1alpha1.ImageUpdateStatus) {
	if u.Status.Phase != before.Phase && !record.Open(u) {
		p.metrics.finished(u)
	}
	for _, stored := range u.Status.Notices[min(len(before.Notices), len(u.Status.Notices)):] {
		notice := p.compose(u, stored)
		text := fmt.Sprintf("%s: %s", notice.Headline, describeChanges(u.Spec.Containers))
		if stored.Detail != "" {
			text += ": " + stored.Detail
		}
		warning := notice.Level == notify.LevelWarn || notice.Level == notify.LevelError || stored.Reason == plan.ReasonStrategyCannotWork
		reason := stored.Event
		if event(stored.Event) == eventWarning {
			reason = stored.Reason
		}
		p.Events.Add(p.Workload, kubernetes.Event{Warning: warning, Reason: reason, Message: text})
		entry := p.logger().WithFields(logrus.Fields{"record": u.Name, "event": stored.Event, "reason": cmp.Or(stored.Reason, string(u.Spec.Trigger))})
		if warning {
			entry.Warn(text)
		} else {
			entry.Info(text)
		}
	}
}

func describeChanges(changes []v1alpha1.ContainerUpdate) string {
	parts := make([]string, len(changes))
	for i, c := range changes {
		from, to := c.From.Tag, c.To.Tag
		if from == to {
			from, to = withDigest(c.From), withDigest(c.To)
		}
		parts[i] = fmt.Sprintf("%s %s -> %s", c.Name, from, to)
	}
	return strings.Join(parts, ", ")
}

func withDigest(i v1alpha1.Image) string {
	if i.Digest == "" {
		return i.Tag
	}
	return i.Tag + "@" + image.Digest(i.Digest).Short()
}
