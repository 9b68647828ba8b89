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

const web image.Repository = "registry.example.com/acme/web"

var errAway = errors.New("the API server is away")

func hint(tag string, build int) image.Hint {
	return image.Hint{
		Repository: web, Tag: tag, Digest: image.Digest(fmt.Sprintf("sha256:%064x", build)),
		Sender: "native", Received: time.Now().Add(time.Duration(build)),
	}
}

func expect(t *testing.T, what string, got []image.Hint, want ...image.Hint) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectEmpty(t *testing.T, s *server, replicas ...*replica) {
	t.Helper()
	settle()
	if data, _ := s.state(); len(data) > 0 {
		t.Errorf("the ConfigMap still holds %v", data)
	}
	for _, r := range replicas {
		r.mu.RLock()
		if l := r.ledger; l.tags+len(l.repositories)+len(l.byKey)+len(l.retired)+len(l.unsent) > 0 {
			t.Errorf("memory still holds %+v", l)
		}
		r.mu.RUnlock()
	}
}

func withServer(t *testing.T, test func(*testing.T, *server)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(t, newServer(t)) })
}

func TestAHintReachesOtherReplicasAndTheNextProcess(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		standby, leader := start(t, s), start(t, s)
		first, second := hint("1.0", 1), hint("2.0", 2)
		standby.mustPut(t, first, second)
		settle()
		next := start(t, s)
		for _, r := range []*replica{standby, leader, next} {
			expect(t, "hints", r.Hints(web), second, first)
			expect(t, "announced", r.news(), first, second)
		}
		if hints := leader.Hints("docker.io/library/nginx"); hints != nil {
			t.Errorf("another repository has %v", hints)
		}
		leader.Done(first)
		leader.Done(second)
		expect(t, "hints right after Done", leader.All())
		expectEmpty(t, s, standby, leader, next)
	})
}

func TestAnIdleInboxWritesNothingAndAPutIsOneRequest(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.seed(map[string]string{})
		r := start(t, s)
		settle()
		began := time.Now()
		r.mustPut(t, hint("1.0", 1))
		took := time.Since(began)
		settle()
		if data, writes := s.state(); writes != 1 || len(data) != 1 || took != 0 {
			t.Errorf("%d writes stored %d entries after %v, want 1, 1 and no delay", writes, len(data), took)
		}
	})
}

func TestConcurrentPutsAndRemovalsShareWrites(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.seed(map[string]string{})
		s.set(faults{writeTime: 50 * time.Millisecond})
		r := start(t, s)
		var group sync.WaitGroup
		for n := range 100 {
			group.Go(func() {
				if err := r.Put(t.Context(), []image.Hint{hint(strconv.Itoa(n), n)}); err != nil {
					t.Error(err)
				}
			})
		}
		synctest.Wait()
		if len(r.All()) != 100 || len(r.news()) != 100 {
			t.Errorf("%d hints are visible and %d announced while the write is in flight", len(r.All()), len(r.news()))
		}
		group.Wait()
		if data, _ := s.state(); len(data) != 100 {
			t.Errorf("%d hints are stored when the last Put returns", len(data))
		}
		for _, h := range r.All() {
			r.Done(h)
		}
		expectEmpty(t, s, r)
		if _, writes := s.state(); writes > 3 {
			t.Errorf("100 hints came and went in %d writes, want at most 3", writes)
		}
	})
}

func TestALaterHintReplacesAnEarlierOneButKeepsItsAuthentication(t *testing.T) {
	for _, lag := range []time.Duration{0, time.Second} {
		withServer(t, func(t *testing.T, s *server) {
			s.set(faults{watchLag: lag})
			a, b := start(t, s), start(t, s)
			earlier, later := hint("latest", 1), hint("latest", 2)
			earlier.Authenticated = true
			a.mustPut(t, earlier)
			synctest.Wait()
			b.mustPut(t, later)
			settle()
			later.Authenticated = true
			next := start(t, s)
			settle()
			for _, r := range []*replica{a, b, next} {
				expect(t, "hints", r.Hints(web), later)
			}
			a.Done(later)
			expectEmpty(t, s, a, b, next)
		})
	}
}

func TestDoneNeverTakesAVersionThatTheLeaderHasNotSeen(t *testing.T) {
	for name, skew := range map[string]time.Duration{"same clock": 0, "the standby's clock is behind": -time.Hour} {
		t.Run(name, func(t *testing.T) {
			withServer(t, func(t *testing.T, s *server) {
				s.set(faults{watchLag: time.Second})
				leader, standby := start(t, s), start(t, s)
				first, second := hint("latest", 1), hint("latest", 2)
				second.Received = second.Received.Add(skew)
				leader.mustPut(t, first)
				standby.mustPut(t, second)
				settle()
				leader.Done(first)
				settle()
				expect(t, "hints", leader.Hints(web), second)
				expect(t, "announced", leader.news(), first, second)
			})
		})
	}
}

func TestHintsAtOneInstantAreDifferentVersions(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		r := start(t, s)
		same := hint("latest", 1)
		r.mustPut(t, same)
		r.mustPut(t, same)
		r.Done(same)
		if hints := r.Hints(web); len(hints) != 1 || len(r.news()) != 2 {
			t.Errorf("%v are left of %v", hints, r.news())
		}
	})
}

func TestTheWatchDoesNotBringBackAHintDoneDuringItsWrite(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		s.set(faults{writeTime: 100 * time.Millisecond, watchLag: 3 * time.Second})
		r := start(t, s)
		h := hint("1.0", 1)
		time.AfterFunc(10*time.Millisecond, func() { r.Done(h) })
		r.mustPut(t, h)
		expectEmpty(t, s, r)
		expect(t, "announced", r.news(), h)
	})
}

func TestFailedWritesAreReportedAndRetried(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		r := start(t, s)
		finished, h := hint("1.0", 1), hint("2.0", 2)
		r.mustPut(t, finished)
		s.set(faults{err: errAway})
		r.Done(finished)
		if err := r.Put(t.Context(), []image.Hint{h}); !errors.Is(err, errAway) {
			t.Errorf("Put returned %v", err)
		}
		settle()
		if lines := len(r.logs.AllEntries()); lines != 1 {
			t.Errorf("one outage logged %d lines", lines)
		}
		s.set(faults{})
		settle()
		expect(t, "stored", start(t, s).All(), h)
	})
}

func TestADeletedConfigMapComesBackWithItsHints(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		r := start(t, s)
		h := hint("1.0", 1)
		r.mustPut(t, h)
		settle()
		s.remove()
		settle()
		expect(t, "stored", start(t, s).All(), h)
		expect(t, "announced", r.news(), h)
	})
}

func TestStoppingWritesRemovalsAndRefusesLaterPuts(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		r := start(t, s)
		h := hint("1.0", 1)
		r.mustPut(t, h)
		r.Done(h)
		r.stop()
		expectEmpty(t, s)
		if err := r.Put(t.Context(), []image.Hint{h}); !errors.Is(err, errStopped) {
			t.Errorf("Put returned %v", err)
		}
	})
}

func numbered(repository, tag int) []image.Hint {
	h := hint(strconv.Itoa(tag), 1)
	h.Repository += image.Repository(strconv.Itoa(repository))
	return []image.Hint{h}
}

// fill announces new tags of a repository until one is refused, and returns how many were taken.
func (r *replica) fill(t *testing.T, repository int) int {
	t.Helper()
	for tag := 0; ; tag++ {
		if err := r.Put(t.Context(), numbered(repository, tag)); errors.Is(err, errFull) {
			return tag
		} else if err != nil {
			t.Fatal(err)
		}
	}
}

func TestFloodedRepositoriesLeaveRoomForOthersWithinTheBound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := start(t, nil)
		repositories := map[int]int{} // By the tags that each got in.
		for repository := range 400 {
			repositories[r.fill(t, repository)]++
		}
		if diff := cmp.Diff(map[int]int{250: 2, 5: 50, 1: 250, 0: 98}, repositories); diff != "" {
			t.Errorf("repositories by their share (-want +got):\n%s", diff)
		}
		if err := r.Put(t.Context(), numbered(0, 0)); err != nil {
			t.Errorf("replace a hint in a full inbox: %v", err)
		}
		r.Done(r.All()[0])
		if err := r.Put(t.Context(), numbered(400, 0)); err != nil {
			t.Errorf("use the room that Done made: %v", err)
		}
	})
}

func TestAFloodOnACrowdedInboxIsStoredInTimeWithFewWrites(t *testing.T) {
	withServer(t, func(t *testing.T, s *server) {
		r := start(t, s)
		for repository := range 2 {
			var hints []image.Hint
			for tag := range maxTagsPerRepository {
				hints = append(hints, numbered(repository, tag)...)
			}
			r.mustPut(t, hints...)
		}
		const length = 20 * time.Second
		var group sync.WaitGroup
		for n := range 200 * int(length.Seconds()) {
			time.Sleep(time.Second / 200)
			group.Go(func() {
				began := time.Now()
				if err := r.Put(t.Context(), numbered(0, n%100)); err != nil || time.Since(began) > time.Second/2 {
					t.Errorf("Put returned %v after %v", err, time.Since(began))
				}
			})
		}
		group.Wait()
		_, writes := s.state()
		if written, most := writes*s.current.Size(), burstBytes+bytesPerSecond*int(length.Seconds()+2); written > most {
			t.Errorf("%d writes put %d bytes in etcd, want at most %d", writes, written, most)
		}
	})
}

func TestAWriteThatTheWatchSkippedIsNotKeptForEver(t *testing.T) {
	l := newLedger(true)
	show := func(resourceVersion string) {
		l.observe(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{ResourceVersion: resourceVersion}})
	}
	if err := l.put(hint("1.0", 1), time.Now()); err != nil {
		t.Fatal(err)
	}
	l.wrote(l.takeUnsent(), "10")
	if show("9"); l.tags != 1 {
		t.Error("a state from before the write dropped the hint")
	}
	if show("11"); l.tags != 0 {
		t.Error("the hint outlived its removal by the leader")
	}
}

func TestNoAcknowledgedHintIsLostAmidFaults(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			withServer(t, func(t *testing.T, s *server) {
				race(t, s, rand.New(rand.NewPCG(seed, 0))) //nolint:gosec // Seeded, to repeat a failure.
			})
		})
	}
}

// race checks that for each tag the leader sees the last acknowledged build, or a later one.
func race(t *testing.T, s *server, random *rand.Rand) {
	replicas := []*replica{start(t, s), start(t, s)}
	acknowledged, seen := map[string]image.Digest{}, map[string]image.Digest{}
	act := func() {
		for _, h := range replicas[0].All() {
			seen[h.Tag] = max(seen[h.Tag], h.Digest)
			replicas[0].Done(h)
		}
	}
	upTo := func(ms int) time.Duration { return time.Duration(random.IntN(ms)) * time.Millisecond }
	for build := range 40 {
		f := faults{writeTime: upTo(100), watchLag: upTo(900), applied: random.IntN(2) == 0}
		if random.IntN(4) == 0 {
			f.err = errAway
		}
		s.set(f)
		h := hint(strconv.Itoa(random.IntN(6)), build)
		if replicas[random.IntN(2)].Put(t.Context(), []image.Hint{h}) == nil {
			acknowledged[h.Tag] = h.Digest
		}
		if time.Sleep(upTo(300)); random.IntN(2) == 0 {
			act()
		}
	}
	s.set(faults{})
	for settle(); len(replicas[0].All()) > 0; settle() {
		act()
	}
	expectEmpty(t, s, replicas...)
	for tag, digest := range acknowledged {
		if seen[tag] < digest {
			t.Errorf("tag %s: the leader saw %q, but %q was acknowledged", tag, seen[tag], digest)
		}
	}
}
