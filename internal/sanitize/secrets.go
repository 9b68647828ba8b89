package sanitize

import (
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
