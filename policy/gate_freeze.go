package policy

import (
	"errors"
	"strings"
	"time"
)

// ReasonFrozen holds every update in a namespace until its freeze ends.
const ReasonFrozen = "Frozen"

const (
	keyFreezeUntil  key = "freeze-until"
	keyFreezeReason key = "freeze-reason"
	keyFreezeBy     key = "freeze-by"
	// keyFreezeAllSince extends a freeze to namespaces that are created later. Package kubernetes applies it.
	keyFreezeAllSince key = "freeze-all-since"
)

// Freeze stops the updates in a namespace for a time. The zero Freeze is none.
type Freeze struct {
	Until time.Time `json:"until"`
	// By and Reason may be empty.
	By     string `json:"by,omitempty"`
	Reason string `json:"reason,omitempty"`
}

// Holds reports whether the freeze is in force.
func (f Freeze) Holds(now time.Time) bool { return now.Before(f.Until) }

// String says who has frozen the updates, until when and why.
func (f Freeze) String() string {
	text := "frozen"
	if f.By != "" {
		text += " by " + f.By
	}
	return strings.TrimSuffix(text+" until "+formatTime(f.Until.UTC())+": "+f.Reason, ": ")
}

type freezeGate struct{ freeze Freeze }

func freezeKind() gateKind {
	return gateKind{keys: []key{keyFreezeUntil, keyFreezeReason, keyFreezeBy, keyFreezeAllSince}, read: func(r *reader) (gate, bool) {
		read(r, keyFreezeAllSince, time.Time{}, parseTimestamp)
		f := Freeze{read(r, keyFreezeUntil, time.Time{}, parseTimestamp), read(r, keyFreezeBy, "", parseText), read(r, keyFreezeReason, "", parseText)}
		if e, hasReason := r.find(keyFreezeReason, ""); hasReason && f.Until.IsZero() {
			r.fail(e, errors.New("a freeze needs skeg.dev/freeze-until too"))
		}
		return freezeGate{f}, !f.Until.IsZero()
	}}
}

// Freeze returns the freeze of the workload's namespace, which may have ended.
func (g Gates) Freeze() Freeze { return findGate[freezeGate](g).freeze }

func (g freezeGate) hold(_ Candidate, now time.Time) (Hold, bool) {
	return Hold{Reason: ReasonFrozen, Message: g.freeze.String(), Until: g.freeze.Until}, g.freeze.Holds(now)
}

func (freezeGate) String() string { return "" }

func parseTimestamp(text string) (time.Time, error) {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return t.UTC(), nil
		}
	}
	return time.Time{}, errors.New("want a time such as 2027-01-04T09:00:00+01:00, or a date, which begins at midnight UTC")
}
