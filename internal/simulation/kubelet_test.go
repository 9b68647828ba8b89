package simulation

import (
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

type pod struct {
	name     string
	uid      string
	ordinal  int32
	template template
	revision string
	created  time.Time
	goneAt   time.Time

	containers               [maxContainers]podContainer
	readySince, unreadySince time.Time
	probeFailsUntil          time.Time
	// probeFails is true while something other than an image keeps the main containers from being ready.
	probeFails bool
}

type podContainer struct {
	digest image.Digest
	// next is when the kubelet does the next thing for it.
	next         time.Time
	restarts     int32
	trouble      *rollout.Trouble
	runningSince time.Time
	lastRun      *rollout.Run
	// up is true once an init container has completed, or while another kind would pass its probe.
	up bool
	// hung is true once it runs on and will never be ready again.
	hung bool
}

func (p *pod) live() bool  { return p.goneAt.IsZero() }
func (p *pod) ready() bool { return p.live() && !p.readySince.IsZero() }

func (p *pod) runs(c *container, digest image.Digest) bool {
	return p.containers[c.index].digest == digest
}

func (p *pod) digests() (digests [maxContainers]image.Digest) {
	for i, c := range p.containers {
		digests[i] = c.digest
	}
	return digests
}

// pending reports whether the pod's first main container has yet to be created.
func (p *pod) pending() bool { return p.containers[0].digest == "" }

func (w *world) setReady(p *pod, ready bool) {
	if ready == p.ready() {
		return
	}
	p.readySince, p.unreadySince = time.Time{}, time.Now()
	if ready {
		p.readySince, p.unreadySince = time.Now(), time.Time{}
		for _, c := range w.containers {
			w.builds[p.containers[c.index].digest].wasReady = true
		}
	}
	w.touch()
}

func (w *world) syncKubelet() {
	now := time.Now()
	if gone := func(p *pod) bool { return !p.live() && !now.Before(p.goneAt) }; slices.ContainsFunc(w.pods, gone) {
		w.pods = without(w.pods, gone)
		w.touch()
	}
	for _, p := range w.pods {
		if p.live() {
			w.syncPod(p, now)
		}
	}
}

// syncPod starts the init containers and sidecars in order, and the main containers after all of them.
func (w *world) syncPod(p *pod, now time.Time) {
	mayStart, allUp := true, true
	for _, isMain := range []bool{false, true} {
		for _, c := range w.containers {
			state := &p.containers[c.index]
			if isMain != (c.role == policy.RoleMain) {
				continue
			}
			if mayStart || state.digest != "" {
				w.syncContainer(p, c, now)
			}
			started := state.up || c.role == policy.RoleSidecar && !state.runningSince.IsZero()
			mayStart, allUp = mayStart && (isMain || started), allUp && state.up
		}
	}
	p.probeFails = now.Before(p.probeFailsUntil) || now.Before(w.dependencyDownUntil)
	w.setReady(p, allUp && !p.probeFails)
}

func (w *world) syncContainer(p *pod, c *container, now time.Time) {
	state := &p.containers[c.index]
	b := w.builds[state.digest]
	switch {
	case state.up && b.behaviour == diesLater && now.Sub(state.runningSince) >= b.lifetime:
		w.logf("%s container %s dies", p.name, c.name)
		w.exit(c, state, state.runningSince)
	case state.up && b.behaviour == hangsLater && now.Sub(state.runningSince) >= b.lifetime:
		w.logf("%s container %s hangs", p.name, c.name)
		state.up, state.hung = false, true
		w.touch()
	case state.up, now.Before(state.next):
	case b == nil:
		w.pull(p, c)
	case b.behaviour == crashes, b.behaviour == crashesTwice && state.restarts < 2:
		w.exit(c, state, now)
	case state.runningSince.IsZero():
		state.trouble, state.runningSince, state.up = nil, now, b.behaviour != neverReady
		if c.role == policy.RoleInit && state.up {
			state.runningSince = time.Time{}
		}
		w.touch()
	}
}

func (w *world) pull(p *pod, c *container) {
	ref, state := p.template.images[c.index], &p.containers[c.index]
	digest := ref.Digest
	switch cached := c.nodeCache[ref.Tag]; {
	case digest == "" && cached != "" && (!c.pullAlways || time.Now().Before(w.mirrorStaleUntil)):
		digest = cached
	case time.Now().Before(w.registryDownUntil):
		state.trouble, state.next = &rollout.Trouble{Reason: "ErrImagePull", Detail: "connection refused"}, time.Now().Add(3*time.Second)
		w.touch()
		return
	case digest == "":
		digest = c.tags[ref.Tag]
		c.nodeCache[ref.Tag] = digest
	}
	state.digest, state.trouble, state.next = digest, nil, time.Now().Add(time.Duration(1+w.podCount%3)*time.Second)
	w.logf("%s pulls %s", p.name, digest.Short())
	w.checkGates(digest)
	w.touch()
}

func (w *world) exit(c *container, state *podContainer, started time.Time) {
	state.restarts++
	state.up, state.runningSince = false, time.Time{}
	if c.role != policy.RoleInit {
		state.lastRun = &rollout.Run{Started: started, Ended: time.Now(), ExitCode: 1}
	}
	state.trouble = &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
	state.next = time.Now().Add(time.Second << min(state.restarts-1, 8))
	w.touch()
}
