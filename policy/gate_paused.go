package policy

import "time"

// ReasonPaused holds every update until someone lifts the pause.
const ReasonPaused = "Paused"

const keyPaused key = "paused"

type pausedGate bool

func pausedKind() gateKind {
	return gateKind{keys: []key{keyPaused}, stricter: isOnlyFirstTrue, read: func(r *reader) (gate, bool) {
		return pausedGate(true), read(r, keyPaused, false, parseBool)
	}}
}

// Paused reports whether someone has paused the workload's updates.
func (g Gates) Paused() bool { return bool(findGate[pausedGate](g)) }

func (pausedGate) hold(Candidate, time.Time) (Hold, bool) {
	return Hold{Reason: ReasonPaused, Message: "updates are paused"}, true
}

func (pausedGate) String() string { return string(keyPaused) }

// Paused reports whether the Namespace pauses all its workloads.
func (n *Namespace) Paused() bool {
	if n == nil {
		return false
	}
	_, paused := pausedKind().read(&reader{entries: n.entries})
	return paused
}
