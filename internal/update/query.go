package update

import (
	"cmp"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// Query returns what to ask the registry about a tracked container. It is false if there is nothing to ask.
func (s *State) Query(img *ImageState, triggers Triggers, now time.Time) (Query, bool) {
	q := Query{
		Rule: img.Rule, Current: img.Spec, Access: s.Access, Platforms: s.Platforms, Hints: triggers.Hints,
		Blocks: img.queryBlocks(), TagOrder: img.TagOrder,
		Follow: img.followsTag(triggers.Hints), Eligible: s.eligibleVersions(img, now), Verify: s.Settings.Gates.VerifyKeys(),
	}
	if r := s.dueRollback(img, triggers.Served); r != nil && s.canRestore(r) {
		q.Restore, q.RestoreIndex = VersionOf(r.to), img.deployedDigest(r.to.Tag)
		if r.isChosen() {
			q.RestoreCheck = s.restoreCheck(img, q.Restore)
		}
	}
	if img.Rule.ChoosesTags() {
		// An image that becomes stable upstream is as good a reason to list the tags as a webhook.
		prompted := triggers.Check || len(triggers.Hints) > 0 || s.IsFollower()
		isDue := img.Retry != nil || img.Pending() != nil || img.wasJustUnblocked() || img.hasDroppedUpdate()
		// A newest policy always lists the tags, to take its baseline and to find pushes made while no daemon ran.
		q.List = s.Settings.Poll || prompted || isDue || img.Rule.OrdersByPush()
		q.Announced, q.Held, q.Left = img.announcedTags(triggers.Hints), img.heldTags(), img.leftImages(triggers.Hints)
	}
	if s.IsFollower() {
		q.Upstreams, q.PendingDigests = s.upstreamQuery(), digestsOf(filter(img.waitingChanges(), (*Change).movesTag))
	}
	if len(s.Platforms) == 0 {
		q.Ready = s.readySightings(img)
	}
	if q.Follow {
		q.Running = s.imagesToCompare(img, triggers.Baseline)
	}
	return q, q.List || q.Follow || q.Restore != Version{}
}

// hasDroppedUpdate reports whether an update of the container ended before it began, with nothing against its image
// and nothing in its place. Another container's image in it may have been blocked, or its pull request taken over.
func (img *ImageState) hasDroppedUpdate() bool {
	forward := filter(img.Changes, func(c *Change) bool { return !c.Update.IsRollback() })
	for i, c := range forward {
		neverBegan := c.Phase == v1alpha1.PhaseSuperseded && !c.Update.Delivered()
		if !neverBegan || c.Reason != ReasonBlocked && c.Reason != ReasonNewerImage {
			continue
		}
		// A record keeps its request's number only if another update took the request over. That one may be for a lower tag.
		lostRequest := c.Update.WriteBack.PullRequest != 0
		isReplaced := slices.ContainsFunc(forward[i+1:], func(next *Change) bool {
			return !lostRequest || !img.Rule.Lower(next.To.Tag, c.To.Tag)
		})
		if !isReplaced && img.BlockOf(c.target()) == nil {
			return true
		}
	}
	return false
}

// outcome says why a change blocks its image, in words that complete the sentence "update NAME ...".
func (c *Change) outcome() string {
	switch {
	case c.RollbackRequested:
		return "was rolled back"
	case c.Update.IsBlock():
		return "was blocked by " + c.Update.Spec.By
	case c.Phase == v1alpha1.PhaseRejected:
		return "was rejected"
	case c.Phase == v1alpha1.PhaseExpired:
		return "expired"
	case c.Regressed:
		return "regressed"
	case c.RolloutFailed && c.Phase == v1alpha1.PhaseTimedOut:
		return "timed out"
	case c.RolloutFailed:
		return "failed"
	}
	return "was reverted"
}

// followsTag reports whether the current tag's digest matters. Under a version policy, it does
// only while the last update is in progress or has failed, since a second push of that tag may be the fix.
func (img *ImageState) followsTag(hints []Hint) bool {
	c := img.Current
	switch {
	case img.Spec.EffectiveTag() == "":
		return false
	case img.Rule.FollowsDigest():
		return true
	case c == nil:
		return false
	case c.IsOpen() && img.Spec.Digest == "":
		return true
	case c.restoresGoodImage():
		return false
	}
	// The update may have begun while the registry still served another image than the announced one.
	announcedEarlier := slices.ContainsFunc(hints, func(h Hint) bool {
		return h.Tag == c.To.Tag && h.Digest != "" && h.Received.Before(c.Update.Status.Rollout.StartedAt.Add(time.Second))
	})
	return c.RolloutFailed || announcedEarlier
}

// imagesToCompare returns the images to compare with the tag's digest, to find out whether the tag has moved.
func (s *State) imagesToCompare(img *ImageState, baseline image.Digest) []rollout.Sighting {
	if img.Spec.Digest != "" {
		return []rollout.Sighting{{ImageID: string(img.Spec.Digest)}}
	}
	all := sightings(s.comparablePods(img.Container), img.Name)
	switch c, noPods := img.Current, s.HasNoPodsFor(img); {
	case c != nil && (c.IsOpen() || c.RolloutFailed || noPods):
		all = append(all, rollout.Sighting{ImageID: c.To.Digest})
	case baseline != "" && noPods:
		all = append(all, rollout.Sighting{ImageID: string(baseline)})
	}
	var pendingWithoutPods *Change
	if len(all) == 0 {
		pendingWithoutPods = img.Pending()
	}
	for _, c := range img.Changes {
		// A pending update must keep its votes and its age while there happens to be no pod. One that has
		// begun must get its verdict even if every pod has pulled the tag by itself during the delivery.
		mustStay := c == pendingWithoutPods || c.Update.Stage == Delivering && !c.hasVerdictInNote()
		if mustStay && c.From.Image == img.Spec.String() && c.From.Digest != "" {
			all = append(all, rollout.Sighting{ImageID: c.From.Digest})
		}
	}
	return all
}

func (s *State) readySightings(img *ImageState) []rollout.Sighting {
	var ready []*rollout.Pod
	for i := range s.Pods {
		if s.Pods[i].Ready() {
			ready = append(ready, &s.Pods[i])
		}
	}
	return sightings(ready, img.Name)
}

// sightings returns the distinct images that a container has in these pods, in a fixed order.
func sightings(pods []*rollout.Pod, container string) []rollout.Sighting {
	var all []rollout.Sighting
	for _, pod := range pods {
		if sighting, ok := pod.Sighting(container); ok && !slices.Contains(all, sighting) {
			all = append(all, sighting)
		}
	}
	slices.SortFunc(all, func(a, b rollout.Sighting) int {
		return cmp.Or(cmp.Compare(a.ImageID, b.ImageID), cmp.Compare(a.Platform.String(), b.Platform.String()))
	})
	return all
}

// announcedTags returns the tags that authenticated webhooks have named since the last such tag was deployed.
// A pending record keeps its tag in the list after the hint is gone.
func (img *ImageState) announcedTags(hints []Hint) []string {
	var deployed time.Time
	var pending []string
	for _, c := range img.Changes {
		switch {
		case c.AnnouncedAt == nil:
		case c.Update.isPending(), c == img.Retry:
			pending = slices.Insert(pending, 0, c.To.Tag)
		case c.Update.Delivered() && c.AnnouncedAt.After(deployed):
			deployed = c.AnnouncedAt.Time
		}
	}
	var tags []string
	for _, hint := range hints {
		if hint.Authenticated && hint.Received.Truncate(time.Microsecond).After(deployed) {
			tags = append(tags, hint.Tag)
		}
	}
	return append(tags, pending...)
}

func (img *ImageState) heldTags() (tags []string) {
	for _, c := range img.waitingChanges() {
		if !c.movesTag() {
			tags = append(tags, c.To.Tag)
		}
	}
	return tags
}

// leftImages returns the images under the hinted tags that the container has moved on from, or that a newer candidate has
// overtaken. It is for force, which would otherwise go back to any tag whose webhook is repeated. A digest may be unknown.
func (img *ImageState) leftImages(hints []Hint) (left []Version) {
	if !img.Rule.FollowsDigest() {
		return nil
	}
	add := func(i v1alpha1.Image) {
		v := VersionOf(i)
		isHinted := slices.ContainsFunc(hints, func(h Hint) bool { return h.Tag == v.Tag })
		isDue := slices.ContainsFunc([]*Change{img.Retry, img.Pending()}, func(c *Change) bool { return c != nil && c.target() == v })
		if isHinted && !isDue && img.sameRepository(i) && !slices.Contains(left, v) {
			left = append(left, v)
		}
	}
	for _, c := range img.Changes {
		if c.Update.Delivered() {
			add(c.From)
		}
		if c.Update.Delivered() || c.Update.isPending() || c.Reason == ReasonNewerImage {
			add(c.To)
		}
	}
	return left
}

// waitingChanges returns the container's updates that have yet to reach the template. It leaves out rollbacks.
func (img *ImageState) waitingChanges() []*Change {
	return filter(img.Changes, func(c *Change) bool { return c.Update.isPending() && !c.Update.IsRollback() })
}

func digestsOf(changes []*Change) (digests []image.Digest) {
	for _, c := range changes {
		digests = append(digests, image.Digest(c.To.Digest))
	}
	return digests
}

// deployedDigest returns the digest under which Skeg last deployed this tag, if that went well.
func (img *ImageState) deployedDigest(tag string) image.Digest {
	c := last(img.Changes, (*Change).EndedWell)
	if c == nil || c.To.Tag != tag {
		return ""
	}
	digest, _ := image.ParseDigest(c.To.Digest)
	return digest
}

// RecordedDigest returns the digest that the newest record has for this tag, if any has one.
func (img *ImageState) RecordedDigest(tag string) image.Digest {
	if c := last(img.Changes, func(c *Change) bool { return c.To.Tag == tag && !c.Update.IsRollback() }); c != nil {
		return image.Digest(c.To.Digest)
	}
	return ""
}
