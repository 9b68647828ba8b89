package registry

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"
	"unicode"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"skeg.dev/skeg/internal/sanitize"
)

const maxQuotedRunes = 400

// ErrNotFound matches the error for a missing tag, manifest or repository, and whatever ErrBlocked matches.
var ErrNotFound = errors.New("not found")

// ErrBlocked matches the error for an image that the registry refuses to serve to a credential that it accepts: a 412,
// or a 403 while other images can be read. It counts as missing, so that it cannot keep its own fix from being found.
var ErrBlocked error = blockedError{}

type blockedError struct{}

func (blockedError) Error() string { return "blocked by the registry" }

func (blockedError) Unwrap() error { return ErrNotFound }

// ErrDenied matches the error for a credential that was refused or could not be had.
var ErrDenied = errors.New("access denied")

// RetryAt returns the end of the wait, if err comes from a host that told the credential to wait.
func RetryAt(err error) (time.Time, bool) {
	if wait, ok := errors.AsType[*rateLimitError](err); ok {
		return wait.until, true
	}
	return time.Time{}, false
}

type rateLimitError struct {
	host  string
	until time.Time
}

func (e *rateLimitError) Error() string {
	return fmt.Sprintf("%s limits requests: waiting until %s", e.host, e.until.UTC().Format(time.RFC3339))
}

// statusError is an answer other than 200. Unlike the library's error it holds
// no request, with its credentials, and no URL, which a redirect may have signed.
type statusError struct {
	status int
	detail string
}

func (e *statusError) Error() string {
	text := strings.TrimSpace(fmt.Sprintf("%d %s", e.status, http.StatusText(e.status)))
	if e.detail != "" {
		text += ": " + e.detail
	}
	return text
}

func (e *statusError) Is(target error) bool {
	switch e.status {
	case http.StatusNotFound:
		return target == ErrNotFound
	case http.StatusPreconditionFailed: // Harbor's answer for an image that its policy forbids
		return errors.Is(ErrBlocked, target)
	case http.StatusUnauthorized, http.StatusForbidden:
		return target == ErrDenied
	}
	return false
}

func statusOf(err error) int {
	if answer, ok := errors.AsType[*statusError](err); ok {
		return answer.status
	}
	return 0
}

// withoutStatus keeps an error's text and drops its status, so that it matches neither ErrNotFound nor ErrDenied.
// It is for a status that says nothing about the repository or the credential.
func withoutStatus(err error) error {
	if statusOf(err) != 0 {
		return errors.New(err.Error())
	}
	return err
}

// checkStatus reads the registry's own words from an answer other than 200.
func checkStatus(response *http.Response, secrets ...string) error {
	err := transport.CheckError(response, http.StatusOK)
	if err == nil {
		return nil
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok {
		return newStatusError(answer, secrets)
	}
	return &statusError{status: response.StatusCode}
}

func newStatusError(answer *transport.Error, secrets []string) error {
	if len(answer.Errors) == 0 {
		return &statusError{status: answer.StatusCode}
	}
	detail := sanitize.Redact(string(answer.Errors[0].Code)+": "+answer.Errors[0].Message, secrets...)
	return &statusError{status: answer.StatusCode, detail: cleanServerText(detail)}
}

// cleanServerText makes a server's text safe for one line of a log or a terminal.
func cleanServerText(text string) string {
	words := strings.FieldsFunc(text, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	return fmt.Sprintf("%.*s", maxQuotedRunes, strings.Join(words, " "))
}
