package bench

import (
	"fmt"
	"testing"
	"time"

	"skeg.dev/skeg/e2e/harness"
)

const (
	sharedInterval = 3 * time.Second
	sharedPolls    = 3
)

// BenchmarkShared counts the requests for repositories that differ only in how many workloads use them.
func BenchmarkShared(b *testing.B) {
	s := newBench(b).newFixture()
	many := s.count("SHARED", 1000, 2)
	groups := []group{
		{repository: "bench/version-alone", size: 1, policy: "minor", trigger: "poll"},
		{repository: "bench/version-shared", size: many, policy: "minor", trigger: "poll"},
		{repository: "bench/digest-alone", size: 1, policy: "digest", trigger: "poll"},
		{repository: "bench/digest-shared", size: many, policy: "digest", trigger: "poll"},
	}
	printHeading("shared: registry requests for one image in 1 workload and in %d", many)
	s.create(groups)
	report := func(scenario string, times int) {
		requests := s.registry.requests()
		for _, g := range groups {
			printResult(fmt.Sprintf("%s, policy %s, in %d", scenario, g.policy, g.size),
				float64(requests[g.repository])/float64(times), "requests")
		}
		s.registry.reset()
	}

	// Polling is effectively off, so that the first two counts include no poll.
	skeg := s.Start("--poll-schedule=@yearly")
	s.awaitFirstScan(len(groups))
	s.awaitQuietRegistry()
	report("start", 1)

	for _, g := range groups {
		began := time.Now()
		s.update(skeg, g)
		printResult(fmt.Sprintf("time to patch all, policy %s, in %d", g.policy, g.size), time.Since(began).Seconds(), "s")
	}
	s.awaitObserved(groups)
	s.awaitQuietRegistry()
	report("one update", 1)

	skeg.Kill()
	s.Start(pollEvery(sharedInterval))
	s.awaitFirstScan(len(groups))
	time.Sleep(2 * sharedInterval)
	s.registry.reset()
	time.Sleep(sharedPolls * sharedInterval)
	report("one poll", sharedPolls)
}

// update pushes an image that the group's policy accepts, and waits until its workloads have it.
func (s *fixture) update(skeg *harness.Daemon, g group) {
	s.b.Helper()
	if g.policy == "digest" {
		s.pushAndAnnounce(skeg, g, newestTag)
		s.Must(s.awaitTag(g, newestTag+"@"+s.registry.digest(g.repository, newestTag)))
		return
	}
	s.pushAndAnnounce(skeg, g, "1.1.0")
	s.Must(s.awaitTag(g, "1.1.0"))
}

func (s *fixture) awaitQuietRegistry() {
	s.b.Helper()
	s.awaitStable("the registry is left alone", func() int { return s.registry.requests().total() })
}
