package update

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// draft is an update that is built from the scan results, and that may not be stored yet.
// If a pending record has the same targets, the draft is a copy of that record.
type draft struct {
	*Update
	// signatureError says why a required signature is not valid.
	signatureError string
	// strategyProblem says why the strategy that the user chose cannot deliver the image.
	strategyProblem string
}

// newestDraft returns the update to each container's best candidate, or nil if no container has one.
func (d *decision) newestDraft() *draft { return d.draftFrom(false, d.bestCandidate) }

// earlierDraft returns the draft for an earlier candidate. It is nil if the registry has withdrawn that or was not asked.
func (d *decision) earlierDraft(u *Update) (draft *draft, withdrawn bool) {
	draft = d.draftFrom(false, func(img *ImageState, result *Result) *Candidate {
		c := u.Change(img.Name)
		if c == nil {
			return nil
		}
		withdrawn = withdrawn || slices.Contains(result.Withdrawn, c.target())
		if i := slices.IndexFunc(result.Eligible, func(q Candidate) bool { return q.Version == c.target() }); i >= 0 {
			return &result.Eligible[i]
		}
		return nil
	})
	if draft == nil || !draft.sameTargets(u) {
		return nil, withdrawn
	}
	return draft, false
}

// draftFrom builds a draft from the candidate that choose picks for each container. Awaited is true if those have not passed upstream.
func (d *decision) draftFrom(awaited bool, choose func(*ImageState, *Result) *Candidate) *draft {
	var spec v1alpha1.ImageUpdateSpec
	var signatureError string
	for _, img := range d.Tracked() {
		result := d.results[img.Name]
		if result == nil || !d.inScope(img) {
			continue
		}
		candidate := choose(img, result)
		if candidate == nil || img.mustAwaitSync(candidate.Version) {
			continue
		}
		spec.Containers = append(spec.Containers, d.changeTo(img, candidate.Version))
		signatureError = cmp.Or(candidate.SignatureError, signatureError)
		if retry := img.Retry; retry != nil && retry.target() == candidate.Version {
			spec.Trigger, spec.By = v1alpha1.TriggerRetry, retry.Request.By
			if retry.override == overrideReapply && !retry.retried() {
				spec.Trigger, spec.By = v1alpha1.TriggerReapply, ""
			}
		}
	}
	if spec.Containers == nil {
		return nil
	}
	var actor string
	if spec.Trigger == "" {
		spec.Trigger, spec.By, actor = d.triggerOf(spec.Containers)
	}
	draft := d.newDraft(spec, awaited)
	draft.signatureError = signatureError
	if actor != "" && d.Update(draft.Name) == nil {
		metav1.SetMetaDataAnnotation(&draft.ObjectMeta, claimedActorAnnotation, CleanMessage(actor))
	}
	return draft
}

// newDraft puts the changes into the pending record that has the same targets, or into a new one.
func (d *decision) newDraft(spec v1alpha1.ImageUpdateSpec, awaited bool) *draft {
	record := d.newRecord(d.now)
	record.Spec.Containers, record.Spec.Trigger, record.Spec.By, record.Spec.RollbackOf = spec.Containers, spec.Trigger, spec.By, spec.RollbackOf
	u := ReadUpdate(record)
	pending := last(d.Pending(), func(other *Update) bool { return u.sameTargets(other) && !other.AwaitsSync() })
	if pending != nil && pending.AwaitsUpstream() && !awaited && d.overtakenBy(pending) != nil {
		pending = nil // An earlier image went ahead meanwhile. A new record keeps the history in the order of the rollouts.
	}
	if pending != nil {
		// The targets are the same, but From, LastGood and the need for a pin may have changed while the record waited.
		record = pending.DeepCopy()
		record.Spec.Containers = spec.Containers
	} else if resumed := d.resumed(u); resumed != nil {
		record.Spec.Votes = slices.Clone(resumed.Spec.Votes)
	}
	draft := &draft{Update: ReadUpdate(record)}
	record.Spec.Strategy, draft.strategyProblem = d.strategyFor(draft.Update)
	return draft
}

// refreshSpec gives a pending record its draft's changes. What was noted about an image that is no longer the one to be replaced goes.
func refreshSpec(record *v1alpha1.ImageUpdate, draft *Update) {
	for _, c := range ReadUpdate(record).Changes {
		if c.note.FromStable && c.From != draft.Change(c.Name).From {
			editNote(record, c.Name, func(note *changeNote) { note.FromStable = false })
		}
	}
	record.Spec.Containers, record.Spec.Strategy = draft.Spec.Containers, draft.Spec.Strategy
}

// triggerOf returns what led to the scan that found the changes. For a webhook, it also returns
// the sender, and the actor that the caller named for one of these images.
func (d *decision) triggerOf(changes []v1alpha1.ContainerUpdate) (trigger v1alpha1.Trigger, sender, actor string) {
	for _, c := range changes {
		hints := d.facts.Scans[c.Name].Query.Expand().Hints
		if i := slices.IndexFunc(hints, func(h Hint) bool { return h.Tag == c.To.Tag || string(h.Digest) == c.To.Digest }); i >= 0 {
			return v1alpha1.TriggerWebhook, hints[i].Sender, hints[i].Actor
		}
		if len(hints) > 0 {
			return v1alpha1.TriggerWebhook, hints[0].Sender, ""
		}
	}
	switch {
	case d.facts.Scans[changes[0].Name].Triggers.Check:
		return v1alpha1.TriggerCheck, "", ""
	case d.Settings.Poll:
		return v1alpha1.TriggerPoll, "", ""
	}
	return v1alpha1.TriggerDrift, "", ""
}

// bestCandidate returns the image that a container should move to, or nil.
func (d *decision) bestCandidate(img *ImageState, result *Result) *Candidate {
	if result.Best != nil {
		return result.Best
	}
	c := img.Current
	tagServesCurrent := c != nil && result.Served != "" && !result.tagMoved(c)
	if tagServesCurrent && c == img.Retry && c.RolloutFailed && img.ManualBlockOf(c.target()) == nil {
		// The image that failed is still in place, so a retry only has to judge it afresh.
		return &Candidate{Version: c.target()}
	}
	// The result may also list images that were running when it was asked for, and are gone now.
	isOther := func(s rollout.Sighting) bool { return slices.Contains(result.Other, s) }
	if result.Moved == nil || !slices.ContainsFunc(d.imagesToCompare(img, d.facts.Scans[img.Name].Triggers.Baseline), isOther) {
		return nil
	}
	if tagServesCurrent && d.currentChangeSuffices(img, result) && !d.needsPin(img) {
		return nil
	}
	return result.Moved
}

// currentChangeSuffices is for a container whose current change deploys the image that its tag serves, while
// some pods still run another. It reports whether a second update to that image would be of no use.
func (d *decision) currentChangeSuffices(img *ImageState, result *Result) bool {
	c := img.Current
	switch {
	case c.IsOpen(), c.RolloutFailed && c.Update.IsRollback():
		return true
	case c.RolloutFailed && c.note.Excused:
		// Another try would fail in the same way for as long as the image at fault is in the template.
		return slices.ContainsFunc(d.Images, func(other *ImageState) bool { return other.Current != nil && other.Current.Health == Failed })
	case c.Phase != v1alpha1.PhaseApplied:
		return false
	}
	return d.Rollout.Replicas == 0 || !slices.ContainsFunc(d.oldPods(img, result), func(pod *rollout.Pod) bool {
		// The workload's own controller replaces the pods of an older template.
		return rollout.Replaceable(d.Rollout, pod, d.usesTerminateStrategy()) && (pod.Current || d.Rollout.OnDelete)
	})
}

// oldPods returns the pods that run another image than the container's tag serves.
func (s *State) oldPods(img *ImageState, result *Result) []*rollout.Pod {
	return filter(s.comparablePods(img.Container), func(pod *rollout.Pod) bool {
		sighting, _ := pod.Sighting(img.Name)
		return slices.Contains(result.Other, sighting)
	})
}

// changeTo describes a container's move to a version, with the image that a rollback would return to.
func (d *decision) changeTo(img *ImageState, to Version) v1alpha1.ContainerUpdate {
	scan, owned := d.facts.Scans[img.Name], img.withoutTemporaryPin()
	from, ref := d.fromDigest(img, to), d.referenceTo(img, to)
	isPushedAgain := to.Tag == owned.EffectiveTag() && !img.Rule.FollowsDigest() || img.mayHaveStaleCache(to)
	change := v1alpha1.ContainerUpdate{
		Name: img.Name, From: ImageOf(img.Spec, from), To: ImageOf(ref, to.Digest), LastGood: d.lastGoodBefore(img, from, to),
		// Under a version policy, a tag that was pushed again is pinned so that nodes do not reuse
		// their cached image. The next update drops that pin.
		TemporaryPin: ref.Digest != "" && owned.Digest == "" && isPushedAgain,
	}
	if query := scan.Query.Expand(); slices.Contains(query.Announced, to.Tag) {
		change.AnnouncedAt = img.announcedAt(to.Tag, query.Hints)
	}
	return change
}

// lastGoodBefore returns the LastGood to store in a new change. That is usually img.LastGood. But img.LastGood may be
// read from the pods, and is then of no use if none is ready or if most of them already run the new image.
func (d *decision) lastGoodBefore(img *ImageState, from image.Digest, to Version) v1alpha1.Image {
	c, good, pending := img.Current, img.LastGood, img.Pending()
	isRecorded := c != nil && (c.Health != Ready || c.target() == to)
	isServed := slices.ContainsFunc(d.facts.Scans[img.Name].Result.Same, func(s rollout.Sighting) bool {
		return string(image.DigestOfImageID(s.ImageID)) == good.Digest
	})
	isNewUnderOtherDigest := good.Tag == to.Tag && isServed
	isNew := VersionOf(good) == to || isNewUnderOtherDigest
	sameUnpinnedTag := to.Tag == img.Spec.EffectiveTag() && img.Spec.Digest == ""
	switch {
	case isRecorded:
		return good // It comes from a record, and not from the pods.
	case good.Digest != "" && !isNew:
		return good // It is what the ready pods run.
	case pending != nil && pending.From == ImageOf(img.Spec, from):
		return img.skipFailed(pending.LastGood) // The pods showed it when the update was first recorded.
	case img.hasFailed(string(from)), sameUnpinnedTag && d.neverGotReady(img, from):
		return good // The image that the update replaces would be a worse choice.
	}
	return ImageOf(img.withoutTemporaryPin(), from)
}

func (img *ImageState) announcedAt(tag string, hints []Hint) *metav1.MicroTime {
	for _, hint := range hints {
		if hint.Tag == tag && hint.Authenticated {
			return new(metav1.NewMicroTime(hint.Received.Truncate(time.Microsecond)))
		}
	}
	if c := last(img.Changes, func(c *Change) bool { return c.To.Tag == tag }); c != nil {
		return c.AnnouncedAt
	}
	return nil
}

// fromDigest returns the digest that the container has before this update.
func (d *decision) fromDigest(img *ImageState, to Version) image.Digest {
	c, scan := img.Current, d.facts.Scans[img.Name]
	if img.Spec.Digest != "" {
		return img.Spec.Digest
	}
	if c != nil && c.IsOpen() && c.target() != to {
		return image.Digest(c.To.Digest)
	}
	pods := d.comparablePods(img.Container)
	if to.Tag == img.Spec.EffectiveTag() {
		pods = d.oldPods(img, scan.Result)
	}
	switch digest := commonestDigest(pods, img.Name); {
	case digest != "":
		return digest
	case c != nil:
		return image.Digest(c.To.Digest)
	}
	if compared := d.imagesToCompare(img, scan.Triggers.Baseline); scan.Query.Expand().Follow && len(pods) == 0 && len(compared) > 0 {
		return image.DigestOfImageID(compared[0].ImageID)
	}
	return scan.Result.RunningDigest
}

// commonestDigest returns the digest that most ready pods have. Unready pods only break a tie.
func commonestDigest(pods []*rollout.Pod, container string) image.Digest {
	weights := map[image.Digest]int{}
	var best image.Digest
	for _, pod := range pods {
		sighting, _ := pod.Sighting(container)
		digest := image.DigestOfImageID(sighting.ImageID)
		if digest == "" {
			continue
		}
		weights[digest]++
		if pod.Ready() {
			weights[digest] += len(pods)
		}
		if cmp.Or(cmp.Compare(weights[digest], weights[best]), cmp.Compare(best, digest)) > 0 {
			best = digest
		}
	}
	return best
}
