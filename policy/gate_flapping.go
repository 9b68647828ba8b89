package policy

import "time"

// ReasonTagFlapping holds a tag that keeps flipping between the same digests.
const ReasonTagFlapping = "TagFlapping"

// flappingGate has no setting: every workload has it.
type flappingGate struct{}

func flappingKind() gateKind {
	return gateKind{read: func(*reader) (gate, bool) { return flappingGate{}, true }}
}

func (flappingGate) hold(c Candidate, now time.Time) (Hold, bool) {
	message := "the tag flips between digests and must hold steady until " + formatTime(c.SteadyUntil.UTC())
	return Hold{Reason: ReasonTagFlapping, Message: message, Until: c.SteadyUntil}, now.Before(c.SteadyUntil)
}

func (flappingGate) String() string { return "" }
