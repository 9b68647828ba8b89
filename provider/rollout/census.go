package rollout

import (
	"slices"
	"time"
)

// member is a live pod with its place in the rollout.
type member struct {
	*Pod
	standing    standing
	available   bool
	replacement bool
	crash       recentCrash
	// availableAt is when a ready pod starts to count as available.
	availableAt time.Time
}

func (m member) old() bool { return m.standing >= oldImage }

// census sorts a workload's pods for one judgement.
type census struct {
	// members are the pods that the rollout must bring to the target.
	members []member
	// wanted is how many of them there should be, and done how many are available on it.
	wanted, done int32
	// unavailable counts against the workload's budget. It includes missing pods.
	unavailable int32
	// leftOut names the nodes whose pods are not judged.
	leftOut []string
	// nextAvailable is when the next ready pod becomes available, or zero.
	nextAvailable time.Time
	// crashedAfter is the next value of Progress.CrashedAfter.
	crashedAfter time.Duration
}

// Judged reports whether a rollout takes the pod's image into account. One on a
// DaemonSet's failed node, or one that a StatefulSet is scaling away, does not count.
func Judged(w Workload, pod *Pod) bool {
	nodeDown := w.Kind == KindDaemonSet && pod.Node != nil && !pod.Node.Ready
	return pod.Live() && !nodeDown && (w.Kind != KindStatefulSet || pod.Ordinal < w.Replicas)
}

func takeCensus(w Workload, pods []Pod, goal Goal, progress Progress, now time.Time) census {
	var live []member
	for i := range pods {
		if pod := &pods[i]; Judged(w, pod) {
			live = append(live, member{Pod: pod, standing: goal.standingOf(pod), replacement: pod.Created.After(progress.NewestPodAtStart)})
		}
	}
	crashedAfter := noteCrashes(live, goal, progress, now)
	var next time.Time
	for i := range live {
		m := &live[i]
		m.availableAt = later(m.minReadyAt(w.MinReady), m.crash.outlivedAt)
		m.available = m.Ready() && !now.Before(m.availableAt)
		if m.Ready() && !m.available {
			next = sooner(next, m.availableAt)
		}
	}
	var c census
	switch w.Kind {
	case KindDaemonSet:
		c = countByNode(w, pods, live, progress.Started)
	case KindStatefulSet:
		c = countByOrdinal(w, live)
	default:
		c = census{members: live, wanted: w.Replicas, unavailable: w.Replicas - count(live, isAvailable)}
	}
	c.done, c.nextAvailable = min(c.wanted, count(c.members, isDone)), next
	c.crashedAfter = crashedAfter
	return c
}

// countByOrdinal leaves out the pods below the partition.
func countByOrdinal(w Workload, live []member) census {
	c := census{wanted: max(0, w.Replicas-w.Partition), unavailable: w.Replicas - count(live, isAvailable)}
	c.members = slices.DeleteFunc(live, func(m member) bool { return m.Ordinal < w.Partition })
	return c
}

// countByNode judges the nodes that were there at the start and are still
// ready. A node that joins or fails says nothing about the image.
func countByNode(w Workload, pods []Pod, live []member, started time.Time) census {
	var c census
	down := map[string]bool{}
	for i := range pods {
		if node := pods[i].Node; node != nil && !node.Ready && !down[node.Name] {
			down[node.Name] = true
			c.leftOut = append(c.leftOut, node.Name+" (not ready)")
		}
	}
	// A node that gets a taint, as a failed one does, leaves Replicas, but keeps its pod.
	healthy := w.Replicas + w.Misscheduled - int32(len(down)) //nolint:gosec // A count of nodes.
	c.wanted, c.unavailable = max(0, healthy), healthy-count(live, isAvailable)
	for _, m := range live {
		if m.Node != nil && m.Node.Created.After(started) && !m.old() && !isDone(m) {
			c.wanted = max(0, c.wanted-1)
			c.leftOut = append(c.leftOut, m.Node.Name+" (joined meanwhile)")
			continue
		}
		c.members = append(c.members, m)
	}
	slices.Sort(c.leftOut)
	return c
}

func (c census) complete() bool {
	return c.done >= c.wanted && !c.has(func(m member) bool { return m.standing >= unverified })
}

// missing counts the wanted pods that do not exist, or are terminating.
func (c census) missing() int32 {
	return max(0, c.wanted-count(c.members, func(member) bool { return true }))
}

func (c census) has(test func(member) bool) bool { return slices.ContainsFunc(c.members, test) }

func isAvailable(m member) bool { return m.available }

func isDone(m member) bool { return m.available && m.standing == onTarget }

func count(members []member, test func(member) bool) (n int32) {
	for _, m := range members {
		if test(m) {
			n++
		}
	}
	return n
}
