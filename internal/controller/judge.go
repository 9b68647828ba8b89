package controller

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/rollout"
)

const (
	reasonRegistryUnavailable rollout.Reason = "RegistryUnavailable"
	// stalledAfter is how long a wait is taken as ordinary, before its cause is looked into.
	stalledAfter = 5 * time.Second
)

// judge moves the rollout in progress a step on, and gives its verdict when there is one.
func (p *pass) judge(ctx context.Context) error {
	u := p.History.Latest()
	if u == nil || !p.Shows(u) || u.Status.Override != nil {
		return nil
	}
	if !record.Open(u) {
		return p.judgeLate(ctx, u)
	}
	goal := p.goal(u)
	outcome := rollout.Judge(p.State, p.Pods, goal, plan.ProgressOf(u), p.Now)
	if outcome.Verdict != rollout.Rolling && !p.proven {
		return errNeedsProof
	}
	if outcome.Verdict == rollout.Rolling && goal.Withheld.Reason == plan.ReasonTagMoved && p.decided && p.hasNoSuccessor(u) {
		return p.finish(ctx, u, v1alpha1.PhaseSuperseded, string(plan.ReasonTagMoved), goal.Withheld.Message)
	}
	u = u.DeepCopy()
	acted, err := p.act(ctx, u, outcome)
	if errors.Is(err, errNeedsProof) {
		return err
	}
	if acted && outcome.Retry {
		outcome.Progress.StaleRetries++
	}
	if acted && goal.Refused.Reason != "" && len(outcome.Evict) > 0 {
		outcome.Progress.LastProgress = p.Now // The wait for the budget must not come out of the new pod's time.
	}
	p.wakeBy(outcome.Recheck)
	p.addDetail(ctx, u, &outcome)
	if outcome.Outage.Reason != "" {
		p.announce(u, eventWarning, reasonWorkloadDown, "no pod is ready: "+outcome.Outage.Message)
	}
	p.conclude(u, outcome)
	p.keepLogTail(ctx, u, outcome)
	_, saveErr := p.save(ctx, u)
	return errors.Join(err, saveErr)
}

func (p *pass) goal(u *v1alpha1.ImageUpdate) rollout.Goal {
	goal := p.Goal(u, p.lastAnswers())
	goal.WatchedSince = p.watchedSince()
	if w := p.memory.watch; w != nil && w.record.Name == u.Name && p.Now.Sub(w.refusedSince) >= time.Second {
		goal.Refused = w.refusal
	}
	if err := p.registryError(u); err != nil && len(p.unpinnedChanges(u)) > 0 {
		// A replacement might not get its image either.
		goal.Withheld = rollout.Cause{Reason: reasonRegistryUnavailable, Message: "no pod is evicted while the registry fails: " + err.Error()}
	}
	return goal
}

// watchedSince is when this process last began to see the cluster without a break.
func (c *Controller) watchedSince() time.Time {
	if c.LastOutage != nil {
		if outage := c.LastOutage(); outage.After(c.started) {
			return outage
		}
	}
	return c.started
}

// hasNoSuccessor reports whether the registry has been heard on every container, and no other record will take over.
func (p *pass) hasNoSuccessor(u *v1alpha1.ImageUpdate) bool {
	return len(p.History.Waiting()) == 0 && !slices.ContainsFunc(p.unpinnedChanges(u), func(change v1alpha1.ContainerUpdate) bool {
		answer, answered := p.answers[change.Name]
		// A rollback may depend on what the tag turned out to serve, and is asked about next.
		return !answered || answer.Finding.Restore != nil
	})
}

// conclude writes a judgement into the record, with the notice that it calls for.
func (p *pass) conclude(u *v1alpha1.ImageUpdate, outcome rollout.Outcome) {
	plan.SetProgress(u, outcome.Progress)
	phase := v1alpha1.Phase(outcome.Verdict)
	record.SetPhase(u, phase, string(outcome.Reason), outcome.Message, p.Now)
	if phase == v1alpha1.PhaseTimedOut && outcome.Reason == rollout.ReasonEvictionBlocked && p.WouldResume(u) {
		record.SetResumable(u)
	}
	switch {
	case phase == v1alpha1.PhaseRolling && outcome.IsTrouble():
		p.announce(u, eventWaiting, u.Status.Reason, u.Status.Message)
	case phase == v1alpha1.PhaseRolling:
	case record.IsRollback(u) && record.Good(u):
		p.announce(u, eventRolledBack, u.Status.Reason, u.Status.Message)
	default:
		p.announce(u, event(phase), u.Status.Reason, u.Status.Message)
	}
}

// judgeLate notes that a rollout has completed after it failed or timed out. The verdict stays.
func (p *pass) judgeLate(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	if !record.Failed(u) || p.RollbackDue() != nil && !p.decided {
		return nil
	}
	goal := p.goal(u)
	goal.WatchedSince, goal.MaxRestarts, goal.FailFast = p.Now, 0, false
	outcome := rollout.Judge(p.State, p.Pods, goal, plan.ProgressOf(u), p.Now)
	if outcome.Verdict != rollout.Succeeded && outcome.Reason != rollout.ReasonPartitioned {
		if slices.ContainsFunc(p.Pods, func(pod rollout.Pod) bool { return pod.Ready() }) {
			p.wakeBy(outcome.Recheck)
		}
		if outcome.Progress.CrashedAfter <= record.CrashedAfter(u) {
			return nil
		}
		u = u.DeepCopy()
		record.SetCrashedAfter(u, outcome.Progress.CrashedAfter)
		_, err := p.save(ctx, u)
		return err
	}
	if !p.proven {
		return errNeedsProof
	}
	u = u.DeepCopy()
	u.Status.CompletedLateAt = new(metav1.NewTime(p.Now))
	plan.SetProgress(u, outcome.Progress)
	p.announce(u, eventCompletedLate, string(outcome.Reason), outcome.Message)
	_, err := p.save(ctx, u)
	return err
}

// addDetail adds the last Warning Event to a cause that the pods' status does not explain.
func (p *pass) addDetail(ctx context.Context, u *v1alpha1.ImageUpdate, outcome *rollout.Outcome) {
	subject := p.suspect(*outcome)
	if subject == "" {
		return
	}
	w := p.memory.watching(p.Workload, u)
	if w.subject != subject {
		w.subject, w.detail, w.detailAt = subject, "", p.Now.Add(-stalledAfter)
	}
	if p.Now.Sub(w.detailAt) >= 2*stalledAfter || outcome.Verdict != rollout.Rolling {
		w.detailAt = p.Now
		warnings, _ := p.Inspector.Warnings(ctx, p.Key.Namespace, subject) // The cause stands without it.
		if n := len(warnings); n > 0 && !warnings[n-1].At.Before(outcome.Progress.Started) {
			w.detail = warnings[n-1].Reason + ": " + warnings[n-1].Message
		}
	}
	p.wakeBy(w.detailAt.Add(2 * stalledAfter))
	if w.detail != "" {
		outcome.Message += "; " + w.detail
		if subject == string(p.UID) {
			outcome.Reason = rollout.ReasonPodsNotCreated
		}
	}
}

// suspect returns the UID of the object whose Events may say more, if any.
func (p *pass) suspect(outcome rollout.Outcome) string {
	var live int32
	for i := range p.Pods {
		if pod := &p.Pods[i]; outcome.Reason == rollout.ReasonPodNotReady && pod.Name == outcome.Pod {
			return pod.UID
		} else if pod.Live() {
			live++
		}
	}
	if outcome.Reason == rollout.ReasonProgressing && live < p.State.Replicas {
		return string(p.UID)
	}
	return ""
}
