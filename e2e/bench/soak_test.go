package bench

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/time/rate"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/e2e/harness"
)

const (
	soakWorkloads = 500
	soakSamples   = 15
	junkPerSecond = 200
	// pushedGroups is how many groups get pushes, at one push a second in total. The number is small so that each
	// workload reaches its limit of ten records and ReplicaSets within the first third of the run.
	pushedGroups = 20
	// shortLivedWorkloads is how many short-lived workloads exist at once. Two come and go each second.
	shortLivedWorkloads = 20
)

type soak struct {
	*fixture
	skeg *harness.Daemon

	junkWebhooks, junkUnanswered, refused, lost, shortLivedCreated atomic.Int64

	latenciesMu sync.Mutex
	latencies   []time.Duration
}

func BenchmarkSoak(b *testing.B) {
	s := &soak{fixture: newBench(b).newFixture()}
	length := s.duration("SOAK", 15*time.Minute)
	printHeading("soak: %d workloads for %s, with pushes, junk webhooks and workloads that come and go", soakWorkloads, length)
	groups := versionedGroups(soakWorkloads)
	for i := range pushedGroups {
		groups[i].trigger = "webhook" // A poll would hide a lost push.
	}
	s.create(groups)
	s.skeg = s.Start()

	ctx, stop := context.WithTimeout(b.Context(), length)
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	for i, g := range groups[:pushedGroups] {
		load.Go(func() { s.keepPushing(ctx, g, time.Duration(i)*time.Second) })
	}
	load.Go(func() { s.flood(ctx, groups[pushedGroups:]) })
	load.Go(func() { s.churn(ctx) })
	usages := s.sample(length)
	load.Wait()

	reportThirds(usages)
	s.reportLoad(length)
}

// keepPushing waits for each push to be applied before it makes the next, since a later push would hide a lost one.
func (s *soak) keepPushing(ctx context.Context, g group, offset time.Duration) {
	for n, due := 1, time.After(offset); ; n++ {
		select {
		case <-ctx.Done():
			return
		case <-due:
		}
		due = time.After(pushedGroups * time.Second)
		tag, began := fmt.Sprintf("1.%d.0", n), time.Now()
		s.registry.push(g.repository, tag)
		if s.webhook(s.skeg, s.webhookPayload(g.repository, tag)).Status != http.StatusOK {
			s.refused.Add(1)
		} else if err := s.awaitTag(g, tag); err != nil {
			s.lost.Add(1)
			s.b.Errorf("an accepted push was lost: %v", err)
		} else {
			s.latenciesMu.Lock()
			s.latencies = append(s.latencies, time.Since(began))
			s.latenciesMu.Unlock()
		}
	}
}

// flood sends webhooks that are malformed or name an unknown repository or tag. Half of the unknown tags are for one
// repository, and the others are spread over all tracked repositories.
func (s *soak) flood(ctx context.Context, tracked []group) {
	var calls sync.WaitGroup
	defer calls.Wait()
	limiter := rate.NewLimiter(junkPerSecond, junkPerSecond/10)
	for n := 0; limiter.Wait(ctx) == nil; n++ {
		kinds := []string{
			fmt.Sprintf(`{"name": "cut-off-%d`, n),
			s.webhookPayload(fmt.Sprintf("unknown/service-%d", n), "1.1.0"),
			s.webhookPayload(tracked[0].repository, fmt.Sprintf("1.%d.0", n)),
			s.webhookPayload(tracked[n/4%len(tracked)].repository, fmt.Sprintf("1.%d.0", n)),
		}
		calls.Go(func() {
			s.junkWebhooks.Add(1)
			if s.webhook(s.skeg, kinds[n%len(kinds)]).Status == 0 {
				s.junkUnanswered.Add(1)
			}
		})
	}
}

// churn creates and deletes short-lived workloads. Each has its own repository and an old tag, so that Skeg builds up
// state for it that it must then free.
func (s *soak) churn(ctx context.Context) {
	shortLivedGroup := func(n int) group {
		return group{repository: fmt.Sprintf("bench/visitor-%d", n), size: 1, policy: "minor", trigger: "poll"}
	}
	limiter := rate.NewLimiter(2, 1)
	for n := 0; limiter.Wait(ctx) == nil; n++ {
		g := shortLivedGroup(n)
		_, err := s.deployments.Create(s.b.Context(),
			g.deployment(0, s.registry.image(g.repository, "1.0.0")), metav1.CreateOptions{})
		if err == nil && n >= shortLivedWorkloads {
			err = s.deployments.Delete(s.b.Context(),
				shortLivedGroup(n-shortLivedWorkloads).workloadName(0), metav1.DeleteOptions{})
		}
		if err != nil {
			s.b.Errorf("replace a short-lived workload: %v", err)
			return
		}
		s.shortLivedCreated.Add(1)
	}
}

func (s *soak) sample(length time.Duration) []usage {
	fmt.Fprintf(os.Stderr, "  %8s %14s %14s %11s\n", "after", "resident MiB", "live heap MiB", "goroutines")
	began := time.Now()
	usages := make([]usage, soakSamples)
	for i := range usages {
		after := length * time.Duration(i+1) / soakSamples
		time.Sleep(time.Until(began.Add(after)))
		u := s.usage(s.skeg)
		fmt.Fprintf(os.Stderr, "  %8s %14.1f %14.1f %11d\n", after.Round(time.Second), u.resident, u.liveHeap, u.goroutines)
		usages[i] = u
	}
	return usages
}

func reportThirds(usages []usage) {
	third := len(usages) / 3
	report := func(name, unit string, of func(usage) float64) {
		for i, part := range []string{"first", "middle", "last"} {
			var sum float64
			for _, u := range usages[i*third:][:third] {
				sum += of(u)
			}
			printResult(name+", mean of the "+part+" third", sum/float64(third), unit)
		}
	}
	report("resident memory", "MiB", func(u usage) float64 { return u.resident })
	report("live heap", "MiB", func(u usage) float64 { return u.liveHeap })
	report("goroutines", "", func(u usage) float64 { return float64(u.goroutines) })
}

func (s *soak) reportLoad(length time.Duration) {
	total := s.usage(s.skeg)
	printResult("peak memory", total.peak, "MiB")
	printResult("CPU", total.cpuSeconds/length.Minutes(), "s a minute")
	printResult("junk webhooks", float64(s.junkWebhooks.Load())/length.Seconds(), "a second")
	printResult("junk webhooks with no answer", int(s.junkUnanswered.Load()), "calls")
	printResult("short-lived workloads", int(s.shortLivedCreated.Load()), "workloads")
	printResult("pushes refused", int(s.refused.Load()), "pushes")
	printResult("pushes accepted and applied", len(s.latencies), "pushes")
	printResult("pushes accepted and lost", int(s.lost.Load()), "pushes")
	if len(s.latencies) == 0 {
		s.b.Fatal("no push was applied")
	}
	printResult("webhook to five patches, median", milliseconds(median(s.latencies)), "ms")
	printResult("webhook to five patches, worst", milliseconds(slices.Max(s.latencies)), "ms")
}
