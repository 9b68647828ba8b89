package follow

import (
	"fmt"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
)

// unlessBlocked turns Superseded into Failed if the higher tag that took the wanted one's place is blocked. No newer
// image is live or on its way then, and a pipeline must not take the result for a pass.
func (p *place) unlessBlocked(st Standing) Standing {
	var blocker *v1alpha1.ImageUpdate
	currentIsBlocked := false
	for _, u := range p.History.Where(p.outranks) {
		if record.Open(u) && !record.IsRollback(u) {
			return st
		}
		if record.Blocks(u) {
			blocker = u
			currentIsBlocked = currentIsBlocked || record.Change(u, p.c.Name).To.Tag == p.c.Image.EffectiveTag()
		}
	}
	if blocker == nil {
		return st
	}
	// What serves is the template's tag or, if that is blocked, the last good one before it.
	serving := p.c.Image.EffectiveTag()
	if _, change := p.History.LatestFor(p.c.Name); currentIsBlocked && change != nil {
		serving = change.LastGood.Tag
	}
	if !p.c.Rule.Lower(serving, p.wanted.Tag) {
		return st
	}
	return st.by(blocker, Failed).is(Failed, reasonBlocked, fmt.Sprintf("tag %s is blocked, since it is below %s, which is blocked: %s; push a higher tag, or run skeg retry",
		p.wanted.Tag, record.Change(blocker, p.c.Name).To.Tag, survey.Fate(blocker)))
}

// unlessSuccessorFailed does the same for a moving tag: the wanted digest never went live, and the one that took its place is bad.
func (p *place) unlessSuccessorFailed(st Standing) Standing {
	own := p.record()
	if st.Result != Superseded || !p.c.Rule.FollowsDigest() || own != nil && record.Good(own) {
		return st
	}
	var failed *v1alpha1.ImageUpdate
	for _, u := range p.History {
		isLater := own != nil && u.Spec.Sequence > own.Spec.Sequence || own == nil && !u.CreationTimestamp.Add(time.Second).Before(p.started)
		switch {
		case !isLater || record.IsRollback(u) || record.Change(u, p.c.Name) == nil:
		case record.Open(u) || record.Good(u):
			return st
		case record.Bad(u):
			failed = u
		}
	}
	if failed == nil {
		return st
	}
	message := fmt.Sprintf("it never went live, and update %s, which took its place, is blocked: %s", failed.Name, survey.Fate(failed))
	return st.by(failed, Failed).is(Failed, reasonBlocked, message)
}
