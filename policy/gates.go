package policy

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const defaultApprovalDeadline = day

// The reasons of a Hold.
const (
	ReasonPaused            = "Paused"
	ReasonNotifyOnly        = "NotifyOnly"
	ReasonTagFlapping       = "TagFlapping"
	ReasonAwaitingSignature = "AwaitingSignature"
	ReasonAwaitingApproval  = "AwaitingApproval"
	ReasonApprovalExpired   = "ApprovalExpired"
	ReasonTooYoung          = "TooYoung"
	ReasonWindowClosed      = "WindowClosed"
)

// Gates are the conditions that an update must meet before it begins.
type Gates struct {
	Paused, NotifyOnly bool
	// Approvals is how many distinct people must approve.
	Approvals int
	// ApprovalDeadline counts from when approval is first asked for.
	ApprovalDeadline time.Duration
	Windows          Windows
	MinAge           time.Duration
	Verify           KeyRef
}

// Candidate is what is known of an image that waits at the gates.
type Candidate struct {
	// FirstSeen is when the digest was first seen; zero means just now.
	FirstSeen time.Time
	// AskedAt is when approval was first asked for; zero means at first sight.
	AskedAt   time.Time
	Approvers []string
	// Unverified says why the signature does not hold; it is empty when it does.
	Unverified string
	// SteadyUntil is the end of a flapping tag's hold.
	SteadyUntil time.Time
}

// Hold is a gate's answer that an update must wait.
type Hold struct {
	// Reason is stable and meant for programs; Message is for people.
	Reason  string
	Message string
	// Until is when the answer changes by itself, which for approvals is the
	// deadline. Zero means not until someone acts.
	Until time.Time
	// Expired is set if the update will never be let through.
	Expired bool
}

// Pins reports whether an update must name its digest, since a bare tag could
// move past a gate.
func (g Gates) Pins() bool { return g.Approvals > 0 || g.MinAge > 0 || g.Verify.Kind != "" }

// Hold returns the first gate that holds a candidate, if any does.
func (g Gates) Hold(c Candidate, now time.Time) (Hold, bool) {
	if c.FirstSeen.IsZero() {
		c.FirstSeen = now
	}
	switch {
	case g.Paused:
		return Hold{Reason: ReasonPaused, Message: "updates are paused"}, true
	case g.NotifyOnly:
		return Hold{Reason: ReasonNotifyOnly, Message: "updates are announced and not applied"}, true
	case now.Before(c.SteadyUntil):
		message := "the tag flips between digests and must hold steady until " + stamp(c.SteadyUntil.UTC())
		return Hold{Reason: ReasonTagFlapping, Message: message, Until: c.SteadyUntil}, true
	case g.Verify.Kind != "" && c.Unverified != "":
		message := fmt.Sprintf("waiting for a signature by the key in %s: %s", g.Verify, c.Unverified)
		return Hold{Reason: ReasonAwaitingSignature, Message: message}, true
	}
	if hold, held := g.holdForApprovals(c, now); held {
		return hold, true
	}
	if ripe := c.FirstSeen.Add(g.MinAge); g.MinAge > 0 && now.Before(ripe) {
		message := fmt.Sprintf("the image reaches the minimum age of %s at %s", formatDuration(g.MinAge), stamp(ripe.UTC()))
		return Hold{Reason: ReasonTooYoung, Message: message, Until: ripe}, true
	}
	if opens, closed := g.Windows.closedUntil(now); closed {
		return Hold{Reason: ReasonWindowClosed, Message: "the next update window opens at " + stamp(opens), Until: opens}, true
	}
	return Hold{}, false
}

func (g Gates) holdForApprovals(c Candidate, now time.Time) (Hold, bool) {
	people := slices.DeleteFunc(slices.Clone(c.Approvers), func(name string) bool { return name == "" })
	slices.Sort(people)
	votes := len(slices.Compact(people))
	if votes >= g.Approvals {
		return Hold{}, false
	}
	deadline := cmp.Or(c.AskedAt, c.FirstSeen).Add(cmp.Or(g.ApprovalDeadline, defaultApprovalDeadline))
	if now.Before(deadline) {
		message := fmt.Sprintf("%d of %d approvals; the request expires at %s", votes, g.Approvals, stamp(deadline.UTC()))
		return Hold{Reason: ReasonAwaitingApproval, Message: message, Until: deadline}, true
	}
	message := fmt.Sprintf("the request expired at %s with %d of %d approvals", stamp(deadline.UTC()), votes, g.Approvals)
	return Hold{Reason: ReasonApprovalExpired, Message: message, Expired: true}, true
}

func stamp(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }
