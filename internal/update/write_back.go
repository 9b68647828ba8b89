package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/policy"
)

// With write-back to Git, another tool brings the change to the template, at a time of its own choosing.
//
// A pull request can be closed, so its update stays Gated, and is held or superseded like any other. A commit cannot
// be taken back, since the tool may have read it already. So it counts as a patch does: no gate stops its update any
// more, the next update is committed on top of it, and the pods are judged whenever it arrives.

// The pull request or the branch of a waiting update is checked after half of the time that it has waited, within these limits.
const (
	minCheckInterval = 2 * time.Second
	maxCheckInterval = 5 * time.Minute
)

// writeBackErrorDelay is how long a write-back may fail or wait before the record says so. A refusal shows at once.
const writeBackErrorDelay = 10 * time.Second

func (s *State) writeBackMethod() policy.WriteBackMethod { return s.Settings.WriteBackMethod() }

// uncommitted returns the pending updates that the gates and the policy still have a say in, among the containers in scope.
func (d *decision) uncommitted() []*Update {
	return filter(d.Pending(), func(u *Update) bool {
		changed := last(d.Images, func(img *ImageState) bool { return u.Change(img.Name) != nil })
		return !u.AwaitsSync() && (changed == nil || d.inScope(changed))
	})
}

// scopes returns the repositories whose updates are decided on separately, since each has its own pull request.
// Otherwise it has only the empty one, which stands for all containers.
func (s *State) scopes() []image.Repository {
	if s.writeBackMethod() != policy.WriteBackPullRequest || len(s.Images) == 0 {
		return []image.Repository{""}
	}
	var repositories []image.Repository
	for _, img := range s.Images {
		if !slices.Contains(repositories, img.Spec.Repository) {
			repositories = append(repositories, img.Spec.Repository)
		}
	}
	return repositories
}

func (d *decision) forEachScope(do func()) {
	for _, scope := range d.scopes() {
		d.scope = scope
		do()
	}
	d.scope = ""
}

func (d *decision) inScope(img *ImageState) bool {
	return d.scope == "" || d.scope == img.Spec.Repository
}

// committed returns the container's changes that are in Git and have yet to reach the template, oldest first.
func (img *ImageState) committed() []*Change {
	return filter(img.Changes, func(c *Change) bool { return c.Update.AwaitsSync() && c.IsOpen() })
}

// mustAwaitSync reports whether a candidate has to wait for the container's commits to arrive. It does if it is lower than one
// of them. It also does if the template has it or is about to, since its own commit's arrival could then not be recognized.
func (img *ImageState) mustAwaitSync(candidate Version) bool {
	return slices.ContainsFunc(img.committed(), func(c *Change) bool {
		inTemplate := img.Current != nil && img.Current.target() == candidate
		return inTemplate || c.target() == candidate || img.Rule.Lower(candidate.Tag, c.To.Tag)
	})
}

// keepsPullRequest reports whether an update other than the newest keeps its pull request open. A rollback does while the
// bad image is in place. Any other does until the newest, which a gate holds, takes the request over.
func (d *decision) keepsPullRequest(u, newest *Update) bool {
	if !u.AwaitsMerge() || d.writeBackMethod() != policy.WriteBackPullRequest {
		return false
	}
	if u.IsRollback() {
		bad := d.Update(u.Spec.RollbackOf)
		return bad != nil && bad.Blocks() && !u.AnyChange(func(c *Change) bool {
			img := d.Image(c.Name)
			return img == nil || !img.templateMatches(c.From) || len(img.committed()) > 0
		})
	}
	if newest == nil || d.overtakenBy(u) != nil || isHeld(d.gateHold(u, "", d.now)) || d.promotion(u).Stability != Stable {
		return false
	}
	return !u.AnyChange(func(c *Change) bool {
		img, next, result := d.Image(c.Name), newest.Change(c.Name), d.results[c.Name]
		if next == nil || result == nil || slices.Contains(result.Withdrawn, c.target()) {
			return true
		}
		return img.Rule.Lower(next.To.Tag, c.To.Tag) || !img.templateMatches(c.From)
	})
}

// observeMerge begins an update that has reached the template before Skeg knew of its commit. Its pull
// request has been merged, or it was only waiting for its turn when a workload that shares its value went ahead.
func (d *decision) observeMerge(u *Update) {
	wasQueued := d.writeBackMethod() != "" && u.Status.Reason == ReasonQueued
	writes := u.AnyChange(func(c *Change) bool { return d.Image(c.Name) != nil && c.From.Image != c.To.Image })
	if !u.IsProposed() && !wasQueued || !writes || len(d.writeFor(u).Images) > 0 {
		return
	}
	d.beginMerged(u)
}

// observeBranch ends the committed changes that can no longer arrive.
func (d *decision) observeBranch(u *Update) {
	instead := d.deliveryOf(u).Instead
	for _, c := range u.openChanges() {
		img := d.Image(c.Name)
		onBranch, isReplaced := instead[c.Name]
		switch {
		case img == nil: // It is judged if it has its policy back by the time it arrives.
		case img.Last != nil && img.Last.Update.order() > u.order():
			d.supersede(c, ReasonNewerImage, replacedByPrefix+img.Last.Update.Name)
		case !img.sameRepository(c.To):
			d.supersede(c, reasonChangedByOther, fmt.Sprintf("container %s now has %s, from another repository", c.Name, img.Spec))
		case isReplaced && !img.wasCommittedAfter(c, onBranch):
			d.noteReplacedInGit(img, c, onBranch)
		}
	}
}

// wasCommittedAfter reports whether a later update of Skeg's may have put this image on the branch.
func (img *ImageState) wasCommittedAfter(c *Change, onBranch image.Reference) bool {
	return slices.ContainsFunc(img.Changes, func(next *Change) bool {
		isLater := !next.Update.AwaitsSync() || next.Update.order() > c.Update.order()
		return next != c && next.Update.WriteBack.Method != "" && next.Update.isPending() && isLater && next.To.Image == onBranch.String()
	})
}

// noteReplacedInGit ends a change that a person has replaced before it arrived. Skeg leaves a revert in place.
func (d *decision) noteReplacedInGit(img *ImageState, c *Change, onBranch image.Reference) {
	inGit := *img
	inGit.Spec, inGit.Writer = onBranch, Writer{}
	kind, reason := overrideReplaced, reasonChangedByOther
	message := fmt.Sprintf("someone set %s to %s in Git, before %s was synced", c.Name, onBranch, c.Update.WriteBack)
	if onBranch.String() == c.From.Image || inGit.revertsChange(c, "") {
		kind, reason, message = overrideReverted, ReasonReverted, message+"; Skeg leaves that in place"
	}
	d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
		d.setOverride(record, &inGit, kind)
		if kind == overrideReverted {
			d.addNotice(record, EventReverted, reason, message)
		}
	})
	d.supersede(c, reason, message)
}

// reportWriteBacks says in each record what its write-back waits for, and has the pull requests and branches checked.
func (d *decision) reportWriteBacks() {
	for _, u := range filter(d.Pending(), func(u *Update) bool { return u.WriteBack.Method != "" }) {
		delivery := d.deliveryOf(u)
		problem := d.writeBackProblem(u, delivery)
		switch {
		case u.AwaitsSync():
			d.reportSync(u, problem)
		case isHeld(problem):
			d.noteWait(u, problem)
		case u.AwaitsMerge() && delivery.State == DeliverySent:
			d.noteWait(u, policy.Hold{Reason: ReasonAwaitingMerge, Message: u.WriteBack.String() + " is open"})
		}
		if u.AwaitsSync() || u.AwaitsMerge() {
			d.checkWhenDue(u, delivery)
		}
	}
	for _, u := range filter(d.Updates, (*Update).OutranPullRequest) {
		isWanted := u.InPlace() && u.Failure() == nil && d.writeBackMethod() == policy.WriteBackPullRequest
		if isWanted {
			d.checkWhenDue(u, d.deliveryOf(u))
		} else if d.Invalid == nil && d.mayCallDeliverer(d.deliveryOf(u)) {
			d.call(Cancel, u)
		}
	}
}

// writeBackProblem returns why the last call failed, if that is worth showing.
func (d *decision) writeBackProblem(u *Update, delivery Delivery) policy.Hold {
	if delivery.State != DeliveryFailed {
		return policy.Hold{}
	}
	problem := policy.Hold{Reason: ReasonWriteBackFailed, Message: delivery.Err}
	if overdueAt := delivery.FailingSince.Add(d.writeBackWaitTimeout(u)); delivery.Waiting && d.now.Before(overdueAt) {
		problem.Reason = ReasonWriteBackWaiting
		d.requeueBy(overdueAt)
	}
	switch shownAt := delivery.FailingSince.Add(writeBackErrorDelay); {
	case delivery.Refused:
	case d.now.Before(shownAt):
		d.requeueBy(shownAt)
		return policy.Hold{}
	case u.Status.Reason == ReasonWriteBackFailed && !delivery.Waiting:
		problem.Message = u.Status.Message // The text of an error may differ at each try, which must not cost a write each time.
	}
	return problem
}

// writeBackWaitTimeout is how long a write-back may wait for something else before it is reported as failed.
func (s *State) writeBackWaitTimeout(u *Update) time.Duration {
	if u.IsRollback() || s.Settings.WriteBack == nil {
		return time.Minute
	}
	return s.Settings.WriteBack.SyncTimeout
}

func (d *decision) reportSync(u *Update, problem policy.Hold) {
	if d.Settings.WriteBack == nil {
		return
	}
	timeout, committed := d.Settings.WriteBack.SyncTimeout, "committed as "+u.WriteBack.shortCommit()
	if deadline := times.Later(u.WriteBack.At.Add(timeout+time.Second), d.facts.WatchedSince.Add(kubeletDelay)); d.now.Before(deadline) && u.Status.Reason != ReasonNotSynced {
		d.requeueBy(deadline)
		d.noteWait(u, policy.Hold{Reason: ReasonAwaitingSync, Message: committed + ", waiting for the sync"})
		return
	}
	if u.Status.Reason != ReasonNotSynced {
		advice := cmp.Or(problem.Message, fmt.Sprintf("check that %s syncs that branch, and that nothing overrides the value", cmp.Or(d.DeployedBy, "a tool")))
		d.noteWait(u, policy.Hold{Reason: ReasonNotSynced, Message: fmt.Sprintf("%s, not synced after %s; %s", committed, times.FormatDuration(timeout), advice)})
	}
}

func (d *decision) checkWhenDue(u *Update, delivery Delivery) {
	isBusy := slices.ContainsFunc(d.plan.Actions, func(a Action) bool { return a.Update == u.Name })
	if isBusy || d.Invalid != nil || d.Settings.WriteBack == nil {
		return
	}
	if delivery.State == DeliverySent {
		delivery.RetryAt = delivery.EndedAt.Add(min(max(delivery.EndedAt.Sub(u.WriteBack.At)/2, minCheckInterval), maxCheckInterval))
	}
	if d.mayCallDeliverer(delivery) {
		d.call(Check, u)
	}
}

// knownImages returns, by container, the images that the workload's source may hold without anyone else having changed it.
func (s *State) knownImages(u *Update) map[string][]image.Reference {
	known := map[string][]image.Reference{}
	for _, c := range u.Changes {
		img := s.Image(c.Name)
		from, err := image.Parse(c.From.Image)
		if img == nil || err != nil {
			continue
		}
		// An admission webhook may have added the digest.
		refs, changes := []image.Reference{from, from.With(from.Tag, "")}, []*Change{c}
		if !u.IsRollback() { // A rollback must not replace a fix.
			changes = append(changes, img.committed()...)
		}
		for _, sent := range changes {
			if ref, err := image.Parse(sent.To.Image); err == nil {
				refs = append(refs, ref)
			}
		}
		known[c.Name] = slices.Compact(refs)
	}
	return known
}

// WriteBackObstacle says why this workload's container must not be moved to that image by another workload, whose value it
// shares and which writes back by this method. It is empty if the container has no settings, or if its own update to that image is under way.
func (s *State) WriteBackObstacle(container string, to image.Reference, method policy.WriteBackMethod) string {
	img := s.Image(container)
	switch {
	case s.Invalid != nil:
		return "has invalid settings"
	case s.Settings.OptedOut:
		return "is paused or has the policy never"
	case img == nil, img.Spec.Tag == to.Tag && img.Spec.Digest == to.Digest:
		return ""
	}
	c := last(img.Changes, func(c *Change) bool {
		// One of the two may have a gate that calls for a pin.
		return c.Update.isPending() && c.To.Tag == to.Tag && (to.Digest == "" || c.To.Digest == string(to.Digest))
	})
	switch {
	case c == nil:
		return "has no update to that image"
	case c.Update.Stage != Delivering && !c.Update.IsProposed() && c.Reason != ReasonQueued:
		return "is held: " + c.Message
	case s.writeBackMethod() == policy.WriteBackPullRequest && method != policy.WriteBackPullRequest:
		return "takes it only by pull request"
	}
	return ""
}

// IsWriteBackTrouble reports whether the reason is that of a write-back that no timeout will end.
func IsWriteBackTrouble(reason string) bool {
	return reason == ReasonNotSynced || reason == ReasonWriteBackFailed
}
