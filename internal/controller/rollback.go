package controller

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
)

// explainMissingRollback says once why a rollback that is due does not happen.
func (p *pass) explainMissingRollback(ctx context.Context) error {
	bad := p.RollbackDue()
	if bad == nil {
		return nil
	}
	bad = bad.DeepCopy()
	good := bad.Spec.Containers[0].LastGood
	message := fmt.Sprintf("cannot roll back: the registry has no earlier image to return to (last good: %s, digest %s)", good.Image, cmp.Or(good.Digest, "unknown"))
	p.announce(bad, eventWarning, plan.ReasonRollbackImpossible, message)
	_, err := p.save(ctx, bad)
	return err
}

// warnOfPartialRollback names the containers that changed with the others and do not go back with them.
func (p *pass) warnOfPartialRollback(rollback *v1alpha1.ImageUpdate) {
	bad := p.RollbackDue()
	if bad == nil || bad.Name != rollback.Spec.RollbackOf {
		return
	}
	left := slices.DeleteFunc(slices.Clone(bad.Spec.Containers), func(c v1alpha1.ContainerUpdate) bool {
		return record.Change(rollback, c.Name) != nil || c.LastGood.Digest == c.To.Digest
	})
	if len(left) > 0 {
		message := "cannot roll back " + describeChanges(left) + ": the registry has no earlier image to return to, or the container has no policy now"
		p.announce(rollback, eventWarning, plan.ReasonRollbackImpossible, message)
	}
}
