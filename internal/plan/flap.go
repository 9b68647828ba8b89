package plan

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
)

// flapWindow is how far back flips count, and how long a flapping tag must then hold steady.
const flapWindow = 15 * time.Minute

// steadyUntil is when a flapping tag will have held steady for long enough. It is zero if the record is no flap.
func (s Situation) steadyUntil(u *v1alpha1.ImageUpdate) time.Time {
	if u.Spec.Trigger == v1alpha1.TriggerRetry || u.Spec.Trigger == v1alpha1.TriggerReapply || record.IsRollback(u) {
		return time.Time{}
	}
	if !slices.ContainsFunc(u.Spec.Containers, func(change v1alpha1.ContainerUpdate) bool { return s.isFlap(u, change) }) {
		return time.Time{}
	}
	return record.LastFlip(u).At.Add(flapWindow)
}

// isFlap reports whether the change is at least the second return of its tag to a digest that it served recently.
// The first return is let through, since that is how a bad push is taken back. For the same reason a move that
// only undoes the push of a new digest never counts, however often the tag has returned before.
func (s Situation) isFlap(u *v1alpha1.ImageUpdate, change v1alpha1.ContainerUpdate) bool {
	earlier := s.recentFlips(u, change)
	if len(earlier) == 0 {
		return false
	}
	served, target := servedDigests(earlier, change), change.To.Digest
	before := earlier[len(earlier)-1]
	last, previous := len(served)-1, record.Change(before, change.Name)
	if served[last] == target {
		// The tag has not moved since that record. If it was held, another container's update must not release it.
		return !record.Written(before) && s.isFlap(before, *previous)
	}
	returns := slices.Contains(served, target)
	hasReturned := len(slices.Compact(slices.Sorted(slices.Values(served)))) < len(served)
	takesBackAPush := slices.Index(served, served[last]) == last && previous.From.Digest == target
	return returns && hasReturned && !takesBackAPush
}

// recentFlips returns the earlier records of the same tag's moves, oldest first.
func (s Situation) recentFlips(u *v1alpha1.ImageUpdate, change v1alpha1.ContainerUpdate) record.History {
	var flips record.History
	tag, since := change.To.Tag, u.CreationTimestamp.Add(-flapWindow)
	for _, earlier := range slices.Backward(s.History) {
		flip := record.Change(earlier, change.Name)
		if flip == nil || earlier.Spec.Sequence >= u.Spec.Sequence || record.IsRollback(earlier) {
			continue
		}
		sameTag := change.From.Tag == tag && flip.From.Tag == tag && flip.To.Tag == tag
		flippedAt := record.LastFlip(earlier).At
		if !sameTag || !flippedAt.After(since) {
			continue
		}
		if created := earlier.CreationTimestamp.Time; flippedAt.After(created) {
			since = created.Add(-flapWindow) // That record held the tag as it flapped, so the flips before it still count.
		}
		flips = slices.Insert(flips, 0, earlier)
	}
	return flips
}

// servedDigests returns what the tag served, in order, from the first of these records up to the next change.
func servedDigests(flips record.History, next v1alpha1.ContainerUpdate) []string {
	served := []string{record.Change(flips[0], next.Name).From.Digest}
	for i, u := range flips {
		change, following := record.Change(u, next.Name), &next
		if i+1 < len(flips) {
			following = record.Change(flips[i+1], next.Name)
		}
		served = append(served, change.To.Digest)
		// A tag that returns to what the pods run leaves no record of its own. It only ends the record that waited.
		dropped := u.Status.Phase == v1alpha1.PhaseSuperseded && !record.Written(u)
		if dropped && (following.To.Digest == change.To.Digest || u.Status.Reason != ReasonNewerImage) {
			served = append(served, following.From.Digest)
		}
	}
	return slices.Compact(served)
}

// FlapHold returns the waiting record that holds a flapping tag, or nil.
func (s Situation) FlapHold() *v1alpha1.ImageUpdate {
	waiting := s.History.Waiting()
	if len(waiting) == 0 || s.steadyUntil(waiting[len(waiting)-1]).IsZero() {
		return nil
	}
	return waiting[len(waiting)-1]
}

// StillFlapping returns a copy of the FlapHold, with the latest flip noted, if the proposal is only one more flip.
// So one record and one notice cover all the flips. It returns nil once the tag has held steady, and for a
// digest that the tag has not served before, which may be a fix. The proposal may be nil.
func (s Situation) StillFlapping(proposal *Proposal, answers Answers) *v1alpha1.ImageUpdate {
	u := s.FlapHold()
	if u == nil || proposal != nil && !s.isAnotherFlip(u, proposal) {
		return nil
	}
	served := make([]string, len(u.Spec.Containers))
	for i, change := range u.Spec.Containers {
		answer := answers[change.Name]
		stillFollowed := answer.Finding.Served != "" && answer.Query.Current.EffectiveTag() == change.To.Tag
		if served[i] = string(answer.Finding.Served); !stillFollowed {
			return nil
		}
	}
	u = u.DeepCopy()
	if !slices.Equal(served, record.LastFlip(u).Digests) {
		record.SetLastFlip(u, record.Flip{At: s.Now, Digests: served})
	}
	if !s.Now.Before(s.steadyUntil(u)) {
		return nil
	}
	return u
}

func (s Situation) isAnotherFlip(u *v1alpha1.ImageUpdate, proposal *Proposal) bool {
	for _, next := range proposal.Containers {
		held := record.Change(u, next.Name)
		if held == nil || next.To.Tag != held.To.Tag || !s.isFlap(u, *held) {
			return false
		}
		if !slices.Contains(servedDigests(s.recentFlips(u, *held), *held), next.To.Digest) {
			return false
		}
	}
	return proposal.Trigger == ""
}
