package registry

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

const (
	defaultTokenSeconds = 60 // by distribution's token specification
	longestTokenSeconds = 24 * 60 * 60
	tokenMargin         = 10 * time.Second
)

// grant is the Authorization header for one repository and credential.
type grant struct {
	header    string
	challenge *transport.Challenge
	obtained  time.Time
	expires   time.Time // zero for never
}

func (s session) currentGrant(ctx context.Context, challenge *transport.Challenge) (grant, error) {
	held, ok := s.client.grants.Peek(s.key(""))
	switch {
	case !ok:
		return s.renewGrant(ctx, challenge, time.Time{}, time.Time{})
	case held.challenge.Scheme == "" && challenge.Scheme != "": // The ping had brought no challenge then.
		return s.renewGrant(ctx, challenge, held.obtained.Add(time.Nanosecond), time.Time{})
	case held.expires.IsZero() || time.Now().Before(held.expires):
		return held, nil
	}
	return s.renewGrant(ctx, held.challenge, held.obtained.Add(time.Nanosecond), time.Time{})
}

// renewGrant returns a grant from since or later. If refused is set, a cloud login from before it is replaced too.
func (s session) renewGrant(ctx context.Context, challenge *transport.Challenge, since, refused time.Time) (grant, error) {
	return s.client.grants.Get(ctx, s.key(""), since, func(ctx context.Context) (grant, error) {
		login, loginExpires := s.credential.login, time.Time{}
		if s.credential.renewable != nil {
			var err error
			if login, loginExpires, err = s.credential.renewable(ctx, refused); err != nil {
				return grant{}, fmt.Errorf("%w: %s", ErrDenied, printable(err.Error()))
			}
		}
		if isBearer(challenge) && login.RegistryToken == "" {
			return s.exchange(ctx, challenge, login)
		}
		return grant{header: directHeader(login), challenge: challenge, obtained: time.Now(), expires: loginExpires}, nil
	})
}

func directHeader(login authn.AuthConfig) string {
	switch {
	case login.RegistryToken != "":
		return "Bearer " + login.RegistryToken
	case login.Username != "" || login.Password != "":
		return "Basic " + basicToken(login)
	}
	return ""
}

func basicToken(login authn.AuthConfig) string {
	return base64.StdEncoding.EncodeToString([]byte(login.Username + ":" + login.Password))
}

func secretsOf(login authn.AuthConfig) []string {
	return []string{basicToken(login), login.Password, login.IdentityToken, login.RegistryToken}
}

func isBearer(challenge *transport.Challenge) bool {
	return strings.EqualFold(challenge.Scheme, "bearer")
}

// scopes puts the challenge's scope first, since some token services read only one.
func (s session) scopes(challenge *transport.Challenge) []string {
	own := "repository:" + s.path + ":pull"
	return slices.Compact([]string{cmp.Or(challenge.Parameters["scope"], own), own})
}

func (s session) sameChallenge(a, b *transport.Challenge) bool {
	return isBearer(a) == isBearer(b) && a.Parameters["realm"] == b.Parameters["realm"] &&
		a.Parameters["service"] == b.Parameters["service"] && slices.Equal(s.scopes(a), s.scopes(b))
}

// exchange trades a login for a token at the challenge's realm.
func (s session) exchange(ctx context.Context, challenge *transport.Challenge, login authn.AuthConfig) (grant, error) {
	realm, err := url.Parse(challenge.Parameters["realm"])
	if err != nil || realm.Host == "" {
		return grant{}, fmt.Errorf("get token: the registry's realm %.100q is no URL", challenge.Parameters["realm"])
	}
	registry, err := name.NewRegistry(s.host.trustedRealm(realm))
	if err != nil {
		return grant{}, fmt.Errorf("get token from %q: %w", realm.Host, err)
	}
	answered := false
	confined := roundTripFunc(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodGet && request.URL.Host != realm.Host {
			return nil, fmt.Errorf("refuse to send credentials on to %q", request.URL.Host)
		}
		response, err := s.host.send(s.credential.id, request)
		answered = err == nil && response.StatusCode == http.StatusOK
		return response, err
	})
	began := time.Now()
	token, err := transport.Exchange(ctx, registry, authn.FromConfig(login), confined, s.scopes(challenge), challenge)
	if err != nil {
		return grant{}, fmt.Errorf("get token from %q: %w", realm.Host, exchangeError(err, answered, login))
	}
	life := time.Duration(min(cmp.Or(max(token.ExpiresIn, 0), defaultTokenSeconds), longestTokenSeconds)) * time.Second
	return grant{
		header:    "Bearer " + cmp.Or(token.Token, token.AccessToken),
		challenge: challenge,
		obtained:  time.Now(),
		expires:   began.Add(life - min(life/10, tokenMargin)),
	}, nil
}

// trustedRealm returns the one host that the library lets be a private address. That is the
// registry, unless its token service is on the same machine or both are on a private network.
func (h *host) trustedRealm(realm *url.URL) string {
	own, other := hostname(h.address), realm.Hostname()
	if own == other || isLoopback(own) && isLoopback(other) || isPrivate(own) && isPrivate(other) {
		return realm.Host
	}
	return h.address
}

func exchangeError(err error, answered bool, login authn.AuthConfig) error {
	if answered {
		return errors.New("the answer holds no token") // The library's error would quote it.
	}
	refusal, ok := errors.AsType[*transport.Error](err)
	if !ok {
		return withoutURL(err)
	}
	err = newStatusError(refusal, secretsOf(login))
	switch {
	case refusal.StatusCode == http.StatusBadRequest: // OAuth's invalid_grant (RFC 6749, 5.2)
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case errors.Is(err, ErrDenied):
		return err
	}
	return unclassified(err)
}
