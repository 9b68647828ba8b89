package follow

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// place is one container that the wanted image might reach. Its judgement does no I/O.
type place struct {
	plan.Situation
	c        plan.Tracked
	wanted   image.Reference
	started  time.Time
	failFast bool

	// served is what the container's own tag serves, and next what its policy would move to.
	served, next image.Digest
	// same says of each sighting that has been compared whether it is the wanted image.
	same       map[rollout.Sighting]bool
	askedAt    time.Time
	askedAbout image.Reference
	err        error
	// failingSince is when the first of the questions was put that have all failed.
	failingSince time.Time
	// index is the digest that tags and records have for the wanted image, if that is known.
	index image.Digest

	// involved is true once the image is known to concern this place. It stays so.
	involved bool
	// wasServed is true once the container's own tag has served the image.
	wasServed bool
	standing  Standing
}

func (p *place) update(present bool) {
	if !present {
		if p.involved && p.standing.Result != Live && p.standing.Result != Applied {
			p.standing = p.standing.is(Failed, string(rollout.ReasonWorkloadDeleted), "it was deleted, or no longer tracks the image")
		} else if !p.involved {
			p.standing.Result = NoMatch
		}
		return
	}
	presumes := p.wanted.Digest == "" && p.presumed() != ""
	if presumes {
		p.wanted.Digest = p.presumed()
	}
	p.wanted.Digest = cmp.Or(p.index, p.wanted.Digest)
	p.wasServed = p.wasServed || p.tagServesIt()
	p.involved = p.involved || p.concerned()
	st := p.judge()
	if st.Result == Superseded {
		st = p.unlessSuccessorFailed(p.unlessBlocked(st))
	}
	if presumes && (st.Result == Live || st.Result == Applied) {
		st.Message += fmt.Sprintf("; the registry gave no answer, so a second push of tag %s would go unnoticed", p.wanted.Tag)
	}
	p.standing = st
}

func (p *place) tagServesIt() bool { return p.served != "" && p.served == p.wanted.Digest }

// admitsTag reports whether the container has the wanted tag, or may move to it.
func (p *place) admitsTag() bool {
	current, tag := p.c.Image.EffectiveTag(), []string{p.wanted.Tag}
	return p.involved || p.Invalid != nil || current == p.wanted.Tag || len(p.c.Rule.Choose(current, tag, tag).Candidates) > 0 ||
		p.recordOfTag() != nil
}

func (p *place) concerned() bool {
	if p.wanted.Tag != "" {
		return p.admitsTag()
	}
	return p.Invalid != nil || p.wasServed || p.next == p.wanted.Digest || p.c.Image.Digest == p.wanted.Digest || p.record() != nil ||
		slices.ContainsFunc(p.Pods, func(pod rollout.Pod) bool {
			sighting, _ := pod.Sighting(p.c.Name)
			return p.same[sighting] || image.DigestOfImageID(sighting.ImageID) == p.wanted.Digest
		})
}

// record returns the newest update to the wanted image, or nil.
func (p *place) record() *v1alpha1.ImageUpdate {
	return newest(p.History, func(u *v1alpha1.ImageUpdate) bool {
		change := record.Change(u, p.c.Name)
		return change != nil && change.To.Digest == string(p.wanted.Digest) && (p.wanted.Tag == "" || change.To.Tag == p.wanted.Tag)
	})
}

// leads reports whether a new pod would get the wanted image.
func (p *place) leads() bool {
	if p.c.Image.Digest != "" {
		return p.c.Image.Digest == p.wanted.Digest
	}
	if p.served != "" {
		return p.tagServesIt() && (p.c.PullAlways || p.Invalid == nil && !p.c.Rule.FollowsDigest())
	}
	u, change := p.History.LatestFor(p.c.Name)
	return u != nil && change.To.Digest == string(p.wanted.Digest) && change.To.Image == p.c.Image.String()
}

func (p *place) judgePods() Standing {
	target := rollout.Target{Container: p.c.Name, Digest: p.wanted.Digest}
	target.Pinned = p.leads() && (p.c.Image.Digest != "" || p.c.Role == policy.RoleVolume)
	for sighting, same := range p.same {
		if same {
			target.Same = append(target.Same, sighting)
		}
	}
	// The caller's timeout is the only one here.
	goal := rollout.Goal{Targets: []rollout.Target{target}, WatchedSince: p.Now, MaxRestarts: maxRestarts(p.Situation), FailFast: p.failFast}
	// Only a rollout that began beside the old pods can tell a worker that exits by design from a broken one.
	progress, u := begin(p.started), p.record()
	progress.ExitsByDesign = u == nil || record.Good(u) || record.ExitsByDesign(u)
	return standingOf(p.Situation, p.c.Name, rollout.Judge(p.State, p.Pods, goal, progress, p.Now))
}

func (p *place) judge() Standing {
	st := p.judgePods()
	switch {
	case !p.involved, p.wanted.Digest == "" && p.movedBeyond():
		return p.aside(st)
	case p.wanted.Digest == "" && p.err != nil:
		return p.uninformed(st)
	case p.wanted.Digest == "":
		return st.is(Waiting, reasonNotPushed, fmt.Sprintf("tag %s is not in the registry yet", p.wanted.Tag))
	}
	u := p.record()
	if st.Result == Live && (u == nil || !record.Asked(u, v1alpha1.ActionRollback)) {
		return st
	}
	if u != nil {
		if recorded, decides := p.byRecord(st, u); decides {
			return recorded
		}
	}
	if p.leads() && st.Result != Waiting {
		return st
	}
	return p.notThereYet(st)
}

func (p *place) uninformed(st Standing) Standing {
	message := p.err.Error()
	if p.wanted.Digest == "" {
		message += "; with REPO:TAG@DIGEST the registry need not answer"
	}
	return st.is(Waiting, survey.ReasonRegistryUnavailable, message)
}

// aside says why the image does not concern this place.
func (p *place) aside(st Standing) Standing {
	current := p.c.Image.EffectiveTag()
	switch {
	case p.wanted.Tag == "" && p.err != nil:
		return p.uninformed(st)
	case p.wanted.Tag == "":
		return st.is(NoMatch, reasonNotTracked, fmt.Sprintf("no tag that policy %s takes has this digest yet", p.c.Rule))
	case p.movedBeyond():
		return st.is(Superseded, reasonNewerImage, "it has moved on to "+current)
	}
	return st.is(NoMatch, reasonNotTracked, fmt.Sprintf("policy %s does not lead from %s to %s", p.c.Rule, current, p.wanted.Tag))
}

func (p *place) movedBeyond() bool {
	return p.wanted.Tag != "" && len(p.c.Rule.Choose(p.wanted.Tag, []string{p.c.Image.EffectiveTag()}, nil).Candidates) > 0
}

// byRecord is false where the record is past history, and the image may come again.
func (p *place) byRecord(st Standing, u *v1alpha1.ImageUpdate) (Standing, bool) {
	latest, _ := p.History.LatestFor(p.c.Name)
	inPlace := latest == u && u.Status.Override == nil
	switch {
	case record.Open(u) && inPlace && st.Result == Failed && p.failFast:
		return st.by(u, Failed).is(Failed, st.Reason, st.Message), true
	case record.Open(u):
		return st.open(p.Situation, u), true
	case u == p.History.Reopened(p.c.Name):
		return st.is(Waiting, reasonRequested, "waiting for the daemon to try the image again"), true
	case record.Failed(u) && !record.Retried(u), record.Blocks(u) && !record.Good(u):
		return st.ended(p.Situation, u), true
	case inPlace && waitsForPerson(u.Status.Reason):
		return st.by(u, Held), true
	case inPlace && record.Good(u), !record.Blocks(u) && p.c.Rule.FollowsDigest() && (p.tagServesIt() || p.err != nil):
		return st, false
	case record.Good(u) && u.Status.Override != nil && u.Status.Override.Reverted:
		return st.by(u, Superseded).is(Superseded, survey.ReasonReverted, survey.Fate(u)), true
	case record.Good(u):
		return st.by(u, Superseded).is(Superseded, reasonNewerImage, "it has moved on to "+survey.Short(p.c.Image.EffectiveTag(), p.served)), true
	}
	return st.by(u, Superseded), true
}

// notThereYet is for an image that no record speaks of.
func (p *place) notThereYet(st Standing) Standing {
	current := p.c.Image.EffectiveTag()
	higher, flapping := newest(p.History, p.outranks), p.FlapHold()
	switch sameTag := cmp.Or(p.wanted.Tag, current) == current; {
	case p.Invalid != nil:
		return st.is(Held, string(plan.ReasonInvalidSettings), p.Invalid.Error())
	case p.movedBeyond():
		return st.is(Superseded, reasonNewerImage, "it has moved on to "+current)
	case sameTag && flapping != nil && record.Change(flapping, p.c.Name) != nil && p.tagServesIt():
		return st.open(p.Situation, flapping)
	case higher != nil:
		return st.by(higher, Superseded).is(Superseded, reasonNewerImage, fmt.Sprintf("the higher tag %s stands in its way (%s)", higher.Status.Summary.To, higher.Status.Phase))
	case p.err != nil:
		return p.uninformed(st)
	case sameTag && p.wasServed && !p.tagServesIt() && p.served != "":
		return st.is(Superseded, string(plan.ReasonTagMoved), fmt.Sprintf("tag %s has moved on to %s", current, p.served.Short()))
	case sameTag && p.tagServesIt() && !p.c.Rule.FollowsDigest() && p.settledElsewhere():
		return st.is(Failed, reasonTagNotFollowed, fmt.Sprintf("its pods run another build of tag %s, and policy %s does not follow a moved tag", current, p.c.Rule))
	case p.leads() && (st.Ready > 0 || st.suspect.pod != ""):
		return st
	case p.wanted.Tag == current && !p.tagServesIt():
		return st.is(Waiting, reasonNotPushed, fmt.Sprintf("tag %s does not serve this digest yet", current))
	case sameTag && p.mayBeBaseline():
		return st.is(Waiting, reasonNotSeen, fmt.Sprintf("no pod shows whether this digest is new. If tag %s had it when the daemon first looked, "+
			"no update will come; if not, one follows %s. Pull policy Always, or a digest in the image, would settle it", current, p.prompt()))
	}
	return st.is(Waiting, reasonNotSeen, "waiting for "+p.prompt())
}

// prompt names what makes the daemon look at the registry.
func (p *place) prompt() string {
	if p.Settings.Poll {
		return "the daemon's next poll"
	}
	return "a webhook, or skeg check"
}

// mayBeBaseline reports whether the daemon may have taken the wanted image for the one in place, as the first that it saw.
// Only the daemon knows. Nor would that be a success: a node may hold an earlier build of the tag.
func (p *place) mayBeBaseline() bool {
	if !p.HasNoPodsFor(p.c) || !p.c.Rule.FollowsDigest() || !p.tagServesIt() || p.c.Image.Digest != "" {
		return false
	}
	_, last := p.History.LatestFor(p.c.Name)
	return last == nil || last.To.Image != p.c.Image.String() || last.To.Digest == string(p.wanted.Digest)
}

// outranks reports whether a record is for a higher tag, because of which the wanted one will be passed over.
func (p *place) outranks(u *v1alpha1.ImageUpdate) bool {
	change := record.Change(u, p.c.Name)
	if change == nil || p.wanted.Tag == "" || p.wanted.Tag == p.c.Image.EffectiveTag() || !p.c.Rule.Lower(p.wanted.Tag, change.To.Tag) {
		return false
	}
	return record.Open(u) || record.Blocks(u) && u.Status.Phase != v1alpha1.PhaseExpired
}

// settledElsewhere reports whether the rollout is over, with no pod on the wanted image.
func (p *place) settledElsewhere() bool {
	outcome := rollout.Judge(p.State, p.Pods, rollout.Goal{}, begin(p.started), p.Now)
	return outcome.Verdict == rollout.Succeeded && !slices.ContainsFunc(p.Pods, func(pod rollout.Pod) bool {
		sighting, _ := pod.Sighting(p.c.Name)
		same, known := p.same[sighting]
		return pod.Live() && (same || !known)
	})
}
