package policy

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// ReasonWindowClosed holds an update until its window opens.
const ReasonWindowClosed = "WindowClosed"

const keyWindow key = "window"

// maxWindowSteps bounds the search for a time at which two windows are open together. It covers over a week of short ones.
const maxWindowSteps = 1000

// windowGate has the workload's windows and its Namespace's. It is open while all of them are.
type windowGate struct{ all []windows }

func windowKind() gateKind {
	return gateKind{keys: []key{keyWindow}, read: func(r *reader) (gate, bool) {
		var g windowGate
		for _, e := range r.findBoth(keyWindow) {
			if open := parseEntry(r, e, windows{}, parseWindows); open.text != "" {
				g.all = append(g.all, open)
			}
		}
		return g, len(g.all) > 0
	}}
}

func (w windowGate) hold(_ Candidate, now time.Time) (Hold, bool) {
	opens := now
	for range maxWindowSteps {
		from := opens
		for _, open := range w.all {
			if next, closed := open.closedUntil(opens); closed {
				opens = next
			}
		}
		if opens.Equal(from) {
			return Hold{Reason: ReasonWindowClosed, Message: "the next update window opens at " + formatTime(opens), Until: opens}, opens.After(now)
		}
	}
	return Hold{Reason: ReasonWindowClosed, Message: "the workload's update window and its Namespace's are never open together"}, true
}

func (w windowGate) String() string {
	var texts []string
	for _, open := range w.all {
		texts = append(texts, open.text)
	}
	return fmt.Sprint(keyWindow, " ", strings.Join(slices.Compact(texts), " and "))
}
