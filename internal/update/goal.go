package update

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// maxCleanExitAge is how recent an exit with code 0 must be to show that a container exits by design.
// An exit after a longer run does not count as a crash anyway.
const maxCleanExitAge = time.Hour

// goal is what the pods are being judged against: every change that is in the template and has not been verified.
type goal struct {
	changes []*Change
	// lead is the newest open update among them, or the newest of all if none is open. The progress is read from it.
	lead *Update
}

func (d *decision) currentGoal() goal {
	var g goal
	for _, img := range d.Images {
		c := img.Current
		if c == nil || !d.awaitsVerification(c) {
			continue
		}
		g.changes = append(g.changes, c)
		if g.hasBetterLead(c) {
			g.lead = c.Update
		}
	}
	return g
}

// hasBetterLead prefers the update of an open change, and after that the one that began later.
func (g goal) hasBetterLead(c *Change) bool {
	switch {
	case g.lead == nil:
		return true
	case c.IsOpen() != g.isOpen():
		return c.IsOpen()
	}
	return c.Update.order() > g.lead.order()
}

func (d *decision) awaitsVerification(c *Change) bool {
	if c.IsOpen() {
		return true
	}
	if c.Health == Ready || c.RollbackRequested {
		return false
	}
	if d.isPinned(c) {
		return true
	}
	if c.movesTag() && !d.Image(c.Name).followsTag(nil) {
		return false // The policy has changed, so no scan compares the pods with this digest any more.
	}
	// A bare tag that serves another image no longer leads to this change, whatever the template says.
	result := d.facts.Scans[c.Name].Result
	return result == nil || !result.tagMoved(c)
}

func (g goal) isOpen() bool {
	return slices.ContainsFunc(g.changes, func(c *Change) bool { return c.Update == g.lead && c.IsOpen() })
}

// updatesOf returns the updates that the changes belong to.
func updatesOf(changes []*Change) []*Update {
	var updates []*Update
	for _, c := range changes {
		if !slices.Contains(updates, c.Update) {
			updates = append(updates, c.Update)
		}
	}
	return updates
}

// isPinned reports whether every pod from the present template must have the change's image.
func (s *State) isPinned(c *Change) bool {
	img := s.Image(c.Name)
	return string(img.Spec.Digest) == c.To.Digest || img.Role == policy.RoleVolume
}

// RolloutGoal returns the goal for judging the pods against this update without scan results, as skeg status does.
func (s *State) RolloutGoal(u *Update) rollout.Goal {
	d := &decision{State: s}
	return d.rolloutGoal(goal{changes: filter(u.Changes, func(c *Change) bool { return s.Image(c.Name) != nil }), lead: u})
}

func (d *decision) rolloutGoal(g goal) rollout.Goal {
	settings := d.Settings
	out := rollout.Goal{
		Terminate: d.usesTerminateStrategy(), Timeout: settings.Timeout, MaxRestarts: settings.MaxRestarts, FailFast: settings.FailFast,
		EarlierRestarts: g.lead.earlierRestarts(), WatchedSince: d.facts.WatchedSince, Refused: d.refusalCause(),
		// An earlier try has timed out on a refused eviction and reported that, so this one waits without timing out.
		WaitForEviction: d.wouldResume(g.lead) && slices.ContainsFunc(d.earlierTries(g.lead), (*Update).hasResumableChange),
	}
	switch {
	case d.Invalid != nil:
		out.Paused = rollout.Cause{Reason: ReasonInvalidSettings, Message: d.Invalid.Error()}
		out.Terminate = true // The strategy is unknown, so an OnDelete workload must not be called Applied yet.
	case settings.Gates.Paused() && !g.lead.IsRollback():
		out.Paused = rollout.Cause{Reason: rollout.ReasonPaused, Message: "updates are paused"}
	}
	for _, c := range g.changes {
		target, withheld := d.target(c)
		out.Withheld = cmp.Or(withheld, out.Withheld)
		if d.isRequired(g, c) {
			out.Targets = append(out.Targets, target)
		}
	}
	bare := d.bareTags(g)
	if slices.ContainsFunc(bare, d.isTagMissing) {
		// The tag is gone, so a replacement pod could not pull it. With no Other, no pod is evicted. The timeout still runs.
		for i := range out.Targets {
			out.Targets[i].Other = nil
		}
	}
	for _, c := range g.changes {
		if err := d.facts.Scans[c.Name].Err; err != nil && len(bare) > 0 {
			out.Withheld = rollout.Cause{Reason: ReasonRegistryUnavailable, Message: "no pod is evicted while the registry fails: " + err.Error()}
		}
	}
	return out
}

// isRequired reports whether the pods must have this change's image for the goal to be met. While another change is open,
// a failed one under a bare tag is not required, since healthy pods would be replaced only to pull the image that failed.
func (s *State) isRequired(g goal, c *Change) bool {
	return c.IsOpen() || c.Health != Failed || !g.isOpen() || !s.dependsOnTag(c)
}

// target returns the image that one container must run. If it is blocked or its tag has moved on, it also returns that as a cause to evict no pod.
func (d *decision) target(c *Change) (rollout.Target, rollout.Cause) {
	target := rollout.Target{Container: c.Name, Digest: image.Digest(c.To.Digest), Pinned: !d.dependsOnTag(c)}
	var withheld rollout.Cause
	if block := d.Image(c.Name).ManualBlockOf(c.target()); block != nil {
		withheld = rollout.Cause{Reason: ReasonBlocked, Message: "no pod is evicted for an image that is blocked: " + block.BlockCause()}
	}
	result := d.facts.Scans[c.Name].Result
	switch {
	case target.Pinned, result == nil:
	case result.tagMoved(c):
		message := fmt.Sprintf("tag %s has moved on to %s", c.To.Tag, result.Served.Short())
		return target, rollout.Cause{Reason: ReasonTagMoved, Message: message}
	default:
		target.Same, target.Other = result.Same, result.Other
	}
	return target, withheld
}

// dependsOnTag reports whether the pods' digests have to be compared with what the change's tag serves. A version
// tag is not followed after its update is Done, and the pods from the present template then count as having it.
func (s *State) dependsOnTag(c *Change) bool {
	followed := c.IsOpen() || c.movesTag() || s.Image(c.Name).followsTag(nil)
	return followed && !s.isPinned(c)
}

// bareTags returns the goal's changes whose replacement pods get whatever the tag serves.
func (d *decision) bareTags(g goal) []*Change {
	return filter(g.changes, func(c *Change) bool {
		img := d.Image(c.Name)
		return img.Spec.Digest == "" && img.followsTag(nil)
	})
}

func (d *decision) isTagMissing(c *Change) bool {
	scan := d.facts.Scans[c.Name]
	return scan.Result != nil && scan.Result.Served == ""
}

// wouldResume reports whether a new record would continue the update if a refused eviction made it time out now. The image
// is not at fault then, so the timeout counts as a failure only if new pods became available and on-failure is rollback.
func (s *State) wouldResume(u *Update) bool {
	noPodRanIt := u.Status.Rollout == nil || u.Status.Rollout.MostAvailable == 0
	return !u.IsRollback() && (noPodRanIt || s.Settings.OnFailure != policy.OnFailureRollback)
}

// earlierTries returns the other updates that were for one of this update's images.
func (s *State) earlierTries(u *Update) []*Update {
	return filter(s.Updates, func(other *Update) bool {
		return other.Name != u.Name && u.AnyChange(func(c *Change) bool {
			earlier := other.Change(c.Name)
			return earlier != nil && earlier.To.Digest == c.To.Digest
		})
	})
}

// initialProgress returns the progress of a rollout that starts now. It keeps what earlier tries learned about the image.
func (d *decision) initialProgress(u *Update, pods []rollout.Pod) rollout.Progress {
	progress := rollout.Begin(pods, d.now)
	progress.Wanted = d.Rollout.Replicas
	progress.ExitsByDesign = u.AnyChange(d.lastGoodKeepsExiting)
	for _, earlier := range d.earlierTries(u) {
		progress.ExitsByDesign = progress.ExitsByDesign || earlier.ExitsByDesign()
		progress.CrashedAfter = max(progress.CrashedAfter, earlier.crashedAfter())
	}
	return progress
}

// progress returns the lead's progress, with what is known about the goal's other images.
func (g goal) progress() rollout.Progress {
	progress := g.lead.Progress()
	for _, c := range g.changes {
		progress.ExitsByDesign = progress.ExitsByDesign || c.Update.ExitsByDesign()
		progress.CrashedAfter = max(progress.CrashedAfter, c.Update.crashedAfter())
	}
	return progress
}

// ownProgress returns the goal's progress as one of its updates stores it, with that update's own start.
func ownProgress(u *Update, shared rollout.Progress) rollout.Progress {
	own := u.Progress()
	shared.Started, shared.NewestPodAtStart, shared.ExitsByDesign = own.Started, own.NewestPodAtStart, own.ExitsByDesign
	return shared
}

// lastGoodKeepsExiting reports whether the last good image keeps exiting with code 0. One such exit, or an old one,
// is not enough, since a container that is stopped for a failed liveness probe may exit with that code too.
func (d *decision) lastGoodKeepsExiting(c *Change) bool {
	if c.From.Digest != c.LastGood.Digest || c.From.Digest == c.To.Digest {
		return false
	}
	return slices.ContainsFunc(d.Pods, func(pod rollout.Pod) bool {
		container, _ := pod.Container(c.Name)
		run := container.LastRun
		keepsExiting := run != nil && run.ExitCode == 0 && container.Restarts >= 2 && d.now.Sub(run.Ended) < maxCleanExitAge
		return hasDigest(container, c.From.Digest) && pod.Live() && keepsExiting
	})
}
