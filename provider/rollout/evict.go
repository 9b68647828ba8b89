package rollout

import (
	"cmp"
	"slices"
	"time"

	"skeg.dev/skeg/image"
)

const (
	initialRetryDelay = 10 * time.Second
	// maxDoublings keeps the delay from overflowing. It is over a day.
	maxDoublings = 14
	// shortOutage is how long a good pod may fail its readiness probe because a dependency is restarting.
	shortOutage = 30 * time.Second
)

// Replaceable reports whether a rollout would replace this pod, were it old.
func Replaceable(w Workload, pod *Pod, terminate bool) bool {
	return pod.Live() && pod.Ordinal >= w.Partition && (terminate || !w.OnDelete)
}

// chooseEvictions picks the old pods that the workload can spare now.
func (e *evaluator) chooseEvictions() {
	if e.has(isPendingNew) {
		// The new image may be broken, and an old pod that is unready now may be back in a moment.
		e.evictForUnschedulable()
		return
	}
	if e.has(e.isOutdatedReplacement) {
		return
	}
	candidates := e.evictable()
	stale := slices.IndexFunc(candidates, func(pi podInfo) bool { return isStale(pi) || pi.isReplacement && !e.w.OnDelete })
	if stale >= 0 {
		e.retryStalePod(candidates[stale])
		return
	}
	if e.budget() == 0 && len(candidates) > 0 && !isFailing(candidates[0]) && !e.has(hasOldTemplate) {
		// No pod may go, as after a scale-down. Only a restart, which adds a pod first, can finish the job.
		e.out.Retry = true
		return
	}
	remaining := e.remainingBudget()
	if e.out.Progress.StaleRetries > 0 {
		// The node may still pull the old image, so risk one pod at a time.
		remaining = min(remaining, 1-count(e.judged, func(pi podInfo) bool { return !pi.available }))
	}
	var chosen int32
	for _, pi := range candidates {
		switch {
		case !pi.Ready() && e.mayEvictUnready(pi, chosen):
			e.out.Evict = append(e.out.Evict, *pi.Pod)
			chosen++
		case pi.available && remaining > 0:
			e.out.Evict = append(e.out.Evict, *pi.Pod)
			remaining--
		case e.w.Kind == KindStatefulSet:
			return // The other ordinals wait their turn.
		}
	}
}

// evictForUnschedulable evicts one old pod that stays down, if the only new pods that are not available have no node.
// They say nothing about the image, and the pods that are down may hold the very room that they wait for.
func (e *evaluator) evictForUnschedulable() {
	hasNode := func(pi podInfo) bool { return isPendingNew(pi) && pi.Unschedulable == "" }
	// Each pod that was evicted so far must have led to an available one, or there may be no room to gain.
	replacementsWaiting := count(e.judged, func(pi podInfo) bool { return isPendingNew(pi) && pi.isReplacement })
	if e.has(hasNode) || replacementsWaiting > e.updated || e.missing() > 0 {
		return
	}
	candidates := e.evictable()
	if len(candidates) == 0 || candidates[0].Ready() || candidates[0].isReplacement || !e.unlikelyToRecover(candidates[0]) {
		return
	}
	// A pod that served when the rollout began may be back, and a replacement has shown that its successor would get no node.
	if replacementsWaiting == 0 || !candidates[0].UnreadySince.After(e.out.Progress.Started) {
		e.out.Evict = []Pod{*candidates[0].Pod}
	}
}

// isPendingNew reports a pod that is not old, and is not known to be available on the target either.
func isPendingNew(pi podInfo) bool { return !pi.isOld() && !isUpdated(pi) }

// isOutdatedReplacement reports an unready replacement that has the new images, and that counts as old only because
// someone has edited the template since. The images may still be broken, so evictions wait for it. A StatefulSet's
// failing one does not count, since it is the next pod to be evicted anyway.
func (e *evaluator) isOutdatedReplacement(pi podInfo) bool {
	lacksImage := slices.ContainsFunc(e.goal.Targets, func(target Target) bool {
		container, isContainer := pi.Container(target.Container)
		sighting, _ := pi.Sighting(target.Container)
		// An image volume reports no digest, and a container may report another digest of the same image.
		return isContainer && image.DigestOfImageID(container.ImageID) != target.Digest && !slices.Contains(target.Same, sighting)
	})
	goesNext := isFailing(pi) && e.w.Kind == KindStatefulSet
	return hasOldTemplate(pi) && pi.isReplacement && !pi.Ready() && !goesNext && !lacksImage && !e.w.OnDelete
}

// isFailing reports a pod that is unready for a cause of its own, such as a crash, and not just by its probe.
func isFailing(pi podInfo) bool { return !pi.Ready() && pi.Cause().Reason != "" }

func hasOldTemplate(pi podInfo) bool { return pi.state == oldTemplate }

// mayEvictUnready reports whether an unready old pod may go, after this many others were chosen. Such pods must
// go, or a fix could not reach a workload that is down. But they may be good pods that wait for a dependency.
func (e *evaluator) mayEvictUnready(pi podInfo, chosen int32) bool {
	limit, missing := e.budget(), e.missingBefore(pi)
	if isFailing(pi) {
		limit = max(1, limit)
	}
	switch {
	case missing >= limit:
		return false
	case e.updated == 0:
		return chosen+missing == 0 // One pod tries the image first.
	case isFailing(pi):
		return true
	}
	return chosen+missing < limit
}

// missingBefore counts the missing pods that should be created before this unready one is replaced.
func (e *evaluator) missingBefore(pi podInfo) int32 {
	if e.w.Kind == KindStatefulSet && e.unlikelyToRecover(pi) {
		// Under OrderedReady, no higher ordinal is created until this pod is ready.
		return pi.Ordinal - e.w.Partition - count(e.judged, func(other podInfo) bool { return other.Ordinal < pi.Ordinal })
	}
	return e.missing()
}

// unlikelyToRecover reports an unready pod that is not likely to be back by itself: it fails, or it has been unready
// for longer than a short outage lasts. A pod that served when the rollout began gets the benefit of the doubt.
func (e *evaluator) unlikelyToRecover(pi podInfo) bool {
	if isFailing(pi) {
		return true
	}
	if !pi.isReplacement && pi.UnreadySince.After(e.out.Progress.Started) {
		return false
	}
	due := pi.UnreadySince.Add(shortOutage)
	if e.now.Before(due) {
		e.out.recheckBy(due)
		return false
	}
	return true
}

// evictable returns the old pods that no controller will replace, in the order to take them.
func (e *evaluator) evictable() []podInfo {
	var unready, ready []podInfo
	for _, pi := range e.judged {
		needsEviction := pi.state == oldImage || hasOldTemplate(pi) && (e.w.OnDelete || e.blocksStatefulSet(pi))
		switch {
		case !needsEviction || !Replaceable(e.w, pi.Pod, e.goal.Terminate):
		case pi.Ready():
			ready = append(ready, pi)
		default:
			unready = append(unready, pi)
		}
	}
	slices.SortStableFunc(unready, e.compareUnready)
	slices.SortStableFunc(ready, func(a, b podInfo) int { return cmp.Compare(b.Ordinal, a.Ordinal) })
	return append(unready, ready...)
}

// compareUnready puts the pod first that is least likely to recover by itself. Of a StatefulSet's
// pods that stay down that is the lowest, as its controller would not recreate a higher one.
func (e *evaluator) compareUnready(a, b podInfo) int {
	switch aStays, bStays := e.unlikelyToRecover(a), e.unlikelyToRecover(b); {
	case aStays && !bStays:
		return -1
	case bStays && !aStays:
		return 1
	case aStays && a.Ordinal != b.Ordinal:
		return cmp.Compare(a.Ordinal, b.Ordinal)
	case isFailing(a) && !isFailing(b):
		return -1
	case isFailing(b) && !isFailing(a):
		return 1
	}
	return a.UnreadySince.Compare(b.UnreadySince)
}

// blocksStatefulSet reports an unready pod on which a StatefulSet would wait for ever, even
// once its template is fixed: kubernetes/kubernetes#67250.
func (e *evaluator) blocksStatefulSet(pi podInfo) bool {
	if e.w.Kind != KindStatefulSet || e.w.Recreate || pi.Ready() {
		return false
	}
	// The controller may recreate a pod on the old template, and that one needs time to start.
	return !pi.isReplacement || isFailing(pi)
}

// remainingBudget is how many available pods may go now.
func (e *evaluator) remainingBudget() int32 {
	if !e.w.OnDelete && e.has(hasOldTemplate) {
		return 0 // The workload's own controller is spending the same budget.
	}
	// Surplus pods are about to be removed, so they make no room.
	return e.budget() - max(0, e.unavailable)
}

func (e *evaluator) budget() int32 {
	if e.goal.Terminate {
		return max(1, e.w.MaxUnavailable)
	}
	return e.w.MaxUnavailable
}

// isStale reports a replacement that came back on the old image, as from a mirror that lags.
func isStale(pi podInfo) bool { return pi.state == oldImage && pi.isReplacement }

// retryStalePod replaces one stale pod after a delay. Every other pod stays, since it would fare no better.
func (e *evaluator) retryStalePod(pi podInfo) {
	due := pi.Created.Add(initialRetryDelay << min(e.out.Progress.StaleRetries, maxDoublings))
	// Without a budget a restart is safer, but an unready pod would keep one that is under way from finishing.
	blocksRestart := e.has(hasOldTemplate) && e.missingBefore(pi) == 0
	switch {
	case !isFailing(pi) && RetryCausesOutage(e.w, e.goal.Terminate):
		// The workload has been down once for this update, and the node would most likely pull the same image again.
	case e.now.Before(due):
		e.out.recheckBy(due)
	case !pi.Ready() && (blocksRestart || e.mayEvictUnready(pi, 0)), pi.available && e.remainingBudget() > 0:
		e.out.Evict, e.out.Retry = []Pod{*pi.Pod}, true
	case e.budget() == 0 && !e.has(hasOldTemplate):
		// No pod may go, so only a restart helps. It replaces the pods on the target too, so while there
		// are any, it is repeated only if the last one gained a pod. Under Recreate it would take them all down.
		e.out.Retry = e.updated == 0 || e.out.Progress.StaleRetries == 0 && !e.w.Recreate
	}
}
