package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

// unsettled names a property that should hold once the faults have stopped, and does not hold now.
func (w *world) unsettled() string {
	for _, record := range w.records {
		if problem := w.unfinished(record); problem != "" {
			return "property 4: " + problem
		}
	}
	state := w.fold()
	if problem := cmp.Or(w.unsynced(), w.stillSoaking(state)); problem != "" {
		return problem
	}
	statuses := update.Decide(state, update.Facts{}, time.Now()).Status
	for i, c := range w.containers {
		img := state.Image(c.name)
		if problem := cmp.Or(w.notConverged(c), w.notRolledBack(img), w.lacksVerdict(c, state), w.wrongStatus(c, img.Current, statuses[i])); problem != "" {
			return problem
		}
	}
	return ""
}

func (w *world) unfinished(record *v1alpha1.ImageUpdate) string {
	phase := record.Status.Phase
	event := string(phase)
	if record.Spec.RollbackOf != "" && (phase == v1alpha1.PhaseSucceeded || phase == v1alpha1.PhaseApplied) {
		event = "RolledBack"
	}
	switch u := update.ReadUpdate(record); {
	case !u.IsUpdate():
		return w.unanswered(u)
	case u.AwaitsUpstream():
	case phase == v1alpha1.PhasePending, phase == v1alpha1.PhaseRolling:
		return fmt.Sprintf("%s is still %s: %s", record.Name, phase, record.Status.Message)
	case record.Status.Reason == "StatusLost":
	case phase != v1alpha1.PhaseSuperseded && !w.delivered[record.Name+" "+event]:
		return fmt.Sprintf("the verdict of %s was never delivered", record.Name)
	}
	return ""
}

// templateBuild returns the build that a new pod would get for the container, if the node has not cached its tag.
func (w *world) templateBuild(c *container) image.Digest {
	ref := w.template.images[c.index]
	return cmp.Or(ref.Digest, c.tags[ref.Tag])
}

// isStuck reports whether the template has a broken image, so that no new pod can become ready.
func (w *world) isStuck() bool {
	return slices.ContainsFunc(w.containers, func(c *container) bool { return !w.builds[w.templateBuild(c)].good() })
}

func (w *world) notConverged(c *container) string {
	newest := w.builds[c.newest()]
	// A broken image of another container keeps every new pod from becoming ready.
	siblingIsBroken := slices.ContainsFunc(w.containers, func(other *container) bool {
		next := w.builds[other.newest()]
		return other != c && (!next.good() || next.mayBeBlocked || !w.isDue(other, other.newest()))
	})
	abandoned := w.abandoned || newest.recordLost && w.needsEvictions()
	if !newest.good() || !w.isDue(c, c.newest()) || newest.mayBeBlocked || w.isTied(c) || abandoned || siblingIsBroken && (w.isStuck() || w.hasBrokenImage()) || w.allRun(c, c.newest()) {
		return ""
	}
	return fmt.Sprintf("property 4: the newest image is %s, and the pods are %s", c.newest().Short(), w.describePods())
}

func (w *world) notRolledBack(img *update.ImageState) string {
	c := img.Current
	if c == nil || c.Health != update.Failed || c.Update.IsRollback() {
		return ""
	}
	good := update.VersionOf(img.LastGood)
	if good.Digest == "" || c.LastGood.Digest == c.To.Digest {
		return ""
	}
	// A person may have blocked or rolled back every earlier image.
	if isUnusable := good.Digest == targetOf(c) || img.ManualBlockOf(good) != nil; isUnusable && !w.hadOtherGoodImage(img) {
		return ""
	}
	byDefault := w.onFailure == "" && w.containerOf(img.Spec.Repository).follows
	if (c.RollbackRequested || w.onFailure == "rollback" || byDefault) && !w.rollbackIsUpToPeople(c.Update) {
		return fmt.Sprintf("property 4: %s of %s failed and was not rolled back", c.Name, c.Update.Name)
	}
	return ""
}

// hadOtherGoodImage reports whether Skeg has verified another image of the container, which no person has acted against.
func (w *world) hadOtherGoodImage(img *update.ImageState) bool {
	return slices.ContainsFunc(img.Changes, func(c *update.Change) bool {
		isOther := targetOf(c) != targetOf(img.Current)
		return isOther && c.Health == update.Ready && !w.builds[targetOf(c)].mayBeBlocked && img.BlockOf(update.VersionOf(c.To)) == nil
	})
}

// hasPodOfUntrackedRollout reports whether a rollout ended with the container's policy, and has left a pod that it created.
func (w *world) hasPodOfUntrackedRollout(c *container, change *update.Change) bool {
	progress := change.Update.Progress()
	if change.Reason != update.ReasonUnmanaged || progress.MostAvailable > 0 || progress.ClockStopped {
		return false
	}
	return len(w.podsWhere(func(p *pod) bool {
		return p.live() && p.template == w.template && p.runs(c, targetOf(change)) && p.created.Sub(progress.LastProgress) < 10*time.Second
	})) > 0
}

// lacksVerdict is about a broken image that Skeg has deployed, and that the template still leads to.
func (w *world) lacksVerdict(c *container, state *update.State) string {
	img, digest := state.Image(c.name), w.templateBuild(c)
	b := w.builds[digest]
	hasPod := len(w.podsWhere(func(p *pod) bool { return p.live() && p.runs(c, digest) })) > 0
	// A build that dies later may rightly have been called a success before its first crash. Property 14 covers it.
	if b.good() || b.behaviour >= diesLater || !b.started || !hasPod || b.hasVerdict || b.recordLost {
		return ""
	}
	// A gate cannot keep pods from pulling a bare tag, and Skeg has not written what they get.
	pulledPastGate := img.Spec.Digest == "" && img.Current != nil && targetOf(img.Current) != digest
	if pulledPastGate && slices.Contains([]string{"FlappedBack", "NoLongerWanted"}, img.Changes[len(img.Changes)-1].Reason) {
		return ""
	}
	if pulledPastGate && img.Current.EndedWell() && len(w.podsWhere(func(p *pod) bool { return p.live() && !p.runs(c, digest) })) == 0 {
		return "" // Every pod has pulled it without an update, so there was nothing for Skeg to deploy.
	}
	if img.Current != nil && img.Current.RollbackRequested && targetOf(img.Current) == digest {
		return "" // A person has called the image bad before Skeg could.
	}
	// There is no deadline for pods that come after the verdict, so only a crash is evidence against them.
	if b.behaviour == neverReady && (img.Current == nil || !img.Current.RolloutFailed && !w.hasPodOfUntrackedRollout(c, img.Current)) {
		return ""
	}
	// While another container's failed image is in the template, that failure speaks for the pods.
	if slices.ContainsFunc(state.Images, func(other *update.ImageState) bool {
		return other != img && other.Current != nil && other.Current.Health == update.Failed
	}) {
		return ""
	}
	return fmt.Sprintf("property 10: %s is broken, and no notice has said so", digest.Short())
}

func (w *world) wrongStatus(c *container, current *update.Change, status update.ImageStatus) string {
	serving := w.podsWhere((*pod).ready)
	shows := func(p *pod) bool {
		b := w.builds[p.containers[c.index].digest]
		return status.Running == b.tag || status.Running == update.Short(b.tag, p.containers[c.index].digest)
	}
	inTemplate := w.templateBuild(c)
	outdated := w.podsWhere(func(p *pod) bool { return p.live() && p.template != w.template })
	runsWell := w.builds[inTemplate].good() && w.allRun(c, inTemplate) && !w.hasBrokenImage() && len(outdated) == 0
	namesIt := strings.HasSuffix(status.Available, update.Short("", inTemplate)) || !c.follows && status.Available == w.builds[inTemplate].tag
	failed := status.State == update.StateFailed || status.State == update.StateTimedOut
	if current != nil && current.RollbackRequested && w.rollbackIsUpToPeople(current.Update) {
		failed = false // One person has called the image bad, and another has kept it.
	}
	if current != nil && current.Regressed && len(current.Update.Changes) > 1 {
		failed = false // A regression counts against every image of its record, even one that has none to go back to.
	}
	var wrong string
	switch {
	case len(serving) == 0 && status.Running != "", len(serving) > 0 && !slices.ContainsFunc(serving, shows):
		wrong = "names the wrong running version"
	case size(serving) < w.replicas && !status.State.Trouble():
		wrong = "shows no trouble"
	case runsWell && (failed && namesIt || status.State == update.StateNotReady):
		wrong = "shows trouble with an image that runs well"
	case runsWell && inTemplate == c.newest() && !w.builds[inTemplate].mayBeBlocked && !c.follows && status.State != update.StateCurrent:
		wrong = "is not Current"
	case status.State == update.StateRolledBack && namesIt:
		wrong = "calls an image rolled back that the template still has"
	default:
		return ""
	}
	return fmt.Sprintf("property 12: the status of %s %s: %+v; the pods are %s", c.name, wrong, status, w.describePods())
}
