package controller

import (
	"context"
	"errors"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/api/equality"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
)

// pass is one look at one workload. It keeps nothing that the cluster or the
// registry could not tell the next process, so a crash may end it at any point.
type pass struct {
	*Controller
	plan.Situation
	memory *memory
	// proven is true if the snapshot came from the API server, not from a cache.
	proven bool
	// answers has the registry's word on the containers as they are now.
	answers plan.Answers
	// decided is true once whatever the answers call for is on record.
	decided bool
	// rollsBack is true if a rollback has gone ahead of whatever else they call for.
	rollsBack bool
	// wake is when to look again though nothing changes.
	wake time.Time
}

func (c *Controller) newPass(m *memory, snapshot kubernetes.Snapshot, proven bool) *pass {
	situation := plan.Situation{Snapshot: snapshot, History: c.Records.History(snapshot.Workload), Now: time.Now()}
	return &pass{Controller: c, Situation: situation, memory: m, proven: proven}
}

func (p *pass) run(ctx context.Context) error {
	err := p.converge(ctx)
	if errors.Is(err, errNeedsProof) {
		return err
	}
	if err = errors.Join(err, p.notify(ctx), p.tidy(ctx)); err == nil {
		p.rest()
	}
	return err
}

// converge is the loop.
func (p *pass) converge(ctx context.Context) error {
	if current, err := p.read(ctx); err != nil || !current {
		return err
	}
	p.resolve(ctx)
	if err := p.respectOthers(ctx); err != nil {
		return err
	}
	proposal := p.Propose(p.answers)
	if p.DryRun {
		p.logOnly(proposal)
		return nil
	}
	next, err := p.record(ctx, proposal)
	if err != nil {
		return err
	}
	if next != nil {
		if err = p.apply(ctx, next); p.decided {
			return err
		}
	}
	if next == nil && p.decided {
		err = p.warnOfMissingPins(ctx) // An update that goes ahead replaces the pin, so it needs no warning.
	}
	// A refused patch leaves the rollout before it to be judged.
	return errors.Join(err, p.judge(ctx))
}

// save stores a record if it differs from the stored one, and then announces what is new in it.
func (p *pass) save(ctx context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
	var before v1alpha1.ImageUpdateStatus
	for _, stored := range p.History {
		if stored.Name == u.Name && equality.Semantic.DeepEqual(stored, u) {
			return stored, nil
		} else if stored.Name == u.Name {
			before = stored.Status
		}
	}
	saved, err := p.Records.Save(ctx, u)
	if err != nil {
		return nil, err
	}
	p.History = p.History.With(saved)
	p.report(saved, before)
	return saved, nil
}

// finish gives a record a verdict that does not come from its pods.
func (p *pass) finish(ctx context.Context, u *v1alpha1.ImageUpdate, phase v1alpha1.Phase, reason, message string) error {
	u = u.DeepCopy()
	record.SetPhase(u, phase, reason, message, p.Now)
	p.announce(u, event(phase), reason, u.Status.Message)
	_, err := p.save(ctx, u)
	return err
}

// tidy ends a pass: it frees what is no longer needed, and sets the next wake-up.
func (p *pass) tidy(ctx context.Context) error {
	if !p.wake.IsZero() {
		p.changedAfter(p.Key, time.Until(p.wake))
	}
	p.memory.noteRolling(p.Workload, p.History)
	p.slots.update(p.Key, p.holdsSlot(), p.wantsSlot())
	if p.decided && !p.rollsBack {
		p.settlePrompts()
	}
	if p.DryRun {
		return nil
	}
	for _, u := range p.History.Surplus() {
		if err := p.Records.Delete(ctx, u); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) wakeBy(t time.Time) {
	if !t.IsZero() && (p.wake.IsZero() || t.Before(p.wake)) {
		p.wake = t
	}
}

func (p *pass) logger() logrus.FieldLogger { return p.Log.WithField("workload", p.Key.String()) }
