package simulation

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

type template struct {
	images       [maxContainers]image.Reference
	restartedFor string
}

// workload is the one Deployment, StatefulSet or DaemonSet, with its pods.
type workload struct {
	uid             types.UID
	template        template
	replicas        int32
	paused, invalid bool

	generation, observed int64
	resourceVersion      int
	// settings and settingsErr cache the parsed annotations of one generation, since parsing them is slow.
	settings    policy.Settings
	settingsErr error
	parsedAt    int64
	parsedFor   types.UID
	// current is the template that its controller has seen.
	current template
	// sets are a Deployment's ReplicaSets, oldest first.
	sets     []*replicaSet
	pods     []*pod
	podCount int
	// mirrorStaleUntil is when the node's mirror stops answering a tag with the digest that it had before.
	mirrorStaleUntil time.Time
	// dependencyDownUntil is when the dependency of every pod's readiness probe answers again.
	dependencyDownUntil time.Time
}

type replicaSet struct {
	template template
	replicas int32
}

func (w *world) maxUnavailable() int32 {
	if w.recreate {
		return 0
	}
	if w.kind == rollout.KindStatefulSet {
		return 1
	}
	if w.kind == rollout.KindDaemonSet {
		return max(1, w.replicas*w.unavailablePercent/100)
	}
	return w.replicas * w.unavailablePercent / 100
}

func (w *world) touch() {
	w.version++
	w.changedAt = time.Now()
}

func (w *world) specChanged() {
	w.generation++
	w.touch()
	w.resourceVersion = w.version
}

func (w *world) podsWhere(test func(*pod) bool) []*pod {
	return without(w.pods, func(p *pod) bool { return !test(p) })
}

func (w *world) countReady() int32 { return size(w.podsWhere((*pod).ready)) }

func (w *world) countMissing() int32 { return max(0, w.replicas-size(w.podsWhere((*pod).live))) }

func size(pods []*pod) int32 { return int32(len(pods)) } //nolint:gosec // There are few pods.

func (w *world) addPod(t template, ordinal int32) {
	w.podCount++
	p := &pod{
		name: fmt.Sprintf("web-%d", w.podCount), uid: fmt.Sprint("uid-", w.podCount), ordinal: ordinal,
		template: t, revision: fmt.Sprint(t), created: time.Now(), unreadySince: time.Now(),
	}
	for i := range p.containers {
		p.containers[i].next = time.Now().Add(time.Second)
	}
	w.pods = append(w.pods, p)
	w.touch()
}

func (w *world) terminate(p *pod) {
	p.goneAt = time.Now().Add(2 * time.Second)
	w.touch()
}

// allowsEviction is the API server's rule for a budget of one unavailable pod.
func (w *world) allowsEviction(p *pod) bool {
	healthy, desired := w.countReady(), w.replicas-1
	switch {
	case !w.budgeted, p.pending():
		return true
	case !p.ready() && (w.alwaysAllow || desired > 0 && healthy >= desired):
		return true
	}
	return healthy > desired
}

func (w *world) syncController() {
	if w.observed != w.generation {
		w.observed, w.current = w.generation, w.template
		w.touch()
		w.resourceVersion = w.version
	}
	if old := w.podsWhere(func(p *pod) bool { return p.template != w.current }); w.recreate && len(old) > 0 {
		for _, p := range without(old, func(p *pod) bool { return !p.live() }) {
			w.terminate(p)
		}
		w.sets = nil
		return
	}
	if w.kind == rollout.KindStatefulSet {
		w.syncStatefulSet()
		return
	}
	if w.kind == rollout.KindDaemonSet {
		w.syncDaemonSet()
		return
	}
	w.syncDeployment()
	for _, set := range w.sets {
		owned := w.podsWhere(func(p *pod) bool { return p.live() && p.template == set.template })
		for range set.replicas - size(owned) {
			w.addPod(set.template, 0)
		}
		surplus := slices.Concat(without(owned, (*pod).ready), without(owned, func(p *pod) bool { return !p.ready() }))
		for _, p := range surplus[:max(0, size(owned)-set.replicas)] {
			w.terminate(p)
		}
	}
}

// syncDeployment sizes the ReplicaSets as a rolling update does.
func (w *world) syncDeployment() {
	newest := &replicaSet{template: w.current}
	if i := slices.IndexFunc(w.sets, func(s *replicaSet) bool { return s.template == w.current }); i >= 0 {
		newest = w.sets[i]
	}
	old := without(w.sets, func(s *replicaSet) bool { return s == newest })
	w.sets = append(old, newest) //nolint:gocritic // old is a copy.
	readyIn := func(set *replicaSet) int32 {
		return min(set.replicas, size(w.podsWhere(func(p *pod) bool { return p.ready() && p.template == set.template })))
	}
	var total, ready int32
	for _, set := range w.sets {
		total, ready = total+set.replicas, ready+readyIn(set)
	}
	change := min(w.replicas-newest.replicas, max(0, w.replicas+w.maxSurge-total))
	newest.replicas, total = newest.replicas+change, total+change
	least := max(0, w.replicas-w.maxUnavailable())
	room := total - least - (newest.replicas - readyIn(newest))
	for _, set := range old {
		unhealthy := max(0, min(room, set.replicas-readyIn(set)))
		set.replicas, room = set.replicas-unhealthy, room-unhealthy
	}
	for _, set := range old {
		spare := max(0, min(set.replicas, ready-least))
		set.replicas, ready = set.replicas-spare, ready-spare
	}
}

// syncStatefulSet takes one step under OrderedReady, and so waits for ever on a pod that is not ready.
func (w *world) syncStatefulSet() {
	for _, p := range w.podsWhere(func(p *pod) bool { return p.live() && p.ordinal >= w.replicas }) {
		w.terminate(p)
	}
	var outdated *pod
	for ordinal := range w.replicas {
		found := w.podsWhere(func(p *pod) bool { return p.ordinal == ordinal })
		if len(found) == 0 {
			w.addPod(w.current, ordinal)
			return
		}
		if !found[0].ready() {
			return
		}
		if found[0].template != w.current {
			outdated = found[0]
		}
	}
	if outdated != nil && !w.onDelete {
		w.terminate(outdated)
	}
}

// syncDaemonSet gives each node a pod. It replaces old pods that are not ready at once, and ready ones within the budget.
func (w *world) syncDaemonSet() {
	for node := range w.replicas {
		if len(w.podsWhere(func(p *pod) bool { return p.ordinal == node })) == 0 {
			w.addPod(w.current, node)
		}
	}
	for _, p := range w.podsWhere(func(p *pod) bool { return p.live() && p.template != w.current && !w.onDelete }) {
		if !p.ready() || w.replicas-w.countReady() < w.maxUnavailable() {
			w.terminate(p)
		}
	}
}
