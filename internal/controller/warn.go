package controller

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
)

// The reasons of warnings.
const (
	reasonIgnoredSetting  = "IgnoredSetting"
	reasonRegistryError   = "RegistryError"
	reasonRegistryWarning = "RegistryWarning"
	reasonExclusiveVolume = "ExclusiveVolume"
	reasonSharedOwnership = "SharedOwnership"
	reasonUnpinnedTag     = "UnpinnedTag"
	reasonWorkloadDown    = "WorkloadDown"
	reasonGateUndone      = "GateUndone"
)

func (p *pass) warnOfSettings(ctx context.Context) {
	reason := string(plan.ReasonInvalidSettings)
	if p.Invalid != nil && p.warnOnce(ctx, reason, "updates are stopped: "+p.Invalid.Error()) {
		p.sendWarning(reason, p.Invalid.Error())
	}
	for _, warning := range p.Settings.Warnings {
		p.warnOnce(ctx, reasonIgnoredSetting, warning)
	}
}

// warnAndNotify gives a warning that no record holds, as an Event and as a notice.
func (p *pass) warnAndNotify(ctx context.Context, reason, message string) {
	if p.warnOnce(ctx, reason, message) {
		p.sendWarning(reason, message)
	}
}

func (p *pass) sendWarning(reason, detail string) {
	notice := p.noticeOf(eventWarning, reason, detail)
	notice.ID = fmt.Sprintf("%s.%s.%.8x", p.UID, reason, sha256.Sum256([]byte(detail)))
	for _, receiver := range p.Notifier.Receivers(notice) {
		p.Notifier.Send(receiver, notice, nil)
	}
}

// warnOfOpenGate says that a gate cannot hold back a moved tag that the template names without a digest.
func (p *pass) warnOfOpenGate(ctx context.Context, u *v1alpha1.ImageUpdate) {
	for _, change := range u.Spec.Containers {
		if c, _ := p.Container(change.Name); p.Settings.Gates.Pins() && c.Image.Digest == "" && change.From.Tag == change.To.Tag {
			p.warnOnce(ctx, reasonUnpinnedTag, fmt.Sprintf(
				"%s is not pinned yet, so a new pod can pull an image that a gate still holds; add the running digest to it", c.Image))
		}
	}
}

// warnOfRegistry tells of each run of failures once, and of what the answers warn of.
func (p *pass) warnOfRegistry(ctx context.Context) {
	var failures []error
	p.memory.mu.Lock()
	for _, l := range p.memory.looks {
		if l.err != nil && !l.reported {
			failures, l.reported = append(failures, l.err), true
		}
	}
	p.memory.mu.Unlock()
	for _, err := range failures {
		message := record.Message(err.Error())
		p.logger().WithField("reason", reasonRegistryError).Warn(message)
		if !p.DryRun {
			p.Events.Add(p.Workload, kubernetes.Event{Warning: true, Reason: reasonRegistryError, Message: message})
		}
	}
	for _, answer := range p.answers {
		for _, warning := range answer.Finding.Warnings {
			p.warnOnce(ctx, reasonRegistryWarning, warning)
		}
	}
}

// warnOfWrite says what may go wrong with a change to the template, before it is made.
func (p *pass) warnOfWrite(ctx context.Context, u *v1alpha1.ImageUpdate) {
	for _, claim := range p.SurgeClaims {
		if exclusive, err := p.Inspector.ClaimIsExclusive(ctx, p.Key.Namespace, claim); err == nil && exclusive {
			p.announce(u, eventWarning, reasonExclusiveVolume, fmt.Sprintf(
				"volume claim %s is ReadWriteOnce, and the new pod starts while the old one holds it, which deadlocks on another node; "+
					"set the Deployment's strategy to Recreate", claim))
		}
	}
	if p.Owner != "" {
		p.warnOnce(ctx, reasonSharedOwnership, p.OwnerWarning())
	}
	if p.DeployedBy != "" && !p.Shows(u) {
		p.warnOnce(ctx, reasonSharedOwnership, fmt.Sprintf("%s also manages this workload, and may undo or refuse Skeg's change. %s", p.DeployedBy, plan.Advice(p.DeployedBy)))
	}
}

// warnOnce reports whether the warning is new to the cluster.
func (p *pass) warnOnce(ctx context.Context, reason, message string) bool {
	message = record.Message(message)
	if !p.memory.say(message) {
		return false
	}
	p.logger().WithField("reason", reason).Warn(message)
	if p.DryRun {
		return false
	}
	wrote, err := p.Events.AddOnce(ctx, p.Workload, kubernetes.Event{Warning: true, Reason: reason, Message: message})
	if err != nil {
		p.logger().WithError(err).Warn("the warning is in this log only")
	}
	return wrote || err != nil
}

// say reports whether a text is new among the last that were said.
func (m *memory) say(text string) bool {
	const remembered = 32
	if slices.Contains(m.said, text) {
		return false
	}
	m.said = append(m.said[max(0, len(m.said)-remembered):], text)
	return true
}

// logOnly is all that a dry run does with its decision.
func (p *pass) logOnly(proposal *plan.Proposal) {
	p.decided = true
	if proposal == nil {
		for name, answer := range p.answers {
			if text := fmt.Sprintf("dry run: would leave %s at %s: %s", name, answer.Query.Current, answer.Finding.Reason); p.memory.say(text) {
				p.logger().Info(text)
			}
		}
		return
	}
	text := fmt.Sprintf("dry run: would update %s by %s", describeChanges(proposal.Containers), proposal.Strategy)
	if hold, held := p.Hold(p.recordFor(proposal), proposal); held {
		text += ", once this is lifted: " + hold.Reason
	}
	if p.memory.say(text) {
		p.logger().Info(text)
	}
}
