package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// The properties are numbered as in docs/architecture.md. Those in this file are
// checked against the truth at the instant of Skeg's write, and those in settled_test.go after the faults.

func targetOf(c *update.Change) image.Digest { return image.Digest(c.To.Digest) }

// allRun reports whether every wanted pod is ready on the digest, and no pod runs another.
func (w *world) allRun(c *container, digest image.Digest) bool {
	on := w.podsWhere(func(p *pod) bool { return p.ready() && p.runs(c, digest) })
	other := w.podsWhere(func(p *pod) bool { return p.live() && p.ordinal < w.replicas && !p.runs(c, digest) && !p.runs(c, "") })
	return w.replicas > 0 && size(on) >= w.replicas && len(other) == 0
}

// checkRecord is called before a record is stored. Before is nil for a new one.
func (w *world) checkRecord(before, after *v1alpha1.ImageUpdate) {
	var was v1alpha1.ImageUpdateStatus
	if before != nil {
		was = before.Status
		w.checkUnchanged(before, after)
	}
	if u := update.ReadUpdate(after); !u.IsUpdate() {
		w.noteBlockOrBaseline(before, u)
		return
	}
	w.checkSoak(before, after)
	u, is := update.ReadUpdate(after), after.Status
	if w.noteCrashes(u); u.Delivered() {
		w.noteDeployed(u)
	}
	sameStatus := was.Phase == is.Phase && was.Reason == is.Reason && len(was.Notices) == len(is.Notices)
	if sameStatus && before != nil && before.Annotations["skeg.dev/changes"] == after.Annotations["skeg.dev/changes"] {
		return
	}
	w.logf("RECORD %s %s -> %s %s %s: %s %s: %s %s", u.Name, is.Summary.From, is.Summary.To, u.Spec.Trigger, u.Spec.Strategy,
		is.Phase, is.Reason, is.Message, u.Annotations["skeg.dev/changes"])
	w.seen[string(is.Phase)], w.seen[is.Reason] = true, true
	// A deleted record that is created again has its request's number already, and opens nothing.
	isRecreated := before == nil && u.AwaitsMerge()
	if u.IsProposed() && !isRecreated && (before == nil || !update.ReadUpdate(before).IsProposed()) {
		for _, c := range u.Changes {
			w.checkChoice(u, c)
		}
	}
	if was.Rollout == nil && !u.IsRollback() {
		w.noteOwnersChoice(u)
	}
	if is.Phase == v1alpha1.PhaseRolling && was.Phase != is.Phase {
		w.noteStart(u)
	}
	if is.Phase == v1alpha1.PhaseFailed && was.Phase == v1alpha1.PhaseRolling && w.countReady() == 0 {
		w.leftDownBy = u.Name
	}
	if before == nil && is.Reason == policy.ReasonTagFlapping && len(w.containers) == 1 {
		if other := w.fold().Flapping(); other != nil && other.ImageUpdate == w.records[len(w.records)-1] {
			w.violate("property 9: %s holds a tag that %s holds already", u.Name, other.Name)
		}
	}
	w.checkVerdicts(after)
}

// checkOutageWarning runs once the controller is at rest, since the warning may be on a record that is saved after the failure.
func (w *world) checkOutageWarning() {
	warned := slices.ContainsFunc(w.records, func(u *v1alpha1.ImageUpdate) bool {
		return slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Reason == "WorkloadDown" })
	})
	if w.leftDownBy != "" && !warned && !w.records.IsRolling() {
		w.violate("property 8: %s left no pod ready, and gave no warning", w.leftDownBy)
	}
	w.leftDownBy = ""
}

func (w *world) checkUnchanged(before, after *v1alpha1.ImageUpdate) {
	was, is := before.Status, after.Status
	if update.ReadUpdate(before).Stage == update.Done && was.Phase != "" && (is.Phase != was.Phase || is.Reason != was.Reason) {
		w.violate("property 4: %s went from %s to %s", after.Name, was.Phase, is.Phase)
	}
	if !slices.Equal(update.ReadUpdate(before).Digests(), update.ReadUpdate(after).Digests()) {
		w.violate("property 4: the targets of %s changed", after.Name)
	}
}

// checkChoice runs when an update starts, or when its pull request is opened, since people may merge that at any later time.
func (w *world) checkChoice(u *update.Update, c *update.Change) {
	if !u.IsRollback() {
		if w.upstream != nil {
			w.checkPromotion(u, c)
		}
		return
	}
	// A change that only pinned the running image is blamed together with its record, and leaves nothing else to return to.
	hasRegressed := func(bad *update.Change) bool {
		return bad.Regressed && targetOf(bad) == targetOf(c) && bad.LastGood.Digest != bad.To.Digest
	}
	if img := w.fold().Image(c.Name); img != nil && slices.ContainsFunc(img.Blocks, hasRegressed) {
		w.violate("property 11: %s rolls back to %s, which has regressed", u.Name, targetOf(c).Short())
	}
}

func (w *world) noteStart(u *update.Update) {
	w.missingAtStart, w.abandoned = w.countMissing(), false
	if w.records.Without(u.Name).IsRolling() {
		w.seen["overlapping rollouts"] = true
	}
	for _, c := range u.Changes {
		w.logf("  %s: the last good image is %s %s", c.Name, c.LastGood.Tag, image.Digest(c.LastGood.Digest).Short())
		b := w.builds[targetOf(c)]
		w.checkNotBlocked(u, c)
		if u.WriteBack.Method != policy.WriteBackPullRequest {
			w.checkChoice(u, c)
		}
		if !u.IsRollback() {
			continue
		}
		w.seen["rollback"] = true
		// Without its records, Skeg takes the template's image for one that a person has chosen.
		if !b.wasReady && !b.setByHand && !b.takenAsChosen && !b.recordLost && w.recordsDeletedAt.IsZero() {
			w.violate("property 11: %s rolls back to %s, which never ran well", u.Name, targetOf(c).Short())
		}
	}
}

// noteOwnersChoice is for an update that is found while no pod has started the container. With no earlier
// update either, Skeg can only take what the tag served before for the owner's choice.
func (w *world) noteOwnersChoice(u *update.Update) {
	for _, c := range u.Changes {
		from := w.builds[image.Digest(c.From.Digest)]
		if from == nil || w.hasDeployed(c.Name) {
			continue
		}
		started := w.podsWhere(func(p *pod) bool { return p.live() && !p.runs(from.container, "") })
		from.takenAsChosen = from.takenAsChosen || w.replicas == 0 || len(started) == 0
	}
}

func (w *world) hasDeployed(container string) bool {
	return slices.ContainsFunc(w.fold().Updates, func(u *update.Update) bool { return u.Delivered() && u.Change(container) != nil })
}

// noteDeployed marks an update's builds as ones that Skeg has deployed.
func (w *world) noteDeployed(u *update.Update) {
	for _, c := range u.Changes {
		w.builds[targetOf(c)].started = w.builds[targetOf(c)].started || !u.IsRollback()
	}
}

// checkVerdicts compares each change that the record newly calls ready or failed with the pods.
func (w *world) checkVerdicts(record *v1alpha1.ImageUpdate) {
	snapshot := w.readLive()
	// Which containers are tracked must not decide what is checked.
	snapshot.Invalid = fmt.Errorf("all containers are wanted")
	was := kube.Fold(snapshot, true, w.records).Update(record.Name)
	for _, c := range kube.Fold(snapshot, true, w.records.With(record)).Update(record.Name).Changes {
		b := w.builds[targetOf(c)]
		// Skeg stops at once for a container that loses its policy. After a retry the failing pods may be old ones, which are no evidence.
		abandoned := c.Reason == update.ReasonUnmanaged && w.needsEvictions()
		w.abandoned = w.abandoned || abandoned
		b.recordLost = b.recordLost || abandoned || c.Reason == update.ReasonUnmanaged && c.Update.Spec.Trigger == v1alpha1.TriggerRetry
		if abandoned || c.RolloutFailed && (w.hasBrokenImage() || c.Reason == string(rollout.ReasonStaleImage)) {
			b.mayBeBlocked = true
		}
		if c.Health != update.Ready || was != nil && was.Change(c.Name).Health == update.Ready {
			continue
		}
		if !w.allRun(b.container, targetOf(c)) {
			w.violate("property 1: %s calls %s ready while the pods are %s", record.Name, c.Name, w.describePods())
		}
		if b.behaviour == diesLater && (b.crashSeen || len(w.crashedPods(c)) > 0) {
			w.violate("property 7: %s calls %s ready although its image was seen to crash", record.Name, c.Name)
		}
	}
}

// needsEvictions reports whether the workload's own controller may never finish a rollout once Skeg has stopped.
func (w *world) needsEvictions() bool { return w.onDelete || w.kind == rollout.KindStatefulSet }

func (w *world) hasBrokenImage() bool {
	return slices.ContainsFunc(w.pods, func(p *pod) bool { return !w.hasGoodImages(p) })
}

func (w *world) hasGoodImages(p *pod) bool {
	return !slices.ContainsFunc(p.containers[:], func(c podContainer) bool { return c.digest != "" && !w.builds[c.digest].good() })
}

func (w *world) crashedPods(c *update.Change) []*pod {
	container := w.builds[targetOf(c)].container
	return w.podsWhere(func(p *pod) bool {
		return p.live() && p.ordinal < w.replicas && p.runs(container, targetOf(c)) && p.containers[container.index].restarts > 0
	})
}

// noteCrashes counts a crash as seen once a record has reported it.
func (w *world) noteCrashes(u *update.Update) {
	for _, c := range u.Changes {
		b := w.builds[targetOf(c)]
		if b.behaviour != diesLater || u.Status.Reason != string(rollout.ReasonContainerCrashing) {
			continue
		}
		if slices.ContainsFunc(w.crashedPods(c), func(p *pod) bool { return strings.Contains(u.Status.Message, p.name+" container "+c.Name) }) {
			b.crashSeen, w.seen["late crash"] = true, true
		}
	}
}

func (w *world) checkNotice(notice notify.Notice) {
	w.logf("NOTICE %s %s %s", notice.Record, notice.Event, notice.Reason)
	for _, change := range notice.Changes {
		if notice.Level == update.LevelError {
			w.builds[change.ToDigest].hasVerdict = true
		}
	}
	u := w.records.Get(notice.Record)
	if notice.Level != update.LevelSuccess || u == nil || !strings.HasPrefix(notice.ID, string(u.UID)+".") {
		return
	}
	if u.Status.Phase != v1alpha1.PhaseSucceeded || u.Spec.RollbackOf != "" {
		w.violate("property 1: success was announced for %s, which is %s", u.Name, u.Status.Phase)
	}
}

// rolling returns the updates that Skeg is acting on, and checks that it may act.
func (w *world) rolling(state *update.State) []*update.Update {
	rolling := state.InStage(update.Delivering, update.Converging)
	// The daemon's cache may still have the records that were just deleted.
	if len(rolling) == 0 && w.recordsDeletedAt.IsZero() {
		w.violate("property 4: the workload was touched with no record Rolling")
	}
	if len(rolling) > 0 && (w.paused || w.invalid) && !slices.ContainsFunc(rolling, (*update.Update).IsRollback) {
		w.violate("property 5: the workload was touched while updates were stopped")
	}
	return rolling
}

// hasLatestImages reports whether the pod has the image of each container's last change that is still in the template.
func (w *world) hasLatestImages(state *update.State, p *pod) bool {
	return !slices.ContainsFunc(state.Images, func(img *update.ImageState) bool {
		return img.Current != nil && !p.runs(w.containerOf(img.Spec.Repository), targetOf(img.Current))
	})
}

func (w *world) checkEviction(victim *pod) {
	state, budget := w.fold(), w.maxUnavailable()
	if w.strategy == "terminate" {
		budget = max(1, budget)
	}
	if victim.ready() && w.countReady()-1 < w.replicas-budget {
		w.violate("property 2: %s was evicted with a budget of %d while the pods are %s", victim.name, budget, w.describePods())
	}
	rolling := w.rolling(state)
	if len(rolling) == 0 {
		return
	}
	// A later update may still wait for its commit to be synced, and no pod is evicted for that one.
	u := rolling[len(rolling)-1]
	if converging := state.InStage(update.Converging); len(converging) > 0 {
		u = converging[len(converging)-1]
	}
	isReplacement := victim.created.After(u.Status.Rollout.LastProgressAt.Time) && victim.created.After(w.editedAt)
	if w.replicas == 1 && w.countReady() == 1 && victim.ready() && isReplacement {
		w.violate("property 8: %s took the workload down a second time, by evicting %s", u.Name, victim.name)
	}
	var broken []image.Digest
	for _, img := range state.Images {
		if c := img.Current; c != nil && c.IsOpen() && !w.builds[targetOf(c)].good() {
			broken = append(broken, targetOf(c))
		}
	}
	if broken != nil {
		w.checkGoodPodsLost(victim, broken, max(1, budget), u.Status.Rollout.StartedAt.Time)
	}
	if victim.ready() && victim.template == w.template && w.hasLatestImages(state, victim) {
		w.violate("property 3: %s was evicted although it is ready on the target", victim.name)
	}
}

// checkGoodPodsLost compares an eviction with a rolling update, which keeps old pods, ready or not, until ready new
// ones make up for them. A good pod runs good images. Its probe may be failing just now, but it will be back.
func (w *world) checkGoodPodsLost(victim *pod, broken []image.Digest, budget int32, began time.Time) {
	isGood := func(p *pod) bool {
		troubled := slices.ContainsFunc(p.containers[:len(w.containers)], func(c podContainer) bool { return c.digest == "" || c.trouble != nil })
		return p.live() && !troubled && w.hasGoodImages(p)
	}
	kept := w.podsWhere(func(p *pod) bool { return p != victim && (isGood(p) || p.ready()) })
	// The image does not answer for pods that an earlier image has broken, that were missing before
	// it came, or that pulled its tag by themselves before the template had the update.
	lostEarlier := w.podsWhere(func(p *pod) bool {
		hasIt := slices.ContainsFunc(p.containers[:], func(c podContainer) bool { return slices.Contains(broken, c.digest) })
		started := slices.ContainsFunc(p.containers[:], func(c podContainer) bool { return c.digest != "" })
		pulledEarlier := p.created.Before(began) || p.template != w.template && p.created.Equal(began)
		return p.live() && !isGood(p) && !p.ready() && started && (!hasIt || pulledEarlier)
	})
	lost := w.replicas - size(kept) - size(lostEarlier) - min(w.missingAtStart, w.countMissing())
	if isGood(victim) && lost > budget {
		w.violate("property 6: with %s, a broken image has cost %d good pods, with a budget of %d; the pods are %s",
			victim.name, lost, budget, w.describePods())
	}
}

func (w *world) checkPatch(patch kubernetes.Patch) {
	rolling := w.rolling(w.fold())
	if len(rolling) == 0 {
		return
	}
	u := rolling[len(rolling)-1]
	if i := slices.IndexFunc(rolling, func(u *update.Update) bool { return u.Stage == update.Delivering && !u.AwaitsSync() }); i >= 0 {
		u = rolling[i]
	}
	w.noteDeployed(u)
	if len(patch.Images) > 0 && !u.IsRollback() && time.Now().Before(w.frozenUntil) {
		w.violate("property 5: an image was written during a freeze")
	}
	needed := slices.ContainsFunc(rolling, func(u *update.Update) bool {
		return slices.ContainsFunc(u.Changes, func(c *update.Change) bool { return !w.allRun(w.builds[targetOf(c)].container, targetOf(c)) })
	})
	if len(patch.Images) == 0 && !needed {
		w.violate("property 3: the pods were restarted although all are ready on the target")
	}
	restartedFor, _, _ := strings.Cut(w.template.restartedFor, "/")
	if w.recreate && patch.RestartFor != "" && patch.RestartFor != w.template.restartedFor && restartedFor == u.Name {
		w.violate("property 8: %s took the workload down a second time, by a restart", u.Name)
	}
	for _, c := range w.containers {
		next, written := patch.Images[c.name]
		rank := func(ref image.Reference) int { return slices.Index(c.pushed, c.tags[ref.Tag]) }
		if written && c.untracked && !w.invalid {
			w.violate("property 5: container %s was changed although it has no policy", c.name)
		}
		if written && !u.IsRollback() && rank(next) < rank(w.template.images[c.index]) {
			w.violate("property 3: the tag of %s moved down from %s to %s", c.name, w.template.images[c.index].Tag, next.Tag)
		}
	}
}

func (w *world) checkGates(digest image.Digest) {
	b := w.builds[digest]
	if w.upstream != nil && !b.promoted && !b.setByHand {
		w.violate("property 15: a pod was given %s, which has not been promoted", digest.Short())
	}
	tooYoung := w.gate == "min-age" && time.Since(b.pushedAt) < minAge
	if !b.released && (w.gate == "approvals" || tooYoung) {
		w.violate("property 5: a pod was given %s, which %s still holds", digest.Short(), w.gate)
	}
}

func (w *world) describePods() string {
	text := fmt.Sprintf("(%d wanted)", w.replicas)
	for _, p := range w.podsWhere((*pod).live) {
		text += " " + p.name
		for _, c := range w.containers {
			text += fmt.Sprintf(":%.3s", strings.TrimPrefix(string(p.containers[c.index].digest), "sha256:"))
		}
		text += fmt.Sprintf(":ready=%t", p.ready())
	}
	return text
}
