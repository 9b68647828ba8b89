package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// The properties, each checked against the truth at the instant of Skeg's write:
//
//  1. Success is never reported unless every wanted pod is ready on the target.
//  2. Skeg's evictions never take availability below the workload's budget.
//  3. No healthy pod is restarted twice for one image, and no tag moves down but by rollback.
//  4. Once faults stop, the pods reach the newest allowed good image, and each record has one verdict.
//  5. No pod is given an image that a gate still holds.
//  6. One broken image never costs a workload more good pods than its own rolling update would have lost.
//  7. Success is never reported for an image that is going to crash again, once Skeg has seen it crash after being ready.
//  8. A rollout takes a workload down at most once, and warns if its image leaves the workload down.
//  9. One record holds all the flips of a flapping tag.

func target(u *v1alpha1.ImageUpdate) image.Digest {
	return image.Digest(u.Spec.Containers[0].To.Digest)
}

// allRun reports whether every wanted pod is ready on the digest, and no pod runs another.
func (w *world) allRun(digest image.Digest) bool {
	on := w.podsWhere(func(p *pod) bool { return p.ready() && p.digest == digest })
	other := w.podsWhere(func(p *pod) bool { return p.live() && p.ordinal < w.replicas && p.digest != digest && p.digest != "" })
	return w.replicas > 0 && size(on) >= w.replicas && len(other) == 0
}

func (w *world) checkRecord(before, after *v1alpha1.ImageUpdate) {
	was, is := before.Status, after.Status
	w.checkCrashes(before, after)
	if was.Phase == is.Phase && was.Reason == is.Reason && (was.CompletedLateAt == nil) == (is.CompletedLateAt == nil) {
		return
	}
	w.note("RECORD %s %s -> %s %s %s: %s %s: %s", after.Name, is.Summary.From, is.Summary.To, after.Spec.Trigger, after.Spec.Strategy, is.Phase, is.Reason, is.Message)
	if is.Phase == v1alpha1.PhaseRolling && was.Phase != is.Phase {
		w.missingAtStart = w.countMissing()
	}
	if w.seen[string(is.Phase)] = true; record.IsRollback(after) {
		w.seen["rollback"] = true
	}
	if was.Phase != "" && !record.Open(before) && (is.Phase != was.Phase || is.Reason != was.Reason) {
		w.violate("property 4: %s went from %s to %s", after.Name, was.Phase, is.Phase)
	}
	warned := slices.ContainsFunc(is.Notices, func(n v1alpha1.Notice) bool { return n.Reason == "WorkloadDown" })
	if is.Phase == v1alpha1.PhaseFailed && was.Phase != is.Phase && w.countReady() == 0 && !warned {
		w.violate("property 8: %s left no pod ready, and gave no warning", after.Name)
	}
	held := w.records.Waiting().Where(func(u *v1alpha1.ImageUpdate) bool { return u.Status.Reason == policy.ReasonTagFlapping })
	if was.Phase == "" && is.Reason == policy.ReasonTagFlapping && len(held) > 0 {
		w.violate("property 9: %s holds a tag that %s holds already", after.Name, held[0].Name)
	}
	if (is.Phase == v1alpha1.PhaseSucceeded || is.CompletedLateAt != nil) && !w.allRun(target(after)) {
		w.violate("property 1: %s succeeded while the pods are %s", after.Name, w.describePods())
	}
}

// checkCrashes counts a crash as seen if a record has told of it, or if a pod's status shows it at the verdict.
func (w *world) checkCrashes(before, after *v1alpha1.ImageUpdate) {
	b := w.builds[target(after)]
	if b.behaviour != diesLater {
		return
	}
	crashed := w.podsWhere(func(p *pod) bool {
		return p.live() && p.ordinal < w.replicas && p.digest == target(after) && p.restarts > 0
	})
	namesOne := slices.ContainsFunc(crashed, func(p *pod) bool { return strings.Contains(after.Status.Message, p.name+" container") })
	if after.Status.Reason == string(rollout.ReasonContainerCrashing) && namesOne {
		b.crashSeen, w.seen["late crash"] = true, true
	}
	succeeds := func(u *v1alpha1.ImageUpdate) bool {
		return u.Status.Phase == v1alpha1.PhaseSucceeded || u.Status.CompletedLateAt != nil
	}
	if succeeds(after) && !succeeds(before) && (b.crashSeen || len(crashed) > 0) {
		w.violate("property 7: %s succeeded though its image was seen to crash", after.Name)
	}
}

func (w *world) checkNotice(notice notify.Notice) {
	u := w.recordNamed(notice.Record)
	if notice.Level == notify.LevelSuccess && u != nil && (u.Status.Phase != v1alpha1.PhaseSucceeded || record.IsRollback(u)) {
		w.violate("property 1: success was announced for %s, which is %s", u.Name, u.Status.Phase)
	}
}

// rolling returns the record that Skeg is acting on.
func (w *world) rolling() *v1alpha1.ImageUpdate {
	var newest *v1alpha1.ImageUpdate
	for _, u := range w.records {
		if u.Status.Phase == v1alpha1.PhaseRolling && (newest == nil || u.Status.Rollout.Order > newest.Status.Rollout.Order) {
			newest = u
		}
	}
	if newest == nil {
		w.violate("property 4: the workload was touched with no record Rolling")
	} else if w.paused && !record.IsRollback(newest) {
		w.violate("property 5: the workload was touched while paused")
	}
	return newest
}

func (w *world) checkEviction(victim *pod) {
	u, budget := w.rolling(), w.maxUnavailable()
	if w.strategy == "terminate" {
		budget = max(1, budget)
	}
	if victim.ready() && w.countReady()-1 < w.replicas-budget {
		w.violate("property 2: %s was evicted with a budget of %d while the pods are %s", victim.name, budget, w.describePods())
	}
	if u != nil && w.replicas == 1 && w.countReady() == 1 && victim.ready() && victim.created.After(u.Status.Rollout.LastProgressAt.Time) {
		w.violate("property 8: %s took the workload down a second time, by evicting %s", u.Name, victim.name)
	}
	if u != nil && !w.builds[target(u)].good() {
		w.checkGoodPodsLost(victim, max(1, budget))
	}
	if u != nil && victim.ready() && victim.digest == target(u) && victim.template == w.template {
		w.violate("property 3: %s was evicted though it is ready on the target", victim.name)
	}
}

// checkGoodPodsLost holds an eviction against a rolling update, which keeps old pods, ready or not, until ready new
// ones make up for them. A good pod runs a good image. Its probe may be failing just now, but it will be back.
func (w *world) checkGoodPodsLost(victim *pod, budget int32) {
	isGood := func(p *pod) bool { return p.live() && p.digest != "" && w.builds[p.digest].good() && p.trouble == nil }
	kept := w.podsWhere(func(p *pod) bool { return p != victim && (isGood(p) || p.ready()) })
	// The image does not answer for pods that an earlier image has broken, or that were missing before it came.
	lostEarlier := w.podsWhere(func(p *pod) bool {
		return p.live() && !isGood(p) && !p.ready() && p.digest != "" && p.digest != target(w.rolling())
	})
	lost := w.replicas - size(kept) - size(lostEarlier) - min(w.missingAtStart, w.countMissing())
	if isGood(victim) && lost > budget {
		w.violate("property 6: with %s, a broken image has cost %d good pods, with a budget of %d; the pods are %s", victim.name, lost, budget, w.describePods())
	}
}

func (w *world) checkPatch(next template) {
	u := w.rolling()
	if u == nil {
		return
	}
	if next.image == w.template.image && w.allRun(target(u)) {
		w.violate("property 3: the pods were restarted though all are ready on the target")
	}
	if w.recreate && next.restartedFor != w.template.restartedFor && record.Restarted(w.readWorkload(), u) {
		w.violate("property 8: %s took the workload down a second time, by a restart", u.Name)
	}
	if !w.follows && !record.IsRollback(u) && w.rank(next.image.Tag) < w.rank(w.template.image.Tag) {
		w.violate("property 3: the tag moved down from %s to %s", w.template.image.Tag, next.image.Tag)
	}
}

func (w *world) rank(tag string) int { return slices.Index(w.pushed, w.tags[tag]) }

func (w *world) checkGates(digest image.Digest) {
	b := w.builds[digest]
	if !b.released && (w.gate == "approvals" || w.gate == "min-age" && time.Since(b.pushedAt) < minAge) {
		w.violate("property 5: a pod was given %s, which %s still holds", digest.Short(), w.gate)
	}
}

// unsettled says what keeps the fourth property from holding now, if anything does.
func (w *world) unsettled() string {
	for _, u := range w.records {
		verdict := string(u.Status.Phase)
		if record.IsRollback(u) && record.Good(u) && !record.Failed(u) && u.Status.CompletedLateAt == nil {
			verdict = "RolledBack"
		}
		switch {
		case record.Open(u):
			return fmt.Sprintf("%s is still %s: %s", u.Name, u.Status.Phase, u.Status.Message)
		case u.Status.Phase != v1alpha1.PhaseSuperseded && !w.delivered[u.Name+" "+verdict]:
			return fmt.Sprintf("the verdict of %s was never delivered", u.Name)
		}
	}
	newest := w.tags[w.newestTag]
	if w.builds[newest].good() && !w.allRun(newest) {
		return fmt.Sprintf("the newest image is %s, and the pods are %s", newest.Short(), w.describePods())
	}
	rollsBack := w.onFailure == "rollback" || w.onFailure == "" && w.follows
	if u := w.records.Latest(); u != nil && rollsBack && record.Bad(u) {
		if good := u.Spec.Containers[0].LastGood.Digest; good != "" && good != string(target(u)) {
			return u.Name + " failed and was not rolled back"
		}
	}
	return ""
}

func (w *world) describePods() string {
	text := fmt.Sprintf("(%d wanted)", w.replicas)
	for _, p := range w.podsWhere((*pod).live) {
		text += fmt.Sprintf(" %s:%s:ready=%t", p.name, p.digest.Short(), p.ready())
	}
	return text
}
