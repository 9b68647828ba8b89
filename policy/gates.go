package policy

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// gateKinds lists the gates in the order in which they hold. Each has a file of its own.
func gateKinds() []gateKind {
	return []gateKind{
		afterKind(),
		pausedKind(),
		freezeKind(),
		notifyOnlyKind(),
		flappingKind(),
		signatureKind(),
		approvalsKind(),
		ageKind(),
		windowKind(),
	}
}

// gateKind says how a gate is set on a workload.
type gateKind struct {
	keys []key
	// read is false if the workload has no such gate.
	read func(*reader) (gate, bool)
	// stricter reports whether value a of a key holds more updates than value b. It is false if
	// either is invalid. It is nil if the workload's gate and its Namespace's both apply.
	stricter func(k key, a, b string) bool
}

// gate is one condition, with its settings.
type gate interface {
	hold(c Candidate, now time.Time) (Hold, bool)
	// String spells it as its setting. It is empty for a gate that has none.
	String() string
}

// digestGate judges one digest, so a bare tag could move past it.
type digestGate interface {
	gate
	bindsToDigest()
}

// Gates are the conditions that an update must meet before it begins.
type Gates struct{ all []gate }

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

func (r *reader) gates() Gates {
	var g Gates
	for _, kind := range gateKinds() {
		if one, set := kind.read(r); set {
			g.all = append(g.all, one)
		}
	}
	return g
}

// Hold returns the first gate that holds a candidate, if any does.
func (g Gates) Hold(c Candidate, now time.Time) (Hold, bool) {
	c.FirstSeen = cmp.Or(c.FirstSeen, now)
	for _, one := range g.all {
		if hold, held := one.hold(c, now); held {
			return hold, true
		}
	}
	return Hold{}, false
}

// Pins reports whether an update must name its digest, since a bare tag could move past a gate.
func (g Gates) Pins() bool { return findGate[digestGate](g) != nil }

// List spells the gates that are set, such as "min-age 7d".
func (g Gates) List() []string {
	var texts []string
	for _, one := range g.all {
		texts = append(texts, one.String())
	}
	return slices.DeleteFunc(texts, func(text string) bool { return text == "" })
}

// findGate returns the zero G if there is no such gate.
func findGate[G gate](g Gates) G {
	for _, one := range g.all {
		if found, ok := one.(G); ok {
			return found
		}
	}
	var none G
	return none
}

// exceeds reports whether two values are valid, and the first is the greater.
func exceeds[T cmp.Ordered](parse func(string) (T, error), a, b string) bool {
	x, errA := parse(a)
	y, errB := parse(b)
	return errA == nil && errB == nil && x > y
}

// isOnlyFirstTrue is the stricter function of a gate that is on or off.
func isOnlyFirstTrue(_ key, a, b string) bool {
	return strings.EqualFold(a, "true") && strings.EqualFold(b, "false")
}

func formatTime(t time.Time) string { return t.Format("2006-01-02 15:04:05 MST") }
