package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/controller"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// process is one life of the daemon. It stands in for every part around the controller.
type process struct {
	*world
	controller *controller.Controller
	kill       context.CancelFunc
	dead       bool
	outage     time.Time

	// What its watches have shown it.
	cachedWorkload *kubernetes.Workload
	cachedCurrent  template
	cachedPods     []pod
	// converted caches the pods of a snapshot until a watch brings a change.
	converted                   []rollout.Pod
	cachedRecords               update.History
	workloadVersion, podVersion int
	podsSeenAt                  time.Time

	// cachedUpstream is nil while the upstream's cluster is known to be unreachable.
	cachedUpstream  *update.State
	upstreamVersion int

	outbox []func()
	// decisions counts those at the instant busyAt.
	decisions int
	busyAt    time.Time
}

// superviseDaemon restarts a dead daemon, and feeds a live one its watches.
func (w *world) superviseDaemon() {
	if w.daemon != nil {
		w.daemon.watch()
		return
	}
	if time.Now().Before(w.restartAt) || w.apiIsDown() {
		return
	}
	ctx, kill := context.WithCancel(context.Background())
	p := &process{world: w, kill: kill}
	log := &logrus.Logger{Out: errorLog{w}, Formatter: &logrus.TextFormatter{DisableQuote: true}, Level: logrus.ErrorLevel}
	options := controller.Options{
		Cache: p, Cluster: p, Inspector: p, Events: p, Records: p, Upstreams: p, Notifier: p,
		Deliverers: deliver.Deliverers{"": deliver.Patch{Cluster: p}, policy.WriteBackGit: gitDeliverer{p}, policy.WriteBackPullRequest: requestDeliverer{p}},
		Scan:       scan.Options{Inbox: p, Baselines: p, Resolver: scan.Resolver{Registry: fakeRegistry{w}}}, LastOutage: p.lastOutage, Log: log,
	}
	p.controller = controller.New(options)
	w.daemon = p
	w.logf("the daemon starts")
	p.refreshWorkload()
	p.refreshPods()
	p.cachedRecords = w.records
	w.later = append(w.later, func() { go p.controller.Run(ctx) })
}

func (w *world) crash() {
	if w.daemon != nil {
		w.logf("the daemon crashes")
		w.daemon.dead, w.seen["crash"] = true, true
		w.daemon.kill()
		w.loseDeletedRecords()
		w.daemon, w.restartAt = nil, time.Now().Add(time.Duration(1+w.version%3*w.version%50)*time.Second)
	}
}

// loseDeletedRecords notes that a crash may have ended the daemon before it could create the deleted records again.
func (w *world) loseDeletedRecords() {
	if !w.recordsDeletedAt.IsZero() {
		for _, b := range w.builds {
			b.recordLost = b.recordLost || b.started && b.pushedAt.Before(w.recordsDeletedAt)
		}
	}
}

func (w *world) stop() {
	w.mu.Lock()
	if w.daemon != nil {
		w.daemon.dead = true
		w.daemon.kill()
	}
	w.mu.Unlock()
	time.Sleep(time.Minute)
}

// watch brings the caches up to date, each on its own. While they lag, most steps bring nothing.
func (p *process) watch() {
	if p.apiIsDown() {
		p.outage = time.Now()
		return
	}
	arrives := func(stream string) bool { return !time.Now().Before(p.lagUntil) || !p.faulty || p.chance(15, stream) }
	changed := false
	if p.workloadVersion != p.resourceVersion && arrives("workloads") {
		p.refreshWorkload()
		changed = true
	}
	if p.podVersion != p.version && arrives("pods") {
		p.refreshPods()
		changed = true
	}
	if !slices.Equal(p.cachedRecords, p.records) && arrives("records") {
		p.cachedRecords, changed = p.records, true
	}
	if changed {
		p.later = append(p.later, func() { p.controller.Changed(p.key()) })
	}
	if !p.chance(50, "receiver") {
		p.later, p.outbox = append(p.later, p.outbox...), nil
	}
}

func (p *process) refreshWorkload() {
	p.cachedWorkload, p.cachedCurrent, p.workloadVersion = p.readWorkload(false), p.current, p.resourceVersion
	p.converted = nil
}

func (p *process) refreshPods() {
	p.cachedPods, p.podVersion, p.podsSeenAt = p.copyPods(), p.version, time.Now()
	p.converted = nil
}

func (p *process) lastOutage() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.outage
}

func (p *process) Snapshot(kubernetes.Key) (kubernetes.Snapshot, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.converted == nil {
		p.converted = p.convertPods(p.cachedPods, p.cachedCurrent, p.podsSeenAt)
	}
	return kubernetes.Snapshot{Workload: p.cachedWorkload, Pods: p.converted}, true
}

func (p *process) Tracking(image.Repository) []kubernetes.Key { return []kubernetes.Key{p.key()} }

func (*process) Namespace(string) *kubernetes.Namespace { return nil }

func (*process) Namespaces() []*kubernetes.Namespace { return nil }

func (p *process) Workloads() []*kubernetes.Workload {
	p.mu.Lock()
	defer p.mu.Unlock()
	return []*kubernetes.Workload{p.cachedWorkload}
}

func (p *process) Hints(repository image.Repository) []image.Hint {
	return without(p.All(), func(hint image.Hint) bool { return hint.Repository != repository })
}

func (p *process) All() []image.Hint {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.hints
}

func (p *process) Done(hint image.Hint) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.dead {
		p.hints = without(p.hints, func(h image.Hint) bool { return h == hint })
	}
}

func (p *process) Get(_ types.UID, _ string, ref image.Reference) image.Digest {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.containerOf(ref.Repository).baselines[ref.Tag]
}

func (p *process) Put(_ types.UID, _ string, ref image.Reference, digest image.Digest) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.containerOf(ref.Repository).baselines[ref.Tag] = digest
}

func (*process) Forget(types.UID, string) {}

func (*process) Receivers(notify.Notice) []string { return []string{"webhook"} }

// Send keeps the notice in memory for a while, where a crash loses it.
func (p *process) Send(_ string, notice notify.Notice, done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outbox = append(p.outbox, func() {
		p.mu.Lock()
		p.checkNotice(notice)
		p.delivered[notice.Record+" "+notice.Event] = true
		p.mu.Unlock()
		if done != nil {
			done()
		}
	})
}

func (*process) Warnings(context.Context, string, string) ([]kubernetes.Warning, error) {
	return nil, nil
}

func (*process) LogTail(context.Context, string, string, string, int64) (string, error) {
	return "", nil
}

func (*process) ClaimIsExclusive(context.Context, string, string) (bool, error) { return false, nil }

func (*process) Add(*kubernetes.Workload, kubernetes.Event) {}

func (*process) AddOnceToNamespace(context.Context, *kubernetes.Namespace, kubernetes.Event) (bool, error) {
	return true, nil
}

func (*process) AddOnce(context.Context, *kubernetes.Workload, kubernetes.Event) (bool, error) {
	return true, nil
}

// errorLog turns a logged error, such as a panic that the controller has recovered from, into a violation.
type errorLog struct{ w *world }

func (l errorLog) Write(line []byte) (int, error) {
	l.w.mu.Lock()
	defer l.w.mu.Unlock()
	l.w.violate("the daemon logged an error: %s", line)
	return len(line), nil
}
