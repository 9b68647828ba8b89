package rollout

import (
	"cmp"
	"slices"
	"time"
)

const (
	firstRetry = 10 * time.Second
	// mostDoublings keeps the delay from overflowing. It is over a day.
	mostDoublings = 14
	// shortOutage is how long a good pod may fail its readiness probe because a dependency is restarting.
	shortOutage = 30 * time.Second
)

// Replaceable reports whether a rollout would replace this pod, were it old.
func Replaceable(w Workload, pod *Pod, terminate bool) bool {
	return pod.Live() && pod.Ordinal >= w.Partition && (terminate || !w.OnDelete)
}

// chooseEvictions picks the old pods that the workload can spare now.
func (j *judgement) chooseEvictions() {
	if j.has(isUnproven) {
		// The new image may be broken, and an old pod that is unready now may be back in a moment.
		j.makeRoom()
		return
	}
	ours := j.evictable()
	stale := slices.IndexFunc(ours, func(m member) bool { return isStale(m) || m.replacement && !j.w.OnDelete })
	if stale >= 0 {
		j.retry(ours[stale])
		return
	}
	if j.budget() == 0 && len(ours) > 0 && !isFailing(ours[0]) && !j.has(hasOldTemplate) {
		// No pod may go, as after a scale-down. Only a restart, which adds a pod first, can finish the job.
		j.out.Retry = true
		return
	}
	room := j.room()
	if j.out.Progress.StaleRetries > 0 {
		// The node may still pull the old image, so risk one pod at a time.
		room = min(room, 1-count(j.members, func(m member) bool { return !m.available }))
	}
	var chosen int32
	for _, m := range ours {
		switch {
		case !m.Ready() && j.mayEvictUnready(m, chosen):
			j.out.Evict = append(j.out.Evict, *m.Pod)
			chosen++
		case m.available && room > 0:
			j.out.Evict = append(j.out.Evict, *m.Pod)
			room--
		case j.w.Kind == KindStatefulSet:
			return // The other ordinals wait their turn.
		}
	}
}

// makeRoom evicts one old pod that stays down, if the only new pods that are not available have no node.
// They say nothing about the image, and the pods that are down may hold the very room that they wait for.
func (j *judgement) makeRoom() {
	hasNode := func(m member) bool { return isUnproven(m) && m.Unschedulable == "" }
	// Each pod that was evicted so far must have led to an available one, or there may be no room to gain.
	replacementsWaiting := count(j.members, func(m member) bool { return isUnproven(m) && m.replacement })
	if j.has(hasNode) || replacementsWaiting > j.done || j.missing() > 0 {
		return
	}
	ours := j.evictable()
	if len(ours) == 0 || ours[0].Ready() || ours[0].replacement || !j.staysDown(ours[0]) {
		return
	}
	// A pod that served when the rollout began may be back, and a replacement has shown that its successor would get no node.
	if replacementsWaiting == 0 || !ours[0].UnreadySince.After(j.out.Progress.Started) {
		j.out.Evict = []Pod{*ours[0].Pod}
	}
}

// isUnproven reports a pod that is not old, and is not known to be available on the target either.
func isUnproven(m member) bool { return !m.old() && !isDone(m) }

// isFailing reports a pod that is unready for a cause of its own, such as a crash, and not just by its probe.
func isFailing(m member) bool { return !m.Ready() && m.Cause().Reason != "" }

func hasOldTemplate(m member) bool { return m.standing == oldTemplate }

// mayEvictUnready reports whether an unready old pod may go, after this many others were chosen. Such pods must
// go, or a fix could not reach a workload that is down. But they may be good pods that wait for a dependency.
func (j *judgement) mayEvictUnready(m member, chosen int32) bool {
	limit, missing := j.budget(), j.missingBefore(m)
	if isFailing(m) {
		limit = max(1, limit)
	}
	switch {
	case missing >= limit:
		return false
	case j.done == 0:
		return chosen+missing == 0 // One pod tries the image first.
	case isFailing(m):
		return true
	}
	return chosen+missing < limit
}

// missingBefore counts the missing pods that should be created before this unready one is replaced.
func (j *judgement) missingBefore(m member) int32 {
	if j.w.Kind == KindStatefulSet && j.staysDown(m) {
		// Under OrderedReady, no higher ordinal is created until this pod is ready.
		return m.Ordinal - j.w.Partition - count(j.members, func(other member) bool { return other.Ordinal < m.Ordinal })
	}
	return j.missing()
}

// staysDown reports an unready pod that is not likely to be back by itself: it fails, or it has been unready
// for longer than a short outage lasts. A pod that served when the rollout began gets the benefit of the doubt.
func (j *judgement) staysDown(m member) bool {
	if isFailing(m) {
		return true
	}
	if !m.replacement && m.UnreadySince.After(j.out.Progress.Started) {
		return false
	}
	due := m.UnreadySince.Add(shortOutage)
	if j.now.Before(due) {
		j.out.recheckBy(due)
		return false
	}
	return true
}

// evictable returns the old pods that no controller will replace, in the order to take them.
func (j *judgement) evictable() []member {
	var unready, ready []member
	for _, m := range j.members {
		leftToUs := m.standing == oldImage || hasOldTemplate(m) && (j.w.OnDelete || j.stuck(m))
		switch {
		case !leftToUs || !Replaceable(j.w, m.Pod, j.goal.Terminate):
		case m.Ready():
			ready = append(ready, m)
		default:
			unready = append(unready, m)
		}
	}
	slices.SortStableFunc(unready, j.compareUnready)
	slices.SortStableFunc(ready, func(a, b member) int { return cmp.Compare(b.Ordinal, a.Ordinal) })
	return append(unready, ready...)
}

// compareUnready puts the pod first that is least likely to recover by itself. Of a StatefulSet's
// pods that stay down that is the lowest, as its controller would not recreate a higher one.
func (j *judgement) compareUnready(a, b member) int {
	switch aStays, bStays := j.staysDown(a), j.staysDown(b); {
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

// stuck reports an unready pod on which a StatefulSet would wait for ever, even
// once its template is mended: kubernetes/kubernetes#67250.
func (j *judgement) stuck(m member) bool {
	if j.w.Kind != KindStatefulSet || j.w.Recreate || m.Ready() {
		return false
	}
	// The controller may recreate a pod on the old template, and that one needs time to start.
	return !m.replacement || isFailing(m)
}

// room is how many available pods may go now.
func (j *judgement) room() int32 {
	if !j.w.OnDelete && j.has(hasOldTemplate) {
		return 0 // The workload's own controller is spending the same budget.
	}
	// Surplus pods are about to be removed, so they make no room.
	return j.budget() - max(0, j.unavailable)
}

func (j *judgement) budget() int32 {
	if j.goal.Terminate {
		return max(1, j.w.MaxUnavailable)
	}
	return j.w.MaxUnavailable
}

// isStale reports a replacement that came back on the old image, as from a mirror that lags.
func isStale(m member) bool { return m.standing == oldImage && m.replacement }

// retry replaces one stale pod after a delay. Every other pod stays, since it would fare no better.
func (j *judgement) retry(m member) {
	due := m.Created.Add(firstRetry << min(j.out.Progress.StaleRetries, mostDoublings))
	// Without a budget a restart is safer, but an unready pod would keep one that is under way from finishing.
	blocksRestart := j.has(hasOldTemplate) && j.missingBefore(m) == 0
	switch {
	case !isFailing(m) && RetryCausesOutage(j.w, j.goal.Terminate):
		// The workload has been down once for this update, and the node would most likely pull the same image again.
	case j.now.Before(due):
		j.out.recheckBy(due)
	case !m.Ready() && (blocksRestart || j.mayEvictUnready(m, 0)), m.available && j.room() > 0:
		j.out.Evict, j.out.Retry = []Pod{*m.Pod}, true
	case j.budget() == 0 && !j.has(hasOldTemplate):
		// No pod may go, so only a restart helps. It replaces the pods on the target too, so while there
		// are any, it is repeated only if the last one gained a pod. Under Recreate it would take them all down.
		j.out.Retry = j.done == 0 || j.out.Progress.StaleRetries == 0 && !j.w.Recreate
	}
}
