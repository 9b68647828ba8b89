// Package update decides what happens to one workload's images. It does no I/O.
//
// Fold turns a workload, its pods and its records into a State. Decide takes that state and the facts from
// outside the cluster, and returns the records to save, the actions to take and the status to show. The daemon
// carries the plan out. The command line and the web page call the same function, and show only its status.
//
// An update is one ImageUpdate object, also called its record. It has one change for each container that it moves.
// A change is open until it has a verdict, which is a final phase. A pin is a digest in the template's image
// reference, and a bare tag is a reference without one. A tag serves the digest that the registry returns for it.
//
// Start reading at Decide, and then at lifecycle.go, which has every transition of an update.
package update

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/provider/rollout"
)

// Facts are what Decide needs besides the state. The zero Facts will do for a caller who only wants the status.
type Facts struct {
	// Scans has an entry, by container, for each image that the registry is being asked about.
	Scans map[string]Scan
	// Deliveries has, by record, this process's last call to the deliverer.
	Deliveries map[string]Delivery
	// MaxRollouts is the daemon's limit on concurrent rollouts, or zero. SlotFree is true if this workload may start one.
	MaxRollouts int
	SlotFree    bool
	// Retention is how long a record is kept even if it is not among the newest.
	Retention time.Duration
	// WatchedSince is when this process became leader, or when the API server last failed to answer if that is later.
	// Timeouts do not count the time before it.
	WatchedSince time.Time

	// EvictionRefusal is the API server's answer to the last eviction, if it refused.
	EvictionRefusal EvictionRefusal
	// SaveError is the API server's answer to the last attempt to save a record, if it refused.
	SaveError SaveError
	// Warning is the answer to Needs.WarningOf.
	Warning ObjectWarning
	// ExclusiveClaims answers Needs.Claims. It says of each claim whether only one node can mount it.
	ExclusiveClaims map[string]bool
	// LiveUpstreams answers Needs.Upstreams.
	LiveUpstreams Upstreams
	// Local comes from the last plan that was carried out.
	Local LocalState
}

// LocalState is what one process keeps about a workload from one decision to the next. A restart may lose it.
type LocalState struct {
	// Rolling has the records that were Rolling or had a pull request, so that their deletion can be noticed.
	Rolling History
	gates   seenGates
	// writersCheckedAt is the generation at which the workload was last checked for images without a record.
	writersCheckedAt int64
	prunedAt         time.Time
	// soaksSeenAt has, by record, when the last decision saw the clock of its soak run.
	soaksSeenAt map[string]time.Time
	// unreadySince has when each container of a soak was first seen unready. Kubernetes keeps that time only for the whole pod.
	unreadySince map[rollout.ContainerKey]time.Time
}

// Plan is what Decide wants done.
type Plan struct {
	Needs Needs
	// Records are saved first, in this order. If one cannot be saved, the later ones and the actions are dropped.
	// Prune and Warnings still apply then, since they may free a quota or report the failure.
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

	// ResultsHandled is true if the records reflect every scan result, so that the hints that led to those scans can be acknowledged.
	ResultsHandled bool
	// Evicting is true while pods are due to be evicted, so that the last EvictionRefusal still matters.
	Evicting bool
	// HoldsSlot is true if the workload counts towards the limit on concurrent rollouts, and WantsSlot if it waits for a slot.
	HoldsSlot, WantsSlot bool
	Local                LocalState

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
	// Upstreams is true if a promotion is due. The caller should read the upstreams from their API servers, and decide again with them.
	Upstreams bool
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
	// Write is the change to the pod template, for every kind but Evict.
	Write Write
	// Known has, by container, the images that a write-back may find in the workload's source.
	Known map[string][]image.Reference
	// Repeat is true if an earlier call may have made the write-back already.
	Repeat bool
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
	// Check asks what has become of a pull request or a commit.
	Check ActionKind = "Check"
	Evict ActionKind = "Evict"
	// Restart replaces the pods once more, through an annotation on the pod template.
	Restart ActionKind = "Restart"
)

// Decide returns what to do next about a workload. It does not change its arguments.
func Decide(state *State, facts Facts, now time.Time) Plan {
	d := &decision{facts: facts, now: now, stored: state}
	d.plan.Local = facts.Local
	d.setState(state)
	d.plan.Status = d.status()
	if d.Rollout.Gone {
		d.failDeleted()
		return d.plan
	}
	for _, delivery := range facts.Deliveries {
		if delivery.Generation > d.Rollout.Generation {
			// The cache has not seen Skeg's own write yet. Its arrival leads to the next decision.
			d.plan.HoldsSlot = true
			return d.plan
		}
	}
	given := d.results
	// First bring the records up to date with what has happened.
	d.recoverRecords()
	d.storeReceipts()
	d.observeDelivery()
	d.observeTemplate()
	d.storeTagOrders()
	d.closeRequests()
	d.endRejectedOrUntracked()
	d.endBlocked()
	d.endRefusedUpstream()
	d.advanceSoaks()
	d.noteLateCrashes()
	outcome := d.judge()
	// That may have changed a container's query. The result of the old query is then
	// missing from d.results, and its hints must stay until the next scan has been acted on.
	usesAllResults := maps.Equal(given, d.results)

	// Then start what is due. This comes before any eviction, so that no pod is replaced by an image that is on its way out.
	d.advance()
	d.endMovedTags()
	d.replacePods(outcome)

	d.reportWriteBacks()
	d.warn()
	d.prune()
	d.setSlot()
	d.keepRollingRecords()
	d.plan.ResultsHandled = d.plan.ResultsHandled && usesAllResults
	return d.plan
}

// decision is one call of Decide. Its State always includes the records that the plan has changed so far.
type decision struct {
	*State
	// stored is the state as Decide got it, without the plan's changes.
	stored *State
	facts  Facts
	now    time.Time
	plan   Plan
	// results has the usable scan results, by container. It leaves out a result that
	// answers an earlier query, and one whose registry is failing.
	results map[string]*Result
	// scope is the repository that drafts are being built for, or empty for all containers. See scopes.
	scope image.Repository
}

func (d *decision) setState(s *State) {
	d.State, d.results = s, map[string]*Result{}
	for _, img := range s.Tracked() {
		scan := d.facts.Scans[img.Name]
		if scan.Result == nil || d.registryProblem(img.Name) != "" {
			continue
		}
		if query, _ := s.Query(img, scan.Triggers, d.now); scan.Query.Expand().Covers(query) {
			d.results[img.Name] = scan.Result
		}
	}
}

// edit changes a copy of the update's record. If that makes a difference, the plan saves it and the state is folded again.
// Folding replaces every *Update and *Change, so the caller's pointers are stale afterwards. It is safe
// to pass a stale u, since edit looks the record up by name.
func (d *decision) edit(u *Update, change func(*v1alpha1.ImageUpdate)) {
	known := d.Update(u.Name)
	record := cmp.Or(known, u).DeepCopy()
	change(record)
	if known != nil && isSameRecord(known.ImageUpdate, record) {
		return
	}
	// A record keeps the place of its first edit. Later edits of other records may rest on that one, and a crash can come between the saves.
	if i := slices.IndexFunc(d.plan.Records, func(r *v1alpha1.ImageUpdate) bool { return r.Name == record.Name }); i >= 0 {
		d.plan.Records[i] = record
	} else {
		d.plan.Records = append(d.plan.Records, record)
	}
	d.setState(Fold(d.Workload, d.History().With(record)))
}

// needLiveRead marks the plan as one that must not rest on a cache.
func (d *decision) needLiveRead() { d.plan.Needs.LiveRead = !d.LiveRead }

func (d *decision) requeueBy(t time.Time) { d.plan.RequeueAt = times.Earlier(d.plan.RequeueAt, t) }

// setSlot sets the plan's HoldsSlot and WantsSlot. A rollout whose timeout is
// stopped, as by a pause, holds no slot, since it could keep the others waiting for ever.
func (d *decision) setSlot() {
	for _, u := range d.InStage(Delivering, Converging) {
		d.plan.HoldsSlot = d.plan.HoldsSlot || !u.Status.Rollout.ClockStopped
	}
	for _, u := range d.InStage(Gated) {
		couldStart := d.Invalid == nil && !d.hasRegistryProblem(u)
		if u.Status.Reason == ReasonQueued && couldStart {
			d.plan.WantsSlot = true
		}
	}
}
