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

// script is a receiver that answers as told, and lists the IDs it was sent.
type script struct {
	mu     sync.Mutex
	ids    []string
	answer func(ctx context.Context, n Notice) error
}

func (s *script) as(name string) receiver {
	return receiver{name: name, send: func(ctx context.Context, n Notice, _ origin, _ string) error {
		s.mu.Lock()
		s.ids = append(s.ids, n.ID)
		s.mu.Unlock()
		if s.answer == nil {
			return nil
		}
		return s.answer(ctx, n)
	}}
}

// after lets the bubble's clock run, and returns the IDs sent meanwhile.
func (s *script) after(wait time.Duration) []string {
	time.Sleep(wait)
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	ids := s.ids
	s.ids = nil
	return ids
}

func about(workload, id string) Notice { return Notice{ID: id, Name: workload} }

func TestAFailingNoticeHoldsUpOnlyItsOwnWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		healed := time.Now().Add(10 * time.Minute)
		s := &script{answer: func(_ context.Context, n Notice) error {
			if n.ID == "a1" && time.Now().Before(healed) {
				return errDown
			}
			return nil
		}}
		d, logs := start(t, s.as("r"))
		d.Send("r", about("a", "a1"), nil)
		d.Send("r", about("a", "a2"), nil)
		synctest.Wait()
		d.Send("r", about("b", "b1"), nil)
		equal(t, s.after(time.Millisecond), []string{"a1", "b1"})
		s.after(time.Until(healed))
		equal(t, lastError(logs), "down")
		equal(t, s.after(maxBackoff), []string{"a1", "a2"})
		equal(t, d.queues["r"].length(), 0)
	})
}

func TestAHungReceiverDelaysNoOtherAndIsTriedAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung, well := &script{answer: func(ctx context.Context, _ Notice) error { <-ctx.Done(); return ctx.Err() }}, &script{}
		d, _ := start(t, hung.as("hung"), well.as("well"))
		d.Send("hung", about("a", "1"), func() { t.Error("done without a delivery") })
		d.Send("well", about("a", "1"), nil)
		equal(t, well.after(0), []string{"1"})
		equal(t, hung.after(sendTimeout+time.Second), []string{"1", "1"})
	})
}

func TestARepeatedOfferIsSentOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{answer: func(context.Context, Notice) error { time.Sleep(time.Second); return nil }}
		d, _ := start(t, s.as("r"))
		var calls atomic.Int32
		done := func() { d.queues["r"].length(); calls.Add(1) } // This would hang on a held lock.
		d.Send("r", about("a", "1"), done)
		synctest.Wait()
		d.Send("r", about("a", "1"), done)
		equal(t, s.after(time.Minute), []string{"1"})
		equal(t, calls.Load(), 1)
		d.Send("r", about("a", "1"), done)
		d.Send("removed", about("a", "1"), done)
		equal(t, calls.Load(), 3)
		equal(t, s.after(time.Minute), nil)
	})
}

func TestRetryAfterPausesTheWholeReceiver(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Bool
		s := &script{answer: func(context.Context, Notice) error {
			if asked.Swap(true) {
				return nil
			}
			return throttled{errDown, time.Minute}
		}}
		d, _ := start(t, s.as("r"))
		d.Send("r", about("a", "a1"), nil)
		synctest.Wait()
		d.Send("r", about("b", "b1"), nil)
		equal(t, s.after(59*time.Second), []string{"a1"})
		equal(t, s.after(time.Second), []string{"b1", "a1"})
	})
}

func TestANoticeIsGivenUpWhenRefusedOrADayOld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{answer: func(_ context.Context, n Notice) error {
			if n.ID == "bad" {
				return refusal{errDown}
			}
			return errDown
		}}
		d, _ := start(t, s.as("r"))
		var done atomic.Int32
		d.Send("r", about("a", "bad"), func() { done.Add(1) })
		d.Send("r", about("b", "unlucky"), func() { done.Add(1) })
		s.after(maxAge - time.Minute)
		equal(t, done.Load(), 1)
		s.after(2 * time.Minute)
		equal(t, done.Load(), 2)
		for _, result := range []string{resultRefused, resultExpired} {
			equal(t, testutil.ToFloat64(d.metrics.settled.WithLabelValues("r", result)), 1)
		}
	})
}

func TestAnOutageIsBoundedInMemoryRequestsAndLogLines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var up atomic.Bool
		s := &script{answer: func(context.Context, Notice) error {
			if up.Load() {
				return nil
			}
			return errDown
		}}
		d, log := start(t, s.as("r"))
		var done atomic.Int32
		for i := range 100 {
			d.Send("r", about("noisy", "n"+strconv.Itoa(i)), func() { done.Add(1) })
		}
		equal(t, d.queues["r"].length(), maxPerWorkload)
		for i := range 2 * maxQueued {
			d.Send("r", about(strconv.Itoa(i), strconv.Itoa(i)), func() { done.Add(1) })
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
		s := &script{answer: func(context.Context, Notice) error { return notFound{errDown} }}
		d, _ := start(t, s.as("r"))
		refused := d.metrics.settled.WithLabelValues("r", resultRefused)
		for i, id := range []string{"first", "second"} { // Each notice gets its own hour.
			d.Send("r", about("a", id), nil)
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
		s := &script{answer: func(context.Context, Notice) error {
			switch since := time.Since(began); {
			case since < time.Minute:
				return notFound{errDown}
			case since < 2*time.Hour:
				return errDown
			case since < 2*time.Hour+time.Minute:
				return notFound{errDown}
			}
			return nil
		}}
		d, _ := start(t, s.as("r"))
		d.Send("r", about("a", "1"), nil)
		s.after(3 * time.Hour)
		equal(t, testutil.ToFloat64(d.metrics.settled.WithLabelValues("r", resultDelivered)), 1)
	})
}
