package notify

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
)

var errDown = errors.New("down")

// fakeReceiver returns the result of its respond function, and records the IDs that it was sent.
type fakeReceiver struct {
	mu      sync.Mutex
	ids     []string
	respond func(ctx context.Context, n Notice) error
}

func (s *fakeReceiver) as(name string) receiver {
	return receiver{name: name, send: func(ctx context.Context, n Notice, _ origin, _ string) error {
		s.mu.Lock()
		s.ids = append(s.ids, n.ID)
		s.mu.Unlock()
		if s.respond == nil {
			return nil
		}
		return s.respond(ctx, n)
	}}
}

// after advances synctest's clock, and returns the IDs that were sent since its last call.
func (s *fakeReceiver) after(wait time.Duration) []string {
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := s.ids
	s.ids = nil
	return ids
}

func noticeFor(workload, id string) Notice { return Notice{ID: id, Name: workload} }

func TestAFailingNoticeHoldsUpOnlyItsOwnWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recoversAt := time.Now().Add(10 * time.Minute)
		s := &fakeReceiver{respond: func(_ context.Context, n Notice) error {
			if n.ID == "a1" && time.Now().Before(recoversAt) {
				return errDown
			}
			return nil
		}}
		d, logs := start(t, s.as("r"))
		d.Send("r", noticeFor("a", "a1"), nil)
		d.Send("r", noticeFor("a", "a2"), nil)
		synctest.Wait()
		d.Send("r", noticeFor("b", "b1"), nil)
		equal(t, s.after(time.Millisecond), []string{"a1", "b1"})
		s.after(time.Until(recoversAt))
		equal(t, lastError(logs), "down")
		equal(t, s.after(maxBackoff), []string{"a1", "a2"})
		equal(t, d.queues["r"].length(), 0)
	})
}

func TestAHungReceiverDelaysNoOtherAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := &fakeReceiver{respond: func(ctx context.Context, _ Notice) error {
			<-ctx.Done()
			return ctx.Err()
		}}
		healthy := &fakeReceiver{}
		d, _ := start(t, hung.as("hung"), healthy.as("well"))
		d.Send("hung", noticeFor("a", "1"), func() { t.Error("done without a delivery") })
		d.Send("well", noticeFor("a", "1"), nil)
		equal(t, healthy.after(0), []string{"1"})
		equal(t, hung.after(sendTimeout+time.Second), []string{"1", "1"})
	})
}

func TestANoticeThatIsQueuedRepeatedlyIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeReceiver{respond: func(context.Context, Notice) error { time.Sleep(time.Second); return nil }}
		d, _ := start(t, s.as("r"))
		var calls atomic.Int32
		done := func() { d.queues["r"].length(); calls.Add(1) } // This would hang on a held lock.
		d.Send("r", noticeFor("a", "1"), done)
		synctest.Wait()
		d.Send("r", noticeFor("a", "1"), done)
		equal(t, s.after(time.Minute), []string{"1"})
		equal(t, calls.Load(), 1)
		d.Send("r", noticeFor("a", "1"), done)
		d.Send("removed", noticeFor("a", "1"), done)
		equal(t, calls.Load(), 3)
		equal(t, s.after(time.Minute), nil)
	})
}

func TestRetryAfterPausesTheWholeReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Bool
		s := &fakeReceiver{respond: func(context.Context, Notice) error {
			if asked.Swap(true) {
				return nil
			}
			return throttledError{errDown, time.Minute}
		}}
		d, _ := start(t, s.as("r"))
		d.Send("r", noticeFor("a", "a1"), nil)
		synctest.Wait()
		d.Send("r", noticeFor("b", "b1"), nil)
		equal(t, s.after(59*time.Second), []string{"a1"})
		equal(t, s.after(time.Second), []string{"b1", "a1"})
	})
}

func TestANoticeIsGivenUpWhenRefusedOrADayOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeReceiver{respond: func(_ context.Context, n Notice) error {
			if n.ID == "bad" {
				return permanentError{errDown}
			}
			return errDown
		}}
		d, _ := start(t, s.as("r"))
		var done atomic.Int32
		d.Send("r", noticeFor("a", "bad"), func() { done.Add(1) })
		d.Send("r", noticeFor("b", "unlucky"), func() { done.Add(1) })
		s.after(maxAge - time.Minute)
		equal(t, done.Load(), 1)
		s.after(2 * time.Minute)
		equal(t, done.Load(), 2)
		for _, result := range []string{resultRefused, resultExpired} {
			equal(t, testutil.ToFloat64(d.metrics.results.WithLabelValues("r", result)), 1)
		}
	})
}

func TestAnOutageIsBoundedInMemoryRequestsAndLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		s := &fakeReceiver{respond: func(context.Context, Notice) error {
			if up.Load() {
				return nil
			}
			return errDown
		}}
		d, log := start(t, s.as("r"))
		var done atomic.Int32
		for i := range 100 {
			d.Send("r", noticeFor("noisy", "n"+strconv.Itoa(i)), func() { done.Add(1) })
		}
		equal(t, d.queues["r"].length(), maxPerWorkload)
		for i := range 2 * maxQueued {
			d.Send("r", noticeFor(strconv.Itoa(i), strconv.Itoa(i)), func() { done.Add(1) })
		}
		if requests := len(s.after(5 * time.Minute)); requests > 350 || len(log.AllEntries()) > 6 {
			t.Errorf("%d requests and %d log lines in five minutes", requests, len(log.AllEntries()))
		}
		equal(t, done.Load(), 0)
		up.Store(true)
		s.after(maxBackoff)
		equal(t, done.Load(), maxQueued)
	})
}

func TestANoticeIsGivenUpAfterAnHourOfNotFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &fakeReceiver{respond: func(context.Context, Notice) error { return notFoundError{errDown} }}
		d, _ := start(t, s.as("r"))
		refused := d.metrics.results.WithLabelValues("r", resultRefused)
		for i, id := range []string{"first", "second"} { // Each notice gets its own hour.
			d.Send("r", noticeFor("a", id), nil)
			s.after(59 * time.Minute)
			equal(t, testutil.ToFloat64(refused), float64(i))
			s.after(2 * time.Minute)
			equal(t, testutil.ToFloat64(refused), float64(i+1))
			equal(t, s.after(time.Hour), nil)
		}
	})
}

func TestANoticeOutlastsAnOutageThatBeginsAndEndsWithNotFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		s := &fakeReceiver{respond: func(context.Context, Notice) error {
			switch since := time.Since(began); {
			case since < time.Minute:
				return notFoundError{errDown}
			case since < 2*time.Hour:
				return errDown
			case since < 2*time.Hour+time.Minute:
				return notFoundError{errDown}
			}
			return nil
		}}
		d, _ := start(t, s.as("r"))
		d.Send("r", noticeFor("a", "1"), nil)
		s.after(3 * time.Hour)
		equal(t, testutil.ToFloat64(d.metrics.results.WithLabelValues("r", resultDelivered)), 1)
	})
}
