// Package simulation drives the real controller on a virtual clock, against a
// small model of the workload controllers, the kubelet and a registry. A real
// cluster explores few orderings; thousands of seeds explore many.
package simulation

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	faultsLength = 3 * time.Minute
	// settleTimeout leaves room for a flapping tag's hold of 15 minutes.
	settleTimeout = 25 * time.Minute
)

// TestPropertiesHoldUnderFaults runs SEEDS seeds from FIRST_SEED on, or SEED alone with its whole trace.
func TestPropertiesHoldUnderFaults(t *testing.T) {
	first := number(t, "FIRST_SEED", 1)
	last := first + number(t, "SEEDS", 100) - 1
	if seed := number(t, "SEED", 0); seed != 0 {
		first, last = seed, seed
	}
	// The heap is small and short-lived, so the default setting would spend a quarter of the time collecting it.
	previous := debug.SetGCPercent(1600)
	t.Cleanup(func() { debug.SetGCPercent(previous) })
	const shards = 4
	for shard := range uint64(shards) {
		t.Run(fmt.Sprint("shard ", shard), func(t *testing.T) {
			t.Parallel()
			seen, failed := map[string]int{}, 0
			for seed := first + shard; seed <= last && failed < 5; seed += shards {
				w := simulate(t, seed, first == last)
				for what := range w.seen {
					seen[what]++
				}
				if w.follower != nil {
					for what := range w.follower.seen {
						seen["follower: "+what]++
					}
				}
				if first == last {
					t.Log("\n" + strings.Join(*w.trace, "\n"))
				}
				if w.violation != "" {
					failed++
					t.Errorf("seed %d (%s): %s\nfor its trace: SEED=%d go test -v ./internal/simulation", seed, w, w.violation, seed)
				}
			}
			t.Logf("seeds that saw each thing: %v", seen)
			// A simulation in which nothing happens would pass too.
			expected := []string{"Succeeded", "Superseded", "Pending", "rollback", "eviction", "crash"}
			if last-first >= 999 {
				expected = append(expected, "Failed", "TimedOut", "Applied", "Rejected", "edit", "untracking", "invalid setting", "restore",
					"lost status", "deleted records", "request for a rollback", "request for a retry",
					"commit on top of an unsynced one", "merged request", "closed request", "withdrawn request", "request taken over", "NotSynced", "WriteBackFailed",
					"overlapping rollouts", "one crash", "reboot", "soak StayedUp", "soak SoakInterrupted", "soak ContainerCrashing", "soak PodNotReady",
					"block", "lifted block", "retry of one image", "request for a chosen version", "Frozen", "new tag order",
					"follower: promotion", "follower: promotion of an earlier image")
			}
			for _, what := range expected {
				if last-first >= 99 && failed == 0 && seen[what] == 0 {
					t.Errorf("no seed saw %q", what)
				}
			}
		})
	}
}

// TestRareSeedsHold runs seeds that reach orderings which the first few thousand do not.
func TestRareSeedsHold(t *testing.T) {
	for seed, what := range map[uint64]string{
		6694:  "a person reverts one container while pods are being evicted",
		25712: "the answer to a save is lost while the cache lags",
		25906: "an earlier record deploys one of an awaited record's images",
		29285: "one of a soak's images is replaced, and comes back before its end",
		31821: "a rollback leaves a failed change in place under a bare tag",
		31981: "one container's rollback ends at once, on pods that never had another's failed image",
		51770: "an update is held beside one that is being delivered",
		61264: "a person deploys the image that a follower waits for",
		91326: "the daemon crashes between the saves of a request and of its rollback",
	} {
		if w := simulate(t, seed, false); w.violation != "" {
			t.Errorf("seed %d, in which %s: %s", seed, what, w.violation)
		}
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

// simulate injects faults for a while, and waits for the workload to settle. Whatever has
// happened by then, one more healthy push for each container must bring every pod to it.
func simulate(t *testing.T, seed uint64, trace bool) (w *world) {
	synctest.Test(t, func(*testing.T) {
		if w = newWorld(seed); trace {
			w.trace = &[]string{}
		}
		defer w.stop()
		if w.follower != nil {
			w.follower.trace = w.trace
			defer w.follower.stop()
		}
		w.run(15*time.Second, func(*world) {})
		w.step(func(w *world) { w.faulty = true })
		w.run(faultsLength, (*world).injectFault)
		w.step((*world).stopFaults)
		w.settle()
		pushed := false
		w.stepAlone(func(*world) {
			pushed = !w.runsNewest() || w.follower != nil && !w.follower.runsNewest()
			for i := 0; pushed && i < len(w.containers); i++ {
				w.push(w.containers[i], healthy)
				w.announce(w.containers[i])
			}
		})
		if pushed {
			w.settle()
		}
	})
	return w
}

func (w *world) runsNewest() bool {
	return !slices.ContainsFunc(w.containers, func(c *container) bool { return !w.builds[c.newest()].good() || !w.allRun(c, c.newest()) })
}

func (w *world) run(length time.Duration, act func(*world)) {
	for end := time.Now().Add(length); time.Now().Before(end) && w.step(act); {
		time.Sleep(time.Second)
	}
}

// settle waits for the properties that need time to come true, and to stay true.
func (w *world) settle() {
	settledSince, began := time.Now(), time.Now()
	var changedAt time.Time
	check := func(w *world) {
		w.vote()
		w.review()
		w.followAdvice()
		if problem := w.unsettled(); problem != "" {
			if settledSince = time.Now(); time.Since(began) > settleTimeout {
				w.violate("%s", problem)
			}
		}
		if w.changedAt.After(changedAt) {
			changedAt = w.changedAt
		}
	}
	for w.step(check) && time.Since(settledSince) <= time.Minute {
		if time.Since(changedAt) > 20*time.Second {
			time.Sleep(4 * time.Second)
		}
		time.Sleep(time.Second)
	}
}
