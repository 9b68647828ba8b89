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
	firstGuessedWait   = 5 * time.Second
	longestGuessedWait = 5 * time.Minute
	// longestWait is Docker Hub's quota window. A header that asks for more is a mistake.
	longestWait = 6 * time.Hour
	// maxWaits bounds the credentials that are remembered for one host.
	maxWaits = 1000
)

// waits holds what one host has told each credential to wait. Registries count
// requests by account, so one that has spent its quota must not stop the others.
type waits map[fingerprint]wait

type wait struct {
	until time.Time
	// guessed is the length of the last wait for which the host named no time.
	guessed time.Duration
}

// note starts or extends a credential's wait if the answer asks for one, and returns its end.
func (ws waits) note(id fingerprint, response *http.Response, now time.Time) (until time.Time, waiting bool) {
	length, told := retryAfter(response.Header, now)
	if !told && response.StatusCode != http.StatusTooManyRequests {
		return time.Time{}, false
	}
	ws.prune(now)
	w, known := ws[id]
	if !known && len(ws) >= maxWaits {
		ws.dropShortest()
	}
	if !told && !now.Before(w.until) { // Requests that were refused together count once.
		w.guessed = min(max(2*w.guessed, firstGuessedWait), longestGuessedWait)
		length = w.guessed
	}
	if until := now.Add(length); until.After(w.until) {
		w.until = until
	}
	ws[id] = w
	return w.until, true
}

// prune keeps a wait for a while after its end, so that another 429 doubles it.
func (ws waits) prune(now time.Time) {
	maps.DeleteFunc(ws, func(_ fingerprint, w wait) bool { return now.Sub(w.until) > longestGuessedWait })
}

// dropShortest costs that credential one early request, whose answer starts its wait again.
func (ws waits) dropShortest() {
	delete(ws, slices.MinFunc(slices.Collect(maps.Keys(ws)), func(a, b fingerprint) int {
		return ws[a].until.Compare(ws[b].until)
	}))
}

// lastEnd returns when no credential has to wait any more, or zero if none has to now.
func (ws waits) lastEnd(now time.Time) time.Time {
	var last time.Time
	for _, w := range ws {
		if w.until.After(now) && w.until.After(last) {
			last = w.until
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
		return time.Duration(min(seconds, longestWait.Seconds()) * float64(time.Second)), true
	}
	return time.Second, true
}
