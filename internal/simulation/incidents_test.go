package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// freeze lets the freeze end by itself, so that only the daemon's own timer can bring the update that waits.
func (w *world) freeze() {
	w.frozenUntil = w.within(90).Truncate(time.Second)
	w.logf("frozen until %s", w.frozenUntil.Format("04:05"))
	w.specChanged()
}

// block blocks one of the container's last builds, which may be running, rolling, pending or still unseen.
func (w *world) block(c *container) {
	digest := pick(w.rng, c.pushed[max(0, len(c.pushed)-2):]...)
	ref := image.Reference{Name: string(c.repository), Repository: c.repository, Tag: w.builds[digest].tag}
	if record, err := w.fold().NewBlock(update.BlockRequest{Image: ref, Served: digest}, "operator", time.Now()); err == nil {
		w.logf("someone blocks %s in %s", digest.Short(), record.Name)
		w.seen["block"] = true
		w.create(record)
	}
}

// liftPlainBlocks ends the blocks, after which each image that they held must arrive with no further webhook.
func (w *world) liftPlainBlocks() {
	for _, u := range w.fold().BlockingRecords(func(c *update.Change) bool { return c.Update.IsPlainBlock() }) {
		w.seen["lifted block"] = true
		w.request(u, v1alpha1.Request{Action: v1alpha1.ActionRetry})
	}
}

// requestRollbackTo asks for one good version further back, or for any healthy build that the container has had.
func (w *world) requestRollbackTo(c *container) {
	state := w.fold()
	choices, _ := state.FurtherRollback("operator", anyChange)
	if img := state.Image(c.name); choices == nil && img != nil {
		versions := without(img.RollbackChoices(), func(v update.Version) bool {
			b := w.builds[v.Digest]
			return b == nil || b.behaviour != healthy || !b.wasReady
		})
		if len(versions) == 0 {
			return
		}
		choices = []update.RollbackChoice{{Container: c.name, To: pick(w.rng, versions...), Served: c.tags[img.Spec.Tag]}}
	}
	record, err := state.NewRollbackTo(choices, "operator", time.Now())
	if err != nil || choices == nil {
		return
	}
	for _, change := range record.Spec.Containers {
		owner := w.builds[image.Digest(change.LastGood.Digest)].container
		left := cmp.Or(image.Digest(change.To.Digest), owner.tags[change.To.Tag])
		w.logf("someone asks in %s to go back from %s to %s", record.Name, left.Short(), image.Digest(change.LastGood.Digest).Short())
		w.builds[left].mayBeBlocked = true
	}
	w.seen["request for a chosen version"] = true
	w.create(record)
}

func (w *world) create(record *v1alpha1.ImageUpdate) {
	record.UID = types.UID(fmt.Sprint(record.Name, "-", w.version))
	w.store(record)
}

// checkNotBlocked is for an update that begins. A block counts from when a daemon has acknowledged it.
func (w *world) checkNotBlocked(u *update.Update, c *update.Change) {
	img := w.fold().Image(c.Name)
	if img == nil || w.writeBack == policy.WriteBackPullRequest || u.WriteBack.PullRequest != 0 {
		return // People may merge what they like.
	}
	if u.Status.Rollout.StartedAt.Time.Before(w.recordsDeletedAt) {
		return // It began earlier, and its deleted record is only being created again.
	}
	block := img.ManualBlockOf(update.Version{Tag: c.To.Tag, Digest: targetOf(c)})
	if block != nil && block.Phase == v1alpha1.PhaseRecorded {
		w.violate("property 17: %s deploys %s, which %s blocks", u.Name, targetOf(c).Short(), block.Update.Name)
	}
}

// noteBlockOrBaseline is called before such a record is stored. What a new baseline has is rightly never deployed.
func (w *world) noteBlockOrBaseline(before *v1alpha1.ImageUpdate, u *update.Update) {
	w.logf("RECORD %s %s %s %s %s", u.Name, u.Spec.Trigger, u.Status.Phase, u.RollbackRefusal(), u.Annotations["skeg.dev/tag-order"])
	if u.IsBlock() {
		return
	}
	if before != nil {
		w.seen["new tag order"] = true
		return
	}
	c := w.containers[slices.IndexFunc(w.containers, func(c *container) bool { return c.name == u.Changes[0].Name })]
	for _, digest := range c.pushed {
		w.builds[digest].mayBeBlocked = true
	}
}

// unanswered says what the daemon still owes a manual block or a baseline.
func (w *world) unanswered(u *update.Update) string {
	asksForRollback := u.AnyChange(func(c *update.Change) bool { return c.RollbackRequested })
	switch {
	case u.Status.Phase != v1alpha1.PhaseRecorded:
		return u.Name + " has no phase"
	case asksForRollback && !meta.IsStatusConditionTrue(u.Status.Conditions, "RequestClosed"):
		return "the rollback that " + u.Name + " asks for has neither begun nor been refused"
	case asksForRollback && w.isRollbackDropped(u):
		return "the rollback that " + u.Name + " asks for was withdrawn, although nothing has replaced the image"
	}
	return ""
}

// isRollbackDropped reports whether Skeg has withdrawn a request's rollback, said nothing, and left the images as they were.
func (w *world) isRollbackDropped(request *update.Update) bool {
	state := w.fold()
	undo := state.RollbackOf(request)
	if undo == nil || undo.Delivered() || undo.Status.Phase != v1alpha1.PhaseSuperseded || request.RollbackRefusal() != "" {
		return false
	}
	return !w.rollbackIsUpToPeople(request) && !request.AnyChange(func(c *update.Change) bool {
		return state.Image(c.Name) == nil || state.Image(c.Name).Spec.String() != c.From.Image
	})
}

// isTied reports whether the container's newest tag appeared with another, and a repeated webhook has left their order unclear.
func (w *world) isTied(c *container) bool {
	order := w.fold().Image(c.name).TagOrder
	return order != nil && slices.ContainsFunc(order.Pushes, func(p update.Push) bool { return len(p.Tags) > 1 && slices.Contains(p.Tags, c.newestTag) })
}
