package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/times"
)

const maxResponseBytes = 256 << 10 // Slack echoes the whole message.

// endpoint is a URL that takes JSON.
type endpoint struct {
	url    string
	header http.Header
	client *http.Client
}

func newEndpoint(address string) *endpoint {
	return &endpoint{
		url:    address,
		header: http.Header{"Content-Type": {"application/json"}, "User-Agent": {"skeg"}},
		client: &http.Client{
			Transport: &http.Transport{
				Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: webhookParallel,
			},
			CheckRedirect: checkRedirect,
		},
	}
}

// checkRedirect follows a redirect only if it repeats the POST to the same scheme and host. A 302 to a login page
// would otherwise end in a 200, and the notice would count as delivered.
func checkRedirect(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	sameOrigin := next.URL.Host == first.Host && next.URL.Scheme == first.Scheme
	if next.Method != http.MethodPost || !sameOrigin || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

// statusError is an HTTP response whose status means failure.
type statusError struct {
	code int
	body string
}

func (e statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", e.code, http.StatusText(e.code), e.body), ": ")
}

// post sends payload as JSON, and returns the body of a 2xx response.
func post[T any](ctx context.Context, to *endpoint, id string, payload T) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // Escaping turns one byte into six, which could exceed a service's size limit.
	if err := encoder.Encode(payload); err != nil {
		return nil, permanentError{fmt.Errorf("encode the notice: %w", err)}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, &body)
	if err != nil {
		return nil, sanitize.WithoutURL(err)
	}
	maps.Copy(request.Header, to.header)
	request.Header.Set("Idempotency-Key", id)
	return roundTrip(to.client, request, http.StatusMultipleChoices)
}

// roundTrip sends a request, and returns the response's body if its status is at least 200 and below minErrorStatus.
func roundTrip(client *http.Client, request *http.Request, minErrorStatus int) ([]byte, error) {
	response, err := client.Do(request) //nolint:gosec // The address comes from the flags of the daemon, never from a workload.
	if err != nil {
		return nil, sanitize.WithoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	// A read error is ignored, because the status determines the result.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxResponseBytes))
	if response.StatusCode >= http.StatusOK && response.StatusCode < minErrorStatus {
		return body, nil
	}
	failure := statusError{response.StatusCode, strings.TrimSpace(string(body))}
	return nil, classify(failure, response.StatusCode, response.Header)
}

// classify wraps err according to the HTTP status. An error is permanent only if the notice itself was rejected or the
// URL is gone for good. A 401 or 403 is retried, because it ends when someone corrects the credentials.
func classify(err error, status int, header http.Header) error {
	switch status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return permanentError{err}
	case http.StatusNotFound, http.StatusMethodNotAllowed: // A server of static pages answers any POST with a 405.
		err = notFoundError{err}
	}
	if wait, _ := times.RetryAfter(header, time.Now()); wait > 0 {
		return newThrottledError(err, wait.Seconds())
	}
	return err
}

func newThrottledError(err error, seconds float64) throttledError {
	return throttledError{err, time.Duration(min(seconds, maxThrottle.Seconds()) * float64(time.Second))}
}
