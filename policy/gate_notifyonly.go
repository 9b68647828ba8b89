package policy

import "time"

// ReasonNotifyOnly holds an update that is only to be announced.
const ReasonNotifyOnly = "NotifyOnly"

const keyNotifyOnly key = "notify-only"

type notifyOnlyGate struct{}

func notifyOnlyKind() gateKind {
	return gateKind{keys: []key{keyNotifyOnly}, stricter: isOnlyFirstTrue, read: func(r *reader) (gate, bool) {
		return notifyOnlyGate{}, read(r, keyNotifyOnly, false, parseBool)
	}}
}

func (notifyOnlyGate) hold(Candidate, time.Time) (Hold, bool) {
	return Hold{Reason: ReasonNotifyOnly, Message: "updates are announced and not applied"}, true
}

func (notifyOnlyGate) String() string { return string(keyNotifyOnly) }
