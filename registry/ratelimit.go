package registry

import (
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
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
	length, hasRetryAfter := retryAfter(response.Header, now)
	if !hasRetryAfter && response.StatusCode != http.StatusTooManyRequests {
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

// retryAfter reads seconds or a date, the latter by the server's own clock (RFC 9110, 10.2.3).
func retryAfter(header http.Header, now time.Time) (time.Duration, bool) {
	text := strings.TrimSpace(header.Get("Retry-After"))
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		date, err := http.ParseTime(text)
		if err != nil {
			return 0, false
		}
		if sent, err := http.ParseTime(header.Get("Date")); err == nil {
			now = sent
		}
		seconds = date.Sub(now).Seconds()
	}
	if seconds >= 1 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second)), true
	}
	return time.Second, true
}
