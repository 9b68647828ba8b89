package store

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skeg.dev/skeg/image"
)

const webRepository image.Repository = "registry.example.com/acme/web"

var errAPIServerDown = errors.New("the API server is away")

func newHint(tag string, build int) image.Hint {
	return image.Hint{
		Repository: webRepository, Tag: tag, Digest: image.Digest(fmt.Sprintf("sha256:%064x", build)),
		Sender: "native", Received: time.Now().Add(time.Duration(build)),
	}
}

func expectHints(t *testing.T, what string, got []image.Hint, want ...image.Hint) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectInboxEmpty(t *testing.T, s *inboxServer, replicas ...*inboxReplica) {
	t.Helper()
	waitForInboxIdle()
	if data, _ := s.state(); len(data) > 0 {
		t.Errorf("the ConfigMap still holds %v", data)
	}
	for _, r := range replicas {
		r.mu.RLock()
		if state := r.state; state.tags+len(state.repositories)+len(state.byKey)+len(state.tombstones)+len(state.pending) > 0 {
			t.Errorf("memory still holds %+v", state)
		}
		r.mu.RUnlock()
	}
}

func withInboxServer(t *testing.T, test func(*testing.T, *inboxServer)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newInboxServer(t)) })
}

func TestAHintReachesOtherReplicasAndTheNextProcess(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		standby, leader := startInbox(t, s), startInbox(t, s)
		first, second := newHint("1.0", 1), newHint("2.0", 2)
		standby.mustPut(t, first, second)
		waitForInboxIdle()
		next := startInbox(t, s)
		for _, r := range []*inboxReplica{standby, leader, next} {
			expectHints(t, "hints", r.Hints(webRepository), second, first)
			expectHints(t, "announced", r.notifiedHints(), first, second)
		}
		if hints := leader.Hints("docker.io/library/nginx"); hints != nil {
			t.Errorf("another repository has %v", hints)
		}
		leader.Done(first)
		leader.Done(second)
		expectHints(t, "hints right after Done", leader.All())
		expectInboxEmpty(t, s, standby, leader, next)
	})
}

func TestAnIdleInboxWritesNothingAndAPutIsOneRequest(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		s.seed(map[string]string{})
		r := startInbox(t, s)
		waitForInboxIdle()
		began := time.Now()
		r.mustPut(t, newHint("1.0", 1))
		took := time.Since(began)
		waitForInboxIdle()
		if data, writes := s.state(); writes != 1 || len(data) != 1 || took != 0 {
			t.Errorf("%d writes stored %d entries after %v, want 1, 1 and no delay", writes, len(data), took)
		}
	})
}

func TestConcurrentPutsAndRemovalsShareWrites(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		s.seed(map[string]string{})
		s.set(inboxFaults{writeTime: 50 * time.Millisecond})
		r := startInbox(t, s)
		var group sync.WaitGroup
		for n := range 100 {
			group.Go(func() {
				if err := r.Put(t.Context(), []image.Hint{newHint(strconv.Itoa(n), n)}); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if len(r.All()) != 100 || len(r.notifiedHints()) != 100 {
			t.Errorf("%d hints are visible and %d announced while the write is in flight", len(r.All()), len(r.notifiedHints()))
		}
		group.Wait()
		if data, _ := s.state(); len(data) != 100 {
			t.Errorf("%d hints are stored when the last Put returns", len(data))
		}
		for _, h := range r.All() {
			r.Done(h)
		}
		expectInboxEmpty(t, s, r)
		if _, writes := s.state(); writes > 3 {
			t.Errorf("100 hints came and went in %d writes, want at most 3", writes)
		}
	})
}

func TestALaterHintReplacesAnEarlierOneButKeepsItsAuthentication(t *testing.T) {
	for _, lag := range []time.Duration{0, time.Second} {
		withInboxServer(t, func(t *testing.T, s *inboxServer) {
			s.set(inboxFaults{watchLag: lag})
			a, b := startInbox(t, s), startInbox(t, s)
			earlier, later := newHint("latest", 1), newHint("latest", 2)
			earlier.Authenticated = true
			a.mustPut(t, earlier)
			synctest.Wait()
			b.mustPut(t, later)
			waitForInboxIdle()
			later.Authenticated, later.FirstReceived = true, earlier.Received
			next := startInbox(t, s)
			waitForInboxIdle()
			for _, r := range []*inboxReplica{a, b, next} {
				expectHints(t, "hints", r.Hints(webRepository), later)
			}
			a.Done(later)
			expectInboxEmpty(t, s, a, b, next)
		})
	}
}

func TestDoneNeverRemovesAVersionThatTheLeaderHasNotSeen(t *testing.T) {
	for name, skew := range map[string]time.Duration{"same clock": 0, "the standby's clock is behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			withInboxServer(t, func(t *testing.T, s *inboxServer) {
				s.set(inboxFaults{watchLag: time.Second})
				leader, standby := startInbox(t, s), startInbox(t, s)
				first, second := newHint("latest", 1), newHint("latest", 2)
				second.Received = second.Received.Add(skew)
				leader.mustPut(t, first)
				standby.mustPut(t, second)
				waitForInboxIdle()
				leader.Done(first)
				waitForInboxIdle()
				expectHints(t, "hints", leader.Hints(webRepository), second)
				if skew == 0 {
					second.FirstReceived = first.Received // The leader still had the first when it learned of the second.
				}
				expectHints(t, "announced", leader.notifiedHints(), first, second)
			})
		})
	}
}

func TestHintsAtOneInstantAreDifferentVersions(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		r := startInbox(t, s)
		same := newHint("latest", 1)
		r.mustPut(t, same)
		r.mustPut(t, same)
		r.Done(same)
		if hints := r.Hints(webRepository); len(hints) != 1 || len(r.notifiedHints()) != 2 {
			t.Errorf("%v are left of %v", hints, r.notifiedHints())
		}
	})
}

func TestTheWatchDoesNotBringBackAHintDoneDuringItsWrite(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		s.set(inboxFaults{writeTime: 100 * time.Millisecond, watchLag: 3 * time.Second})
		r := startInbox(t, s)
		h := newHint("1.0", 1)
		time.AfterFunc(10*time.Millisecond, func() { r.Done(h) })
		r.mustPut(t, h)
		expectInboxEmpty(t, s, r)
		expectHints(t, "announced", r.notifiedHints(), h)
	})
}

func TestFailedWritesAreReportedAndRetried(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		r := startInbox(t, s)
		finished, h := newHint("1.0", 1), newHint("2.0", 2)
		r.mustPut(t, finished)
		s.set(inboxFaults{err: errAPIServerDown})
		r.Done(finished)
		if err := r.Put(t.Context(), []image.Hint{h}); !errors.Is(err, errAPIServerDown) {
			t.Errorf("Put returned %v", err)
		}
		waitForInboxIdle()
		if lines := len(r.logs.AllEntries()); lines != 1 {
			t.Errorf("one outage logged %d lines", lines)
		}
		s.set(inboxFaults{})
		waitForInboxIdle()
		expectHints(t, "stored", startInbox(t, s).All(), h)
	})
}

func TestADeletedConfigMapComesBackWithItsHints(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		r := startInbox(t, s)
		h := newHint("1.0", 1)
		r.mustPut(t, h)
		waitForInboxIdle()
		s.remove()
		waitForInboxIdle()
		expectHints(t, "stored", startInbox(t, s).All(), h)
		expectHints(t, "announced", r.notifiedHints(), h)
	})
}

func TestStoppingWritesRemovalsAndRefusesLaterPuts(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		r := startInbox(t, s)
		h := newHint("1.0", 1)
		r.mustPut(t, h)
		r.Done(h)
		r.stop()
		expectInboxEmpty(t, s)
		if err := r.Put(t.Context(), []image.Hint{h}); !errors.Is(err, errInboxStopped) {
			t.Errorf("Put returned %v", err)
		}
	})
}

func numberedHints(repository, tag int) []image.Hint {
	h := newHint(strconv.Itoa(tag), 1)
	h.Repository += image.Repository(strconv.Itoa(repository))
	return []image.Hint{h}
}

// fill announces new tags of a repository until one is refused, and returns how many were taken.
func (r *inboxReplica) fill(t *testing.T, repository int) int {
	t.Helper()
	for tag := 0; ; tag++ {
		if err := r.Put(t.Context(), numberedHints(repository, tag)); errors.Is(err, errInboxFull) {
			return tag
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFloodedRepositoriesLeaveRoomForOthersWithinTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := startInbox(t, nil)
		repositories := map[int]int{} // Maps a number of accepted tags to how many repositories had that number.
		for repository := range 400 {
			repositories[r.fill(t, repository)]++
		}
		if diff := cmp.Diff(map[int]int{250: 2, 5: 50, 1: 250, 0: 98}, repositories); diff != "" {
			t.Errorf("repositories by their share (-want +got):\n%s", diff)
		}
		if err := r.Put(t.Context(), numberedHints(0, 0)); err != nil {
			t.Errorf("replace a hint in a full inbox: %v", err)
		}
		r.Done(r.All()[0])
		if err := r.Put(t.Context(), numberedHints(400, 0)); err != nil {
			t.Errorf("use the room that Done made: %v", err)
		}
	})
}

func TestAFloodOnACrowdedInboxIsStoredInTimeWithFewWrites(t *testing.T) {
	withInboxServer(t, func(t *testing.T, s *inboxServer) {
		r := startInbox(t, s)
		for repository := range 2 {
			var hints []image.Hint
			for tag := range maxInboxTagsPerRepository {
				hints = append(hints, numberedHints(repository, tag)...)
			}
			r.mustPut(t, hints...)
		}
		const length = 20 * time.Second
		var group sync.WaitGroup
		for n := range 200 * int(length.Seconds()) {
			time.Sleep(time.Second / 200)
			group.Go(func() {
				began := time.Now()
				if err := r.Put(t.Context(), numberedHints(0, n%100)); err != nil || time.Since(began) > time.Second/2 {
					t.Errorf("Put returned %v after %v", err, time.Since(began))
				}
			})
		}
		group.Wait()
		_, writes := s.state()
		if written, limit := writes*s.current.Size(), inboxBurstBytes+inboxBytesPerSecond*int(length.Seconds()+2); written > limit {
			t.Errorf("%d writes put %d bytes in etcd, want at most %d", writes, written, limit)
		}
	})
}

func TestAnEntryThatTheWatchNeverShowedIsDroppedOnceTheWatchPassesItsWrite(t *testing.T) {
	state := newInboxState(true)
	show := func(resourceVersion string) {
		state.observe(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion}})
	}
	if err := state.put(newHint("1.0", 1), time.Now()); err != nil {
		t.Fatal(err)
	}
	state.writeSucceeded(state.takePending(), "10")
	if show("9"); state.tags != 1 {
		t.Error("a state from before the write dropped the hint")
	}
	if show("11"); state.tags != 0 {
		t.Error("the hint outlived its removal by the leader")
	}
}

func TestNoAcknowledgedHintIsLostAmidFaults(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withInboxServer(t, func(t *testing.T, s *inboxServer) {
				checkInboxUnderFaults(t, s, rand.New(rand.NewPCG(seed, 0))) //nolint:gosec // Seeded, to repeat a failure.
			})
		})
	}
}

// checkInboxUnderFaults checks that for each tag the leader sees the last acknowledged build, or a later one.
func checkInboxUnderFaults(t *testing.T, s *inboxServer, random *rand.Rand) {
	replicas := []*inboxReplica{startInbox(t, s), startInbox(t, s)}
	acknowledged, seen := map[string]image.Digest{}, map[string]image.Digest{}
	act := func() {
		for _, h := range replicas[0].All() {
			seen[h.Tag] = max(seen[h.Tag], h.Digest)
			replicas[0].Done(h)
		}
	}
	upTo := func(ms int) time.Duration { return time.Duration(random.IntN(ms)) * time.Millisecond }
	for build := range 40 {
		f := inboxFaults{writeTime: upTo(100), watchLag: upTo(900), applied: random.IntN(2) == 0}
		if random.IntN(4) == 0 {
			f.err = errAPIServerDown
		}
		s.set(f)
		h := newHint(strconv.Itoa(random.IntN(6)), build)
		if replicas[random.IntN(2)].Put(t.Context(), []image.Hint{h}) == nil {
			acknowledged[h.Tag] = h.Digest
		}
		if time.Sleep(upTo(300)); random.IntN(2) == 0 {
			act()
		}
	}
	s.set(inboxFaults{})
	for waitForInboxIdle(); len(replicas[0].All()) > 0; waitForInboxIdle() {
		act()
	}
	expectInboxEmpty(t, s, replicas...)
	for tag, digest := range acknowledged {
		if seen[tag] < digest {
			t.Errorf("tag %s: the leader saw %q, but %q was acknowledged", tag, seen[tag], digest)
		}
	}
}
