package controller

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
)

// warnOfMissingPins tells of each pinned image that the registry has dropped, and takes that back once it returns.
func (p *pass) warnOfMissingPins(ctx context.Context) error {
	for _, c := range p.Tracked() {
		found, noted := p.answers[c.Name].Finding, p.RecordsOfMissingPin(c)
		isBack := c.Image.Digest != "" && (found.PinChecked && !found.PinMissing || found.Served == c.Image.Digest)
		var err error
		switch {
		case found.PinMissing && len(noted) == 0:
			err = p.noteMissingPin(ctx, c)
		case isBack && len(noted) > 0:
			u := noted[0].DeepCopy()
			meta.RemoveStatusCondition(&u.Status.Conditions, plan.ReasonPinMissing)
			_, err = p.save(ctx, u)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// noteMissingPin stores the warning on the container's newest record that has room for it.
func (p *pass) noteMissingPin(ctx context.Context, c plan.Tracked) error {
	message := record.Message(plan.PinMissingMessage(c.Image))
	records := p.History.Where(func(u *v1alpha1.ImageUpdate) bool {
		return record.Change(u, c.Name) != nil && meta.FindStatusCondition(u.Status.Conditions, plan.ReasonPinMissing) == nil
	})
	if len(records) == 0 {
		p.warnAndNotify(ctx, plan.ReasonPinMissing, message)
		return nil
	}
	u := records[len(records)-1].DeepCopy()
	meta.SetStatusCondition(&u.Status.Conditions, metav1.Condition{
		Type: plan.ReasonPinMissing, Status: metav1.ConditionTrue, Reason: plan.ReasonPinMissing, Message: message,
		LastTransitionTime: metav1.NewTime(p.Now).Rfc3339Copy(),
	})
	p.announce(u, eventWarning, plan.ReasonPinMissing, message)
	_, err := p.save(ctx, u)
	return err
}
