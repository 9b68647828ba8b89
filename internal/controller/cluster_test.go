package controller

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// cluster is one Deployment of four pods on a virtual clock. It has three containers, each named
// after its repository. Unlike the simulation, it runs one script and no random faults.
type cluster struct {
	t          *testing.T
	controller *Controller
	stopLeader func()

	mu       sync.Mutex
	uid      types.UID
	state    rollout.Workload
	version  int
	seenAt   time.Time
	settings map[string]string
	images   map[string]image.Reference
	restart  string
	pods     []rollout.Pod
	records  update.History
	hints    []image.Hint

	// served maps "a:1.0.0" to its digest. A digest exists while a tag serves it or once did.
	served                map[string]image.Digest
	deleted, broken       []image.Digest
	listingTakes          map[string]time.Duration
	readTakes, patchTakes time.Duration
	// unlistable names a repository that fails to list its tags, and conflicts counts the patches yet to fail.
	unlistable string
	conflicts  int
	// admittedHost, unless empty, replaces the host of every image at each patch, as mutating admission may.
	admittedHost                                             string
	refusesEvictions, refusesDeletions, registryDown, panics bool
	// downRepository names one whose registry fails, and breaksA is a build of b that makes container a crash.
	downRepository string
	breaksA        image.Digest
	// quota, unless zero, is how many records may exist.
	quota int
	sent  []notify.Notice
	// sendingTakes has, by event, how long its notice takes to arrive.
	sendingTakes map[string]time.Duration

	podsCreated, reconciles, reads, saves, deletions, listings, evictions int
}

func containers() []string { return []string{"a", "b", "c"} }

func digestOf(build string) image.Digest {
	return image.Digest("sha256:" + build + strings.Repeat("0", 64-len(build)))
}

// runScript runs a script on pods that are ready on this tag, whose builds are "a0", "b0" and "c0".
func runScript(t *testing.T, tag, settings string, script func(*cluster)) {
	synctest.Test(t, func(t *testing.T) {
		w := &cluster{
			t: t, uid: "web", state: rollout.Workload{Kind: rollout.KindDeployment, Replicas: 4, MaxUnavailable: 1},
			settings: map[string]string{}, images: map[string]image.Reference{},
			served: map[string]image.Digest{}, listingTakes: map[string]time.Duration{},
		}
		for _, name := range containers() {
			w.images[name], _ = image.Parse("registry.test/" + name + ":" + tag)
			w.push(name+":"+tag, name+"0")
		}
		w.set(settings)
		w.locked(w.step)
		w.lead(w.newReplica())
		defer w.end()
		w.run(10 * time.Second)
		script(w)
	})
}

// failOnWrite fails the test if the controller logs an error, as it does after a panic.
type failOnWrite struct{ w *cluster }

func (f failOnWrite) Write(line []byte) (int, error) {
	if !f.w.panics {
		f.w.t.Error(string(line))
	}
	return len(line), nil
}

func (w *cluster) newReplica() *Controller {
	log := &logrus.Logger{Out: failOnWrite{w}, Formatter: &logrus.TextFormatter{DisableQuote: true}, Level: logrus.ErrorLevel}
	return New(Options{
		Cache: w, Cluster: w, Records: w, Inspector: noOutput{}, Events: noOutput{}, Notifier: w, Deliverers: deliver.Deliverers{"": deliver.Patch{Cluster: w}}, Log: log,
		Scan: scan.Options{Inbox: w, Baselines: store.NewBaselines(nil, "", log), Resolver: scan.Resolver{Registry: newRegistryClient(w)}},
	})
}

// lead begins a replica's term, and ends the one before.
func (w *cluster) lead(replica *Controller) {
	if w.stopLeader != nil {
		w.stopLeader()
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var term sync.WaitGroup
	term.Go(func() { replica.Run(ctx) })
	w.controller, w.stopLeader = replica, func() {
		cancel()
		term.Wait()
	}
}

func (w *cluster) end() {
	w.stopLeader()
	for _, u := range w.records {
		w.t.Logf("%s %+v %s %s: %s", u.Name, u.Status.Summary, u.Status.Phase, u.Status.Reason, u.Status.Message)
	}
}

func (w *cluster) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *cluster) edited() {
	w.state.Generation++
	w.version, w.seenAt = w.version+1, time.Now()
}

// set takes annotations as "policy=minor paused=true".
func (w *cluster) set(settings string) {
	w.locked(func() {
		for setting := range strings.FieldsSeq(settings) {
			key, value, _ := strings.Cut(setting, "=")
			w.settings["skeg.dev/"+key] = value
		}
		w.edited()
	})
}

func (w *cluster) push(nameAndTag, build string) {
	w.locked(func() { w.served[nameAndTag] = digestOf(build) })
}

// release pushes a build and announces it.
func (w *cluster) release(nameAndTag, build string) {
	w.push(nameAndTag, build)
	name, tag, _ := strings.Cut(nameAndTag, ":")
	w.locked(func() {
		w.hints = slices.Insert(w.hints, 0, image.Hint{Repository: w.images[name].Repository, Tag: tag, Digest: digestOf(build), Received: time.Now()})
	})
}

// editFirstRecord changes the first record, as a person does with the command line.
func (w *cluster) editFirstRecord(change func(*v1alpha1.ImageUpdate)) {
	w.locked(func() {
		u := w.records[0].DeepCopy()
		change(u)
		w.records = w.records.With(u)
	})
}

// run returns while the controller is at rest, so a script may then read the cluster without its lock.
func (w *cluster) run(length time.Duration) {
	for range length / time.Second {
		w.locked(w.step)
		w.controller.Changed(w.key())
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

func (w *cluster) runUntil(what string, done func() bool) {
	w.t.Helper()
	for start := time.Now(); !done(); w.run(time.Second) {
		if time.Since(start) > 15*time.Minute {
			w.t.Fatalf("never saw that %s", what)
		}
	}
}

func (w *cluster) expectTag(container, want string) {
	w.t.Helper()
	if got := w.images[container].Tag; got != want {
		w.t.Errorf("%s has tag %s, want %s", container, got, want)
	}
}

// step is a second of the workload's controller: it takes an old pod away once all are ready, and makes the missing ones.
func (w *cluster) step() {
	if w.state.ObservedGeneration != w.state.Generation {
		w.state.ObservedGeneration, w.version, w.seenAt = w.state.Generation, w.version+1, time.Now()
	}
	template := fmt.Sprint(" ", w.images, w.restart)
	for i := range w.pods {
		w.pods[i].Current = strings.HasSuffix(w.pods[i].UID, template)
	}
	if !w.state.OnDelete {
		w.pods = slices.DeleteFunc(w.pods, func(p rollout.Pod) bool { return !p.Current && !p.Ready() })
		old := slices.IndexFunc(w.pods, func(p rollout.Pod) bool { return !p.Current })
		if old >= 0 && !slices.ContainsFunc(w.pods, func(p rollout.Pod) bool { return !p.Ready() }) {
			w.pods = slices.Delete(w.pods, old, old+1)
		}
	}
	for len(w.pods) < int(w.state.Replicas) {
		w.pods = append(w.pods, w.newPod(template))
	}
}

func (w *cluster) newPod(template string) rollout.Pod {
	w.podsCreated++
	name, now := fmt.Sprint("web-", w.podsCreated), time.Now()
	pod := rollout.Pod{Name: name, UID: name + template, Created: now, SeenAt: now, ReadySince: now, Current: true, Probed: true}
	for _, name := range containers() {
		ref := w.images[name]
		pulled := ref.Digest
		if pulled == "" {
			pulled = w.served[name+":"+ref.Tag]
		}
		container := rollout.Container{Name: name, Image: ref.String(), ImageID: ref.With("", pulled).String()}
		if pulled == "" {
			container.ImageID, container.Trouble = "", &rollout.Trouble{Reason: "ImagePullBackOff"}
		} else if slices.Contains(w.broken, pulled) {
			container.Restarts, container.Trouble = 5, &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
		}
		if container.Ready = container.Trouble == nil; !container.Ready {
			pod.ReadySince = time.Time{}
		}
		pod.Containers = append(pod.Containers, container)
	}
	if image.DigestOfImageID(pod.Containers[1].ImageID) == w.breaksA && w.breaksA != "" {
		crash(&pod)
	}
	return pod
}

// crash makes container a of a pod crash.
func crash(pod *rollout.Pod) {
	pod.Containers = slices.Clone(pod.Containers)
	a := &pod.Containers[0]
	a.Restarts, a.Ready, a.Trouble = 5, false, &rollout.Trouble{Reason: "CrashLoopBackOff", Exited: true, ExitCode: 1}
	pod.ReadySince = time.Time{}
}

func (w *cluster) fold() *update.State { return kube.Fold(w.snapshot(true), false, w.records) }

// status is what the leader's web page shows for a container.
func (w *cluster) status(container string) update.ImageStatus {
	state := w.fold()
	all := update.Decide(state, update.Facts{Scans: w.controller.Scans(state)}, time.Now()).Status
	return all[max(0, slices.IndexFunc(all, func(status update.ImageStatus) bool { return status.Container == container }))]
}
