package policy

import "time"

// ReasonTagFlapping holds a tag that keeps flipping between the same digests.
const ReasonTagFlapping = "TagFlapping"

// steadyGate has no setting: every workload has it.
type steadyGate struct{}

func steadyKind() gateKind {
	return gateKind{read: func(*reader) (gate, bool) { return steadyGate{}, true }}
}

func (steadyGate) hold(c Candidate, now time.Time) (Hold, bool) {
	message := "the tag flips between digests and must hold steady until " + stamp(c.SteadyUntil.UTC())
	return Hold{Reason: ReasonTagFlapping, Message: message, Until: c.SteadyUntil}, now.Before(c.SteadyUntil)
}

func (steadyGate) String() string { return "" }
