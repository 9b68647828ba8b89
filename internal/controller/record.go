package controller

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// mostQueued bounds the candidates that wait out min-age for one workload.
const mostQueued = 50

// record puts the proposal on record, as Pending or as Rolling. It returns the record to apply now, or nil.
func (p *pass) record(ctx context.Context, proposal *plan.Proposal) (*v1alpha1.ImageUpdate, error) {
	if proposal != nil && proposal.RollbackOf != "" {
		p.rollsBack = true
		u := p.recordFor(proposal)
		p.warnOfPartialRollback(u)
		return p.begin(ctx, u, proposal)
	}
	if !p.knowsEnough() || proposal != nil && p.awaitSiblings() {
		return nil, nil
	}
	if err := p.explainMissingRollback(ctx); err != nil {
		return nil, err
	}
	if flapping := p.StillFlapping(proposal, p.answers); flapping != nil {
		hold, _ := p.Hold(flapping, nil)
		err := p.keepPending(ctx, flapping, hold)
		p.decided = err == nil
		return nil, err
	}
	if proposal == nil {
		err := p.dropWaiting(ctx, nil)
		p.decided = err == nil
		return nil, err
	}
	u := p.recordFor(proposal)
	hold, held := p.holdOrQueue(u, proposal)
	if !held {
		return p.begin(ctx, u, proposal)
	}
	if err := p.keepPending(ctx, u, hold); err != nil {
		return nil, err
	}
	if err := p.dropWaiting(ctx, u); err != nil {
		return nil, err
	}
	p.decided = true
	return p.beginRipe(ctx, u)
}

// knowsEnough is false while a container has no answer that a waiting record or a due rollback
// depends on. A registry's bad minute must not cost the one its votes, or the other its turn.
func (p *pass) knowsEnough() bool {
	unanswered := func(u *v1alpha1.ImageUpdate) bool {
		return u != nil && slices.ContainsFunc(u.Spec.Containers, func(change v1alpha1.ContainerUpdate) bool {
			_, answered := p.answers[change.Name]
			return !answered && p.asksAbout(change.Name)
		})
	}
	return p.Invalid == nil && !unanswered(p.RollbackDue()) && !slices.ContainsFunc(p.History.Waiting(), unanswered)
}

// recordFor returns a copy of the waiting record for the proposal, or a new one.
func (p *pass) recordFor(proposal *plan.Proposal) *v1alpha1.ImageUpdate {
	var u *v1alpha1.ImageUpdate
	if waiting := p.History.Waiting().Where(proposal.Matches); len(waiting) > 0 {
		u = waiting[0].DeepCopy()
	} else {
		u = record.New(p.Workload, p.History, p.Now)
		u.Spec.Trigger, u.Spec.By, u.Spec.RollbackOf = proposal.Trigger, proposal.By, proposal.RollbackOf
		if proposal.Trigger == "" {
			u.Spec.Trigger, u.Spec.By = p.cause(proposal.Containers)
		}
	}
	u.Spec.Containers, u.Spec.Strategy = slices.Clone(proposal.Containers), proposal.Strategy
	if resumed := p.Resumed(u); resumed != nil && len(u.Spec.Votes) == 0 {
		u.Spec.Votes = slices.Clone(resumed.Spec.Votes)
	}
	return u
}

func (p *pass) holdOrQueue(u *v1alpha1.ImageUpdate, proposal *plan.Proposal) (policy.Hold, bool) {
	if hold, held := p.Hold(u, proposal); held {
		return hold, true
	}
	if p.needsSlot(u) && !p.slots.mayTake(p.Key) {
		return policy.Hold{Reason: plan.ReasonQueued, Message: fmt.Sprintf("waiting for a turn, as max-concurrent-rollouts is %d", p.MaxRollouts)}, true
	}
	return policy.Hold{}, false
}

func (p *pass) keepPending(ctx context.Context, u *v1alpha1.ImageUpdate, hold policy.Hold) error {
	if u.ResourceVersion == "" && p.restsOnPods(u) && !p.proven {
		return errNeedsProof
	}
	if hold.Expired {
		return p.finish(ctx, u, v1alpha1.PhaseExpired, hold.Reason, hold.Message)
	}
	u.Status.Rollout, u.Status.HeldUntil = nil, nil
	record.SetPhase(u, v1alpha1.PhasePending, hold.Reason, hold.Message, p.Now)
	if !hold.Until.IsZero() {
		u.Status.HeldUntil = new(metav1.NewTime(hold.Until).Rfc3339Copy())
		p.wakeBy(hold.Until)
	}
	p.warnOfOpenGate(ctx, u)
	p.announce(u, eventWaiting, hold.Reason, hold.Message)
	_, err := p.save(ctx, u)
	return err
}

// dropWaiting ends the waiting records other than the wanted one, which may be nil.
// Under min-age, earlier candidates keep their place ahead of it.
func (p *pass) dropWaiting(ctx context.Context, wanted *v1alpha1.ImageUpdate) error {
	for i, u := range p.History.Waiting() {
		var err error
		switch {
		case wanted != nil && u.Name == wanted.Name:
		case wanted == nil && u.Status.Reason == policy.ReasonTagFlapping:
			err = p.finish(ctx, u, v1alpha1.PhaseSuperseded, plan.ReasonFlappedBack, "the tag has come to rest on the image that runs")
		case wanted == nil:
			err = p.finish(ctx, u, v1alpha1.PhaseSuperseded, reasonNoLongerWanted, "the policy no longer calls for this update")
		case p.Settings.Gates.MinAge() == 0, u.Spec.Sequence > wanted.Spec.Sequence, i >= mostQueued,
			record.IsRollback(u), u.Status.Reason == policy.ReasonTagFlapping:
			err = p.finish(ctx, u, v1alpha1.PhaseSuperseded, plan.ReasonNewerImage, "replaced by "+wanted.Name)
		default:
			err = p.keepQueued(ctx, u)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keepQueued keeps an earlier candidate's hold up to date. Its signature is checked again only when its turn comes.
func (p *pass) keepQueued(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	hold, held := p.Hold(u, nil)
	if !held || u.Status.Reason == policy.ReasonAwaitingSignature && hold.Reason == policy.ReasonTooYoung {
		p.wakeBy(hold.Until)
		return nil
	}
	return p.keepPending(ctx, u.DeepCopy(), hold)
}

// beginRipe starts the newest earlier candidate that is old enough, while the newest of all still waits.
func (p *pass) beginRipe(ctx context.Context, newest *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
	ripe := p.Ripe()
	if ripe == nil || ripe.Name == newest.Name {
		return nil, nil
	}
	proposal := p.ProposeQueued(ripe, p.answers)
	if proposal == nil {
		return nil, p.finish(ctx, ripe, v1alpha1.PhaseSuperseded, reasonNoLongerWanted, "while it waited, the image was withdrawn or went ahead in another update")
	}
	u := p.recordFor(proposal)
	if hold, held := p.holdOrQueue(u, proposal); held {
		return nil, p.keepPending(ctx, u, hold)
	}
	return p.begin(ctx, u, proposal)
}

// begin stores the record as Rolling, before anything is done to the workload. It returns nil if that has to wait.
func (p *pass) begin(ctx context.Context, u *v1alpha1.ImageUpdate, proposal *plan.Proposal) (*v1alpha1.ImageUpdate, error) {
	if !p.fresh(proposal.Containers) {
		return nil, nil
	}
	if p.restsOnPods(u) && !p.proven {
		return nil, errNeedsProof
	}
	if p.needsSlot(u) && !p.slots.take(p.Key) {
		p.Changed(p.Key)
		return nil, nil
	}
	u.Spec.Containers = append(u.Spec.Containers, p.Unfinished(u)...)
	if u.Status.Rollout == nil {
		u.Status.Rollout = &v1alpha1.Rollout{}
		p.BeginProgress(u)
		record.SetPhase(u, v1alpha1.PhaseRolling, string(rollout.ReasonProgressing), "the update has begun", p.Now)
	}
	// Another rollout may have begun while this one's patch was refused.
	u.Status.Rollout.Order = p.History.Where(func(other *v1alpha1.ImageUpdate) bool { return other.Name != u.Name }).NextOrder()
	started := eventStarted
	if record.IsRollback(u) {
		started = eventRollbackStarted
	}
	p.announce(u, started, "", "")
	if _, writes := p.Patch(u); writes {
		p.warnOfWrite(ctx, u)
	} else {
		u.Status.Rollout.Generation = p.State.Generation
	}
	u, err := p.save(ctx, u)
	p.decided = err == nil
	return u, err
}

// restsOnPods reports whether cached pods could have misled the decision.
// A workload that has none and wants none needs no proof: its patch is conditional, and its verdict is proven.
func (p *pass) restsOnPods(u *v1alpha1.ImageUpdate) bool {
	moved := slices.ContainsFunc(u.Spec.Containers, func(c v1alpha1.ContainerUpdate) bool { return c.From.Tag == c.To.Tag })
	return p.State.Replicas > 0 || moved && len(p.Pods) > 0
}
