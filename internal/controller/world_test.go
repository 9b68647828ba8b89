package controller

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/provider/rollout"
)

// world is one Deployment of four pods on a virtual clock. Unlike the simulation's it has several
// containers, each named as its repository is, and it plays one script in place of random faults.
type world struct {
	t          *testing.T
	controller *Controller
	resign     func()

	mu       sync.Mutex
	state    rollout.Workload
	version  int
	seenAt   time.Time
	settings map[string]string
	images   map[string]image.Reference
	restart  string
	pods     []rollout.Pod
	records  record.History
	hints    []image.Hint

	// served maps "a:1.0.0" to its digest. A digest exists while a tag serves it or once did.
	served          map[string]image.Digest
	deleted, broken []image.Digest
	listingTakes    map[string]time.Duration
	// unlistable names a repository that fails to list its tags, and conflicts counts the patches yet to fail.
	unlistable string
	conflicts  int
	// admittedHost, unless empty, replaces the host of every image at each patch, as mutating admission may.
	admittedHost     string
	refusesEvictions bool

	podsMade, passes, reads, evictions int
}

func containers() []string { return []string{"a", "b", "c"} }

func digestOf(build string) image.Digest {
	return image.Digest("sha256:" + build + strings.Repeat("0", 64-len(build)))
}

// play runs a script on pods that are ready on this tag, whose builds are "a0", "b0" and "c0".
func play(t *testing.T, tag, settings string, script func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{
			t: t, state: rollout.Workload{Kind: rollout.KindDeployment, Replicas: 4, MaxUnavailable: 1},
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

func (w *world) newReplica() *Controller {
	log := &logrus.Logger{Out: io.Discard}
	return New(Options{
		Cache: w, Cluster: w, Records: w, Inbox: w, Inspector: silence{}, Events: silence{}, Notifier: silence{},
		Baselines: store.NewBaselines(nil, "", log), Resolver: resolve.Resolver{Registry: newRegistryClient(w)}, Log: log,
	})
}

// lead begins a replica's term, and ends the one before.
func (w *world) lead(replica *Controller) {
	if w.resign != nil {
		w.resign()
	}
	ctx, cancel := context.WithCancel(w.t.Context())
	var term sync.WaitGroup
	term.Go(func() { replica.Run(ctx) })
	w.controller, w.resign = replica, func() {
		cancel()
		term.Wait()
	}
}

func (w *world) end() {
	w.resign()
	for _, u := range w.records {
		w.t.Logf("%s %+v %s %s: %s", u.Name, u.Status.Summary, u.Status.Phase, u.Status.Reason, u.Status.Message)
	}
}

func (w *world) locked(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change()
}

func (w *world) edited() {
	w.state.Generation++
	w.version, w.seenAt = w.version+1, time.Now()
}

// set takes annotations as "policy=minor paused=true".
func (w *world) set(settings string) {
	w.locked(func() {
		for setting := range strings.FieldsSeq(settings) {
			key, value, _ := strings.Cut(setting, "=")
			w.settings["skeg.dev/"+key] = value
		}
		w.edited()
	})
}

func (w *world) push(nameAndTag, build string) {
	w.locked(func() { w.served[nameAndTag] = digestOf(build) })
}

// release pushes a build and announces it.
func (w *world) release(nameAndTag, build string) {
	w.push(nameAndTag, build)
	name, tag, _ := strings.Cut(nameAndTag, ":")
	w.locked(func() {
		w.hints = slices.Insert(w.hints, 0, image.Hint{Repository: w.images[name].Repository, Tag: tag, Digest: digestOf(build), Received: time.Now()})
	})
}

// amend changes the first record, as a person does with the command line.
func (w *world) amend(change func(*v1alpha1.ImageUpdate)) {
	w.locked(func() {
		u := w.records[0].DeepCopy()
		change(u)
		w.records = w.records.With(u)
	})
}

// run returns while the controller is at rest, so a script may then read the world without its lock.
func (w *world) run(length time.Duration) {
	for range length / time.Second {
		w.locked(w.step)
		w.controller.Changed(w.key())
		time.Sleep(time.Second)
		synctest.Wait()
	}
}

func (w *world) runUntil(what string, done func() bool) {
	w.t.Helper()
	for start := time.Now(); !done(); w.run(time.Second) {
		if time.Since(start) > 15*time.Minute {
			w.t.Fatalf("never saw that %s", what)
		}
	}
}

func (w *world) expectTag(container, want string) {
	w.t.Helper()
	if got := w.images[container].Tag; got != want {
		w.t.Errorf("%s has tag %s, want %s", container, got, want)
	}
}

// step is a second of the workload's controller: it takes an old pod away once all are ready, and makes the missing ones.
func (w *world) step() {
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

func (w *world) newPod(template string) rollout.Pod {
	w.podsMade++
	name, now := fmt.Sprint("web-", w.podsMade), time.Now()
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
	return pod
}
