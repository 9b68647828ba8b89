// Package simulation drives the real controller on a virtual clock, against a
// small model of the workload controllers, the kubelet and a registry. A real
// cluster explores few orderings; thousands of seeds explore many.
package simulation

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	stormLength = 3 * time.Minute
	// calmLimit leaves room for a flapping tag's hold of 15 minutes.
	calmLimit = 25 * time.Minute
)

// TestPropertiesHoldUnderFaults runs seeds 1 to SEEDS, or SEED alone with its whole trace.
func TestPropertiesHoldUnderFaults(t *testing.T) {
	first, last := uint64(1), number(t, "SEEDS", 100)
	if seed := number(t, "SEED", 0); seed != 0 {
		first, last = seed, seed
	}
	const shards = 4
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			seen, failed := map[string]int{}, 0
			for seed := first + shard; seed <= last && failed < 3; seed += shards {
				w := simulate(t, seed)
				for what := range w.seen {
					seen[what]++
				}
				if first == last {
					t.Log("\n" + strings.Join(w.trace, "\n"))
				}
				if w.violation != "" {
					failed++
					t.Errorf("seed %d (%s): %s\nfor its trace: SEED=%d go test -v ./internal/simulation", seed, w.scenario, w.violation, seed)
				}
			}
			t.Logf("seeds that saw each thing: %v", seen)
			// A simulation in which nothing happens would pass too.
			for _, what := range []string{"Succeeded", "Superseded", "Pending", "rollback", "eviction", "crash"} {
				if last-first >= 99 && failed == 0 && seen[what] == 0 {
					t.Errorf("no seed saw %q", what)
				}
			}
		})
	}
}

func number(t *testing.T, name string, otherwise uint64) uint64 {
	text := os.Getenv(name)
	if text == "" {
		return otherwise
	}
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	return n
}

func simulate(t *testing.T, seed uint64) (w *world) {
	synctest.Test(t, func(*testing.T) {
		w = newWorld(seed)
		defer w.stop()
		w.run(15*time.Second, func() {})
		w.step(func() { w.stormy = true })
		w.run(stormLength, w.disturb)
		w.step(w.calmDown)
		w.settle()
		broken := false
		w.step(func() {
			if broken = !w.builds[w.tags[w.newestTag]].good(); broken {
				w.push(healthy)
				w.announce(w.newestTag)
			}
		})
		if broken {
			w.settle()
		}
	})
	return w
}

func (w *world) run(length time.Duration, act func()) {
	for end := time.Now().Add(length); time.Now().Before(end) && w.step(act); {
		time.Sleep(time.Second)
	}
}

// settle waits for the fourth property to come true, and to stay true.
func (w *world) settle() {
	calmSince, began, pause := time.Now(), time.Now(), time.Second
	check := func() {
		w.approve()
		w.followAdvice()
		if problem := w.unsettled(); problem != "" {
			if calmSince = time.Now(); time.Since(began) > calmLimit {
				w.violate("property 4: %s", problem)
			}
		}
		if pause = time.Second; time.Since(w.changedAt) > 20*time.Second {
			pause = 5 * time.Second
		}
	}
	for w.step(check) && time.Since(calmSince) <= time.Minute {
		time.Sleep(pause)
	}
}
