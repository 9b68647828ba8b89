package client

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// passedOverTimeout is how long an image may be passed over before a wait fails. A push for several platforms takes a while.
const passedOverTimeout = 30 * time.Second

// target is one container that the wanted image might reach. Its methods do no I/O.
type target struct {
	*Workload
	registryView
	img      *update.ImageState
	wanted   image.Reference
	started  time.Time
	failFast bool
	stable   bool
	// same says of each sighting that has been compared whether it is the wanted image.
	same map[rollout.Sighting]bool

	// involved becomes true once the image is known to concern this container.
	involved bool
	// wasServed becomes true once the container's own tag has served the image.
	wasServed bool
	report    WorkloadReport
}

// refresh computes the report. Present is false if the last poll did not find the container.
func (t *target) refresh(present bool) {
	if !present {
		if !t.involved {
			t.report.Result = NoMatch
		} else if !t.report.Result.IsSuccess() {
			t.report = t.report.withResult(Failed, string(rollout.ReasonWorkloadDeleted), "it was deleted, or no longer tracks the image")
		}
		return
	}
	assumed := t.wanted.Digest == "" && t.assumedDigest() != ""
	t.wanted.Digest = cmp.Or(t.index, t.wanted.Digest, t.assumedDigest())
	t.wasServed = t.wasServed || t.tagServesWanted()
	t.involved = t.involved || t.isInvolved()
	if t.report = t.judge(); t.report.Result == Superseded {
		t.failIfBlocked()
	}
	if t.stable {
		t.report = t.report.requireStable(t.Workload, func(container string) bool { return container == t.img.Name })
	}
	// An upstream often moves on while its followers are still soaking.
	if c := t.change(); t.stable && t.report.Result == Superseded && c != nil && c.IsStable() && !c.Blocked {
		t.report = t.report.withResult(Live, reasonStable, "the image has passed its soak; "+t.report.Message)
	}
	// The caller has asked to wait for soaks, and that is what a follower waits for.
	if t.stable && t.report.Reason == policy.ReasonAwaitingUpstream && t.UpstreamProblem() == "" {
		t.report.Result = Waiting
	}
	if assumed && t.report.Result.IsSuccess() {
		t.report.Message += fmt.Sprintf("; the registry gave no answer, so a second push of tag %s would go unnoticed", t.wanted.Tag)
	}
}

func (t *target) rule() policy.Rule { return t.img.RuleAfterPush(t.wanted.Tag) }

func (t *target) tagServesWanted() bool { return t.served != "" && t.served == t.wanted.Digest }

// mayMoveToTag reports whether the container has the wanted tag, or may move to it.
func (t *target) mayMoveToTag() bool {
	current, tag := t.img.Spec.EffectiveTag(), []string{t.wanted.Tag}
	return t.involved || t.Invalid != nil || current == t.wanted.Tag || t.img.RecordedDigest(t.wanted.Tag) != "" ||
		len(t.rule().Choose(current, tag, tag).Candidates) > 0
}

func (t *target) isInvolved() bool {
	if t.wanted.Tag != "" {
		return t.mayMoveToTag()
	}
	runsIt := slices.ContainsFunc(t.Pods, func(pod rollout.Pod) bool {
		sighting, _ := pod.Sighting(t.img.Name)
		return t.same[sighting] || image.DigestOfImageID(sighting.ImageID) == t.wanted.Digest
	})
	return runsIt || t.Invalid != nil || t.wasServed || t.next == t.wanted.Digest || t.img.Spec.Digest == t.wanted.Digest || t.change() != nil
}

// change returns the newest change to the wanted image, or nil.
func (t *target) change() *update.Change {
	for _, c := range slices.Backward(t.img.Changes) {
		if c.To.Digest == string(t.wanted.Digest) && cmp.Or(t.wanted.Tag, c.To.Tag) == c.To.Tag {
			return c
		}
	}
	return nil
}

// newPodsGetWanted reports whether a pod that is created now would get the wanted image.
func (t *target) newPodsGetWanted() bool {
	switch {
	case t.img.Spec.Digest != "":
		return t.img.Spec.Digest == t.wanted.Digest
	case t.served != "":
		tagIsFixed := t.Invalid == nil && !t.img.Rule.FollowsDigest()
		return t.tagServesWanted() && (t.img.PullAlways || tagIsFixed)
	}
	return t.img.Current != nil && t.img.Current.To.Digest == string(t.wanted.Digest)
}

func (t *target) judgePods() WorkloadReport {
	wanted := rollout.Target{Container: t.img.Name, Digest: t.wanted.Digest}
	wanted.Pinned = t.newPodsGetWanted() && (t.img.Spec.Digest != "" || t.img.Role == policy.RoleVolume)
	for sighting, same := range t.same {
		if same {
			wanted.Same = append(wanted.Same, sighting)
		}
	}
	// The caller's timeout is the only one here.
	goal := rollout.Goal{Targets: []rollout.Target{wanted}, WatchedSince: t.Now, MaxRestarts: t.maxRestarts(), FailFast: t.failFast}
	// Only a rollout that began beside the old pods can tell a worker that exits by design from a broken one.
	progress, c := progressFrom(t.started), t.change()
	progress.ExitsByDesign = c == nil || c.EndedWell() || c.Update.ExitsByDesign()
	return reportOf(t.Workload, t.img.Name, rollout.Judge(t.Rollout, t.Pods, goal, progress, t.Now))
}

func (t *target) judge() WorkloadReport {
	r, c, current := t.judgePods(), t.change(), t.img.Spec.EffectiveTag()
	unknown := !t.involved || t.wanted.Digest == ""
	switch block := t.img.ManualBlockOf(update.Version{Tag: t.wanted.Tag, Digest: t.wanted.Digest}); {
	case block != nil && t.involved:
		return r.withRecord(t.Workload, block, Failed).withResult(Failed, update.ReasonBlocked, "the image is blocked: "+block.BlockCause())
	case unknown && t.hasMovedBeyond():
		return r.withResult(Superseded, update.ReasonNewerImage, "it has moved on to "+current)
	case !t.involved && t.wanted.Tag != "":
		return r.withResult(NoMatch, reasonNotTracked, fmt.Sprintf("policy %s does not lead from %s to %s", t.img.Rule, current, t.wanted.Tag))
	case unknown && t.err != nil:
		return t.waitForRegistry(r)
	case !t.involved:
		return r.withResult(NoMatch, reasonNotTracked, fmt.Sprintf("no tag that policy %s takes has this digest yet", t.img.Rule))
	case unknown:
		return r.withResult(Waiting, reasonNotPushed, fmt.Sprintf("tag %s is not in the registry yet", t.wanted.Tag))
	case r.Result == Live && (c == nil || !c.RollbackRequested && !c.Regressed):
		return r
	case (c == nil || !c.Update.Delivered()) && t.promotion().Stability == update.Refused:
		return r.withResult(Failed, update.ReasonUpstreamFailed, t.promotion().Message)
	case c != nil && c.Reason == update.ReasonUpstreamFailed:
		return r.withRecord(t.Workload, c, Failed)
	case c != nil && !t.isInconclusive(c):
		return t.judgeChange(r, c)
	case t.newPodsGetWanted() && r.Result != Waiting:
		return r
	}
	return t.judgeWithoutChange(r)
}

func (t *target) promotion() update.Promotion {
	return t.PromotionOf(t.img, update.Version{Tag: cmp.Or(t.wanted.Tag, t.img.Spec.EffectiveTag()), Digest: t.wanted.Digest})
}

func (t *target) waitForRegistry(r WorkloadReport) WorkloadReport {
	message := t.err.Error()
	if t.wanted.Digest == "" {
		message += "; with REPO:TAG@DIGEST the registry need not answer"
	}
	return r.withResult(Waiting, update.ReasonRegistryUnavailable, message)
}

func (t *target) hasMovedBeyond() bool {
	return t.wanted.Tag != "" && len(t.rule().Choose(t.wanted.Tag, []string{t.img.Spec.EffectiveTag()}, nil).Candidates) > 0
}

// isInconclusive reports whether the change has ended without showing whether its image
// will be live. The pods and the registry then decide the result, and not the record.
func (t *target) isInconclusive(c *update.Change) bool {
	switch {
	case c.IsOpen(), c == t.img.Retry, c.InPlace && waitsForPerson(c.Reason):
		return false
	case c.InPlace && c.EndedWell():
		return true
	case c.Reason == update.ReasonNewerImage && !c.Update.Delivered() && t.promotion().Stability == update.Stable && t.IsFollower():
		return true // Its record only waited for the upstream, and it may yet get another.
	}
	tagMayLeadToIt := t.img.Rule.FollowsDigest() && (t.tagServesWanted() || t.err != nil)
	return tagMayLeadToIt && !c.Blocked && !failedWithoutRetry(c)
}

func failedWithoutRetry(c *update.Change) bool {
	return c.RolloutFailed && c.Request.Action != v1alpha1.ActionRetry
}

func (t *target) judgeChange(r WorkloadReport, c *update.Change) WorkloadReport {
	switch {
	case c.IsOpen() && c.InPlace && r.Result == Failed && t.failFast:
		return r.withRecord(t.Workload, c, Failed).withResult(Failed, r.Reason, r.Message)
	case c.IsOpen():
		return r.withOpenChange(t.Workload, c)
	case c == t.img.Retry:
		return r.withResult(Waiting, reasonRequested, "waiting for the daemon to try the image again")
	case failedWithoutRetry(c), c.Blocked && !c.EndedWell():
		return r.withEndedChange(t.Workload, c)
	case c.InPlace && waitsForPerson(c.Reason):
		return r.withRecord(t.Workload, c, Held)
	}
	r = r.withRecord(t.Workload, c, Superseded)
	switch {
	case c.EndedWell() && c.Reverted():
		return r.withResult(Superseded, update.ReasonReverted, c.BlockCause())
	case c.EndedWell():
		return r.withResult(Superseded, update.ReasonNewerImage, "it has moved on to "+update.Short(t.img.Spec.EffectiveTag(), t.served))
	}
	return r
}

// judgeWithoutChange is for an image that is not live, and whose fate no record shows.
func (t *target) judgeWithoutChange(r WorkloadReport) WorkloadReport {
	current, higher, flapping := t.img.Spec.EffectiveTag(), t.higherChanges(), t.Flapping()
	sameTag := cmp.Or(t.wanted.Tag, current) == current
	servedByOwnTag := sameTag && t.tagServesWanted()
	switch {
	case t.Invalid != nil:
		return r.withResult(Held, update.ReasonInvalidSettings, t.Invalid.Error())
	case t.hasMovedBeyond():
		return r.withResult(Superseded, update.ReasonNewerImage, "it has moved on to "+current)
	case servedByOwnTag && flapping != nil && flapping.Change(t.img.Name) != nil:
		return r.withOpenChange(t.Workload, flapping.Change(t.img.Name))
	case len(higher) > 0:
		c := higher[len(higher)-1]
		return r.withRecord(t.Workload, c, Superseded).withResult(Superseded, update.ReasonNewerImage,
			fmt.Sprintf("it is passed over for the higher tag %s (%s)", c.To.Tag, c.Phase))
	case t.err != nil:
		return t.waitForRegistry(r)
	case t.promotion().Stability != update.Stable && !t.newPodsGetWanted():
		return r.withResult(Held, policy.ReasonAwaitingUpstream, t.promotion().Message)
	case sameTag && t.wasServed && !t.tagServesWanted() && t.served != "":
		return r.withResult(Superseded, update.ReasonTagMoved, fmt.Sprintf("tag %s has moved on to %s", current, t.served.Short()))
	case servedByOwnTag && !t.img.Rule.FollowsDigest() && t.runsAnotherBuild():
		return r.withResult(Failed, reasonTagNotFollowed, fmt.Sprintf("its pods run another build of tag %s, and policy %s does not follow a moved tag", current, t.img.Rule))
	case t.passedOver != "" && t.Now.Sub(t.passedOverSince) >= passedOverTimeout:
		return r.withResult(Failed, reasonPassedOver, t.passedOver)
	case t.passedOver != "":
		return r.withResult(Waiting, reasonPassedOver, t.passedOver)
	case t.newPodsGetWanted() && (r.Ready > 0 || r.culprit.Pod != ""):
		return r
	case t.wanted.Tag == current && !t.tagServesWanted():
		return r.withResult(Waiting, reasonNotPushed, fmt.Sprintf("tag %s does not point to this digest yet", current))
	}
	trigger := "a webhook, or skeg check"
	if t.Settings.Poll {
		trigger = "the daemon's next poll"
	}
	if servedByOwnTag && t.mayBeBaseline() {
		return r.withResult(Waiting, reasonNotSeen, fmt.Sprintf("no pod shows whether this digest is new. If tag %s had it when the daemon first looked, "+
			"no update will come; if not, one follows %s. Pull policy Always, or a digest in the image, would settle it", current, trigger))
	}
	return r.withResult(Waiting, reasonNotSeen, "waiting for "+trigger)
}

// mayBeBaseline reports whether the wanted image may be the first that the daemon saw, and so took for the one in use.
// Only the daemon knows that. It would be no success either, since a node may have an earlier build of the tag.
func (t *target) mayBeBaseline() bool {
	c := t.img.Current
	knownToDiffer := t.img.Spec.Digest != "" || c != nil && c.To.Digest != string(t.wanted.Digest)
	return t.HasNoPodsFor(t.img) && t.img.Rule.FollowsDigest() && !knownToDiffer
}

// runsAnotherBuild reports whether the rollout is over, and no pod has the wanted image.
func (t *target) runsAnotherBuild() bool {
	outcome := rollout.Judge(t.Rollout, t.Pods, rollout.Goal{}, progressFrom(t.started), t.Now)
	return outcome.Verdict == rollout.Succeeded && !slices.ContainsFunc(t.Pods, func(pod rollout.Pod) bool {
		sighting, _ := pod.Sighting(t.img.Name)
		same, known := t.same[sighting]
		return pod.Live() && (same || !known)
	})
}

// higherChanges returns the changes to higher tags because of which the wanted tag will be passed over.
func (t *target) higherChanges() []*update.Change {
	if t.wanted.Tag == "" || t.wanted.Tag == t.img.Spec.EffectiveTag() {
		return nil
	}
	rule := t.rule()
	return slices.DeleteFunc(slices.Clone(t.img.Changes), func(c *update.Change) bool {
		counts := c.IsOpen() && !c.Update.AwaitsUpstream() || c.Blocked && c.CoversLowerTags()
		return !counts || !rule.Lower(t.wanted.Tag, c.To.Tag)
	})
}

// failIfBlocked turns Superseded into Failed if the image that took the wanted one's place is blocked.
// No newer image is then live or on its way, and a pipeline must not take the result for a pass.
func (t *target) failIfBlocked() {
	if c := t.blockedHigherTag(); c != nil {
		t.report = t.report.withRecord(t.Workload, c, Failed).withResult(Failed, update.ReasonBlocked, fmt.Sprintf(
			"tag %s is blocked, since it is below %s, which is blocked: %s; push a higher tag, or run skeg retry", t.wanted.Tag, c.To.Tag, c.BlockCause()))
	} else if c := t.failedSuccessor(); c != nil {
		t.report = t.report.withRecord(t.Workload, c, Failed).withResult(Failed, update.ReasonBlocked, fmt.Sprintf(
			"it never went live, and update %s, which took its place, is blocked: %s", c.Update.Name, c.BlockCause()))
	}
}

func (t *target) blockedHigherTag() (blocked *update.Change) {
	serving := t.img.Spec.EffectiveTag()
	for _, c := range t.higherChanges() {
		if c.IsOpen() && !c.Update.IsRollback() {
			return nil
		}
		if c.Blocked {
			blocked = c
		}
		if c.Blocked && c.InPlace {
			serving = t.img.LastGood.Tag
		}
	}
	if !t.rule().Lower(serving, t.wanted.Tag) {
		return nil
	}
	return blocked
}

// failedSuccessor is for a moving tag. It returns the failed change that took the place of a digest that never went live.
func (t *target) failedSuccessor() (failed *update.Change) {
	own := t.change()
	if !t.img.Rule.FollowsDigest() || own != nil && own.EndedWell() {
		return nil
	}
	for _, c := range t.img.Changes {
		isLater := !c.Update.CreationTimestamp.Add(time.Second).Before(t.started)
		if own != nil {
			isLater = c.Update.Spec.Sequence > own.Update.Spec.Sequence
		}
		switch {
		case !isLater || c.Update.IsRollback():
		case c.IsOpen() || c.EndedWell():
			return nil
		case c.Health == update.Failed:
			failed = c
		}
	}
	return failed
}
