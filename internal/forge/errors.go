package forge

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/times"
)

const (
	maxErrorLength = 1000

	// GitHub asks for a wait of at least a minute when it names no time.
	defaultRateLimitWait = time.Minute
	// No limit lasts longer than this, so a later time comes from a wrong clock or a wrong header.
	maxRateLimitWait = time.Hour
)

var (
	// ErrNotFound means that the pull request or the repository does not exist, or that the token may not see it.
	ErrNotFound = errors.New("not found")

	errNotJSON  = errors.New("the answer is not the expected JSON")
	errArchived = errors.New("the repository is archived")
	errDisabled = errors.New("the repository has pull requests turned off")
	errNoToken  = errors.New(`pull requests need an API token in the Secret's "password" or, for SSH, "bearerToken"`)
)

// RateLimitError means that the forge takes no calls for now. It is returned as a pointer.
type RateLimitError struct{ RetryAt time.Time }

func (e *RateLimitError) Error() string {
	return "the forge's rate limit is exceeded until " + e.RetryAt.UTC().Format(time.RFC3339)
}

// statusError is an answer with a status of 400 or above.
type statusError struct {
	code    int
	message string
}

func (e *statusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.code, e.message) }

func (e *statusError) Is(target error) bool {
	return target == ErrNotFound && e.code == http.StatusNotFound
}

// rateLimit returns nil unless a failed call ran into a rate limit.
func rateLimit(response *http.Response, message string, now time.Time) *RateLimitError {
	header := response.Header
	exhausted := header.Get("X-RateLimit-Remaining") == "0"
	// GitHub answers with 403 as well as with 429.
	mentioned := exhausted || header.Get("Retry-After") != "" || strings.Contains(message, "rate limit")
	forbidden := response.StatusCode == http.StatusForbidden && mentioned
	if response.StatusCode != http.StatusTooManyRequests && !forbidden {
		return nil
	}
	reset := header.Get("RateLimit-Reset")
	if exhausted {
		reset = header.Get("X-RateLimit-Reset")
	}
	wait, hasRetryAfter := times.RetryAfter(header, now)
	if epoch, err := strconv.ParseInt(reset, 10, 64); err == nil && !hasRetryAfter {
		wait = time.Unix(epoch, 0).Sub(now)
	}
	if wait <= 0 {
		wait = defaultRateLimitWait
	}
	return &RateLimitError{RetryAt: now.Add(min(wait, maxRateLimitWait))}
}

// wrap names the action and makes the text safe to show, as any part of it may come from the forge.
func wrap(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	text := fmt.Sprintf(format, args...) + ": " + sanitize.WithoutURL(err).Error()
	return sanitize.Error(sanitize.Cut(sanitize.Line(text), maxErrorLength), err)
}

// isDenied reports whether the token may not make a call, or the forge has the feature turned off.
func isDenied(err error) bool {
	status, ok := errors.AsType[*statusError](err)
	return ok && slices.Contains([]int{http.StatusForbidden, http.StatusNotFound, http.StatusGone}, status.code)
}
