package policy

import (
	"fmt"
	"time"
)

// ReasonWindowClosed holds an update until its window opens.
const ReasonWindowClosed = "WindowClosed"

const keyWindow key = "window"

type windowGate struct{ open windows }

func windowKind() gateKind {
	return gateKind{keys: []key{keyWindow}, read: func(r *reader) (gate, bool) {
		open := read(r, keyWindow, windows{}, parseWindows)
		return windowGate{open}, open.text != ""
	}}
}

func (w windowGate) hold(_ Candidate, now time.Time) (Hold, bool) {
	opens, closed := w.open.closedUntil(now)
	return Hold{Reason: ReasonWindowClosed, Message: "the next update window opens at " + formatTime(opens), Until: opens}, closed
}

func (w windowGate) String() string { return fmt.Sprint(keyWindow, " ", w.open.text) }
