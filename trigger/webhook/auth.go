package webhook

import (
	"crypto/hmac"
	"encoding/hex"
	"errors"
	"hash"
	"net/http"
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

// signature is a header in which a sender puts the hex HMAC of the raw body.
type signature struct {
	header string
	hash   func() hash.Hash
}

// authenticator decides whether a call has a valid credential.
type authenticator struct {
	tokens []string
	// basic is "user:password", or empty.
	basic string
	// enforced is true if a call without a credential is refused.
	enforced bool
}

func newAuthenticator(options Options) (authenticator, error) {
	var a authenticator
	for _, token := range options.Tokens {
		// A Secret made with echo ends in a newline, which no header can carry.
		if token = strings.TrimSpace(strings.TrimPrefix(token, "\ufeff")); token != "" {
			a.tokens = append(a.tokens, token)
		}
	}
	if len(options.Tokens) > 0 && len(a.tokens) == 0 {
		return authenticator{}, errors.New("the webhook token is blank: give it a value, or leave it unset to accept any caller")
	}
	if options.BasicUser != "" || options.BasicPassword != "" {
		user, password := strings.TrimSpace(options.BasicUser), strings.TrimSpace(options.BasicPassword)
		if user == "" || password == "" {
			return authenticator{}, errors.New("authenticated webhooks need both BASIC_AUTH_USER and BASIC_AUTH_PASSWORD")
		}
		a.basic = user + ":" + password
	}
	a.enforced = a.basic != "" || len(a.tokens) > 0 && !options.LogOnly
	return a, nil
}

func (a authenticator) warning() string {
	switch {
	case a.enforced:
		return ""
	case len(a.tokens) > 0:
		return "webhook authentication is log-only: a call without the token is logged and accepted"
	default:
		return "webhooks accept any caller: set --webhook-token"
	}
}

// hasValidCredential looks at everything that does not need the body. One valid
// credential is enough, since Pub/Sub and proxies add an Authorization of their own.
func (a authenticator) hasValidCredential(c *call) bool {
	var offered []string
	for _, token := range c.URL.Query()["token"] {
		// A "+" that was pasted into a URL arrives as a space.
		offered = append(offered, token, strings.ReplaceAll(token, " ", "+"))
	}
	for _, value := range c.Header.Values("Authorization") {
		offered = append(offered, value)
		if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Bearer") {
			offered = append(offered, token)
		}
	}
	if c.sender.tokenHeader != "" {
		offered = append(offered, c.Header.Get(c.sender.tokenHeader))
	}
	valid := false
	if user, password, ok := c.BasicAuth(); ok {
		offered = append(offered, password)
		valid = a.basic != "" && sanitize.SameSecret(strings.TrimSpace(user)+":"+strings.TrimSpace(password), a.basic)
	}
	for _, candidate := range offered {
		for _, token := range a.tokens {
			valid = sanitize.SameSecret(strings.TrimSpace(candidate), token) || valid
		}
	}
	return valid
}

func (a authenticator) hasValidSignature(c *call, body []byte) bool {
	valid := false
	for _, s := range c.sender.signatures {
		value := strings.ToLower(strings.TrimSpace(c.Header.Get(s.header)))
		claimed, err := hex.DecodeString(strings.TrimPrefix(value, "sha256="))
		if err != nil || len(claimed) == 0 {
			continue
		}
		for _, token := range a.tokens {
			mac := hmac.New(s.hash, []byte(token))
			mac.Write(body)
			valid = hmac.Equal(mac.Sum(nil), claimed) || valid
		}
	}
	return valid
}

func (a authenticator) unauthorized(s sender) reply {
	var ways []string
	if len(a.tokens) > 0 {
		ways = append(ways, "the webhook token as ?token= or in the Authorization header")
		if len(s.signatures) > 0 {
			ways = append(ways, "a signature made with it in "+s.signatures[0].header)
		}
	}
	if a.basic != "" {
		ways = append(ways, "the Basic user and password")
	}
	return errorReply(http.StatusUnauthorized, "the credential is missing or wrong: send "+strings.Join(ways, ", or "))
}
