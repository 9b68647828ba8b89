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
)

// Replaceable reports whether a rollout would replace this pod, were it old.
func Replaceable(w Workload, pod *Pod, terminate bool) bool {
	return pod.Live() && pod.Ordinal >= w.Partition && (terminate || !w.OnDelete)
}

// chooseEvictions picks the old pods that the workload can spare now.
func (j *judgement) chooseEvictions() {
	ours := j.evictable()
	stale := slices.IndexFunc(ours, func(m member) bool { return isStale(m) || m.replacement && !j.w.OnDelete })
	if stale >= 0 {
		j.retry(ours[stale])
		return
	}
	if j.budget() == 0 && len(ours) > 0 && ours[0].Ready() && !j.has(func(m member) bool { return m.standing == oldTemplate }) {
		// No pod may go, as after a scale-down. Only a restart, which adds a pod first, can finish the job.
		j.out.Retry = true
		return
	}
	room := j.room()
	if j.out.Progress.StaleRetries > 0 {
		// The node may still pull the old image, so risk one pod at a time.
		room = min(room, 1-count(j.members, func(m member) bool { return !m.available }))
	}
	for _, m := range ours {
		switch {
		case !m.Ready():
			// It serves nothing, so a fix reaches a workload that is down.
			j.out.Evict = append(j.out.Evict, *m.Pod)
		case m.available && room > 0:
			j.out.Evict = append(j.out.Evict, *m.Pod)
			room--
		case j.w.Kind == KindStatefulSet:
			room = 0 // Lower ordinals wait their turn.
		}
	}
}

// evictable returns the old pods that no controller will replace, in the order to take them.
func (j *judgement) evictable() []member {
	var ours []member
	failing := j.podTrouble().Reason == ReasonContainerCrashing
	for _, m := range j.members {
		leftToUs := m.standing == oldImage || m.standing == oldTemplate && (j.w.OnDelete || j.stuck(m))
		// An unready pod may come back by itself, and its replacement would fail like the others.
		spared := !m.Ready() && failing
		if leftToUs && !spared && Replaceable(j.w, m.Pod, j.goal.Terminate) {
			ours = append(ours, m)
		}
	}
	slices.SortStableFunc(ours, func(a, b member) int {
		if a.Ready() != b.Ready() {
			if b.Ready() {
				return -1
			}
			return 1
		}
		return cmp.Compare(b.Ordinal, a.Ordinal)
	})
	return ours
}

// stuck reports an unready pod on which a StatefulSet would wait for ever, even
// once its template is mended: kubernetes/kubernetes#67250.
func (j *judgement) stuck(m member) bool {
	if j.w.Kind != KindStatefulSet || m.Ready() {
		return false
	}
	// The controller may recreate a pod on the old template, and that one needs time to start.
	if m.replacement && m.Cause().Reason == "" {
		return false
	}
	// While a new pod is not available, the new template may be the worse one.
	return !j.has(func(other member) bool { return !other.old() && !other.available })
}

// room is how many available pods may go now.
func (j *judgement) room() int32 {
	if !j.w.OnDelete && j.has(func(m member) bool { return m.standing == oldTemplate }) {
		return 0 // The workload's own controller is spending the same budget.
	}
	if j.has(func(m member) bool { return m.standing == unverified }) {
		return 0 // The tag may have moved again.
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
	switch {
	case j.now.Before(due):
		j.out.recheckBy(due)
	case !m.Ready() || m.available && j.room() > 0:
		j.out.Evict, j.out.Retry = []Pod{*m.Pod}, true
	case j.budget() == 0 && !j.has(func(m member) bool { return m.standing != oldImage }):
		// No pod may go, and a restart would disturb none that is on the target.
		j.out.Retry = true
	}
}
