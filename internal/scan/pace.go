package scan

import "time"

// Anyone who can reach the webhook port may announce tags that do not exist. The limits in this file keep
// that from using up the registry's quota, and from starving a real push to the same repository.

// retryTicks returns the last and the next time to scan again for something that has been awaited since start.
// The intervals grow, and are all measured from origin, so that workloads that wait together share their requests.
func retryTicks(origin, start, now time.Time) (last, next time.Time) {
	age, gap := now.Sub(start), time.Second
	if age < gap {
		return start, start.Add(gap)
	}
	for gap < 32*time.Second && 4*gap <= age {
		gap *= 2
	}
	if age > hintTimeout {
		gap *= 8
	}
	last = now.Add(-(now.Sub(origin) % gap))
	return last, last.Add(gap)
}

const (
	// maxBurst lets the several tags of one release through at once.
	maxBurst = 8
	// burstGap is how long no hint must arrive for a burst to be over.
	burstGap = 10 * time.Second
)

// debouncer limits how often one workload takes in new hints. Each new hint changes
// the query, so under a steady stream of them no result would ever be acted on.
type debouncer struct {
	last time.Time
	// burst counts how often hints were taken in since the last gap.
	burst int
	// scanTime is how long scans took lately. A quick scan only halves it, since a slower one may follow.
	scanTime time.Duration
}

// delayUntil leaves time for the scan in flight, for the next one, and for acting on its result.
func (d debouncer) delayUntil() time.Time {
	if d.burst < maxBurst {
		return time.Time{}
	}
	return d.last.Add(time.Second + 2*min(d.scanTime, time.Minute))
}

func (d *debouncer) noteScan(took time.Duration) { d.scanTime = max(took, d.scanTime/2) }

func (d *debouncer) noteHints(now time.Time) {
	if now.Sub(d.last) > burstGap+2*d.scanTime {
		d.burst = 0
	}
	d.last, d.burst = now, d.burst+1
}
