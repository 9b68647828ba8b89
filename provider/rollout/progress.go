package rollout

import (
	"time"

	"skeg.dev/skeg/internal/times"
)

// timeRounding allows for the times that the API server rounds down to a second.
const timeRounding = 2 * time.Second

// Progress is what one judgement leaves for the next.
type Progress struct {
	Started time.Time
	// NewestPodAtStart is the creation time of the youngest pod that the
	// rollout found. Pods created after it are replacements.
	NewestPodAtStart time.Time
	// Available counts the available pods on the target, out of Wanted.
	Available, Wanted int32
	// MostAvailable is the highest Available so far, first reached at LastProgress.
	MostAvailable int32
	LastProgress  time.Time
	ClockStopped  bool
	// StaleRetries counts the retries since the last progress. The caller adds
	// one after it has acted on an Outcome with Retry.
	StaleRetries int32
	// CrashedAfter is the longest run of a new container that was seen to end in a crash, or zero.
	// It is kept here because the pod that crashed may be replaced.
	CrashedAfter time.Duration
	// ExitsByDesign is set by the caller if the old image exits with code 0. The same exit of the new one is then no crash.
	ExitsByDesign bool
}

// Begin returns the progress of a rollout that starts now, among these pods.
func Begin(pods []Pod, now time.Time) Progress {
	progress := Progress{Started: now, LastProgress: now}
	for i := range pods {
		progress.NewestPodAtStart = times.Later(progress.NewestPodAtStart, pods[i].Created)
	}
	return progress
}

// withPossibleTime keeps LastProgress between the start and now. The stored value may have been edited, or come from
// a clock that is wrong. One that is too early would fail a good rollout, and one that is too late would suspend the timeout.
func (p Progress) withPossibleTime(now time.Time) Progress {
	p.LastProgress = times.Earlier(times.Later(p.LastProgress, p.Started), now)
	return p
}

func (p Progress) withCounts(available, wanted int32, now time.Time) Progress {
	if wanted < p.Wanted {
		// After a scale-down, Available may never reach the earlier MostAvailable again.
		p.MostAvailable = min(p.MostAvailable, available)
	}
	if available > p.MostAvailable {
		p.MostAvailable, p.LastProgress, p.StaleRetries = available, now, 0
	}
	p.Available, p.Wanted = available, wanted
	return p
}

func (p Progress) withClock(stopped bool, now time.Time) Progress {
	if p.ClockStopped && !stopped {
		p.LastProgress = now
	}
	p.ClockStopped = stopped
	return p
}
