package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/plan"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

const (
	reasonPatchRefused = "PatchRefused"
	// mostEvictions keeps the proof for the last eviction of a pass recent.
	mostEvictions = 20
)

// apply writes the update to the workload, and notes that it did.
func (p *pass) apply(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	if patch, writes := p.Patch(u); writes {
		generation, err := p.Cluster.Patch(ctx, p.Workload, patch)
		if err != nil {
			p.decided = false
			return errors.Join(err, p.noteRefusedPatch(ctx, u, err))
		}
		u = u.DeepCopy()
		u.Status.Rollout.Generation = generation
		p.BeginProgress(u) // The pods get their whole time, however long the patch took to land.
		// The patch was conditional, so the rest of the snapshot still holds. With no pods, that is the verdict.
		state := p.State
		state.Generation = generation
		p.conclude(u, rollout.Judge(state, nil, rollout.Goal{}, plan.ProgressOf(u), p.Now))
		if _, err = p.save(ctx, u); err != nil {
			return err
		}
	}
	p.Changed(p.Key)
	if err := p.closeStrays(ctx); err != nil {
		return err
	}
	for _, earlier := range p.History.Waiting() {
		if earlier.Spec.Sequence < u.Spec.Sequence && !record.IsRollback(u) {
			if err := p.finish(ctx, earlier, v1alpha1.PhaseSuperseded, plan.ReasonNewerImage, "replaced by "+u.Name); err != nil {
				return err
			}
		}
	}
	return nil
}

// noteRefusedPatch shows a refusal, as by an admission policy, at once, and gives the verdict at the deadline.
func (p *pass) noteRefusedPatch(ctx context.Context, u *v1alpha1.ImageUpdate, err error) error {
	if !apierrors.IsForbidden(err) && !apierrors.IsInvalid(err) && !apierrors.IsBadRequest(err) && !apierrors.IsInternalError(err) {
		return nil
	}
	timeout := p.State.Timeout(p.Settings.Timeout)
	if u.Status.Reason == reasonPatchRefused && p.Now.Sub(u.Status.Rollout.StartedAt.Time) > timeout && p.Now.Sub(p.watchedSince()) > timeout {
		return p.finish(ctx, u, v1alpha1.PhaseTimedOut, reasonPatchRefused, err.Error())
	}
	u = u.DeepCopy()
	record.SetPhase(u, v1alpha1.PhaseRolling, reasonPatchRefused, err.Error(), p.Now)
	p.announce(u, eventWaiting, reasonPatchRefused, u.Status.Message)
	_, err = p.save(ctx, u)
	return err
}

// act carries out a judgement: it evicts, or restarts once more. It reports whether it did.
func (p *pass) act(ctx context.Context, u *v1alpha1.ImageUpdate, outcome rollout.Outcome) (bool, error) {
	w := p.memory.watching(p.Workload, u)
	if len(outcome.Evict) == 0 && !outcome.Retry {
		w.refusal, w.refusedSince = rollout.Cause{}, time.Time{}
		return false, nil
	}
	if p.Now.Before(w.nextEvict) {
		p.wakeBy(w.nextEvict)
		return false, nil
	}
	if unpinned := p.unpinnedChanges(u); !p.fresh(unpinned) || slices.ContainsFunc(unpinned, p.lacksTag) {
		return false, nil
	}
	if !p.proven {
		return false, errNeedsProof
	}
	if len(outcome.Evict) == 0 {
		generation, err := p.Cluster.Patch(ctx, p.Workload, kubernetes.Patch{RestartFor: record.RetryValue(p.Workload, u)})
		if err == nil {
			u.Status.Rollout.Generation = generation
		}
		if err == nil && u.Spec.Strategy == v1alpha1.StrategyTerminate {
			u.Spec.Strategy = v1alpha1.StrategyRestart
		}
		return err == nil, err
	}
	return p.evict(ctx, w, outcome.Evict[:min(len(outcome.Evict), mostEvictions)])
}

func (p *pass) evict(ctx context.Context, w *watch, pods []rollout.Pod) (evicted bool, err error) {
	for _, pod := range pods {
		if p.Lease != nil {
			if err := p.Lease.Confirm(ctx); err != nil {
				return evicted, err
			}
		}
		err := p.Cluster.Evict(ctx, p.Key.Namespace, pod)
		if refused, ok := errors.AsType[*kubernetes.RefusedError](err); ok {
			w.refusedSince = cmp.Or(w.refusedSince, p.Now)
			w.nextEvict, w.refusal = p.Now.Add(evictionBackoff(p.Now.Sub(w.refusedSince))), p.refusalCause(pod, refused)
			p.wakeBy(w.nextEvict)
			return evicted, nil
		} else if err != nil {
			return evicted, err
		}
		evicted, w.refusal, w.refusedSince = true, rollout.Cause{}, time.Time{}
		p.metrics.evictions.Inc()
		p.logger().WithField("pod", pod.Name).Info("evicted an old pod")
	}
	return evicted, nil
}

// evictionBackoff is the wait before the next try. A budget's status trails the pods by a moment, so the first
// tries come quickly. A refusal may last for days, and each try costs a read and a registry request.
func evictionBackoff(refusedFor time.Duration) time.Duration {
	if refusedFor > 10*time.Minute {
		return 30 * time.Second
	}
	return min(max(refusedFor/2, 250*time.Millisecond), 5*time.Second)
}

func (p *pass) refusalCause(pod rollout.Pod, refused *kubernetes.RefusedError) rollout.Cause {
	message := pod.Name + " cannot be evicted: " + refused.Why
	if refused.ByBudget && !pod.Ready() {
		message += fmt.Sprintf("; the budget protects this pod although it is not ready: run kubectl delete pod -n %s %s, "+
			"and set unhealthyPodEvictionPolicy: AlwaysAllow in the budget so that Skeg may replace such pods", p.Key.Namespace, pod.Name)
	}
	return rollout.Cause{Reason: rollout.ReasonEvictionBlocked, Message: message}
}

// lacksTag is true if a replacement could not pull the container's image. The goal
// does not cover pods of an older template, which Skeg evicts from an OnDelete workload.
func (p *pass) lacksTag(change v1alpha1.ContainerUpdate) bool {
	return p.answers[change.Name].Finding.Served == ""
}

// unpinnedChanges returns the changes whose replacement pods get whatever the tag serves.
func (p *pass) unpinnedChanges(u *v1alpha1.ImageUpdate) []v1alpha1.ContainerUpdate {
	var changes []v1alpha1.ContainerUpdate
	for _, change := range u.Spec.Containers {
		if container, _ := p.Container(change.Name); container.Image.Digest == "" {
			changes = append(changes, change)
		}
	}
	return changes
}
