package simulation

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

// link is a follower's view of its upstream. The two have their own clusters and daemons, and the same registry.
type link struct {
	upstream *world
	// cutUntil ends a spell in which the watch of the upstream hangs with no error, and live reads fail.
	cutUntil time.Time
}

var errUnreachable = errors.New("cannot be read: its cluster is unreachable")

// addFollower gives the world a second workload, which has the same containers and names this one in its after setting.
func (w *world) addFollower() {
	f := newEmptyWorld(w.seed, 1)
	f.upstream, w.follower = w, f
	for _, c := range w.containers {
		f.addContainer(c.role, c.follows)
	}
	f.specChanged()
}

// syncLink runs under the follower's lock. It brings the upstream's pushes, and feeds the watch of the upstream.
func (w *world) syncLink() {
	up := w.upstream
	up.mu.Lock()
	defer up.mu.Unlock()
	for i, c := range w.containers {
		source, before := up.containers[i], c.newest()
		for _, digest := range source.pushed[len(c.pushed):] {
			w.push(c, up.builds[digest].behaviour)
		}
		if maps.Copy(c.tags, source.tags); c.newest() != before {
			w.maybeAnnounce(c)
			if !w.faulty && !c.announced {
				c.announced = true
				w.announce(c)
			}
		}
	}
	p := w.daemon
	if p == nil || time.Now().Before(w.cutUntil) && p.upstreamVersion != 0 {
		return
	}
	if reachable := !up.apiIsDown(); p.upstreamVersion != up.version || reachable != (p.cachedUpstream != nil) {
		if p.upstreamVersion, p.cachedUpstream = up.version, nil; reachable {
			p.cachedUpstream = up.fold()
		}
		w.later = append(w.later, func() { p.controller.Changed(w.key()) })
	}
}

func (p *process) Cached(context.Context, policy.Upstream) (*update.State, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cachedUpstream == nil {
		return nil, errUnreachable
	}
	return p.cachedUpstream, nil
}

func (p *process) Live(context.Context, policy.Upstream) (*update.State, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.upstream.mu.Lock()
	defer p.upstream.mu.Unlock()
	if p.upstream.apiIsDown() || time.Now().Before(p.cutUntil) {
		return nil, errUnreachable
	}
	return p.upstream.fold(), nil
}

// checkPromotion is called when a follower's update begins.
func (w *world) checkPromotion(u *update.Update, c *update.Change) {
	up := w.upstream
	up.mu.Lock()
	defer up.mu.Unlock()
	b := up.builds[targetOf(c)]
	w.builds[targetOf(c)].promoted, w.seen["promotion"] = true, true
	if targetOf(c) != w.containerOf(b.container.repository).newest() {
		w.seen["promotion of an earlier image"] = true
	}
	// The upstream's own watch may have lagged, as property 14 allows.
	if !b.wasReady || up.readyTime(b) < up.soak && up.lagUntil.IsZero() {
		w.violate("property 15: %s deploys %s, which has run upstream for %s", u.Name, targetOf(c).Short(), b.readyFor)
	}
	if img := up.fold().Image(c.Name); img != nil && slices.ContainsFunc(img.Blocks, func(bad *update.Change) bool { return targetOf(bad) == targetOf(c) }) {
		w.violate("property 15: %s deploys %s, which is blocked upstream", u.Name, targetOf(c).Short())
	}
}

// isDue reports whether a follower must get the image. For a workload with no upstream, every image is due.
func (w *world) isDue(c *container, digest image.Digest) bool {
	up := w.upstream
	if up == nil {
		return true
	}
	up.mu.Lock()
	defer up.mu.Unlock()
	outdated := up.podsWhere(func(p *pod) bool { return p.template != up.template })
	return !up.builds[digest].mayBeBlocked && up.allRun(up.containers[c.index], digest) && !up.hasBrokenImage() && len(outdated) == 0
}
