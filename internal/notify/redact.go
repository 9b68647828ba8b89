package notify

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

const (
	redacted = "***"
	// A word of at least this length is assumed to be a token, and is always redacted.
	minTokenLength = 24
	// A part of a secret of at least this length is also redacted where it occurs inside a longer word.
	minFragmentLength = 6
)

var (
	anyURL  = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"]*`)
	anyWord = regexp.MustCompile(`[\pL\pN]+`)
)

// redactError returns the text of err without the secrets. Libraries and servers may quote a secret in pieces or in
// another order, so it redacts each word of each secret, and every URL.
func redactError(err error, secrets []string) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	var hidden []string
	for _, secret := range secrets {
		decoded, _ := url.PathUnescape(secret) // Empty if it is no URL.
		hidden = append(hidden, anyWord.FindAllString(strings.ToLower(secret+" "+decoded), -1)...)
	}
	text := anyURL.ReplaceAllString(trimLine(err.Error()), redacted)
	return sanitize.Cut(anyWord.ReplaceAllStringFunc(text, func(word string) string {
		lower := strings.ToLower(word)
		reveals := func(part string) bool {
			if len(part) < minFragmentLength {
				return lower == part
			}
			return strings.Contains(lower, part)
		}
		if len(word) >= minTokenLength || slices.ContainsFunc(hidden, reveals) {
			return redacted
		}
		return word
	}), maxName)
}

// secretsOf returns the parts of an endpoint that may grant access.
func secretsOf(endpoint *url.URL) []string {
	return []string{endpoint.User.String(), endpoint.RequestURI()}
}
