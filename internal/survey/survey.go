package survey

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// Rows returns a row for each tracked image, or one for invalid settings.
// With no answers, what is available comes from the records alone.
func Rows(s plan.Situation, answers plan.Answers) []Row {
	base := Row{Namespace: s.Key.Namespace, Kind: s.Key.Kind, Name: s.Key.Name, Wanted: s.State.Replicas}
	for i := range s.Pods {
		if s.Pods[i].Ready() {
			base.Ready++
		}
	}
	if s.Invalid != nil {
		base.State, base.Reason, base.Why = Invalid, string(plan.ReasonInvalidSettings), sanitize.Line(s.Invalid.Error())
		return []Row{base}
	}
	var rows []Row
	proposal := s.Propose(answers)
	for _, c := range s.Tracked() {
		r := reading{Situation: s, c: c, row: base}
		r.row.Container, r.row.Image, r.row.Policy = c.Name, c.Image.String(), c.Rule.String()
		r.row.Running = r.spell(c.Image.EffectiveTag(), RunningDigest(s, c))
		_ = r.failure() || r.rolling() || r.waiting() || r.proposed(proposal) || r.blocked() || r.atRest(answers[c.Name].Finding)
		if r.row.State.rank() > Unpullable.rank() && s.IsPinMissing(c, answers) {
			r.unpullable()
		}
		for _, text := range []*string{&r.row.Policy, &r.row.Running, &r.row.Available, &r.row.Reason, &r.row.Why} {
			*text = sanitize.Line(*text)
		}
		rows = append(rows, r.row)
	}
	return rows
}

// RunningDigest returns a container's pin, else what most ready pods report for it, else nothing.
func RunningDigest(s plan.Situation, c plan.Tracked) image.Digest {
	if c.Image.Digest != "" {
		return c.Image.Digest
	}
	counts := map[image.Digest]int{}
	var most image.Digest
	for i := range s.Pods {
		sighting, _ := s.Pods[i].Sighting(c.Name)
		if digest := image.DigestOfImageID(sighting.ImageID); digest != "" && s.Pods[i].Ready() {
			if counts[digest]++; counts[digest] > counts[most] || counts[digest] == counts[most] && digest < most {
				most = digest
			}
		}
	}
	return most
}

// Standing returns a container's last update, if its image is still in place.
func Standing(s plan.Situation, name string) *v1alpha1.ImageUpdate {
	u, change := s.History.LatestFor(name)
	if u == nil || u.Status.Override != nil || !s.ShowsChange(*change) {
		return nil
	}
	return u
}

// Hold returns the gate that would hold a proposal, whether or not it is on record yet.
func Hold(s plan.Situation, p *plan.Proposal) (policy.Hold, bool) {
	if waiting := s.History.Waiting().Where(p.Matches); len(waiting) > 0 {
		return s.Hold(waiting[0], p)
	}
	u := record.New(s.Workload, s.History, s.Now)
	u.Spec.Containers, u.Spec.Trigger, u.Spec.RollbackOf = p.Containers, p.Trigger, p.RollbackOf
	return s.Hold(u, p)
}

// reading makes one row. Each of its tests fills the row in if it holds.
type reading struct {
	plan.Situation
	c   plan.Tracked
	row Row
}

// spell shows the digest only where the tag does not tell.
func (r *reading) spell(tag string, digest image.Digest) string {
	if tag != "" && (!r.c.Rule.FollowsDigest() || tag != r.c.Image.EffectiveTag()) {
		digest = ""
	}
	return Short(tag, digest)
}

func (r *reading) spellImage(i v1alpha1.Image) string { return r.spell(i.Tag, image.Digest(i.Digest)) }

func (r *reading) from(u *v1alpha1.ImageUpdate, state State) {
	r.row.State, r.row.Record, r.row.Reason, r.row.Why = state, u.Name, u.Status.Reason, u.Status.Message
	r.row.Available = r.spellImage(record.Change(u, r.c.Name).To)
}

// unfinished describes a rollout whose target does not run yet, whatever the template says.
func (r *reading) unfinished(u *v1alpha1.ImageUpdate, state State) {
	r.from(u, state)
	r.row.Running = r.spellImage(record.Change(u, r.c.Name).From)
	r.row.Ready, r.row.Wanted = u.Status.Rollout.Available, u.Status.Rollout.Wanted
	if record.IsRollback(u) {
		r.row.Why = "rollback: " + r.row.Why
	}
}

// unpullable puts a missing pin before whatever else the row says, which may be the gate that holds its cure.
func (r *reading) unpullable() {
	why := plan.PinMissingMessage(r.c.Image)
	if r.row.Why != "" {
		why += ". Also: " + r.row.Why
	}
	r.row.State, r.row.Reason, r.row.Why = Unpullable, plan.ReasonPinMissing, why
}

func (r *reading) failure() bool {
	u := Standing(r.Situation, r.c.Name)
	if u == nil || !record.Failed(u) {
		return false
	}
	r.unfinished(u, State(u.Status.Phase))
	if next := r.newestWaiting(); next != nil {
		r.row.Why += fmt.Sprintf("; %s waits: %s", r.spellImage(record.Change(next, r.c.Name).To), next.Status.Message)
	}
	return true
}

func (r *reading) rolling() bool {
	for _, u := range slices.Backward(r.History) {
		if u.Status.Phase == v1alpha1.PhaseRolling && u.Status.Rollout != nil && record.Change(u, r.c.Name) != nil {
			r.unfinished(u, Rolling)
			if (rollout.Cause{Reason: rollout.Reason(u.Status.Reason)}).IsTrouble() {
				r.row.State = Stalled
			}
			return true
		}
	}
	return false
}

func (r *reading) newestWaiting() *v1alpha1.ImageUpdate {
	for _, u := range slices.Backward(r.History.Waiting()) {
		if record.Change(u, r.c.Name) != nil {
			return u
		}
	}
	return nil
}

func (r *reading) waiting() bool {
	u := r.newestWaiting()
	if u == nil {
		return false
	}
	r.from(u, Held)
	if u.Status.HeldUntil != nil {
		r.row.HeldUntil = u.Status.HeldUntil.UTC()
	}
	return true
}

func (r *reading) proposed(p *plan.Proposal) bool {
	if p == nil {
		return false
	}
	i := slices.IndexFunc(p.Containers, func(c v1alpha1.ContainerUpdate) bool { return c.Name == r.c.Name })
	if i < 0 {
		return false
	}
	r.row.State, r.row.Available = Available, r.spellImage(p.Containers[i].To)
	switch hold, held := Hold(r.Situation, p); {
	case held:
		r.row.State, r.row.Reason, r.row.Why, r.row.HeldUntil = Held, hold.Reason, hold.Message, hold.Until.UTC()
	case p.RollbackOf != "":
		r.row.Why = "a rollback is due"
	case r.Settings.Poll:
		r.row.Why = "due at the next poll"
	default:
		r.row.Why = "waits for a webhook, or skeg check"
	}
	return true
}

// blocked holds while the container's newest update is one that did not stay.
func (r *reading) blocked() bool {
	for _, u := range slices.Backward(r.History) {
		if record.Change(u, r.c.Name) == nil || record.IsRollback(u) || !record.Written(u) && !record.Blocks(u) {
			continue
		}
		if !record.Blocks(u) || r.passed(record.Change(u, r.c.Name).To) {
			return false
		}
		r.from(u, Blocked)
		r.row.Why = Fate(u)
		// The record's own reason is that of the rollout, which may have gone well.
		if record.Asked(u, v1alpha1.ActionRollback) {
			r.row.Reason = string(RolledBack)
		} else if record.Good(u) {
			r.row.Reason = ReasonReverted
		}
		if last := Standing(r.Situation, r.c.Name); last != nil && record.IsRollback(last) {
			r.row.State = RolledBack
		}
		return true
	}
	return false
}

// passed reports whether someone has since moved the container beyond this image.
func (r *reading) passed(i v1alpha1.Image) bool {
	return r.c.Rule.Lower(i.Tag, r.c.Image.EffectiveTag())
}

// Fate says what became of an update that blocks its image.
func Fate(u *v1alpha1.ImageUpdate) string {
	switch override := u.Status.Override; {
	case record.Asked(u, v1alpha1.ActionRollback):
		return sanitize.Line(record.LastRequest(u).By + " asked for a rollback")
	case u.Status.Phase == v1alpha1.PhaseRejected:
		return sanitize.Line("rejected by " + strings.Join(record.Voters(u, v1alpha1.DecisionReject), ", "))
	case override != nil && override.Reverted && !record.Failed(u):
		return sanitize.Line("reverted by " + cmp.Or(override.Manager, "someone"))
	}
	return sanitize.Line(u.Status.Message)
}

func (r *reading) atRest(finding resolve.Finding) bool {
	r.row.State, r.row.Why = Current, finding.Reason
	if finding.Unclear {
		r.row.Reason = ReasonUnclearTag
	}
	if u := Standing(r.Situation, r.c.Name); u != nil {
		r.row.Record = u.Name
	}
	switch {
	case r.row.Ready < r.row.Wanted:
		outcome := rollout.Judge(r.State, r.Pods, rollout.Goal{}, rollout.Begin(r.Pods, r.Now), r.Now)
		r.row.State, r.row.Reason, r.row.Why = NotReady, string(outcome.Reason), outcome.Message
	case r.Settings.Gates.Paused():
		r.row.State, r.row.Reason, r.row.Why = Paused, string(rollout.ReasonPaused), "updates are paused"
	}
	return true
}
