package poll

import (
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
)

// bench is a poller that notes when each subscriber was due.
type bench struct {
	*Poller[string]
	t     *testing.T
	mu    sync.Mutex
	polls map[string][]time.Time
}

func onBench(t *testing.T, test func(*testing.T, *bench)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		b := &bench{t: t, polls: map[string][]time.Time{}}
		b.Poller = New(func(names []string, at time.Time) {
			b.mu.Lock()
			defer b.mu.Unlock()
			for _, name := range names {
				b.polls[name] = append(b.polls[name], at)
			}
		})
		defer b.Stop()
		test(t, b)
	})
}

func (b *bench) subscribe(name string, repository image.Repository, text string) {
	b.t.Helper()
	schedule, err := policy.ParseSchedule(text)
	if err != nil {
		b.t.Fatal(err)
	}
	b.Subscribe(name, repository, schedule)
}

// expect lets time pass and checks the number of polls so far.
func (b *bench) expect(after time.Duration, want map[string]int) {
	b.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	b.mu.Lock()
	defer b.mu.Unlock()
	for name, count := range want {
		if got := len(b.polls[name]); got != count {
			b.t.Errorf("%s was polled %d times, want %d", name, got, count)
		}
	}
}

func TestWorkloadsOnOneRepositoryKeepTheirOwnSchedules(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.subscribe("often", "example.com/app", "@every 1m")
		b.subscribe("seldom", "example.com/app", "@every 20m")
		b.subscribe("cron", "example.com/app", "10,40 * * * *")
		b.expect(time.Hour, map[string]int{"often": 60, "seldom": 3, "cron": 2})
	})
}

func TestOneRepositoryIsPolledAtOneInstantAndAnotherAtAnother(t *testing.T) {
	onBench(t, func(t *testing.T, b *bench) {
		b.subscribe("first", "example.com/app", "@every 1m")
		b.subscribe("other", "example.com/other", "@every 1m")
		b.expect(time.Minute, map[string]int{"first": 1})
		time.Sleep(time.Millisecond)
		b.subscribe("late", "example.com/app", "@every 60s")
		b.expect(2*time.Minute, map[string]int{"first": 3, "late": 2, "other": 3})

		if !slices.Equal(b.polls["first"][1:], b.polls["late"]) || b.polls["first"][0].Equal(b.polls["other"][0]) {
			t.Errorf("got %v", b.polls)
		}
	})
}

func TestSubscribingAgainNeitherPostponesNorRepeatsAPoll(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		for range 600 {
			b.subscribe("web", "example.com/app", "@every 1m")
			time.Sleep(time.Second)
		}
		b.expect(0, map[string]int{"web": 10})
	})
}

func TestANewScheduleReplacesTheOld(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.subscribe("web", "example.com/app", "@every 1s")
		b.subscribe("web", "example.com/app", "@every 10m")
		b.expect(time.Hour, map[string]int{"web": 6})
	})
}

func TestLeavingEndsOnlyThatSubscribersPollsAndAStoppedPollerCanBeUsedAgain(t *testing.T) {
	onBench(t, func(_ *testing.T, b *bench) {
		b.subscribe("leaves", "example.com/app", "@every 1m")
		b.subscribe("stays", "example.com/app", "@every 1m")
		b.Unsubscribe("leaves")
		b.Unsubscribe("stranger")
		b.expect(2*time.Minute, map[string]int{"leaves": 0, "stays": 2})
		b.Stop()
		b.expect(time.Hour, map[string]int{"stays": 2})
		b.subscribe("stays", "example.com/app", "@every 1m")
		b.expect(time.Minute, map[string]int{"leaves": 0, "stays": 3})
	})
}
