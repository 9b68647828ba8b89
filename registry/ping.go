package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"skeg.dev/skeg/internal/sanitize"
)

// endpoint is what a ping tells of a host.
type endpoint struct {
	scheme    string
	challenge *transport.Challenge
	// expires is set if the ping was told to wait, and so brought no challenge.
	expires time.Time
}

// endpoint pings the host once. The library's own ping would fall back to HTTP
// for any private address, with credentials and without being asked.
func (h *host) endpoint(ctx context.Context) (endpoint, error) {
	var since time.Time
	if cached, ok := h.pool.pings.Peek(h.name); ok && !time.Now().Before(cached.expires) {
		since = cached.expires
	}
	return h.pool.pings.Get(ctx, h.name, since, func(ctx context.Context) (endpoint, error) {
		found, err := h.ping(ctx, h.schemes[0])
		if len(h.schemes) == 1 && errors.Is(err, http.ErrSchemeMismatch) {
			return found, fmt.Errorf("%w; for a registry without TLS, give --registry-plain-http HOST", err)
		}
		if err == nil || len(h.schemes) == 1 {
			return found, err
		}
		found, fallbackErr := h.ping(ctx, h.schemes[1])
		if fallbackErr != nil {
			return found, fmt.Errorf("%w; %w", err, fallbackErr)
		}
		return found, nil
	})
}

func (h *host) ping(ctx context.Context, scheme string) (endpoint, error) {
	base := scheme + "://" + h.address
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, base+"/v2/", nil)
	if err != nil {
		return endpoint{}, fmt.Errorf("reach %s: %w", base, err)
	}
	// A ping is anonymous, but every credential needs it, so it does not wait with anonymous access.
	anonymous := roundTripFunc(func(request *http.Request) (*http.Response, error) { return h.sendNow(fingerprint{}, request) })
	response, err := (&http.Client{Transport: anonymous}).Do(request) //nolint:bodyclose // discard closes it.
	if until, limited := RetryAt(err); limited {
		// Other credentials may still be welcome. They get the challenge with the repository's 401.
		return endpoint{scheme: scheme, challenge: &transport.Challenge{}, expires: until}, nil
	}
	if err != nil {
		return endpoint{}, fmt.Errorf("reach %s: %w", base, sanitize.WithoutURL(err))
	}
	defer discard(response)
	if err := checkStatus(response); err != nil && response.StatusCode != http.StatusUnauthorized {
		return endpoint{}, fmt.Errorf("reach %s: %w", base, withoutStatus(err))
	}
	if response.Request.URL.Host != h.address {
		// Another host's challenge must not draw this one's credentials.
		return endpoint{scheme: scheme, challenge: &transport.Challenge{}}, nil
	}
	challenge := challengeOf(ctx, response)
	delete(challenge.Parameters, "scope") // A ping names no repository, so any scope is a placeholder.
	return endpoint{scheme: response.Request.URL.Scheme, challenge: challenge}, nil
}

// invalidateScheme has the next request ping again, in case the host has turned TLS on or off.
func (h *host) invalidateScheme() {
	if len(h.schemes) > 1 {
		h.pool.pings.Forget(h.name)
	}
}

// challengeOf reads WWW-Authenticate. The library exports its parser only as
// part of Ping, so the answer is replayed to that and nothing is sent.
func challengeOf(ctx context.Context, response *http.Response) *transport.Challenge {
	replay := roundTripFunc(func(*http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: response.StatusCode, Header: response.Header, Body: http.NoBody}, nil
	})
	challenge, err := transport.Ping(ctx, name.Registry{}, replay)
	if err != nil {
		return &transport.Challenge{}
	}
	challenge.Insecure = response.Request.URL.Scheme == "http"
	return challenge
}
