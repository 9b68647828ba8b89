package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

const (
	// ReasonAwaitingApproval holds an update that too few people have approved.
	ReasonAwaitingApproval = "AwaitingApproval"
	// ReasonApprovalExpired ends one that had too few at the deadline.
	ReasonApprovalExpired = "ApprovalExpired"
)

const (
	keyApprovals        key = "approvals"
	keyApprovalDeadline key = "approval-deadline"

	defaultApprovalDeadline = day
)

type approvalsGate struct {
	needed   int
	deadline time.Duration
}

func approvalsKind() gateKind {
	stricter := func(k key, a, b string) bool {
		if k == keyApprovalDeadline {
			return exceeds(parseDeadline, b, a)
		}
		return exceeds(parseApprovals, a, b)
	}
	return gateKind{keys: []key{keyApprovals, keyApprovalDeadline}, stricter: stricter, read: func(r *reader) (gate, bool) {
		needed := read(r, keyApprovals, 0, parseApprovals)
		return approvalsGate{int(needed), read(r, keyApprovalDeadline, defaultApprovalDeadline, parseDeadline)}, needed > 0
	}}
}

// Approvals returns how many distinct people must approve.
func (g Gates) Approvals() int { return findGate[approvalsGate](g).needed }

// ApprovalDeadline returns how long they have, from when they are first asked. It is zero if nobody must.
func (g Gates) ApprovalDeadline() time.Duration { return findGate[approvalsGate](g).deadline }

func (a approvalsGate) hold(c Candidate, now time.Time) (Hold, bool) {
	people := slices.DeleteFunc(slices.Clone(c.Approvers), func(name string) bool { return name == "" })
	slices.Sort(people)
	votes := len(slices.Compact(people))
	if votes >= a.needed {
		return Hold{}, false
	}
	deadline := cmp.Or(c.AskedAt, c.FirstSeen).Add(a.deadline)
	if now.Before(deadline) {
		message := fmt.Sprintf("%d of %d approvals; the request expires at %s", votes, a.needed, formatTime(deadline.UTC()))
		return Hold{Reason: ReasonAwaitingApproval, Message: message, Until: deadline}, true
	}
	message := fmt.Sprintf("the request expired at %s with %d of %d approvals", formatTime(deadline.UTC()), votes, a.needed)
	return Hold{Reason: ReasonApprovalExpired, Message: message, Expired: true}, true
}

func (approvalsGate) bindsToDigest() {}

func (a approvalsGate) String() string { return fmt.Sprint(keyApprovals, " ", a.needed) }

func parseApprovals(text string) (int32, error) { return parseCount(text, 0, 100) }

// parseDeadline follows Keel: a bare number is hours, and zero is the default.
func parseDeadline(text string) (time.Duration, error) {
	if text != "" && isDigit(text[len(text)-1]) && strings.Trim(text, "0123456789.") == "" {
		text += "h"
	}
	d, err := parseDuration(text)
	return cmp.Or(d, defaultApprovalDeadline), err
}
