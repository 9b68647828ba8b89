// Package survey says in one row how each tracked image stands. It does no I/O,
// and the command line shares it with the web page.
package survey

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// State is how a tracked image stands, in one stable word.
type State string

// The states, in the order in which they need attention.
const (
	// Invalid settings stop every update of the workload.
	Invalid  State = "Invalid"
	Failed   State = "Failed"
	TimedOut State = "TimedOut"
	// Stalled is a rollout that has met trouble and may yet heal.
	Stalled State = "Stalled"
	// Unpullable means that the registry no longer has the digest that the template names.
	Unpullable State = "Unpullable"
	// Unknown means that the registry gave no answer.
	Unknown    State = "Unknown"
	RolledBack State = "RolledBack"
	// Blocked means that the last update was rejected, expired or reverted.
	Blocked State = "Blocked"
	// NotReady means that pods are missing, and no update is the cause.
	NotReady State = "NotReady"
	// Held is an update that waits at a gate.
	Held    State = "Held"
	Rolling State = "Rolling"
	// Available is an update that nothing holds and that has not begun.
	Available State = "Available"
	Paused    State = "Paused"
	Current   State = "Current"
)

func (s State) rank() int {
	return slices.Index([]State{
		Invalid, Failed, TimedOut, Stalled, Unpullable, Unknown, RolledBack, Blocked, NotReady, Held, Rolling, Available, Paused, Current,
	}, s)
}

// Trouble reports whether someone should have a look.
func (s State) Trouble() bool { return s.rank() < Held.rank() }

// Row is one tracked image, or a workload with invalid settings. Its text is safe to show.
type Row struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
	Container string       `json:"container,omitempty"`
	// Image is the reference as the pod template has it.
	Image  string `json:"image,omitempty"`
	Policy string `json:"policy,omitempty"`
	// Running and Available are spelt as Short does.
	Running   string `json:"running,omitempty"`
	Available string `json:"available,omitempty"`
	State     State  `json:"state"`
	// Ready counts the pods on the update's target while one is under way or has failed, else all ready pods.
	Ready  int32 `json:"ready"`
	Wanted int32 `json:"wanted"`
	// Reason is for programs, and Why for people.
	Reason    string    `json:"reason,omitempty"`
	Why       string    `json:"why,omitempty"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// Record names the ImageUpdate that the state comes from.
	Record string `json:"record,omitempty"`
}

// The reasons that no record gives.
const (
	ReasonRegistryUnavailable = "RegistryUnavailable"
	// ReasonReverted means that someone else has put an older image back.
	ReasonReverted = "Reverted"
	// ReasonUnclearTag means that the image stays because Skeg cannot tell which other tag would be safe.
	ReasonUnclearTag = "UnclearTag"
)

// Unanswered keeps an image whose registry gave no answer from passing for current. The cause must be safe to show.
func (r *Row) Unanswered(cause string) {
	if r.State == Current {
		r.State, r.Reason, r.Why = Unknown, ReasonRegistryUnavailable, cause
	}
}

// Compare puts trouble first, and goes by name within a state.
func Compare(a, b *Row) int {
	if a.State != b.State {
		return cmp.Compare(a.State.rank(), b.State.rank())
	}
	return cmp.Or(
		strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name),
		cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Container, b.Container),
	)
}

// Sort orders rows as Compare does.
func Sort(rows []Row) { slices.SortFunc(rows, func(a, b Row) int { return Compare(&a, &b) }) }

// Short spells an image for a narrow column: "1.2.3", or "latest@4f53cda" with a digest.
func Short(tag string, digest image.Digest) string {
	_, hex, _ := strings.Cut(string(digest), ":")
	if hex == "" {
		return tag
	}
	return tag + "@" + hex[:min(len(hex), 7)]
}
