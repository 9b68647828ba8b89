package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/rollout"
)

// change describes a container's move to a version, with the image that a rollback would return to.
func (s Situation) change(c Tracked, answer Answer, to resolve.Version) v1alpha1.ContainerUpdate {
	from, ref, owned := s.fromDigest(c, answer, to), s.reference(c, to), s.unpinned(c.Container)
	change := v1alpha1.ContainerUpdate{
		Name: c.Name, From: describe(c.Image, from), To: describe(ref, to.Digest),
		LastGood: describe(owned, from),
		// A version's tag is pinned only to get a second push past the nodes' caches.
		TemporaryPin: ref.Digest != "" && owned.Digest == "" && to.Tag == owned.EffectiveTag() && !c.Rule.FollowsDigest(),
	}
	switch u, last := s.standing(c.Name); {
	case u == nil:
	case u.Status.Phase == v1alpha1.PhaseSuperseded && !record.Bad(u) && s.runsWell() && !s.isBad(c.Name, from):
		// It got no verdict, as when its policy was removed, but the pods have finished it.
	case !record.Good(u) && !s.ranWellAfter(u):
		change.LastGood = last.LastGood
	case u.Status.Phase == v1alpha1.PhaseSucceeded && record.Good(u) && versionOf(last.To) == to:
		// One pod from a stale mirror must not take all the others back with it.
		change.LastGood = last.To
	}
	if slices.Contains(answer.Query.Vouched, to.Tag) {
		change.AnnouncedAt = s.announcedAt(c.Name, to.Tag, answer.Query.Hints)
	}
	return change
}

// ranWellAfter reports whether a later success, if only of another container, has shown
// that pods run well on u's images. An update that was merely applied shows nothing.
func (s Situation) ranWellAfter(u *v1alpha1.ImageUpdate) bool {
	return slices.ContainsFunc(s.History.Where(record.Written), func(later *v1alpha1.ImageUpdate) bool {
		return later.Status.Rollout.Order > u.Status.Rollout.Order && record.Good(later) && later.Status.Phase != v1alpha1.PhaseApplied
	})
}

// isBad reports whether an image failed or was rolled back. Under a moved tag, ready pods may still have it.
func (s Situation) isBad(container string, digest image.Digest) bool {
	return slices.ContainsFunc(s.History.Where(record.Bad), func(u *v1alpha1.ImageUpdate) bool {
		change := record.Change(u, container)
		return change != nil && change.To.Digest == string(digest)
	})
}

// runsWell reports whether all wanted pods are ready on the present template.
func (s Situation) runsWell() bool {
	var ready int32
	for i := range s.Pods {
		if s.Pods[i].Current && s.Pods[i].Ready() {
			ready++
		}
	}
	return ready >= max(1, s.State.Replicas)
}

func (s Situation) announcedAt(container, tag string, hints []resolve.Hint) *metav1.MicroTime {
	for _, hint := range hints {
		if hint.Tag == tag && hint.Authenticated {
			return new(metav1.NewMicroTime(hint.Received))
		}
	}
	for _, u := range slices.Backward(s.History) {
		if change := record.Change(u, container); change != nil && change.To.Tag == tag {
			return change.AnnouncedAt
		}
	}
	return nil
}

// fromDigest returns the image that the container is leaving: the pin, else what most of its ready pods run.
func (s Situation) fromDigest(c Tracked, answer Answer, to resolve.Version) image.Digest {
	if c.Image.Digest != "" {
		return c.Image.Digest
	}
	u, last := s.standing(c.Name)
	if u != nil && record.Open(u) && versionOf(last.To) != to {
		return image.Digest(last.To.Digest)
	}
	pods := s.comparablePods(c)
	if to.Tag == c.Image.EffectiveTag() {
		pods = s.oldPods(c, answer.Finding)
	}
	remembered := answer.Finding.Leaving
	if u != nil {
		remembered = image.Digest(last.To.Digest)
	} else if len(pods) == 0 && len(answer.Query.Running) > 0 {
		remembered = image.DigestOfImageID(answer.Query.Running[0].ImageID)
	}
	if digest := commonestDigest(pods, c.Name); digest != "" {
		return digest
	}
	return remembered
}

// commonestDigest counts ready pods first, and unready ones only to break a tie.
func commonestDigest(pods []*rollout.Pod, container string) image.Digest {
	weights := map[image.Digest]int{}
	var best image.Digest
	for _, pod := range pods {
		sighting, _ := pod.Sighting(container)
		digest := image.DigestOfImageID(sighting.ImageID)
		if digest == "" {
			continue
		}
		if weights[digest]++; pod.Ready() {
			weights[digest] += len(pods)
		}
		if weights[digest] > weights[best] || weights[digest] == weights[best] && digest < best {
			best = digest
		}
	}
	return best
}
