// Package notify delivers notices about updates to chat, mail and webhook receivers. Its queues are in memory, so the
// caller must store undelivered notices and send them again after a restart.
package notify

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
)

// No notice has these levels, but Keel's NOTIFICATION_LEVEL may name them.
const (
	levelDebug update.Level = "debug"
	levelFatal update.Level = "fatal"
)

// parseLevel reads a level as Keel's NOTIFICATION_LEVEL spells it. An empty
// text is the default, info.
func parseLevel(text string) (update.Level, error) {
	switch level := update.Level(strings.ToLower(trimLine(text))); {
	case level == "":
		return update.LevelInfo, nil
	case level == "warning":
		return update.LevelWarn, nil
	case rankOf(level) >= 0:
		return level, nil
	}
	return "", fmt.Errorf("level %.40q is not debug, info, success, warn, error or fatal", text)
}

func rankOf(level update.Level) int {
	return slices.Index([]update.Level{levelDebug, update.LevelInfo, update.LevelSuccess, update.LevelWarn, update.LevelError, levelFatal}, level)
}

// Notice is one thing that happened to one workload. Any text may be untrusted.
type Notice struct {
	ID    string // The same on every attempt, so that a receiver can drop duplicates.
	Level update.Level
	Time  time.Time
	Event string // For machines: Started, Succeeded, Failed and so on.

	Kind, Namespace, Name string // Kind is spelled as in "Deployment".

	Record   string // The ImageUpdate's name, if there is one.
	Reason   string // For machines; may be empty.
	Headline string // For people: "Update failed".
	Detail   string // The cause, or what holds the update.
	Changes  []Change

	Ready, Wanted int32
	Took          time.Duration

	WriteBack update.WriteBack // The commit, pull request or Helm revision, if there is one.

	ReleaseNotes string   // Meant to be a URL.
	Next         string   // The command to run next.
	LogTail      string   // The last lines of a failed container's log.
	Channels     []string // The workload's notify setting.
}

// Change is one container's move between images, written as in the spec.
type Change struct {
	Container            string
	From, To             string
	FromDigest, ToDigest image.Digest
}

// Limits on a queued notice; text is counted in bytes.
const (
	maxName     = 320
	maxText     = 512
	maxDetail   = 2000
	maxLog      = 4000
	maxChanges  = 20
	maxChannels = 10
)

// sanitized returns a copy that is bounded in size and free of control
// characters. Every sender relies on that.
func (n Notice) sanitized(now time.Time) Notice {
	for _, name := range []*string{&n.ID, &n.Event, &n.Kind, &n.Namespace, &n.Name, &n.Record, &n.Reason, &n.Headline} {
		*name = cleanLine(*name, maxName)
	}
	n.Detail = cleanLine(n.Detail, maxDetail)
	n.ReleaseNotes = cleanLine(n.ReleaseNotes, maxText)
	n.Next = cleanLine(n.Next, maxText)
	n.LogTail = tail(strings.Trim(sanitize.Lines(n.LogTail), "\n"), maxLog)
	n.Changes = slices.Clone(n.Changes[:min(len(n.Changes), maxChanges)])
	for i := range n.Changes {
		c := &n.Changes[i]
		c.Container, c.From, c.To = cleanLine(c.Container, maxName), cleanLine(c.From, maxText), cleanLine(c.To, maxText)
		c.FromDigest = image.Digest(cleanLine(string(c.FromDigest), maxName))
		c.ToDigest = image.Digest(cleanLine(string(c.ToDigest), maxName))
	}
	if n.ID == "" {
		n.ID = rand.Text()
	}
	if n.Time.IsZero() {
		n.Time = now
	}
	return n
}

// identifier names the workload as Keel does.
func (n Notice) identifier() string {
	return strings.ToLower(n.Kind) + "/" + n.Namespace + "/" + n.Name
}

func cleanLine(s string, limit int) string { return sanitize.Cut(trimLine(s), limit) }

// trimLine returns s as one sanitized line, without the surrounding spaces, line breaks and BOM that pasted text often
// has.
func trimLine(s string) string { return strings.TrimSpace(sanitize.Line(s)) }

// tail keeps the end of a log, where the cause is, in whole lines if it can.
func tail(log string, limit int) string {
	if len(log) <= limit {
		return log
	}
	log = log[len(log)-limit:]
	if _, rest, found := strings.Cut(log, "\n"); found {
		log = rest
	}
	for log != "" && !utf8.RuneStart(log[0]) {
		log = log[1:]
	}
	return strings.Clone(log) // Copy it, so that the full log can be freed.
}
