package bench

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/e2e/harness"
)

const (
	samples      = 9
	burstUpdates = 100
	// lull lets the cluster finish with one sample before the next.
	lull = 500 * time.Millisecond
)

type fleet struct {
	*stage
	groups   []group
	interval time.Duration
}

func BenchmarkFleet(b *testing.B) {
	w := newBench(b)
	workloads := w.count("WORKLOADS", 2000, 2*samples*workloadsPerRepository+burstUpdates)
	f := fleet{w.newStage(), versionedGroups(workloads), w.duration("INTERVAL", time.Minute)}
	heading("fleet: %d workloads of %d repositories, polled every %s", len(f.groups)*workloadsPerRepository, len(f.groups), f.interval)
	f.create(f.groups)
	skeg := f.Start(pollEvery(f.interval))
	// The first interval holds the start's own look at each repository.
	time.Sleep(f.interval + harness.Moment)

	f.measureIdle(skeg)
	f.measureUpdates(skeg)
	f.awaitQuietCluster()
	figure("peak memory", f.usage(skeg).peak, "MiB")
	skeg.Signal(syscall.SIGTERM)
	if code := skeg.ExitCode(); code != 0 {
		b.Errorf("skeg stopped with code %d", code)
	}
	f.measureRestart()
}

func (f fleet) measureIdle(skeg *harness.Daemon) {
	requestsBefore, before := f.apiRequests(), f.usage(skeg)
	f.registry.reset()
	time.Sleep(f.interval)
	polls, after, requestsAfter := f.registry.requests(), f.usage(skeg), f.apiRequests()

	figure("repositories polled in one interval", polls.repositories(), fmt.Sprintf("of %d", len(f.groups)))
	figure("registry requests per repository", float64(polls.total())/float64(len(f.groups)), "an interval")
	figure("API requests while idle", float64(requestsAfter-requestsBefore)/f.interval.Minutes(), "a minute")
	figure("CPU while idle", (after.cpuSeconds-before.cpuSeconds)/f.interval.Minutes(), "s a minute")
	figure("resident memory while idle", after.resident, "MiB")
	figure("live heap while idle", after.liveHeap, "MiB")
}

func (f fleet) measureUpdates(skeg *harness.Daemon) {
	const tag = "1.1.0"
	announce := func(g group) { f.release(skeg, g, tag) }
	var floors, singles []time.Duration
	for i := range samples {
		floors = append(floors, f.timeUpdate(f.groups[i:][:1], tag, func(g group) { f.patchByHand(g, tag) }))
		singles = append(singles, f.timeUpdate(f.groups[samples+i:][:1], tag, announce))
	}
	burst := f.timeUpdate(f.groups[2*samples:][:burstUpdates/workloadsPerRepository], tag, announce)

	floor, single := milliseconds(median(floors)), milliseconds(median(singles))
	figure("floor: a registry request and five patches", floor, "ms")
	figure("webhook to five patches", single, "ms")
	figure("  against the floor", single/floor, "times")
	figure("burst of 100 updates", milliseconds(burst), "ms")
	figure("  against the floor", milliseconds(burst)/floor, "times")
}

// timeUpdate returns the time from the first action until all the groups' workloads have the tag.
func (f fleet) timeUpdate(groups []group, tag string, act func(group)) time.Duration {
	time.Sleep(lull)
	began := time.Now()
	for _, g := range groups {
		act(g)
	}
	for _, g := range groups {
		f.Must(f.awaitTag(g, tag))
	}
	return time.Since(began)
}

// patchByHand does the least that any updater must: it asks the registry once, and patches each workload.
func (f fleet) patchByHand(g group, tag string) {
	f.registry.push(g.repository, tag)
	url := "http://" + f.registry.host + "/v2/" + g.repository + "/manifests/" + tag
	if reply := harness.Request(f.b.Context(), http.MethodHead, url, ""); reply.Status != http.StatusOK {
		f.b.Fatalf("HEAD %s: %v", url, reply)
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`, f.registry.image(g.repository, tag))
	for n := range g.size {
		_, err := f.deployments.Patch(f.b.Context(), g.member(n), types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		f.Must(err)
	}
}

func (f fleet) measureRestart() {
	throughProxy, writes := f.recordWrites()
	f.registry.reset()
	f.Sink.Forget()
	began := time.Now()
	skeg := f.Start(pollEvery(f.interval), throughProxy)
	figure("restart: ready after", time.Since(began).Seconds(), "s")
	f.awaitFirstLook(len(f.groups))
	figure("restart: every repository looked at after", time.Since(began).Seconds(), "s")
	time.Sleep(2 * harness.Moment)

	figure("restart: peak memory", f.usage(skeg).peak, "MiB")
	figure("restart: writes", len(writes()), "requests")
	if written, notices := writes(), f.Sink.Notices(); len(written)+len(notices) > 0 {
		f.b.Errorf("a restart with nothing to do sent %d notices and wrote: %q", len(notices), written)
	}
}
