package notify

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

// OfRecord returns the full form of a notice that is stored in a record. Its Level is empty if it is not to be sent.
func OfRecord(w *update.Workload, record *v1alpha1.ImageUpdate, stored v1alpha1.Notice) Notice {
	u := update.ReadUpdate(record)
	details := u.NoticeDetails(stored)
	n := Notice{
		ID:    strings.TrimSuffix(fmt.Sprintf("%s.%s.%s", record.UID, stored.Event, stored.Reason), "."),
		Level: details.Level, Headline: details.Headline, Time: stored.At.Time, Event: stored.Event, Reason: stored.Reason, Detail: stored.Detail,
		Record: record.Name, Next: details.Next, WriteBack: u.WriteBack,
	}
	for _, c := range details.Changes {
		change := Change{Container: c.Name, To: c.To.Image, ToDigest: image.Digest(c.To.Digest)}
		if !u.IsBlock() {
			change.From, change.FromDigest = c.From.Image, image.Digest(c.From.Digest)
		}
		n.Changes = append(n.Changes, change)
	}
	if progress := record.Status.Rollout; details.IsVerdict {
		n.Ready, n.Wanted, n.Took = progress.Available, progress.Wanted, stored.At.Sub(progress.StartedAt.Time)
	}
	if n.Level == update.LevelSuccess {
		n.ReleaseNotes = w.Settings.ReleaseNotes
	}
	return n.withWorkload(w)
}

// OfWarning returns the notice of a warning that belongs to no record.
func OfWarning(w *update.Workload, warning update.Warning, now time.Time) Notice {
	_, headline := update.Headline(update.EventWarning, warning.Reason)
	return Notice{
		ID:    fmt.Sprintf("%s.%s.%.8x", w.UID, warning.Reason, sha256.Sum256([]byte(warning.Message))),
		Level: warning.Level, Headline: headline, Time: now, Event: string(update.EventWarning), Reason: warning.Reason, Detail: warning.Message,
	}.withWorkload(w)
}

func (n Notice) withWorkload(w *update.Workload) Notice {
	n.Kind, n.Namespace, n.Name, n.Channels = string(w.Key.Kind), w.Key.Namespace, w.Key.Name, w.Settings.Notify
	return n
}
