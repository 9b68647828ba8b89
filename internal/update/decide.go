// Package update decides what happens to one workload's images. It does no I/O.
//
// Fold turns a workload, its pods and its records into a State. Decide takes that state and the facts from
// outside the cluster, and returns the records to save, the actions to take and the status to show. The daemon
// carries the plan out. The command line and the web page call the same function, and show only its status.
//
// Start reading at Decide, and then at lifecycle.go, which has every transition of an update.
package update

import (
	"cmp"
	"maps"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/rollout"
)

// Facts are what Decide needs besides the state. The zero Facts will do for a caller who only wants the status.
type Facts struct {
	// Scans has an entry, by container, for each image that the registry is being asked about.
	Scans map[string]Scan
	// Delivery is the workload's last delivery in this process.
	Delivery Delivery
	// MaxRollouts is the daemon's limit on concurrent rollouts, or zero. SlotFree is true if this workload may start one.
	MaxRollouts int
	SlotFree    bool
	// WatchedSince is when this process last began to see the cluster without a break. No timeout counts the time before.
	WatchedSince time.Time

	// Refusal is the API server's answer to the last eviction, if it refused.
	Refusal Refusal
	// SaveError is the API server's answer to the last attempt to save a record, if it refused.
	SaveError SaveError
	// Warning is the answer to Needs.WarningOf.
	Warning ObjectWarning
	// ExclusiveClaims answers Needs.Claims. It says of each claim whether only one node can mount it.
	ExclusiveClaims map[string]bool
	// Memory is that of the last plan that was carried out.
	Memory Memory
}

// Memory is what one process remembers about a workload from one decision to the next. A restart may lose it.
type Memory struct {
	// Rolling has the records that were Rolling, so that their deletion can be noticed.
	Rolling History
	gates   gateMemory
	// writersCheckedAt is the generation at which the workload was last checked for images without a record.
	writersCheckedAt int64
	prunedAt         time.Time
}

// Plan is what Decide wants done.
type Plan struct {
	Needs Needs
	// Records are saved first, in this order. If one cannot be saved, the rest of the plan is dropped.
	Records History
	Actions []Action
	// Prune has the records to delete.
	Prune History
	// Warnings belong to no record. The same ones come with every plan for as long as they hold.
	Warnings []Warning
	// Culprit names the container whose log should go with the notice of a failure.
	Culprit rollout.ContainerKey
	// RequeueAt is when to decide again even if nothing changes. It may be zero.
	RequeueAt time.Time

	// Settled is true if all that the scans call for is on record, so that the hints behind them can be dropped.
	Settled bool
	// Evicting is true while pods are due to be evicted, so that the last Refusal still matters.
	Evicting bool
	// HoldsSlot and WantsSlot are the workload's place under the limit on concurrent rollouts.
	HoldsSlot, WantsSlot bool
	Memory               Memory

	// Status describes the state as it was given, before any of the plan is carried out.
	Status []ImageStatus
}

// Needs are what the caller has to get before a plan, or the next one, can go ahead.
type Needs struct {
	// LiveRead is true if the plan has a step that stale data could make wrong, such as an eviction or a verdict.
	// The caller must then drop the plan, read the workload from the API server and decide again.
	LiveRead bool
	// WarningOf is the UID of an object whose last Warning Event may explain a wait. The caller should decide again with it.
	WarningOf string
	// Claims names volume claims to look up. The caller should decide again with them.
	Claims []string
	// Slot is true if the plan starts a rollout, and is valid only if the caller can take a rollout slot for it.
	Slot bool
	// Scans asks, by container, for a result from no earlier than the given time. The plan is valid without them.
	Scans map[string]time.Time
}

// Action is a write to anything but a record.
type Action struct {
	Kind ActionKind
	// Update names the record that the action is for.
	Update string
	// Write is what Deliver, Cancel and Restart are about.
	Write Write
	// Pods are those to Evict, in order.
	Pods []rollout.Pod
	// OnSuccess, unless nil, is a change to make to the record once the action has had an effect.
	OnSuccess func(*v1alpha1.ImageUpdate)
}

// ActionKind says what an Action does.
type ActionKind string

// The kinds of action.
const (
	// Deliver starts to get a change into the pod template, and Cancel withdraws one that has not arrived.
	Deliver ActionKind = "Deliver"
	Cancel  ActionKind = "Cancel"
	Evict   ActionKind = "Evict"
	// Restart replaces the pods once more, through an annotation on the pod template.
	Restart ActionKind = "Restart"
)

// Decide returns what to do next about a workload. It changes neither of its arguments.
func Decide(state *State, facts Facts, now time.Time) Plan {
	d := &decision{facts: facts, now: now, stored: state}
	d.plan.Memory = facts.Memory
	d.setState(state)
	d.plan.Status = d.status()
	if d.Rollout.Gone {
		d.failDeleted()
		return d.plan
	}
	if facts.Delivery.Generation > d.Rollout.Generation {
		// The cache has not seen Skeg's own write yet. Its arrival leads to the next decision.
		d.plan.HoldsSlot = true
		return d.plan
	}
	given := d.results
	d.recoverRecords()
	d.observeDelivery()
	d.observeTemplate()
	d.observeVotes()
	verdict := d.judge()
	// If the records have changed a query by now, its result is not acted on until the next scan.
	usesAllResults := maps.Equal(given, d.results)
	d.advance()
	d.endMovedTags()
	d.replacePods(verdict)
	d.warn()
	d.prune()
	d.setSlot()
	d.rememberRolling()
	d.plan.Settled = d.plan.Settled && usesAllResults
	return d.plan
}

// decision is one call of Decide. Its State always includes the records that the plan has changed so far.
type decision struct {
	*State
	stored *State
	facts  Facts
	now    time.Time
	plan   Plan
	// results has, by container, the results that answer the present query of a registry that works.
	results map[string]*Result
}

func (d *decision) setState(s *State) {
	d.State, d.results = s, map[string]*Result{}
	for _, img := range s.Tracked() {
		scan := d.facts.Scans[img.Name]
		if scan.Result == nil || d.registryProblem(img.Name) != "" {
			continue
		}
		if query, _ := s.Query(img, scan.Triggers, d.now); scan.Query.Covers(query) {
			d.results[img.Name] = scan.Result
		}
	}
}

// edit changes a copy of the update's record. If that makes a difference, the plan saves it and the state is folded again.
// The fold replaces every *Update and *Change, so edit goes by name and accepts one from an earlier state.
func (d *decision) edit(u *Update, change func(*v1alpha1.ImageUpdate)) {
	known := d.Update(u.Name)
	record := cmp.Or(known, u).DeepCopy()
	change(record)
	if known == nil || !isSameRecord(known.ImageUpdate, record) {
		d.plan.Records = append(d.plan.Records.Without(record.Name), record)
		d.setState(Fold(d.Workload, d.History().With(record)))
	}
}

// needLiveRead marks the plan as one that must not rest on a cache.
func (d *decision) needLiveRead() { d.plan.Needs.LiveRead = !d.Live }

func (d *decision) requeueBy(t time.Time) {
	if !t.IsZero() && (d.plan.RequeueAt.IsZero() || t.Before(d.plan.RequeueAt)) {
		d.plan.RequeueAt = t
	}
}

// setSlot frees the slot of a rollout that is held with no deadline, as by a pause, since it could stop all others.
func (d *decision) setSlot() {
	for _, u := range d.InStage(Delivering, Converging) {
		d.plan.HoldsSlot = d.plan.HoldsSlot || !u.Status.Rollout.ClockStopped
	}
	for _, u := range d.InStage(Gated) {
		couldStart := d.Invalid == nil && !d.hasRegistryProblem(u)
		d.plan.WantsSlot = d.plan.WantsSlot || u.Status.Reason == ReasonQueued && couldStart
	}
}
