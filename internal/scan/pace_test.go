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
		for now := start.Add(max(0, -offset)); now.Sub(start) < hintLifetime; {
			last, next := lastTick(origin, start, now)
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

func TestOnlyAStreamOfHintsIsPaced(t *testing.T) {
	now, i := time.Unix(1e9, 0), intake{lastSearch: 2 * time.Second}
	for range longestStreak {
		if now.Before(i.closedUntil()) {
			t.Fatalf("closed after %d hints", i.streak)
		}
		i.note(now)
	}
	if got := i.closedUntil().Sub(now); got != 5*time.Second {
		t.Errorf("closed for %s, want time for two searches and a second", got)
	}
	now = now.Add(time.Minute)
	if i.note(now); now.Before(i.closedUntil()) {
		t.Error("still closed after a quiet spell")
	}
}
