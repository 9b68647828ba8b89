package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

const (
	requestTimeout = 30 * time.Second
	// Without Retry-After, the wait after a 429 doubles between these two.
	firstGuessedWait   = 5 * time.Second
	longestGuessedWait = 5 * time.Minute
	// longestWait is Docker Hub's quota window. A header that asks for more is a mistake.
	longestWait = 6 * time.Hour
)

// host is one registry. As a RoundTripper it carries every request made on the
// registry's behalf, those to its token service and blob store too.
type host struct {
	all     *hosts
	name    string
	address string
	schemes []string  // in the order in which they are tried
	used    time.Time // guarded by all.mu

	pageSize      atomic.Int32 // index of the first page size that was not refused
	headlessUntil atomic.Int64 // Unix time until which HEAD is known to give no digest

	mu          sync.Mutex
	lastSuccess time.Time
	lastError   string
	waitUntil   time.Time
	guessedWait time.Duration
}

// RoundTrip sends one request within the limits, unless the host has told us to wait.
func (h *host) RoundTrip(request *http.Request) (*http.Response, error) {
	if until := h.health().WaitUntil; !until.IsZero() {
		return nil, &waitError{host: h.name, until: until}
	}
	if err := h.checkDestination(request); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", h.all.userAgent)
	request.Header.Del("Referer") // After a redirect it can hold a signed URL.

	began := time.Now()
	response, err := cmp.Or(h.all.private[request.URL.Host], h.all.private[h.name], h.all.standard).RoundTrip(request)
	h.all.metrics.observe(h.name, request, response, time.Since(began))
	if err != nil {
		cancel()
		return nil, h.noteFailure(request, err)
	}
	response.Body = newBoundedBody(response.Body, cancel)
	if err := h.noteAnswer(response, time.Now()); err != nil {
		discard(response)
		return nil, err
	}
	return response, nil
}

func (h *host) checkDestination(request *http.Request) error {
	if err := refuseMetadata(request.URL.Hostname()); err != nil {
		return err
	}
	mayBePlain := h.schemes[len(h.schemes)-1] == "http" || h.all.plain[request.URL.Host]
	if request.URL.Scheme != "https" && !mayBePlain {
		return fmt.Errorf("refuse to go from HTTPS to plain HTTP at %q", request.URL.Host)
	}
	return nil
}

func (h *host) noteFailure(request *http.Request, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer from %q in time: %w", request.URL.Host, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastError = printable(err.Error())
	return err
}

// noteAnswer returns an error if the answer starts a wait.
func (h *host) noteAnswer(response *http.Response, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := response.StatusCode
	if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
		h.lastSuccess, h.lastError = now, ""
		if now.Sub(h.waitUntil) > longestGuessedWait {
			h.guessedWait = 0
		}
		return nil
	}
	h.lastError = (&statusError{status: status}).Error()
	wait, told := retryAfter(response.Header, now)
	if !told && status != http.StatusTooManyRequests {
		return nil
	}
	if !told && !now.Before(h.waitUntil) { // Requests that were refused together count once.
		h.guessedWait = min(max(2*h.guessedWait, firstGuessedWait), longestGuessedWait)
		wait = h.guessedWait
	}
	if until := now.Add(wait); until.After(h.waitUntil) {
		h.waitUntil = until
	}
	return &waitError{host: h.name, until: h.waitUntil}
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
