package controller

import "time"

// Anyone who can reach the port may announce tags that do not exist. What is
// here keeps them from spending the registry's quota or starving a real push.
// A push to a flooded repository still waits behind the requests for those tags.

// lastTick returns the last and the next of the instants at which something that began at start is asked
// about again. They grow apart, and lie on one grid from origin, so that all who wait share their requests.
func lastTick(origin, start, now time.Time) (last, next time.Time) {
	age, gap := now.Sub(start), time.Second
	if age < gap {
		return start, start.Add(gap)
	}
	for gap < 32*time.Second && 4*gap <= age {
		gap *= 2
	}
	if age > hintLifetime {
		gap *= 8
	}
	last = now.Add(-(now.Sub(origin) % gap))
	return last, last.Add(gap)
}

// intake paces the hints that one workload takes in. Each new hint changes the
// question, so under a stream of them no answer would ever be acted on.
type intake struct {
	last time.Time
	// streak counts the intakes since the last quiet spell.
	streak int
	// lastSearch is how long the registry took lately. A quick search lowers it only by half, as a slower one may follow.
	lastSearch time.Duration
}

const (
	// longestStreak lets a release's several tags through at once.
	longestStreak = 8
	quietSpell    = 10 * time.Second
)

// closedUntil leaves time for the question in flight, for the next one, and for acting on its answer.
func (i intake) closedUntil() time.Time {
	if i.streak < longestStreak {
		return time.Time{}
	}
	return i.last.Add(time.Second + 2*min(i.lastSearch, time.Minute))
}

func (i *intake) searched(took time.Duration) { i.lastSearch = max(took, i.lastSearch/2) }

func (i *intake) note(now time.Time) {
	if now.Sub(i.last) > quietSpell+2*i.lastSearch {
		i.streak = 0
	}
	i.last, i.streak = now, i.streak+1
}
