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
	// A word this long is a token in some encoding, not prose.
	tokenLength = 24
	// Part of a secret this long is hidden inside other words too.
	fragmentLength = 6
)

var (
	anyURL  = regexp.MustCompile(`[A-Za-z][A-Za-z0-9+.-]*://[^\s"]*`)
	anyWord = regexp.MustCompile(`[\pL\pN]+`)
)

// describe words err without the secrets. Libraries and servers quote them in
// pieces and rearranged, so it hides each word of them and every URL.
func describe(err error, secrets []string) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "no answer in time"
	}
	var hidden []string
	for _, secret := range secrets {
		decoded, _ := url.PathUnescape(secret) // Empty if it is no URL.
		hidden = append(hidden, anyWord.FindAllString(strings.ToLower(secret+" "+decoded), -1)...)
	}
	text := anyURL.ReplaceAllString(tidy(err.Error()), redacted)
	return sanitize.Cut(anyWord.ReplaceAllStringFunc(text, func(word string) string {
		lower := strings.ToLower(word)
		if len(word) >= tokenLength || slices.ContainsFunc(hidden, func(part string) bool {
			return lower == part || len(part) >= fragmentLength && strings.Contains(lower, part)
		}) {
			return redacted
		}
		return word
	}), maxName)
}

// secretsOf returns the parts of an endpoint that may grant access.
func secretsOf(endpoint *url.URL) []string {
	return []string{endpoint.User.String(), endpoint.RequestURI()}
}
