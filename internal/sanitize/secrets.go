package sanitize

import (
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"net/url"
	"strings"
)

// Redact hides each of the secrets in a text, since a server may quote the credential that it refuses.
func Redact(text string, secrets ...string) string {
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[redacted]")
		}
	}
	return text
}

// WithoutURL drops the method and the URL that an http.Client puts before each error. A URL may contain a secret.
func WithoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return WithoutURL(wrapped.Err)
	}
	return err
}

// WithoutLogin hides all that stands before the last "@" of a URL. It does not parse the URL, since it is meant for
// errors about URLs that may be malformed.
func WithoutLogin(text string) string {
	if at := strings.LastIndex(text, "@"); at >= 0 {
		return "…" + text[at:]
	}
	return text
}

// SameSecret compares the hashes of two secrets, so that its duration reveals neither their content nor their length.
func SameSecret(a, b string) bool {
	sumA, sumB := sha256.Sum256([]byte(a)), sha256.Sum256([]byte(b))
	return subtle.ConstantTimeCompare(sumA[:], sumB[:]) == 1
}
