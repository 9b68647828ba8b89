package registry

import (
	"maps"
	"net/http"
	"slices"
	"time"

	"skeg.dev/skeg/internal/times"
)

const (
	// Without Retry-After, the wait after a 429 doubles between these two.
	initialBackoff = 5 * time.Second
	maxBackoff     = 5 * time.Minute
	// maxRetryAfter is Docker Hub's quota window. A header that asks for more is a mistake.
	maxRetryAfter = 6 * time.Hour
	// maxRateLimits bounds the credentials that are remembered for one host.
	maxRateLimits = 1000
)

// rateLimits holds what one host has told each credential to wait. Registries count
// requests by account, so one that has spent its quota must not stop the others.
type rateLimits map[fingerprint]rateLimit

type rateLimit struct {
	until time.Time
	// backoff is the length of the last wait for which the host named no time.
	backoff time.Duration
}

// record starts or extends a credential's wait if the answer asks for one, and returns its end.
func (limits rateLimits) record(id fingerprint, response *http.Response, now time.Time) (until time.Time, limited bool) {
	length, hasRetryAfter := times.RetryAfter(response.Header, now)
	if hasRetryAfter {
		length = min(max(length, time.Second), maxRetryAfter)
	} else if response.StatusCode != http.StatusTooManyRequests {
		return time.Time{}, false
	}
	limits.prune(now)
	limit, known := limits[id]
	if !known && len(limits) >= maxRateLimits {
		limits.dropShortest()
	}
	if !hasRetryAfter && !now.Before(limit.until) { // Requests that were refused together count once.
		limit.backoff = min(max(2*limit.backoff, initialBackoff), maxBackoff)
		length = limit.backoff
	}
	if until := now.Add(length); until.After(limit.until) {
		limit.until = until
	}
	limits[id] = limit
	return limit.until, true
}

// prune keeps a wait for a while after its end, so that another 429 doubles it.
func (limits rateLimits) prune(now time.Time) {
	maps.DeleteFunc(limits, func(_ fingerprint, limit rateLimit) bool { return now.Sub(limit.until) > maxBackoff })
}

// dropShortest costs that credential one early request, whose answer starts its wait again.
func (limits rateLimits) dropShortest() {
	delete(limits, slices.MinFunc(slices.Collect(maps.Keys(limits)), func(a, b fingerprint) int {
		return limits[a].until.Compare(limits[b].until)
	}))
}

// lastEnd returns when no credential has to wait any more, or zero if none has to now.
func (limits rateLimits) lastEnd(now time.Time) time.Time {
	var last time.Time
	for _, limit := range limits {
		if limit.until.After(now) && limit.until.After(last) {
			last = limit.until
		}
	}
	return last
}
