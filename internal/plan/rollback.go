package plan

import (
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// RollbackDue returns the record that should be undone now, or nil.
func (s Situation) RollbackDue() *v1alpha1.ImageUpdate {
	u := s.History.Latest()
	if u == nil || !record.Bad(u) || u.Status.Override != nil || !s.showsTracked(u) || s.State.Paused || s.gaveUpOn(u) {
		return nil
	}
	moved := slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool { return c.LastGood.Tag == c.To.Tag })
	// A rollback replaces every pod through the template. That would go round the budget that held this update,
	// or take the workload down once more to give it the image that its stale nodes give it anyway.
	reason := rollout.Reason(u.Status.Reason)
	doesHarm := reason == rollout.ReasonEvictionBlocked || reason == rollout.ReasonStaleImage && rollout.RetryCausesOutage(s.State, s.terminates())
	if record.Asked(u, v1alpha1.ActionRollback) || s.rollsBack(moved && !doesHarm) {
		return u
	}
	return nil
}

// showsTracked is Shows for the containers that still have a policy. The cache has no others.
func (s Situation) showsTracked(u *v1alpha1.ImageUpdate) bool {
	tracked := slices.DeleteFunc(slices.Clone(u.Spec.Containers), func(change v1alpha1.ContainerUpdate) bool {
		_, ok := s.Settings.Rule(change.Name)
		return !ok && s.Invalid == nil
	})
	return len(tracked) > 0 && !slices.ContainsFunc(tracked, func(change v1alpha1.ContainerUpdate) bool { return !s.ShowsChange(change) })
}

// gaveUpOn reports a rollback that failed. To try it for ever would keep a fix from going ahead.
func (s Situation) gaveUpOn(bad *v1alpha1.ImageUpdate) bool {
	return slices.ContainsFunc(s.History, func(u *v1alpha1.ImageUpdate) bool { return u.Spec.RollbackOf == bad.Name && record.Failed(u) })
}

func (s Situation) rollsBack(byDefault bool) bool {
	onFailure := s.Settings.OnFailure
	return !s.Settings.Gates.Paused() && !s.State.Paused && (onFailure == policy.OnFailureRollback || onFailure == "" && byDefault)
}

// undo returns the bad record that a container is exposed to, and the image to return to.
func (s Situation) undo(c Tracked, served image.Digest) (*v1alpha1.ImageUpdate, v1alpha1.Image) {
	bad := s.RollbackDue()
	if change := record.Change(bad, c.Name); change != nil {
		return bad, change.LastGood
	}
	// A followed tag has moved back to a known bad image, which every new pod would pull.
	u, last := s.standing(c.Name)
	if u == nil || record.IsRollback(u) || c.Image.Digest != "" || !c.Rule.FollowsDigest() || !s.rollsBack(true) {
		return nil, v1alpha1.Image{}
	}
	for _, bad := range s.History.Where(record.Bad) {
		if change := record.Change(bad, c.Name); bad != u && !s.gaveUpOn(bad) && change != nil && change.To.Digest == string(served) {
			if record.Good(u) {
				return bad, last.To
			}
			return bad, last.LastGood
		}
	}
	return nil, v1alpha1.Image{}
}

// restoreWanted returns the zero Version if no rollback is due, or there is nothing else to return to.
func (s Situation) restoreWanted(c Tracked, served image.Digest) resolve.Version {
	bad, good := s.undo(c, served)
	if bad == nil || good.Tag == "" || !sameRepository(good, c.Container) {
		return resolve.Version{}
	}
	if failed := record.Change(bad, c.Name).To; good.Tag == failed.Tag && (good.Digest == "" || good.Digest == failed.Digest) {
		return resolve.Version{}
	}
	// With no digest on record, the old tag could lead past a gate.
	if _, err := image.ParseDigest(good.Digest); err != nil && (good.Digest != "" || s.Settings.Gates.Pins()) {
		return resolve.Version{}
	}
	return versionOf(good)
}

// deployedAs returns the digest under which Skeg last deployed a tag with success, if it did.
func (s Situation) deployedAs(container, tag string) image.Digest {
	_, change := s.History.Where(record.Good).LatestFor(container)
	if change == nil || change.To.Tag != tag {
		return ""
	}
	digest, _ := image.ParseDigest(change.To.Digest)
	return digest
}

func (s Situation) proposeRollback(answers Answers) *Proposal {
	p := Proposal{Trigger: v1alpha1.TriggerRollback}
	for _, c := range s.Tracked() {
		answer, ok := answers[c.Name]
		if bad := s.RollbackDue(); !ok && record.Change(bad, c.Name) != nil {
			return nil // Containers that changed together go back together.
		}
		if answer.Finding.Restore == nil {
			continue
		}
		bad, good := s.undo(c, answer.Finding.Served)
		if bad == nil {
			continue
		}
		p.RollbackOf, p.By = bad.Name, record.LastRequest(bad).By
		p.Containers = append(p.Containers, s.changeBack(c, record.Change(bad, c.Name).To, good, *answer.Finding.Restore))
	}
	if p.Containers == nil {
		return nil
	}
	s.chooseStrategy(&p, answers)
	return &p
}

// changeBack pins the good digest unless its own tag still leads to it.
func (s Situation) changeBack(c Tracked, bad, good v1alpha1.Image, restore resolve.Restore) v1alpha1.ContainerUpdate {
	before, _ := image.Parse(good.Image)
	to := c.Image.With(good.Tag, restore.Digest)
	if before.Digest == "" && restore.TagServesIt && good.Tag != c.Image.EffectiveTag() && !s.Settings.Gates.Pins() {
		to.Digest = ""
	}
	return v1alpha1.ContainerUpdate{
		Name: c.Name, From: describe(c.Image, image.Digest(bad.Digest)), To: describe(to, restore.Digest), LastGood: good,
		TemporaryPin: to.Digest != "" && before.Digest == "",
	}
}
