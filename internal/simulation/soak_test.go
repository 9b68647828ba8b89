package simulation

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// soakStart is how things stood when a soak began.
type soakStart struct {
	at       time.Time
	template template
	// digests are the images of a ready pod, and readyFor is how long pods had been ready on each of the update's own.
	digests  [maxContainers]image.Digest
	readyFor [maxContainers]time.Duration
}

func (w *world) newSoakStart(u *update.Update) soakStart {
	start := soakStart{at: time.Now(), template: w.template}
	for _, p := range w.podsWhere(func(p *pod) bool { return p.ready() && p.template == w.template }) {
		start.digests = p.digests()
	}
	for _, c := range u.Changes {
		b := w.builds[targetOf(c)]
		start.readyFor[b.container.index] = b.readyFor
	}
	return start
}

// countReadyTime adds the time since the last step to each build that a pod is ready on.
func (w *world) countReadyTime() {
	elapsed := time.Since(w.steppedAt)
	w.steppedAt = time.Now()
	for _, c := range w.containers {
		var counted []*build
		for _, p := range w.pods {
			if b := w.builds[p.containers[c.index].digest]; p.ready() && !slices.Contains(counted, b) {
				b.readyFor, counted = b.readyFor+elapsed, append(counted, b)
			}
		}
	}
}

// readyTime is the longest that pods may have been ready on a build. It is counted only at each step.
func (w *world) readyTime(b *build) time.Duration {
	return b.readyFor + time.Since(w.steppedAt) + 2*time.Second
}

// isOnlySoaking reports whether a soak is in progress, and no rollout, whose rules for crashes are stricter.
func (w *world) isOnlySoaking() bool {
	soaking := slices.ContainsFunc(w.records, func(u *v1alpha1.ImageUpdate) bool { return update.ReadUpdate(u).IsSoaking() })
	return soaking && !w.records.IsRolling() && !w.apiIsDown()
}

// crashOnce makes one container among several replicas exit, once in a run. That is no fault of its image.
func (w *world) crashOnce(c *container) {
	ready := w.podsWhere((*pod).ready)
	severalAtEachSuccess := !slices.ContainsFunc(w.records, func(u *v1alpha1.ImageUpdate) bool {
		return update.ReadUpdate(u).IsSoaking() && u.Status.Rollout.Wanted < 2
	})
	if w.seen["one crash"] || c.role == policy.RoleInit || w.replicas < 2 || len(ready) < 2 || !severalAtEachSuccess || !w.isOnlySoaking() {
		return
	}
	p := pick(w.rng, ready...)
	w.logf("%s container %s crashes once", p.name, c.name)
	w.seen["one crash"] = true
	w.exit(c, &p.containers[c.index], p.containers[c.index].runningSince)
	w.strayCrash = p.containers[c.index].lastRun
}

// rebootNode ends every container of every ready pod, once in a run.
func (w *world) rebootNode() {
	if w.seen["reboot"] || !w.isOnlySoaking() {
		return
	}
	w.logf("the node reboots")
	w.seen["reboot"] = true
	for _, p := range w.podsWhere((*pod).ready) {
		for _, c := range w.containers {
			if state := &p.containers[c.index]; c.role != policy.RoleInit {
				w.exit(c, state, state.runningSince)
				state.lastRun.Interrupted = true
			}
		}
	}
}

// checkSoak compares a change of the condition Stable with what the pods have truly done.
func (w *world) checkSoak(before, after *v1alpha1.ImageUpdate) {
	u, was := update.ReadUpdate(after), &metav1.Condition{}
	if before != nil && update.ReadUpdate(before).StableCondition() != nil {
		was = update.ReadUpdate(before).StableCondition()
	}
	is := u.StableCondition()
	if is == nil || is.Reason == was.Reason {
		return
	}
	w.logf("SOAK %s %s %s: %s", u.Name, is.Status, is.Reason, is.Message)
	w.seen["soak "+is.Reason] = true
	if was.Status == metav1.ConditionTrue || was.Status == metav1.ConditionFalse {
		w.violate("property 13: the soak of %s went from %s to %s", u.Name, was.Status, is.Status)
	}
	allGood := !slices.ContainsFunc(u.Changes, func(c *update.Change) bool { return !w.builds[targetOf(c)].good() })
	// After a scale-down, the pod that crashed once may be the only one, and nothing shows then that the image is good.
	isAlone := w.seen["one crash"] && w.replicas == 1
	if is.Status == metav1.ConditionFalse && allGood && !isAlone {
		w.violate("property 13: %s has regressed, although its images are good: %s", u.Name, is.Message)
	}
	for _, c := range u.Changes {
		switch b := w.builds[targetOf(c)]; {
		case u.IsSoaking():
			w.soaks[u.Name] = w.newSoakStart(u)
		case is.Status == metav1.ConditionFalse:
			b.mayBeBlocked = true
		case c.IsStable() && w.soak > 0:
			w.checkStable(u, c, b)
		}
	}
}

func (w *world) checkStable(u *update.Update, c *update.Change, b *build) {
	start := w.soaks[u.Name]
	// A watch that lags shows pods as ready after they have gone.
	if ran := w.readyTime(b) - start.readyFor[b.container.index]; ran < w.soak && w.lagUntil.Before(start.at) {
		w.violate("property 14: %s is stable after its pods ran for %s", u.Name, ran)
	}
	failing := w.podsWhere(func(p *pod) bool {
		state := p.containers[b.container.index]
		diedOfImage := state.lastRun != nil && !state.lastRun.Interrupted && state.lastRun != w.strayCrash
		crashed := diedOfImage && state.lastRun.Ended.After(start.at) && p.created.Before(start.at)
		outlastedSoak := state.lastRun != nil && state.lastRun.Ended.Sub(start.at) >= w.soak
		return p.live() && p.runs(b.container, targetOf(c)) && (state.hung || crashed && !outlastedSoak)
	})
	if !b.good() && 2*size(failing) > max(w.replicas, size(w.podsWhere((*pod).live))) && size(failing) > 1 {
		w.violate("property 14: %s is stable while the pods are %s", u.Name, w.describePods())
	}
}

// stillSoaking names a soak that should have ended by now, one way or the other.
func (w *world) stillSoaking(state *update.State) string {
	for _, u := range state.Updates {
		ownImagesAreGood := !slices.ContainsFunc(u.Changes, func(c *update.Change) bool { return !w.builds[targetOf(c)].good() })
		allHaveThem := !slices.ContainsFunc(u.Changes, func(c *update.Change) bool {
			return len(w.podsWhere(func(p *pod) bool { return p.live() && !p.runs(w.builds[targetOf(c)].container, targetOf(c)) })) > 0
		})
		othersAreGood := !slices.ContainsFunc(w.containers, func(c *container) bool {
			// A later update may have taken the container over, even with the same image.
			isOwn := u.Change(c.name) != nil && u.Change(c.name).Phase != v1alpha1.PhaseSuperseded
			return !isOwn && len(w.podsWhere(func(p *pod) bool {
				b := w.builds[p.containers[c.index].digest]
				return b == nil || !b.good()
			})) > 0
		})
		// Trouble in pods that have a changed template, or another container's new image, is not put down to the image.
		sameTemplate := ownImagesAreGood || !slices.ContainsFunc(w.pods, func(p *pod) bool { return !w.soaksOn(u, p) })
		if u.IsSoaking() && allHaveThem && othersAreGood && sameTemplate && w.countMissing() == 0 {
			return fmt.Sprintf("property 14: %s is still soaking, and the pods are %s", u.Name, w.describePods())
		}
	}
	return ""
}

// soaksOn reports whether the pod has the template and the images that the update's soak began on.
func (w *world) soaksOn(u *update.Update, p *pod) bool {
	return w.soaks[u.Name].template == p.template && w.soaks[u.Name].digests == p.digests()
}
