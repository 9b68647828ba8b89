package update

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// StatusState sums up a tracked image's status in one word. The values are stable.
type StatusState string

// The states, in the order in which they need attention.
const (
	// StateInvalid means that invalid settings stop every update of the workload.
	StateInvalid  StatusState = "Invalid"
	StateFailed   StatusState = "Failed"
	StateTimedOut StatusState = "TimedOut"
	// StateStalled is a rollout that has met trouble and may yet heal.
	StateStalled StatusState = "Stalled"
	// StateUnpullable means that the registry no longer has the digest that the template names.
	StateUnpullable StatusState = "Unpullable"
	// StateUnknown means that the registry gave no answer.
	StateUnknown StatusState = "Unknown"
	// StateUntracked means that there are settings for Skeg, and that they have no effect.
	StateUntracked  StatusState = "Untracked"
	StateRolledBack StatusState = "RolledBack"
	// StateBlocked means that the last update was rejected, expired or reverted.
	StateBlocked StatusState = "Blocked"
	// StateNotReady means that pods are missing, and no update is the cause.
	StateNotReady StatusState = "NotReady"
	// StateHeld is an update that waits at a gate.
	StateHeld    StatusState = "Held"
	StateRolling StatusState = "Rolling"
	// StateAvailable is an update that nothing holds and that has not begun.
	StateAvailable StatusState = "Available"
	StatePaused    StatusState = "Paused"
	StateCurrent   StatusState = "Current"
)

func (s StatusState) rank() int {
	return slices.Index([]StatusState{
		StateInvalid, StateFailed, StateTimedOut, StateStalled, StateUnpullable, StateUnknown, StateUntracked,
		StateRolledBack, StateBlocked, StateNotReady, StateHeld, StateRolling, StateAvailable, StatePaused, StateCurrent,
	}, s)
}

// Trouble reports whether someone should have a look.
func (s StatusState) Trouble() bool { return s.rank() < StateHeld.rank() }

// ReasonUnclearTag means that the image stays because Skeg cannot tell which other tag would be safe.
const ReasonUnclearTag = "UnclearTag"

// ImageStatus describes one tracked image, or a workload that has settings and tracks none. Its text is safe to show.
// Its JSON form is what skeg get and the web page's API print.
type ImageStatus struct {
	Namespace string       `json:"namespace"`
	Kind      rollout.Kind `json:"kind"`
	Name      string       `json:"name"`
	Container string       `json:"container,omitempty"`
	// Image is the reference as the pod template has it.
	Image  string `json:"image,omitempty"`
	Policy string `json:"policy,omitempty"`
	// Running is the version that serves, and Available the one that is next, failed or is blocked.
	Running   string      `json:"running,omitempty"`
	Available string      `json:"available,omitempty"`
	State     StatusState `json:"state"`
	// Ready counts the pods on the update's target while one is under way or has failed, and otherwise all ready pods.
	Ready  int32 `json:"ready"`
	Wanted int32 `json:"wanted"`
	// OldServing counts the ready pods that are not on the target while an update is under way or has failed.
	OldServing int32 `json:"oldServing,omitempty"`
	// Reason is for programs, and Why for people.
	Reason    string    `json:"reason,omitempty"`
	Why       string    `json:"why,omitempty"`
	HeldUntil time.Time `json:"heldUntil,omitzero"`
	// Freeze is set while the namespace is frozen.
	Freeze *policy.Freeze `json:"freeze,omitempty"`
	// Soak is set while the image in the template is soaking.
	Soak *Soak `json:"soak,omitempty"`
	// Record names the ImageUpdate that the state comes from.
	Record string `json:"record,omitempty"`
	// WriteBack names that record's commit, pull request or Helm revision.
	WriteBack WriteBack `json:"writeBack,omitzero"`
	// RegistryError is set whenever the last request to the registry failed, whatever the state.
	RegistryError string `json:"registryError,omitempty"`
	// Warnings about the workload's settings are given with its first image only.
	Warnings []string `json:"warnings,omitempty"`
	// Next is the update or rollback that the scans call for, or nil.
	Next *Next `json:"-"`
	// Result is the scan result that the status rests on, or nil.
	Result *Result `json:"-"`
}

// Intent says what a daemon would do with the image. It is empty until the registry has answered.
func (st *ImageStatus) Intent() string {
	switch next := st.Next; {
	case next != nil && next.Hold.Reason != "":
		return fmt.Sprintf("would update %s by %s, once this is lifted: %s", describeChange(next.ContainerUpdate), next.Strategy, next.Hold.Reason)
	case next != nil:
		return fmt.Sprintf("would update %s by %s", describeChange(next.ContainerUpdate), next.Strategy)
	case st.Result != nil:
		return fmt.Sprintf("would leave %s at %s: %s", st.Container, st.Image, st.Result.Reason)
	}
	return ""
}

// Next is one container's part in the update or rollback that the scans call for.
type Next struct {
	v1alpha1.ContainerUpdate
	Strategy   v1alpha1.Strategy
	RollbackOf string
	// Hold is zero unless something keeps it from starting.
	Hold policy.Hold
}

// CompareStatus puts trouble first, and goes by name within a state.
func CompareStatus(a, b *ImageStatus) int {
	if a.State != b.State {
		return cmp.Compare(a.State.rank(), b.State.rank())
	}
	return cmp.Or(
		strings.Compare(a.Namespace, b.Namespace), strings.Compare(a.Name, b.Name),
		cmp.Compare(a.Kind, b.Kind), strings.Compare(a.Container, b.Container),
	)
}

// Why joins clauses with whySeparator. A more urgent cause is put before them all, followed by whyAlso.
const (
	whySeparator = "; "
	whyAlso      = ". Also: "
)

// AddWhy appends a clause to Why.
func (st *ImageStatus) AddWhy(clause string) {
	st.Why = strings.TrimPrefix(st.Why+whySeparator+clause, whySeparator)
}

// WhyBesidesFreeze returns Why without the freeze, for a view that shows the freeze once and not on every row.
func (st *ImageStatus) WhyBesidesFreeze() string {
	if st.Freeze == nil {
		return st.Why
	}
	before, after, _ := strings.Cut(st.Why, st.Freeze.String())
	return strings.TrimPrefix(strings.TrimSuffix(strings.TrimSuffix(before, whySeparator), whyAlso)+after, whySeparator)
}
