package simulation

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

const (
	minAge        = 40 * time.Second
	maxContainers = 3
)

// scenario is what a seed fixes before the run.
type scenario struct {
	kind                rollout.Kind
	polls               bool
	onDelete, recreate  bool
	strategy, onFailure string
	gate                string
	soak                time.Duration
	// unavailablePercent is rounded down, so scaling changes the budget.
	unavailablePercent, maxSurge int32
	// budgeted means that a disruption budget lets one pod be unavailable.
	budgeted bool
	// alwaysAllow is the budget's unhealthyPodEvictionPolicy.
	alwaysAllow bool
	writeBack   policy.WriteBackMethod
	// peopleIntervene means that people edit the workload, roll back, and delete records.
	peopleIntervene bool
}

// container is one container of the template, with its own repository.
type container struct {
	index      int
	name       string
	role       policy.Role
	repository image.Repository
	// follows means that its policy is digest, and not minor.
	follows, pullAlways, untracked bool
	// byPush means that its tags are commit hashes, and that its policy is newest.
	byPush bool

	tags      map[string]image.Digest
	pushed    []image.Digest
	newestTag string
	announced bool
	baselines map[string]image.Digest
	// nodeCache has the tags that the node has pulled.
	nodeCache map[string]image.Digest
	// writer is the field manager of its image.
	writer string
}

func (c *container) newest() image.Digest { return c.tags[c.newestTag] }

func (c *container) String() string {
	return fmt.Sprintf("%s:%s:follows=%t:byPush=%t:pullAlways=%t", c.name, c.role, c.follows, c.byPush, c.pullAlways)
}

// world is the truth: the registry, the cluster and the notices that have arrived.
type world struct {
	scenario
	containers []*container
	seed       uint64
	rng        *rand.Rand
	// faulty is true while faults are being injected.
	faulty bool

	mu sync.Mutex
	// later has calls into the controller, to be made without the lock.
	later []func()

	builds            map[image.Digest]*build
	registryDownUntil time.Time

	workload
	repository
	records   update.History
	hints     []image.Hint
	version   int
	changedAt time.Time
	// apiDownUntil and lagUntil end an outage of the API server and a spell of lagging watches.
	apiDownUntil, lagUntil time.Time

	daemon    *process
	restartAt time.Time
	// delivered has the record and the event of each notice that has arrived.
	delivered map[string]bool

	// missingAtStart counts the pods that were missing when the last rollout began.
	missingAtStart int32
	// leftDownBy names a record that has just failed while no pod was ready.
	leftDownBy string
	// recordsDeletedAt is zero unless someone has deleted the records.
	recordsDeletedAt time.Time
	// abandoned is true if Skeg has stopped in a rollout that needs evictions, and has not begun another since.
	abandoned bool
	// frozenUntil is the end of the Namespace's freeze.
	frozenUntil time.Time
	// editedAt is when a person last set an image.
	editedAt time.Time

	// soaks has, by record, how things stood when its soak began.
	soaks     map[string]soakStart
	steppedAt time.Time
	// strayCrash is the run that crashOnce has ended.
	strayCrash *rollout.Run

	// follower is nil unless a second workload follows this one. That one's link leads back here.
	follower *world
	link

	violation string
	// trace is nil unless a single seed is run.
	trace *[]string
	seen  map[string]bool
}

func pick[T any](rng *rand.Rand, options ...T) T { return options[rng.IntN(len(options))] }

func newWorld(seed uint64) *world {
	w := newEmptyWorld(seed, 0)
	w.addContainer(policy.RoleMain, w.rng.IntN(2) > 0)
	for range pick(w.rng, 0, 0, 1, 1, 2) {
		w.addContainer(pick(w.rng, policy.RoleMain, policy.RoleSidecar, policy.RoleInit), w.rng.IntN(2) > 0)
	}
	w.specChanged()
	if w.rng.IntN(5) == 0 {
		w.addFollower()
	}
	return w
}

// newEmptyWorld returns a world with no containers. Worlds with the same seed and different streams have different faults.
func newEmptyWorld(seed, stream uint64) *world {
	rng := rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // It must repeat.
	w := &world{
		seed: seed, rng: rng, builds: map[image.Digest]*build{}, delivered: map[string]bool{}, seen: map[string]bool{},
		soaks: map[string]soakStart{}, steppedAt: time.Now(),
	}
	w.scenario = scenario{
		kind:  pick(rng, rollout.KindDeployment, rollout.KindDeployment, rollout.KindStatefulSet, rollout.KindDaemonSet),
		polls: rng.IntN(2) > 0, budgeted: rng.IntN(4) == 0, alwaysAllow: rng.IntN(2) == 0,
		writeBack: pick(rng, "", "", "", "", policy.WriteBackGit, policy.WriteBackPullRequest), peopleIntervene: rng.IntN(2) == 0,
		strategy: pick(rng, "auto", "auto", "auto", "terminate", "restart", "pin"), onFailure: pick(rng, "", "", "rollback", "hold"),
		gate:               pick(rng, "", "", "", "", "approvals", "min-age", "paused"),
		soak:               pick(rng, 0, 15*time.Second, 45*time.Second, 45*time.Second),
		unavailablePercent: pick[int32](rng, 0, 25, 50, 50), maxSurge: 1 + rng.Int32N(2),
	}
	w.onDelete = w.kind != rollout.KindDeployment && w.strategy == "terminate" && rng.IntN(2) == 0
	w.recreate = !w.onDelete && w.kind != rollout.KindDaemonSet && rng.IntN(6) == 0
	w.workload = workload{uid: "web", replicas: 1 + rng.Int32N(5)}
	return w
}

func (w *world) addContainer(role policy.Role, follows bool) {
	index := len(w.containers)
	name := string(rune('a' + index)) //nolint:gosec // There are at most three.
	c := &container{
		index: index, name: name, role: role, repository: image.Repository("registry.test/" + name), announced: true,
		follows: follows, pullAlways: w.rng.IntN(5) > 0 || w.strategy == "terminate" || w.strategy == "restart",
		tags: map[string]image.Digest{}, baselines: map[string]image.Digest{}, nodeCache: map[string]image.Digest{},
	}
	if c.byPush = !follows && w.rng.IntN(3) == 0; w.upstream != nil {
		c.byPush = w.upstream.containers[index].byPush
	}
	w.containers = append(w.containers, c)
	w.push(c, healthy)
	w.template.images[index], c.writer = w.chooseByHand(c, c.newestTag, c.newest()), "kubectl-set"
	w.commits = []commit{{images: w.template.images}}
}

func (w *world) String() string {
	text := fmt.Sprintf("%+v %v", w.scenario, w.containers)
	if w.follower != nil {
		text += ", followed by " + w.follower.String()
	}
	return text
}

// step moves the world on, and then its follower. It is false after a violation in either.
func (w *world) step(act func(*world)) bool {
	sound := w.stepAlone(act)
	if f := w.follower; f != nil && !f.stepAlone(act) && sound {
		w.violation, sound = "in the follower: "+f.violation, false
	}
	return sound
}

// stepAlone lets the controller come to rest, and then moves the model on.
func (w *world) stepAlone(act func(*world)) bool {
	synctest.Wait()
	later, sound := w.moveOn(act)
	for _, call := range later {
		call()
		synctest.Wait()
	}
	return sound
}

// moveOn releases the lock even after a panic, which would otherwise show only as a hang.
func (w *world) moveOn(act func(*world)) (later []func(), sound bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.checkOutageWarning()
	w.countReadyTime()
	act(w)
	if !w.apiIsDown() {
		w.syncRepository()
		w.syncController()
		w.syncKubelet()
	}
	w.superviseDaemon()
	if w.upstream != nil {
		w.syncLink()
	}
	later, w.later = w.later, nil
	return later, w.violation == ""
}

func (w *world) apiIsDown() bool { return time.Now().Before(w.apiDownUntil) }

// chance decides by seed, time and subject, so that the order of goroutines does not change a run.
func (w *world) chance(percent uint64, subject string) bool {
	if !w.faulty {
		return false
	}
	hash := fnv.New64a()
	_, _ = fmt.Fprint(hash, w.seed, subject, time.Now().UnixNano(), w.version)
	return hash.Sum64()>>8%100 < percent
}

func (w *world) logf(format string, args ...any) {
	if w.upstream != nil {
		format = "                    follower: " + format
	}
	if w.trace != nil {
		*w.trace = append(*w.trace, time.Now().Format("04:05.000 ")+fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	w.logf("VIOLATION "+format, args...)
	if w.violation == "" {
		w.violation = fmt.Sprintf(format, args...)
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
