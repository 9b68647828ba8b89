package rollout

import (
	"slices"
	"time"

	"skeg.dev/skeg/internal/times"
)

// podInfo is a live pod with its place in the rollout.
type podInfo struct {
	*Pod
	state         podState
	available     bool
	isReplacement bool
	crash         recentCrash
	// availableAt is when a ready pod starts to count as available.
	availableAt time.Time
}

func (pi podInfo) isOld() bool { return pi.state >= oldImage }

// podCounts sorts a workload's pods for one judgement.
type podCounts struct {
	// judged are the pods that the rollout must bring to the target.
	judged []podInfo
	// wanted is how many of them there should be, and updated how many are available on the target.
	wanted, updated int32
	// unavailable counts against the workload's budget. It includes missing pods.
	unavailable int32
	// excludedNodes names the nodes whose pods are not judged.
	excludedNodes []string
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

func countPods(w Workload, pods []Pod, goal Goal, progress Progress, now time.Time) podCounts {
	var live []podInfo
	for i := range pods {
		if pod := &pods[i]; Judged(w, pod) {
			live = append(live, podInfo{Pod: pod, state: goal.stateOf(pod), isReplacement: pod.Created.After(progress.NewestPodAtStart)})
		}
	}
	crashedAfter := recordCrashes(live, goal, progress, now)
	var next time.Time
	for i := range live {
		pi := &live[i]
		pi.availableAt = times.Later(pi.minReadyAt(w.MinReady), pi.crash.stableAt)
		pi.available = pi.Ready() && !now.Before(pi.availableAt)
		if pi.Ready() && !pi.available {
			next = times.Earlier(next, pi.availableAt)
		}
	}
	var c podCounts
	switch w.Kind {
	case KindDaemonSet:
		c = countByNode(w, pods, live, progress.Started)
	case KindStatefulSet:
		c = countByOrdinal(w, live)
	default:
		c = podCounts{judged: live, wanted: w.Replicas, unavailable: w.Replicas - count(live, isAvailable)}
	}
	c.updated, c.nextAvailable = min(c.wanted, count(c.judged, isUpdated)), next
	c.crashedAfter = crashedAfter
	return c
}

// countByOrdinal leaves out the pods below the partition.
func countByOrdinal(w Workload, live []podInfo) podCounts {
	c := podCounts{wanted: max(0, w.Replicas-w.Partition), unavailable: w.Replicas - count(live, isAvailable)}
	c.judged = slices.DeleteFunc(live, func(pi podInfo) bool { return pi.Ordinal < w.Partition })
	return c
}

// countByNode judges the nodes that were there at the start and are still
// ready. A node that joins or fails says nothing about the image.
func countByNode(w Workload, pods []Pod, live []podInfo, started time.Time) podCounts {
	var c podCounts
	down := map[string]bool{}
	for i := range pods {
		if node := pods[i].Node; node != nil && !node.Ready && !down[node.Name] {
			down[node.Name] = true
			c.excludedNodes = append(c.excludedNodes, node.Name+" (not ready)")
		}
	}
	// A node that gets a taint, as a failed one does, leaves Replicas, but keeps its pod.
	healthy := w.Replicas + w.Misscheduled - int32(len(down)) //nolint:gosec // A count of nodes.
	c.wanted, c.unavailable = max(0, healthy), healthy-count(live, isAvailable)
	for _, pi := range live {
		if pi.Node != nil && pi.Node.Created.After(started) && !pi.isOld() && !isUpdated(pi) {
			c.wanted = max(0, c.wanted-1)
			c.excludedNodes = append(c.excludedNodes, pi.Node.Name+" (joined meanwhile)")
			continue
		}
		c.judged = append(c.judged, pi)
	}
	slices.Sort(c.excludedNodes)
	return c
}

func (c podCounts) complete() bool {
	return c.updated >= c.wanted && !c.has(func(pi podInfo) bool { return pi.state >= unverified })
}

// missing counts the wanted pods that do not exist, or are terminating.
func (c podCounts) missing() int32 {
	return max(0, c.wanted-count(c.judged, func(podInfo) bool { return true }))
}

func (c podCounts) has(test func(podInfo) bool) bool { return slices.ContainsFunc(c.judged, test) }

func isAvailable(pi podInfo) bool { return pi.available }

func isUpdated(pi podInfo) bool { return pi.available && pi.state == onTarget }

func count(pods []podInfo, test func(podInfo) bool) (n int32) {
	for _, pi := range pods {
		if test(pi) {
			n++
		}
	}
	return n
}
