package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// intervene does one of the things that people do to a workload, at any moment of a rollout.
func (w *world) intervene(c *container) {
	switch n := w.rng.IntN(21); {
	case n >= 19:
		w.freeze()
	case n >= 17:
		w.requestRollbackTo(c)
	case n >= 15:
		w.block(c)
	case n < 2:
		w.setImage(c)
	case n < 5:
		w.setTracked(c, c.untracked || w.rng.IntN(2) == 0)
	case n < 7:
		w.setInvalid(!w.invalid && w.rng.IntN(2) == 0)
	case n < 10:
		w.requestRollback()
	case n < 13:
		w.requestRetry(c)
	case n < 14 && w.rng.IntN(2) == 0:
		w.deleteRecords()
	case w.rng.IntN(4) == 0:
		w.restoreBackup()
	}
}

func (w *world) setPaused(paused bool) {
	if paused != w.paused {
		w.logf("paused: %t", paused)
		w.paused = paused
		w.specChanged()
	}
}

func (w *world) setInvalid(invalid bool) {
	if invalid != w.invalid {
		w.logf("a setting is invalid: %t", invalid)
		w.invalid, w.seen["invalid setting"] = invalid, true
		w.specChanged()
	}
}

func (w *world) setTracked(c *container, tracked bool) {
	if tracked == c.untracked {
		w.logf("%s is tracked: %t", c.name, tracked)
		// Skeg cannot see whether a change arrives in a container that it does not track.
		for _, u := range w.fold().Pending() {
			if change := u.Change(c.name); change != nil && (u.Stage == update.Delivering || u.IsProposed()) {
				w.builds[targetOf(change)].recordLost = true
			}
		}
		c.untracked, c.announced, w.seen["untracking"] = !tracked, false, true
		w.specChanged()
	}
}

// setImage gives a container one of its healthy builds, which may be older or newer than the one that it has.
func (w *world) setImage(c *container) {
	digest := pick(w.rng, without(c.pushed, func(d image.Digest) bool { return w.builds[d].behaviour != healthy })...)
	w.logf("someone sets %s to %s", c.name, digest.Short())
	// That may revert any of the updates that Skeg has begun, and Skeg rightly respects it.
	for _, u := range w.fold().Updates {
		if change := u.Change(c.name); change != nil && (u.Stage != update.Gated || u.IsProposed() || u.Status.Phase == "") {
			w.builds[targetOf(change)].mayBeBlocked = true
		}
	}
	// The pull request still shows such an update after its record has been deleted.
	for _, request := range w.requests {
		if ref, ok := request.images[c.name]; ok && request.commit != "" && !w.recordsDeletedAt.IsZero() {
			w.builds[cmp.Or(ref.Digest, c.tags[ref.Tag])].mayBeBlocked = true
		}
	}
	ref := w.chooseByHand(c, w.builds[digest].tag, digest)
	if c.follows {
		ref.Digest = digest
	}
	if w.writeBack == "" {
		w.template.images[c.index], c.writer = ref, "kubectl-set"
	} else {
		w.commit(map[string]image.Reference{c.name: ref}, "")
	}
	// Skeg does not replace pods for an image that a person has set, and these kinds may not do it either.
	w.builds[digest].mayBeBlocked = w.builds[digest].mayBeBlocked || w.needsEvictions()
	c.announced, w.editedAt, w.seen["edit"] = false, time.Now(), true
	w.specChanged()
}

func (w *world) chooseByHand(c *container, tag string, digest image.Digest) image.Reference {
	ref := image.Reference{Name: string(c.repository), Repository: c.repository, Tag: tag}
	if w.gate == "approvals" || w.gate == "min-age" || w.upstream != nil {
		ref.Digest = digest // Otherwise a new pod could pull past the gate with no help from Skeg.
	}
	w.builds[digest].released, w.builds[digest].setByHand = true, true
	return ref
}

// vote approves the pending updates. While people intervene, it sometimes rejects one.
func (w *world) vote() {
	if w.gate != "approvals" {
		return
	}
	for _, u := range w.fold().InStage(update.Gated) {
		if len(u.Spec.Votes) > 0 || u.IsRollback() {
			continue
		}
		decision := v1alpha1.DecisionApprove
		if w.faulty && w.peopleIntervene && w.rng.IntN(4) == 0 {
			decision = v1alpha1.DecisionReject
		}
		for _, c := range u.Changes {
			b := w.builds[targetOf(c)]
			b.released = b.released || decision == v1alpha1.DecisionApprove
			b.mayBeBlocked = b.mayBeBlocked || decision == v1alpha1.DecisionReject
		}
		record := u.DeepCopy()
		record.Spec.Votes = []v1alpha1.Vote{{By: "approver", Decision: decision, Digests: u.Digests()}}
		w.logf("vote on %s: %s", u.Name, decision)
		w.store(record)
	}
}

func anyChange(*update.Change) bool { return true }

func (w *world) requestRollback() {
	if u, err := w.fold().RollbackTarget(anyChange); err == nil {
		for _, c := range u.Changes {
			w.builds[targetOf(c)].mayBeBlocked = true
		}
		w.request(u, v1alpha1.Request{Action: v1alpha1.ActionRollback})
	}
}

// requestRetry lifts the recent blocks, or only those of one container's image.
func (w *world) requestRetry(c *container) {
	state := w.fold()
	retries := update.RetriesOf(state.RetryTargets(anyChange)...)
	if img := state.Image(c.name); img != nil && len(img.Blocks) > 0 && w.rng.IntN(2) == 0 {
		newest := img.Blocks[len(img.Blocks)-1]
		retries = state.RetriesOfImage(func(change *update.Change) bool { return change.To.Digest == newest.To.Digest })
	}
	for _, retry := range slices.Backward(retries) {
		if retry.Image != "" {
			w.seen["retry of one image"] = true
		}
		w.request(retry.Update, v1alpha1.Request{Action: v1alpha1.ActionRetry, Image: retry.Image})
	}
}

func (w *world) request(u *update.Update, request v1alpha1.Request) {
	w.logf("request on %s: %s %s", u.Name, request.Action, request.Image)
	w.seen["request for a "+strings.ToLower(string(request.Action))] = true
	record := w.records.Get(u.Name).DeepCopy()
	request.By, request.At = "operator", metav1.Now()
	record.Spec.Requests = append(record.Spec.Requests, request)
	w.store(record)
}

func (w *world) deleteRecords() {
	w.logf("someone deletes the records")
	for _, u := range w.fold().Updates {
		for _, c := range u.Changes {
			// A daemon that stays up creates a Rolling record again. Anything else is lost.
			b := w.builds[targetOf(c)]
			b.crashSeen = false
			b.recordLost = b.recordLost || w.daemon == nil || u.Status.Phase != v1alpha1.PhaseRolling
		}
	}
	for _, c := range w.containers {
		c.announced = false // A pending record may have been all that remembered a webhook.
	}
	w.records, w.recordsDeletedAt, w.seen["deleted records"] = nil, time.Now(), true
	w.touch()
}

// restoreBackup creates the workload and its records again with new UIDs, while no daemon runs.
func (w *world) restoreBackup() {
	w.crash()
	w.logf("a backup is restored")
	w.uid, w.generation, w.observed = types.UID(fmt.Sprint("web-", w.version)), 0, 0
	w.pods, w.sets, w.missingAtStart, w.seen["restore"] = nil, nil, w.replicas, true
	w.specChanged()
	backup := w.rng.IntN(4)
	keepOwners, keepStatus := backup%2 == 0, backup < 3
	for _, record := range w.records {
		record = record.DeepCopy()
		record.UID, record.CreationTimestamp = record.UID+"-"+w.uid, metav1.Now()
		if !keepOwners {
			record.OwnerReferences = nil
		}
		if !keepStatus {
			for _, c := range update.ReadUpdate(record).Changes {
				// Without its status, a record that was only partly tracked cannot be told from one that was reverted.
				if b := w.builds[targetOf(c)]; c.Update.IsUpdate() {
					b.mayBeBlocked = b.mayBeBlocked || len(record.Spec.Containers) > 1
				}
			}
			record.Status, w.recordsDeletedAt, w.seen["lost status"] = v1alpha1.ImageUpdateStatus{}, time.Now(), true
		}
		w.store(record)
	}
}

// followAdvice does what a person would after a budget that protects an unready pod has made an update time out. It
// deletes the pod only for a rollback, so that a resumable update has to go on by itself once the budget allows.
func (w *world) followAdvice() {
	if w.alwaysAllow || !w.budgeted {
		return
	}
	for _, u := range w.fold().Updates {
		refused := slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Reason == string(rollout.ReasonEvictionBlocked) })
		if w.alwaysAllow || !refused || !w.delivered[u.Name+" TimedOut"] {
			continue
		}
		w.logf("someone follows the advice of %s", u.Name)
		w.alwaysAllow, w.seen["advice"] = true, true
		for _, p := range w.podsWhere((*pod).live) {
			if u.IsRollback() && strings.Contains(u.Status.Message, "kubectl delete pod -n shop "+p.name+",") {
				w.terminate(p)
			}
		}
		// An image that pods have run may be blocked, as under on-failure: rollback.
		if u.Blocks() && u.Status.Rollout.MostAvailable > 0 {
			w.request(u, v1alpha1.Request{Action: v1alpha1.ActionRetry})
		}
	}
}
