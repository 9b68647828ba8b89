package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxAnswer = 256 << 10 // Slack echoes the whole message.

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
			Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, IdleConnTimeout: time.Minute, MaxIdleConnsPerHost: webhookParallel},
			CheckRedirect: keepThePost,
		},
	}
}

// keepThePost follows only a redirect that repeats the POST at the same place.
// After a 302 a login page would answer 200, and the notice would be lost.
func keepThePost(next *http.Request, via []*http.Request) error {
	first := via[0].URL
	if next.Method != http.MethodPost || next.URL.Host != first.Host || next.URL.Scheme != first.Scheme || len(via) > 3 {
		return http.ErrUseLastResponse
	}
	return nil
}

// statusError is an answer whose status means failure.
type statusError struct {
	code int
	body string
}

func (e statusError) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("HTTP %d %s: %s", e.code, http.StatusText(e.code), e.body), ": ")
}

// post sends payload, and returns the body of a 2xx answer.
func post[T any](ctx context.Context, to *endpoint, id string, payload T) ([]byte, error) {
	var body bytes.Buffer
	encoder := json.NewEncoder(&body)
	encoder.SetEscapeHTML(false) // Six bytes for one would break size limits.
	if err := encoder.Encode(payload); err != nil {
		return nil, refusal{fmt.Errorf("encode the notice: %w", err)}
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, to.url, &body)
	if err != nil {
		return nil, withoutURL(err)
	}
	maps.Copy(request.Header, to.header)
	request.Header.Set("Idempotency-Key", id)
	return exchange(to.client, request, http.StatusMultipleChoices)
}

// exchange returns the body of an answer whose status is from 200 to below firstFailure.
func exchange(client *http.Client, request *http.Request, firstFailure int) ([]byte, error) {
	response, err := client.Do(request) //nolint:gosec // The address comes from the flags of the daemon, never from a workload.
	if err != nil {
		return nil, withoutURL(err)
	}
	defer func() { _ = response.Body.Close() }()
	answer, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // The status has decided.
	if response.StatusCode >= http.StatusOK && response.StatusCode < firstFailure {
		return answer, nil
	}
	return nil, classify(statusError{response.StatusCode, strings.TrimSpace(string(answer))}, response.StatusCode, response.Header.Get("Retry-After"))
}

func withoutURL(err error) error {
	if quoting := (*url.Error)(nil); errors.As(err, &quoting) {
		return quoting.Err
	}
	return err
}

// classify gives up at once only on a fault of the notice itself, or on an
// address that is gone for good. A 401 or 403 heals when the secret is mended.
func classify(err error, status int, retryAfter string) error {
	switch status {
	case http.StatusBadRequest, http.StatusGone, http.StatusRequestEntityTooLarge,
		http.StatusUnsupportedMediaType, http.StatusUnprocessableEntity:
		return refusal{err}
	case http.StatusNotFound, http.StatusMethodNotAllowed: // A server of static pages answers any POST with a 405.
		err = notFound{err}
	}
	if seconds, parseErr := strconv.ParseFloat(retryAfter, 64); parseErr == nil && seconds > 0 {
		return throttledFor(err, seconds)
	}
	if date, parseErr := http.ParseTime(retryAfter); parseErr == nil {
		return throttled{err, time.Until(date)}
	}
	return err
}

func throttledFor(err error, seconds float64) throttled {
	return throttled{err, time.Duration(min(seconds, maxThrottle.Seconds()) * float64(time.Second))}
}
