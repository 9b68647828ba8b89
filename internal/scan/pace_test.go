package scan

import (
	"testing"
	"time"
)

func TestHintsOfAnyAgeShareTheirTicksAndAreAskedAboutEverLessOften(t *testing.T) {
	origin := time.Date(2026, 1, 1, 0, 0, 0, 123, time.UTC)
	for _, offset := range []time.Duration{-time.Hour / 7, 0, 999 * time.Millisecond, 47*time.Second + 1} {
		start, asks := origin.Add(offset), 0
		var asked time.Time
		for now := start.Add(max(0, -offset)); now.Sub(start) < hintTimeout; {
			last, next := retryTicks(origin, start, now)
			age := now.Sub(start)
			if last.After(now) || last.Before(start) || !next.After(now) || last != start && last.Sub(origin)%time.Second != 0 {
				t.Fatalf("at the age of %s the ticks are %s and %s", age, last.Sub(start), next.Sub(start))
			}
			if last.After(asked) {
				asked, asks = last, asks+1
			}
			if wait := now.Sub(asked); wait > min(max(age/2, time.Second), 32*time.Second) {
				t.Fatalf("at the age of %s the last request is %s old", age, wait)
			}
			now = next
		}
		if asks > 45 {
			t.Errorf("a hint cost %d requests", asks)
		}
	}
}

func TestOnlyAStreamOfHintsIsDebounced(t *testing.T) {
	now, d := time.Unix(1e9, 0), debouncer{scanTime: 2 * time.Second}
	for range maxBurst {
		if now.Before(d.delayUntil()) {
			t.Fatalf("closed after %d hints", d.burst)
		}
		d.noteHints(now)
	}
	if got := d.delayUntil().Sub(now); got != 5*time.Second {
		t.Errorf("closed for %s, want time for two scans and a second", got)
	}
	now = now.Add(time.Minute)
	if d.noteHints(now); now.Before(d.delayUntil()) {
		t.Error("still closed after a gap")
	}
}
