package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"skeg.dev/skeg/internal/netguard"
)

const requestTimeout = 30 * time.Second

// host is one registry. It carries every request made on the
// registry's behalf, those to its token service and blob store too.
type host struct {
	pool     *hostPool
	name     string
	address  string
	schemes  []string  // in the order in which they are tried
	lastUsed time.Time // guarded by pool.mu

	pageSize             atomic.Int32 // index of the first page size that was not refused
	headUnsupportedUntil atomic.Int64 // Unix time until which HEAD is known to give no digest

	mu          sync.Mutex
	lastSuccess time.Time
	lastError   string
	rateLimits  rateLimits
}

// checkRateLimit returns an error while the host has told the credential to wait.
func (h *host) checkRateLimit(id fingerprint) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if until := h.rateLimits[id].until; time.Now().Before(until) {
		return &rateLimitError{host: h.name, until: until}
	}
	return nil
}

// send sends one request on a credential's behalf, unless that has to wait.
func (h *host) send(id fingerprint, request *http.Request) (*http.Response, error) {
	if err := h.checkRateLimit(id); err != nil {
		return nil, err
	}
	return h.sendNow(id, request)
}

// sendNow sends one request within the limits of time and size. A wait that the answer asks for is the credential's.
func (h *host) sendNow(id fingerprint, request *http.Request) (*http.Response, error) {
	if err := h.checkDestination(request); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(request.Context(), requestTimeout)
	request = request.Clone(ctx)
	request.Header.Set("User-Agent", h.pool.userAgent)
	request.Header.Del("Referer") // After a redirect it can hold a signed URL.

	began := time.Now()
	response, err := cmp.Or(h.pool.caTransports[request.URL.Host], h.pool.caTransports[h.name], h.pool.defaultTransport).RoundTrip(request)
	h.pool.metrics.observe(h.name, request, response, time.Since(began))
	if err != nil {
		cancel()
		return nil, h.recordFailure(request, err)
	}
	response.Body = newBoundedBody(response, h.pool.bodyBudget, cancel)
	if err := h.recordResponse(id, response, time.Now()); err != nil {
		discard(response)
		return nil, err
	}
	return response, nil
}

func (h *host) checkDestination(request *http.Request) error {
	if err := netguard.RefuseMetadata(request.URL.Hostname()); err != nil {
		return err
	}
	mayBePlain := h.schemes[len(h.schemes)-1] == "http" || h.pool.plainHTTP[request.URL.Host]
	if request.URL.Scheme != "https" && !mayBePlain {
		return fmt.Errorf("refuse to go from HTTPS to plain HTTP at %q", request.URL.Host)
	}
	return nil
}

func (h *host) recordFailure(request *http.Request, err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, context.DeadlineExceeded):
		err = fmt.Errorf("no answer from %q in time: %w", request.URL.Host, err)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.lastError = cleanServerText(err.Error())
	return err
}

// recordResponse returns an error if the answer starts a wait.
func (h *host) recordResponse(id fingerprint, response *http.Response, now time.Time) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	status := response.StatusCode
	if status < http.StatusInternalServerError && status != http.StatusTooManyRequests {
		h.lastSuccess, h.lastError = now, ""
		h.rateLimits.prune(now)
		return nil
	}
	h.lastError = (&statusError{status: status}).Error()
	if until, limited := h.rateLimits.record(id, response, now); limited {
		return &rateLimitError{host: h.name, until: until}
	}
	return nil
}
