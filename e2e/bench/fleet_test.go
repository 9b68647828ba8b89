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
	samples       = 9
	burstUpdates  = 100
	idleIntervals = 4
	// sampleInterval is a pause that lets the cluster finish the work of one sample before the next begins.
	sampleInterval = 500 * time.Millisecond
)

type fleet struct {
	*fixture
	groups   []group
	interval time.Duration
}

func BenchmarkFleet(b *testing.B) {
	w := newBench(b)
	workloads := w.count("WORKLOADS", 2000, 2*samples*workloadsPerRepository+burstUpdates)
	f := fleet{w.newFixture(), versionedGroups(workloads), w.duration("INTERVAL", time.Minute)}
	printHeading("fleet: %d workloads of %d repositories, polled every %s",
		len(f.groups)*workloadsPerRepository, len(f.groups), f.interval)
	f.create(f.groups)
	release := f.measureRelease()
	skeg := f.Start(pollEvery(f.interval))
	f.skipFirstInterval()

	cpu := f.measureIdle(skeg)
	printResult("CPU of the latest release while idle", release, "s a minute")
	printResult("  this build against it", cpu/release, "times")
	f.measureUpdates(skeg)
	f.awaitQuietCluster()
	printResult("peak memory", f.usage(skeg).peak, "MiB")
	skeg.Signal(syscall.SIGTERM)
	if code := skeg.ExitCode(); code != 0 {
		b.Errorf("skeg stopped with code %d", code)
	}
	f.measureRestart()
}

// skipFirstInterval passes the time in which a daemon scans every repository because it has just started.
func (f fleet) skipFirstInterval() { time.Sleep(f.interval + harness.QuietPeriod) }

// measureRelease returns the CPU seconds that the latest release takes for an idle minute.
func (f fleet) measureRelease() float64 {
	release := f.StartProgram(f.BuildPreviousBinary(), pollEvery(f.interval))
	defer release.Kill()
	f.skipFirstInterval()
	before := f.usage(release)
	time.Sleep(f.idleTime())
	return (f.usage(release).cpuSeconds - before.cpuSeconds) / f.idleTime().Minutes()
}

// idleTime has several polls, and two of the collections that Go makes however idle a program is.
func (f fleet) idleTime() time.Duration { return idleIntervals * f.interval }

// measureIdle returns the CPU seconds of an idle minute.
func (f fleet) measureIdle(skeg *harness.Daemon) float64 {
	requestsBefore, before := f.apiRequests(), f.usage(skeg)
	f.registry.reset()
	time.Sleep(f.idleTime())
	polls, after, requestsAfter := f.registry.requests(), f.usage(skeg), f.apiRequests()
	cpu := (after.cpuSeconds - before.cpuSeconds) / f.idleTime().Minutes()

	printResult("repositories polled", polls.repositories(), fmt.Sprintf("of %d", len(f.groups)))
	printResult("registry requests per repository", float64(polls.total())/float64(idleIntervals*len(f.groups)), "an interval")
	printResult("API requests while idle", float64(requestsAfter-requestsBefore)/f.idleTime().Minutes(), "a minute")
	printResult("CPU while idle", cpu, "s a minute")
	printResult("resident memory while idle", after.resident, "MiB")
	printResult("live heap while idle", after.liveHeap, "MiB")
	return cpu
}

func (f fleet) measureUpdates(skeg *harness.Daemon) {
	const tag = "1.1.0"
	announce := func(g group) { f.pushAndAnnounce(skeg, g, tag) }
	var manualTimes, singles []time.Duration
	for i := range samples {
		manualTimes = append(manualTimes, f.timeUpdate(f.groups[i:][:1], tag, func(g group) { f.patchDirectly(g, tag) }))
		singles = append(singles, f.timeUpdate(f.groups[samples+i:][:1], tag, announce))
	}
	burst := f.timeUpdate(f.groups[2*samples:][:burstUpdates/workloadsPerRepository], tag, announce)

	manual, single := milliseconds(median(manualTimes)), milliseconds(median(singles))
	printResult("floor: a registry request and five patches", manual, "ms")
	printResult("webhook to five patches", single, "ms")
	printResult("  against the floor", single/manual, "times")
	printResult("burst of 100 updates", milliseconds(burst), "ms")
	printResult("  against the floor", milliseconds(burst)/manual, "times")
}

// timeUpdate returns the time from the first action until all the groups' workloads have the tag.
func (f fleet) timeUpdate(groups []group, tag string, act func(group)) time.Duration {
	time.Sleep(sampleInterval)
	began := time.Now()
	for _, g := range groups {
		act(g)
	}
	for _, g := range groups {
		f.Must(f.awaitTag(g, tag))
	}
	return time.Since(began)
}

// patchDirectly does the minimum that any updater must do: it sends one request to the registry, and patches each
// workload.
func (f fleet) patchDirectly(g group, tag string) {
	f.registry.push(g.repository, tag)
	url := "http://" + f.registry.host + "/v2/" + g.repository + "/manifests/" + tag
	if reply := harness.Request(f.b.Context(), http.MethodHead, url, ""); reply.Status != http.StatusOK {
		f.b.Fatalf("HEAD %s: %v", url, reply)
	}
	patch := fmt.Appendf(nil, `{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`,
		f.registry.image(g.repository, tag))
	for n := range g.size {
		_, err := f.deployments.Patch(f.b.Context(), g.workloadName(n), types.StrategicMergePatchType, patch, metav1.PatchOptions{})
		f.Must(err)
	}
}

func (f fleet) measureRestart() {
	throughProxy, writes := f.recordWrites()
	f.registry.reset()
	f.Sink.Forget()
	began := time.Now()
	skeg := f.Start(pollEvery(f.interval), throughProxy)
	printResult("restart: ready after", time.Since(began).Seconds(), "s")
	f.awaitFirstScan(len(f.groups))
	printResult("restart: every repository looked at after", time.Since(began).Seconds(), "s")
	time.Sleep(2 * harness.QuietPeriod)

	printResult("restart: peak memory", f.usage(skeg).peak, "MiB")
	printResult("restart: writes", len(writes()), "requests")
	if written, notices := writes(), f.Sink.Notices(); len(written)+len(notices) > 0 {
		f.b.Errorf("a restart with nothing to do sent %d notices and wrote: %q", len(notices), written)
	}
}
