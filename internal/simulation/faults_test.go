package simulation

import (
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

func (w *world) within(maxSeconds int) time.Time {
	return time.Now().Add(time.Duration(1+w.rng.IntN(maxSeconds)) * time.Second)
}

// injectFault does, now and then, one of the things that happen on a bad day.
func (w *world) injectFault() {
	c := pick(w.rng, w.containers...)
	switch n := w.rng.IntN(300); {
	case n < 10 && w.upstream != nil:
		if n < 2 {
			w.cutUntil = w.within(60)
			w.logf("the watch of the upstream hangs until %s", w.cutUntil.Format("04:05"))
		}
	case n < 5:
		w.pushAny(c)
	case n < 7:
		for _, c := range w.containers {
			w.pushAny(c)
		}
	case n < 10:
		w.retag(c)
	case n < 14:
		w.repeatHint(c)
	case n < 18:
		w.evictByOthers()
	case n < 22:
		w.failProbe(w.within(8))
	case n < 25:
		w.scale(w.rng.Int32N(7))
	case n < 27:
		w.registryDownUntil = w.within(15)
		w.logf("the registry is down until %s", w.registryDownUntil.Format("04:05"))
	case n < 28:
		w.apiDownUntil = w.within(100)
		w.logf("the API server is down until %s", w.apiDownUntil.Format("04:05"))
	case n < 33:
		w.lagUntil = w.within(20)
		w.logf("caches lag until %s", w.lagUntil.Format("04:05"))
	case n < 34:
		w.crash()
	case n < 40:
		w.setPaused(w.gate == "paused" && !w.paused)
	case n < 55:
		w.vote()
	case n < 59:
		w.failDependency(w.within(10))
	case n < 65:
		// An explicit strategy may rightly stop for good at a stale mirror, and so would never settle.
		if w.strategy == "auto" {
			w.mirrorStaleUntil = w.within(15)
			w.logf("the mirror is stale until %s", w.mirrorStaleUntil.Format("04:05"))
		}
	case n < 80 && w.peopleIntervene && !w.apiIsDown():
		w.intervene(c)
	case n >= 80 && n < 100:
		w.review()
	case n == 100:
		w.gitDownUntil = w.within(40)
		w.logf("the Git server is down until %s", w.gitDownUntil.Format("04:05"))
	case n == 101:
		w.suspendedUntil = w.within(90)
		w.logf("the sync is suspended until %s", w.suspendedUntil.Format("04:05"))
	case n >= 290:
		w.crashOnce(c)
	case n >= 285:
		w.rebootNode()
	}
}

func (w *world) stopFaults() {
	w.faulty = false
	w.setPaused(false)
	w.setInvalid(false)
	defer w.liftPlainBlocks()
	if w.replicas == 0 {
		w.scale(2)
	}
	for _, c := range w.containers {
		w.setTracked(c, true)
		// With no poll, nothing can make up for a webhook that was lost, or that came while the container was untracked.
		if !w.polls && !c.announced {
			w.announce(c)
		}
	}
}

func (w *world) pushAny(c *container) {
	w.push(c, pick(w.rng, healthy, healthy, healthy, healthy, healthy, crashesTwice, crashes, neverReady, diesLater, hangsLater))
	w.maybeAnnounce(c)
}

// retag moves a followed tag to one of its last builds.
func (w *world) retag(c *container) {
	if c.follows {
		c.tags[c.newestTag] = pick(w.rng, c.pushed[max(0, len(c.pushed)-3):]...)
		w.logf("retag %s to %s", c.name, c.newest().Short())
		w.maybeAnnounce(c)
	}
}

func (w *world) maybeAnnounce(c *container) {
	if c.announced = w.rng.IntN(4) > 0 && !w.apiIsDown() && !c.untracked; c.announced {
		w.announce(c)
	}
}

func (w *world) announce(c *container) { w.acceptHint(c, c.newestTag, pick(w.rng, "", c.newest())) }

// repeatHint delivers a webhook late, or twice.
func (w *world) repeatHint(c *container) {
	digest := pick(w.rng, c.pushed...)
	w.acceptHint(c, w.builds[digest].tag, digest)
}

func (w *world) acceptHint(c *container, tag string, digest image.Digest) {
	hint := image.Hint{Repository: c.repository, Tag: tag, Digest: digest, Sender: "native", Received: time.Now()}
	others := without(w.hints, func(h image.Hint) bool { return h.Repository == c.repository && h.Tag == tag })
	w.hints = slices.Insert(others, 0, hint)
	w.logf("webhook %s:%s %s", c.name, tag, digest.Short())
	if daemon := w.daemon; daemon != nil {
		w.later = append(w.later, func() { daemon.controller.Hinted(hint) })
	}
}

// scale leaves a DaemonSet alone, since the model's nodes never change.
func (w *world) scale(replicas int32) {
	if w.kind != rollout.KindDaemonSet && (!w.apiIsDown() || !w.faulty) {
		w.logf("scale to %d", replicas)
		w.replicas = replicas
		w.specChanged()
	}
}

func (w *world) evictByOthers() {
	if live := w.podsWhere((*pod).live); len(live) > 0 && !w.apiIsDown() {
		p := pick(w.rng, live...)
		w.logf("someone evicts %s", p.name)
		w.terminate(p)
	}
}

// failProbe makes one pod fail its readiness probe for a while.
func (w *world) failProbe(until time.Time) {
	if ready := w.podsWhere((*pod).ready); len(ready) > 0 && !w.apiIsDown() {
		p := pick(w.rng, ready...)
		w.logf("%s is unready until %s", p.name, until.Format("04:05"))
		p.probeFailsUntil = until
		w.setReady(p, false)
	}
}

// failDependency makes every pod fail its readiness probe for a while.
func (w *world) failDependency(until time.Time) {
	if w.apiIsDown() {
		return
	}
	w.logf("a dependency fails until %s", until.Format("04:05"))
	w.dependencyDownUntil = until
	for _, p := range w.podsWhere((*pod).ready) {
		w.setReady(p, false)
	}
}
