package update

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
)

// flapWindow is how far back the moves of a tag count, and how long a flapping tag must then stay as it is.
const flapWindow = 15 * time.Minute

// flip is the time at which an update's tags last moved, with the digests that they moved to.
type flip struct {
	At time.Time `json:"at"`
	// Digests are what the tags have served since, in the order of the record's containers.
	Digests []string `json:"digests"`
}

// lastFlip returns the last move that the record knows of. At first that is the move that it was created for.
func (u *Update) lastFlip() flip {
	if stored := decodeAnnotation[flip](u.ImageUpdate, lastFlipAnnotation); !stored.At.IsZero() {
		return stored
	}
	return flip{At: u.CreationTimestamp.Time, Digests: u.Digests()}
}

// steadyUntil is when a flapping tag will have stayed as it is for long enough. It is zero if no tag of the update is flapping.
func (s *State) steadyUntil(u *Update) time.Time {
	// Followers are exempt: their records do not show each move of the tag, and they only get stable images anyway.
	if u.isRollbackOrRetry() || s.IsFollower() || !u.AnyChange(s.isFlap) {
		return time.Time{}
	}
	return u.lastFlip().At.Add(flapWindow)
}

// isRollbackOrRetry reports whether the update is a rollback, a retry or a reapply. No move of a tag has caused those.
func (u *Update) isRollbackOrRetry() bool {
	return u.IsRollback() || u.Spec.Trigger == v1alpha1.TriggerRetry || u.Spec.Trigger == v1alpha1.TriggerReapply
}

// isFlap reports whether the change is at least the second return of its tag to a digest that it served recently.
// In A B A B, the last move is a flap. In A B A C A, it is not, since it takes back the new digest C.
// The first return is let through, since that is how a bad push is taken back. For the same reason a move that
// only undoes the push of a new digest never counts, however often the tag has returned before.
func (s *State) isFlap(c *Change) bool {
	earlier := s.recentFlips(c)
	if len(earlier) == 0 {
		return false
	}
	served, previous := servedDigests(earlier, c), earlier[len(earlier)-1]
	newest := served[len(served)-1]
	if newest == c.To.Digest {
		// The tag has not moved since that record. If it was held, another container's update must not release it.
		return !previous.Update.Delivered() && s.isFlap(previous)
	}
	returns := slices.Contains(served, c.To.Digest)
	hasReturned := len(slices.Compact(slices.Sorted(slices.Values(served)))) < len(served)
	takesBackAPush := slices.Index(served, newest) == len(served)-1 && previous.From.Digest == c.To.Digest
	return returns && hasReturned && !takesBackAPush
}

// recentFlips returns the earlier changes for moves of the same tag, oldest first.
func (s *State) recentFlips(c *Change) []*Change {
	img := s.Image(c.Name)
	if img == nil || !c.movesTag() {
		return nil
	}
	var flips []*Change
	since := c.Update.CreationTimestamp.Add(-flapWindow)
	for _, earlier := range slices.Backward(img.Changes) {
		u := earlier.Update
		sameTag := earlier.movesTag() && earlier.To.Tag == c.To.Tag
		if !sameTag || u.Spec.Sequence >= c.Update.Spec.Sequence || u.IsRollback() || !u.lastFlip().At.After(since) {
			continue
		}
		if created := u.CreationTimestamp.Time; u.lastFlip().At.After(created) {
			since = created.Add(-flapWindow) // That record held the tag while it flapped, so the moves before it still count.
		}
		flips = slices.Insert(flips, 0, earlier)
	}
	return flips
}

// servedDigests returns what the tag served, in order, from the first of these changes up to the next one.
func servedDigests(flips []*Change, next *Change) []string {
	served := []string{flips[0].From.Digest}
	for i, c := range flips {
		following := next
		if i+1 < len(flips) {
			following = flips[i+1]
		}
		served = append(served, c.To.Digest)
		// If the pods run A and a gate holds B, a move back to A creates no record, and only supersedes B's.
		// So A was served in between if B's record was dropped for no newer image, or if the next record is for B again.
		dropped := c.Phase == v1alpha1.PhaseSuperseded && !c.Update.Delivered()
		if dropped && (following.To.Digest == c.To.Digest || c.Reason != ReasonNewerImage) {
			served = append(served, following.From.Digest)
		}
	}
	return slices.Compact(served)
}

// Flapping returns the pending update that holds a flapping tag, or nil.
func (s *State) Flapping() *Update {
	pending := filter(s.Pending(), func(u *Update) bool { return !u.AwaitsSync() })
	if len(pending) == 0 || s.steadyUntil(pending[len(pending)-1]).IsZero() {
		return nil
	}
	return pending[len(pending)-1]
}

// holdFlapping keeps the update of a flapping tag held, and stores each further move in its record, so that one record and
// one notice cover all the moves. It returns false once the tag is steady, and for a new digest, since that may be a fix.
func (d *decision) holdFlapping(newest *draft) bool {
	u := d.Flapping()
	if u == nil {
		return false
	}
	if newest != nil && !d.isAnotherFlip(u, newest.Update) {
		return false
	}
	latest := flip{At: d.now.UTC().Truncate(time.Second)}
	for _, c := range u.Changes {
		result := d.results[c.Name]
		if result == nil || result.Served == "" || d.Image(c.Name).Spec.EffectiveTag() != c.To.Tag {
			return false
		}
		latest.Digests = append(latest.Digests, string(result.Served))
	}
	if !slices.Equal(latest.Digests, u.lastFlip().Digests) {
		d.edit(u, func(record *v1alpha1.ImageUpdate) { encodeAnnotation(record, lastFlipAnnotation, latest) })
		u = d.Update(u.Name)
	}
	if !d.now.Before(d.steadyUntil(u)) {
		return false
	}
	d.hold(u, d.gateHold(u, "", d.now))
	return true
}

// isAnotherFlip reports whether next only moves the held update's flapping tags to digests that they served recently.
func (s *State) isAnotherFlip(held, next *Update) bool {
	return !next.isRollbackOrRetry() && !next.AnyChange(func(c *Change) bool {
		flapping := held.Change(c.Name)
		if flapping == nil || c.To.Tag != flapping.To.Tag || !s.isFlap(flapping) {
			return true
		}
		return !slices.Contains(servedDigests(s.recentFlips(flapping), flapping), c.To.Digest)
	})
}
