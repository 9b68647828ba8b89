package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
)

// The reasons for verdicts that do not come from the pods.
const (
	reasonNoLongerWanted = "NoLongerWanted"
	reasonRolledBack     = "RolledBack"
	reasonUnmanaged      = "Unmanaged"
	reasonReverted       = "Reverted"
	reasonChangedByOther = "ChangedByOther"
	reasonVotedDown      = "VotedDown"
)

// read checks the settings, and brings the records up to date with what has
// happened to them. It is false if the snapshot is older than Skeg's own last write.
func (p *pass) read(ctx context.Context) (bool, error) {
	p.warnOfSettings(ctx)
	if p.DryRun {
		return true, nil
	}
	if latest := p.History.Latest(); latest != nil && p.State.Generation < latest.Status.Rollout.Generation {
		return false, nil
	}
	if err := p.warnOfUndoneGates(ctx); err != nil {
		return false, err
	}
	if err := p.followAdmission(ctx); err != nil {
		return false, err
	}
	for _, u := range p.History.Waiting() {
		if err := p.reviewWaiting(ctx, u); err != nil {
			return false, err
		}
	}
	return true, p.closeStrays(ctx)
}

// followAdmission brings the records up to date with what mutating admission has made of Skeg's patch.
func (p *pass) followAdmission(ctx context.Context) error {
	for _, u := range p.History {
		if u != p.History.Latest() && u.Status.Phase != v1alpha1.PhaseRolling {
			continue
		}
		if admitted := p.AsAdmitted(u); admitted != nil {
			if _, err := p.save(ctx, admitted); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) reviewWaiting(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	if u.Status.Phase == v1alpha1.PhasePending {
		if against := record.Voters(u, v1alpha1.DecisionReject); len(against) > 0 {
			return p.finish(ctx, u, v1alpha1.PhaseRejected, reasonVotedDown, "rejected by "+strings.Join(against, ", "))
		}
		return nil
	}
	// It had begun, and the process may have ended between the patch and the note of it.
	if !p.proven {
		return errNeedsProof
	}
	if _, needed := p.Patch(u); needed || !p.Shows(u) || u.Status.Rollout == nil {
		p.History = p.History.With(p.ownPart(u))
		return nil
	}
	u = u.DeepCopy()
	u.Status.Rollout.Generation = p.State.Generation
	_, err := p.save(ctx, u)
	return err
}

// ownPart returns a record whose patch did not land, without the changes that it took on from the
// rollout in progress, which its votes and its place in the queue are not for. To begin adds them again.
func (p *pass) ownPart(u *v1alpha1.ImageUpdate) *v1alpha1.ImageUpdate {
	u = u.DeepCopy()
	first := u.Spec.Containers[0].Name
	u.Spec.Containers = slices.DeleteFunc(u.Spec.Containers, func(change v1alpha1.ContainerUpdate) bool {
		taken := record.Change(p.History.Rolling(), change.Name)
		return change.Name != first && taken != nil && taken.From == change.From && taken.To == change.To
	})
	return u
}

// closeStrays ends the open records that a later rollout, or the removal of a policy, has overtaken.
func (p *pass) closeStrays(ctx context.Context) error {
	latest := p.History.Latest()
	for _, u := range p.History.Where(record.Open) {
		var reason, message string
		switch {
		case record.Written(u) && u != latest && record.IsRollback(latest):
			reason, message = reasonRolledBack, "rolled back by "+latest.Name
		case record.Written(u) && u != latest:
			reason, message = plan.ReasonNewerImage, "replaced by "+latest.Name
		case p.Invalid == nil && p.isAbandoned(u):
			reason, message = reasonUnmanaged, fmt.Sprintf("the %s no longer has a policy for this image", p.Key.Kind)
		default:
			continue
		}
		if err := p.finish(ctx, u, v1alpha1.PhaseSuperseded, reason, message); err != nil {
			return err
		}
	}
	return nil
}

// isAbandoned spares a waiting record while any container is left: it may be all that remembers a webhook.
func (p *pass) isAbandoned(u *v1alpha1.ImageUpdate) bool {
	left := slices.DeleteFunc(slices.Clone(u.Spec.Containers), p.isUntracked)
	return len(left) == 0 || record.Written(u) && len(left) < len(u.Spec.Containers)
}

func (p *pass) isUntracked(change v1alpha1.ContainerUpdate) bool {
	container, _ := p.Container(change.Name)
	_, tracked := p.Settings.Rule(change.Name)
	return !tracked || container.Image.Repository == ""
}

// respectOthers notes each change that someone else has made to an image that Skeg wrote.
func (p *pass) respectOthers(ctx context.Context) error {
	for o := p.Overridden(p.answers); o != nil && !p.DryRun; o = p.Overridden(p.answers) {
		if !p.proven {
			return errNeedsProof // Only a whole object names its field managers.
		}
		u, reason := o.Record.DeepCopy(), reasonChangedByOther
		u.Status.Override = &o.Override
		if o.Override.Reverted {
			reason = reasonReverted
			p.announce(u, eventReverted, reason, o.Message)
		}
		if record.Open(u) {
			record.SetPhase(u, v1alpha1.PhaseSuperseded, reason, o.Message, p.Now)
		}
		if _, err := p.save(ctx, u); err != nil {
			return err
		}
		p.resolve(ctx) // A new block changes the question.
	}
	return nil
}
