package simulation

import (
	"crypto/sha256"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/provider/rollout"
)

const (
	repository = image.Repository("registry.test/app")
	minAge     = 40 * time.Second
)

// scenario is what a seed fixes before the run.
type scenario struct {
	kind                 rollout.Kind
	follows, polls       bool
	pullAlways, onDelete bool
	strategy, onFailure  string
	gate                 string
	// unavailablePercent is rounded down, so scaling changes the budget.
	unavailablePercent, maxSurge int32
	// budgeted means that a disruption budget lets one pod be unavailable.
	budgeted bool
	// alwaysAllow is the budget's unhealthyPodEvictionPolicy.
	alwaysAllow bool
	recreate    bool
}

func (s scenario) String() string {
	type fields scenario
	return fmt.Sprintf("%+v", fields(s))
}

type behaviour int

const (
	healthy behaviour = iota
	crashesTwice
	crashes
	neverReady
	// diesLater gets ready, and exits a while after each start.
	diesLater
)

type build struct {
	behaviour behaviour
	pushedAt  time.Time
	// lifetime is how long a build that dies later runs.
	lifetime time.Duration
	// crashSeen is true once a record has told of such a build's crash.
	crashSeen bool
	// released is true once a gate may let it through for a reason other than its age.
	released bool
}

func (b *build) good() bool { return b.behaviour <= crashesTwice }

// world is the truth: the registry, the cluster and what the receiver was told.
type world struct {
	scenario
	seed   uint64
	rng    *rand.Rand
	stormy bool

	mu sync.Mutex
	// later has callbacks into the controller, to be made without the lock.
	later []func()

	tags        map[string]image.Digest
	builds      map[image.Digest]*build
	pushed      []image.Digest
	newestTag   string
	announced   bool
	registryOff time.Time

	workload
	records   record.History
	hints     []image.Hint
	baselines map[string]image.Digest
	version   int
	changedAt time.Time
	apiOff    time.Time
	lagUntil  time.Time

	daemon    *process
	restartAt time.Time
	delivered map[string]bool

	// missingAtStart counts the pods that were missing when the last rollout began.
	missingAtStart int32

	violation string
	trace     []string
	seen      map[string]bool
}

func pick[T any](rng *rand.Rand, options ...T) T { return options[rng.IntN(len(options))] }

func newWorld(seed uint64) *world {
	rng := rand.New(rand.NewPCG(seed, 0)) //nolint:gosec // It must repeat.
	w := &world{
		seed: seed, rng: rng, tags: map[string]image.Digest{}, builds: map[image.Digest]*build{},
		baselines: map[string]image.Digest{}, delivered: map[string]bool{}, seen: map[string]bool{},
	}
	w.scenario = scenario{
		kind:    pick(rng, rollout.KindDeployment, rollout.KindDeployment, rollout.KindStatefulSet),
		follows: rng.IntN(3) > 0, polls: rng.IntN(2) > 0, pullAlways: rng.IntN(5) > 0, budgeted: rng.IntN(4) == 0,
		strategy: pick(rng, "auto", "auto", "auto", "terminate", "restart", "pin"), onFailure: pick(rng, "", "", "rollback", "hold"),
		gate: pick(rng, "", "", "", "", "approvals", "min-age", "paused"), unavailablePercent: pick[int32](rng, 0, 25, 50, 50), maxSurge: 1 + rng.Int32N(2),
	}
	if w.kind == rollout.KindStatefulSet {
		w.onDelete = w.strategy == "terminate" && rng.IntN(2) == 0
	}
	w.recreate, w.alwaysAllow = !w.onDelete && rng.IntN(6) == 0, rng.IntN(2) == 0
	w.pullAlways = w.pullAlways || w.strategy == "terminate" || w.strategy == "restart"
	w.push(healthy)
	w.builds[w.pushed[0]].released = true
	first := image.Reference{Name: string(repository), Repository: repository, Tag: w.newestTag}
	if w.gate == "approvals" || w.gate == "min-age" {
		first.Digest = w.pushed[0] // Else a new pod could pull past the gate with no help from Skeg.
	}
	w.create(first, 1+rng.Int32N(5))
	w.announced = true
	return w
}

// step lets the controller come to rest, and then moves the model on. It is false after a violation.
func (w *world) step(act func()) bool {
	synctest.Wait()
	w.mu.Lock()
	act()
	if !w.apiIsOff() {
		w.syncController()
		w.syncKubelet()
	}
	w.superviseDaemon()
	later, sound := w.later, w.violation == ""
	w.later = nil
	w.mu.Unlock()
	for _, call := range later {
		call()
		synctest.Wait()
	}
	return sound
}

func (w *world) apiIsOff() bool { return time.Now().Before(w.apiOff) }

// chance decides by seed, time and subject, so that the order of goroutines does not change a run.
func (w *world) chance(percent uint64, subject string) bool {
	if !w.stormy {
		return false
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, w.seed, subject, time.Now().UnixNano(), w.version)
	return hash.Sum64()>>8%100 < percent
}

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
}

func (w *world) violate(format string, args ...any) {
	w.note("VIOLATION "+format, args...)
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
	}
}

// disturb does, now and then, one of the things that happen on a bad day.
func (w *world) disturb() {
	after := func(most int) time.Time { return time.Now().Add(time.Duration(1+w.rng.IntN(most)) * time.Second) }
	switch n := w.rng.IntN(300); {
	case n < 7:
		w.push(pick(w.rng, healthy, healthy, healthy, healthy, crashesTwice, crashes, neverReady, diesLater))
		w.maybeAnnounce()
	case n < 10 && w.follows:
		w.tags[w.newestTag] = pick(w.rng, w.pushed[max(0, len(w.pushed)-3):]...)
		w.note("retag to %s", w.tags[w.newestTag].Short())
		w.maybeAnnounce()
	case n < 14:
		w.repeatHint()
	case n < 18:
		w.evictByOthers()
	case n < 22:
		w.flap(after(8))
	case n < 25:
		w.scale(w.rng.Int32N(7))
	case n < 27:
		w.registryOff = after(15)
		w.note("the registry is away until %s", w.registryOff.Format("04:05"))
	case n < 28:
		w.apiOff = after(100)
		w.note("the API server is away until %s", w.apiOff.Format("04:05"))
	case n < 33:
		w.lagUntil = after(20)
		w.note("caches lag until %s", w.lagUntil.Format("04:05"))
	case n < 34:
		w.crash()
	case n < 40 && w.gate == "paused":
		w.setPaused(!w.paused)
	case n < 55:
		w.approve()
	case n < 59:
		w.failDependency(after(10))
	case n < 65 && w.strategy == "auto":
		// An explicit strategy may rightly stop for good at a stale mirror, and so would never settle.
		w.mirrorStaleUntil = after(15)
		w.note("the mirror is stale until %s", w.mirrorStaleUntil.Format("04:05"))
	}
}

func (w *world) calmDown() {
	w.stormy = false
	w.setPaused(false)
	if w.replicas == 0 {
		w.scale(2)
	}
	// With no poll, nothing can make up for a webhook that was lost.
	if !w.polls && !w.announced {
		w.announce(w.newestTag)
	}
}

func (w *world) push(b behaviour) {
	digest := image.Digest(fmt.Sprintf("sha256:%02d%x", len(w.pushed), sha256.Sum256([]byte{byte(len(w.pushed))})))[:71] //nolint:gosec // Few builds.
	if w.newestTag = "latest"; !w.follows {
		w.newestTag = fmt.Sprintf("1.%d.0", len(w.pushed))
	}
	w.tags[w.newestTag], w.builds[digest] = digest, &build{behaviour: b, pushedAt: time.Now(), lifetime: time.Duration(4+w.rng.IntN(30)) * time.Second}
	w.pushed = append(w.pushed, digest)
	w.note("push %s %s, behaviour %d", w.newestTag, digest.Short(), b)
}

func (w *world) maybeAnnounce() {
	if w.announced = w.rng.IntN(4) > 0 && !w.apiIsOff(); w.announced {
		w.announce(w.newestTag)
	}
}

func (w *world) announce(tag string) { w.accept(tag, pick(w.rng, "", w.tags[tag])) }

// repeatHint delivers a webhook late, or twice.
func (w *world) repeatHint() {
	i := w.rng.IntN(len(w.pushed))
	if tag := fmt.Sprintf("1.%d.0", i); !w.follows {
		w.accept(tag, w.pushed[i])
	} else {
		w.accept("latest", w.pushed[i])
	}
}

func (w *world) accept(tag string, digest image.Digest) {
	hint := image.Hint{Repository: repository, Tag: tag, Digest: digest, Sender: "native", Received: time.Now()}
	w.hints = append([]image.Hint{hint}, without(w.hints, func(h image.Hint) bool { return h.Tag == tag })...)
	w.note("webhook %s %s", tag, digest.Short())
	if daemon := w.daemon; daemon != nil {
		w.later = append(w.later, func() { daemon.controller.Hinted(hint) })
	}
}

func (w *world) approve() {
	for _, u := range w.records.Waiting() {
		if w.gate == "approvals" && len(u.Spec.Votes) == 0 && !record.IsRollback(u) {
			u = u.DeepCopy()
			u.Spec.Votes = []v1alpha1.Vote{{By: "approver", Decision: v1alpha1.DecisionApprove, Digests: record.Digests(u)}}
			w.builds[image.Digest(u.Spec.Containers[0].To.Digest)].released = true
			w.note("approve %s", u.Name)
			w.store(u)
		}
	}
}

// followAdvice does what a person would after a budget that protects an unready pod has made an update time out. It
// deletes the pod only for a rollback, so that a resumable update has to go on by itself once the budget allows.
func (w *world) followAdvice() {
	for _, u := range w.records {
		refused := slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Reason == string(rollout.ReasonEvictionBlocked) })
		if w.alwaysAllow || !refused || !w.delivered[u.Name+" TimedOut"] {
			continue
		}
		w.note("someone follows the advice of %s", u.Name)
		w.alwaysAllow, w.seen["advice"] = true, true
		for _, p := range w.podsWhere((*pod).live) {
			if record.IsRollback(u) && strings.Contains(u.Status.Message, "kubectl delete pod -n shop "+p.name+",") {
				w.terminate(p)
			}
		}
		// An image that pods have run may be blocked, as under on-failure: rollback.
		if record.Blocks(u) && u.Status.Rollout.MostAvailable > 0 {
			u = u.DeepCopy()
			u.Spec.Requests = append(u.Spec.Requests, v1alpha1.Request{Action: v1alpha1.ActionRetry, By: "operator"})
			w.store(u)
		}
	}
}

func without[T any](all []T, unwanted func(T) bool) []T {
	var kept []T
	for _, item := range all {
		if !unwanted(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
