package kubernetes

import (
	"testing"
	"time"

	"skeg.dev/skeg/provider/rollout"
)

func TestThePodsOfFailedNodesAreFoundWithoutReadingNodes(t *testing.T) {
	podAged := func(age time.Duration, podReady, containerReady bool) rollout.Pod {
		pod := rollout.Pod{Created: time.Unix(1e9, 0).Add(-age), Containers: []rollout.Container{{Ready: containerReady}}}
		if podReady {
			pod.ReadySince = pod.Created
		}
		return pod
	}
	ready, starting := podAged(time.Hour, true, true), podAged(0, false, false)
	lost, neverStarted := podAged(0, false, true), podAged(time.Hour, false, false)
	terminating := func(pod rollout.Pod) rollout.Pod {
		pod.Terminating = true
		return pod
	}
	for name, c := range map[string]struct {
		wanted, readyWanted int32
		pods                []rollout.Pod
		want                []int
	}{
		"one node has failed":              {1, 1, []rollout.Pod{ready, lost}, []int{1}},
		"beside a pod that is starting":    {1, 0, []rollout.Pod{neverStarted, lost}, []int{1}},
		"its pod was evicted":              {1, 1, []rollout.Pod{ready, terminating(lost)}, []int{1}},
		"another pod was evicted":          {1, 1, []rollout.Pod{ready, terminating(ready)}, nil},
		"its pod never started":            {1, 0, []rollout.Pod{starting, neverStarted}, []int{1}},
		"a healthy node has a taint":       {1, 0, []rollout.Pod{ready, starting}, []int{}},
		"and a surge pod is starting":      {1, 1, []rollout.Pod{ready, ready, starting}, []int{}},
		"the status has not caught up yet": {2, 1, []rollout.Pod{ready, lost}, []int{}},
	} {
		w := &Workload{State: rollout.Workload{Replicas: c.wanted, Misscheduled: 1}, readyOnWantedNodes: c.readyWanted}
		expectSame(t, name, onFailedNodes(w, c.pods), c.want)
	}
}
