package simulation

import (
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

type template struct {
	image        image.Reference
	restartedFor string
}

// workload is the one Deployment or StatefulSet, with its pods.
type workload struct {
	template template
	replicas int32
	paused   bool

	generation, observed int64
	resourceVersion      int
	// current is the template that its controller has seen.
	current template
	// sets are a Deployment's ReplicaSets, oldest first.
	sets     []*replicaSet
	pods     []*pod
	podCount int
	// nodeCache has the tags that the node has pulled.
	nodeCache map[string]image.Digest
	// mirrorStaleUntil is when the node's mirror stops answering a tag with the digest that it had before.
	mirrorStaleUntil time.Time
	// dependencyOff is when the dependency of every pod's readiness probe answers again.
	dependencyOff time.Time
}

type replicaSet struct {
	template template
	replicas int32
}

type pod struct {
	name     string
	uid      string
	ordinal  int32
	template template
	created  time.Time

	digest     image.Digest
	next       time.Time
	readySince time.Time
	restarts   int32
	trouble    *rollout.Trouble
	goneAt     time.Time

	unreadySince, runningSince time.Time
	lastRun                    *rollout.Run
}

func (p *pod) live() bool  { return p.goneAt.IsZero() }
func (p *pod) ready() bool { return p.live() && !p.readySince.IsZero() }

func (w *world) create(ref image.Reference, replicas int32) {
	w.workload = workload{template: template{image: ref}, replicas: replicas, nodeCache: map[string]image.Digest{}}
	w.specChanged()
}

func (w *world) maxUnavailable() int32 {
	if w.recreate {
		return 0
	}
	if w.kind == rollout.KindStatefulSet {
		return 1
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

func (w *world) scale(replicas int32) {
	if !w.apiIsOff() || !w.stormy {
		w.note("scale to %d", replicas)
		w.replicas = replicas
		w.specChanged()
	}
}

func (w *world) setPaused(paused bool) {
	if paused != w.paused {
		w.note("paused: %t", paused)
		w.paused = paused
		w.specChanged()
	}
}

func (w *world) podsWhere(test func(*pod) bool) []*pod {
	return without(w.pods, func(p *pod) bool { return !test(p) })
}

func (w *world) countReady() int32 { return size(w.podsWhere((*pod).ready)) }

func (w *world) countMissing() int32 { return max(0, w.replicas-size(w.podsWhere((*pod).live))) }

func size(pods []*pod) int32 { return int32(len(pods)) } //nolint:gosec // Few pods.

func (w *world) addPod(t template, ordinal int32) {
	w.podCount++
	p := &pod{
		name: fmt.Sprintf("web-%d", w.podCount), uid: fmt.Sprint("uid-", w.podCount), ordinal: ordinal,
		template: t, created: time.Now(), unreadySince: time.Now(), next: time.Now().Add(time.Second),
	}
	w.pods = append(w.pods, p)
	w.touch()
}

func (w *world) terminate(p *pod) {
	p.goneAt = time.Now().Add(2 * time.Second)
	w.touch()
}

func (w *world) evictByOthers() {
	if live := w.podsWhere((*pod).live); len(live) > 0 && !w.apiIsOff() {
		p := pick(w.rng, live...)
		w.note("someone evicts %s", p.name)
		w.terminate(p)
	}
}

func (w *world) flap(until time.Time) {
	if ready := w.podsWhere((*pod).ready); len(ready) > 0 && !w.apiIsOff() {
		p := pick(w.rng, ready...)
		w.note("%s is unready until %s", p.name, until.Format("04:05"))
		p.readySince, p.unreadySince, p.next = time.Time{}, time.Now(), until
		w.touch()
	}
}

// failDependency makes every pod fail its readiness probe for a while.
func (w *world) failDependency(until time.Time) {
	if w.apiIsOff() {
		return
	}
	w.note("a dependency fails until %s", until.Format("04:05"))
	w.dependencyOff = until
	for _, p := range w.podsWhere((*pod).ready) {
		p.readySince, p.unreadySince = time.Time{}, time.Now()
	}
	w.touch()
}

// allowsEviction is the API server's rule for a budget of one unavailable pod.
func (w *world) allowsEviction(p *pod) bool {
	pending := p.digest == ""
	healthy, desired := w.countReady(), w.replicas-1
	switch {
	case !w.budgeted, pending:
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

func (w *world) syncKubelet() {
	now := time.Now()
	if gone := func(p *pod) bool { return !p.live() && !now.Before(p.goneAt) }; slices.ContainsFunc(w.pods, gone) {
		w.pods = without(w.pods, gone)
		w.touch()
	}
	for _, p := range w.pods {
		if b := w.builds[p.digest]; p.live() && !p.runningSince.IsZero() && b.behaviour == diesLater && now.Sub(p.runningSince) >= b.lifetime {
			w.note("%s dies", p.name)
			w.exit(p, p.runningSince)
		}
		if !p.live() || p.ready() || now.Before(p.next) {
			continue
		}
		if p.digest == "" {
			w.pull(p)
		} else {
			w.runContainer(p)
		}
	}
}

func (w *world) pull(p *pod) {
	ref := p.template.image
	digest := ref.Digest
	switch cached := w.nodeCache[ref.Tag]; {
	case digest == "" && cached != "" && (!w.pullAlways || time.Now().Before(w.mirrorStaleUntil)):
		digest = cached
	case time.Now().Before(w.registryOff):
		p.trouble, p.next = &rollout.Trouble{Reason: "ErrImagePull", Detail: "connection refused"}, time.Now().Add(3*time.Second)
		w.touch()
		return
	case digest == "":
		digest = w.tags[ref.Tag]
		w.nodeCache[ref.Tag] = digest
	}
	p.digest, p.trouble, p.next = digest, nil, time.Now().Add(time.Duration(1+w.podCount%3)*time.Second)
	w.note("%s pulls %s", p.name, digest.Short())
	w.checkGates(digest)
	w.touch()
}

func (w *world) runContainer(p *pod) {
	b, now := w.builds[p.digest].behaviour, time.Now()
	if b == crashes || b == crashesTwice && p.restarts < 2 {
		w.exit(p, now)
		return
	}
	if p.runningSince.IsZero() {
		p.trouble, p.runningSince = nil, now
		w.touch()
	}
	if b != neverReady && !now.Before(w.dependencyOff) {
		p.readySince, p.unreadySince = now, time.Time{}
		w.touch()
	}
}

func (w *world) exit(p *pod, started time.Time) {
	if p.ready() {
		p.readySince, p.unreadySince = time.Time{}, time.Now()
	}
	p.restarts++
	p.runningSince, p.lastRun = time.Time{}, &rollout.Run{Started: started, Ended: time.Now(), ExitCode: 1}
	p.trouble = &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
	p.next = time.Now().Add(time.Second << min(p.restarts, 8))
	w.touch()
}
