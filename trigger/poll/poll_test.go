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

// fixture is a poller that notes when each subscriber was due.
type fixture struct {
	*Poller[string]
	t     *testing.T
	mu    sync.Mutex
	polls map[string][]time.Time
}

func withFixture(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		f := &fixture{t: t, polls: map[string][]time.Time{}}
		f.Poller = New(func(names []string, at time.Time) {
			f.mu.Lock()
			defer f.mu.Unlock()
			for _, name := range names {
				f.polls[name] = append(f.polls[name], at)
			}
		})
		defer f.Stop()
		test(t, f)
	})
}

func (f *fixture) subscribe(name string, repository image.Repository, text string) {
	f.t.Helper()
	schedule, err := policy.ParseSchedule(text)
	if err != nil {
		f.t.Fatal(err)
	}
	f.Subscribe(name, repository, schedule)
}

// expect lets time pass and checks the number of polls so far.
func (f *fixture) expect(after time.Duration, want map[string]int) {
	f.t.Helper()
	time.Sleep(after)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	for name, count := range want {
		if got := len(f.polls[name]); got != count {
			f.t.Errorf("%s was polled %d times, want %d", name, got, count)
		}
	}
}

func TestWorkloadsOnOneRepositoryKeepTheirOwnSchedules(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.subscribe("often", "example.com/app", "@every 1m")
		f.subscribe("seldom", "example.com/app", "@every 20m")
		f.subscribe("cron", "example.com/app", "10,40 * * * *")
		f.expect(time.Hour, map[string]int{"often": 60, "seldom": 3, "cron": 2})
	})
}

func TestOneRepositoryIsPolledAtOneInstantAndAnotherAtAnother(t *testing.T) {
	withFixture(t, func(t *testing.T, f *fixture) {
		f.subscribe("first", "example.com/app", "@every 1m")
		f.subscribe("other", "example.com/other", "@every 1m")
		f.expect(time.Minute, map[string]int{"first": 1})
		time.Sleep(time.Millisecond)
		f.subscribe("late", "example.com/app", "@every 60s")
		f.expect(2*time.Minute, map[string]int{"first": 3, "late": 2, "other": 3})

		if !slices.Equal(f.polls["first"][1:], f.polls["late"]) || f.polls["first"][0].Equal(f.polls["other"][0]) {
			t.Errorf("got %v", f.polls)
		}
	})
}

func TestSubscribingAgainNeitherPostponesNorRepeatsAPoll(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		for range 600 {
			f.subscribe("web", "example.com/app", "@every 1m")
			time.Sleep(time.Second)
		}
		f.expect(0, map[string]int{"web": 10})
	})
}

func TestANewScheduleReplacesTheOld(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.subscribe("web", "example.com/app", "@every 1s")
		f.subscribe("web", "example.com/app", "@every 10m")
		f.expect(time.Hour, map[string]int{"web": 6})
	})
}

func TestUnsubscribeAffectsOneSubscriberAndAStoppedPollerIsReusable(t *testing.T) {
	withFixture(t, func(_ *testing.T, f *fixture) {
		f.subscribe("leaves", "example.com/app", "@every 1m")
		f.subscribe("stays", "example.com/app", "@every 1m")
		f.Unsubscribe("leaves")
		f.Unsubscribe("stranger")
		f.expect(2*time.Minute, map[string]int{"leaves": 0, "stays": 2})
		f.Stop()
		f.expect(time.Hour, map[string]int{"stays": 2})
		f.subscribe("stays", "example.com/app", "@every 1m")
		f.expect(time.Minute, map[string]int{"leaves": 0, "stays": 3})
	})
}
