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

	"skeg.dev/skeg/internal/netguard"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	defaultTokenSeconds = 60 // by distribution's token specification
	maxTokenSeconds     = 24 * 60 * 60
	tokenMargin         = 10 * time.Second
)

// authorization is the Authorization header for one repository and credential.
type authorization struct {
	header    string
	challenge *transport.Challenge
	obtained  time.Time
	expires   time.Time // zero for never
}

func (s session) currentAuthorization(ctx context.Context, challenge *transport.Challenge) (authorization, error) {
	cached, ok := s.client.authorizations.Peek(s.key(""))
	switch {
	case !ok:
		return s.renewAuthorization(ctx, challenge, time.Time{}, time.Time{})
	case cached.challenge.Scheme == "" && challenge.Scheme != "": // The ping had brought no challenge then.
		return s.renewAuthorization(ctx, challenge, cached.obtained.Add(time.Nanosecond), time.Time{})
	case cached.expires.IsZero() || time.Now().Before(cached.expires):
		return cached, nil
	}
	return s.renewAuthorization(ctx, cached.challenge, cached.obtained.Add(time.Nanosecond), time.Time{})
}

// renewAuthorization returns an authorization that was obtained at or after since. If refusedAt is set, a cloud login
// from before that time is replaced too.
func (s session) renewAuthorization(ctx context.Context, challenge *transport.Challenge, since, refusedAt time.Time) (authorization, error) {
	return s.client.authorizations.Get(ctx, s.key(""), since, func(ctx context.Context) (authorization, error) {
		login, loginExpires := s.credential.login, time.Time{}
		if s.credential.renew != nil {
			var err error
			if login, loginExpires, err = s.credential.renew(ctx, refusedAt); err != nil {
				return authorization{}, fmt.Errorf("%w: %s", ErrDenied, cleanServerText(err.Error()))
			}
		}
		if isBearer(challenge) && login.RegistryToken == "" {
			return s.exchange(ctx, challenge, login)
		}
		return authorization{header: directHeader(login), challenge: challenge, obtained: time.Now(), expires: loginExpires}, nil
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
func (s session) exchange(ctx context.Context, challenge *transport.Challenge, login authn.AuthConfig) (authorization, error) {
	realm, err := url.Parse(challenge.Parameters["realm"])
	if err != nil || realm.Host == "" {
		return authorization{}, fmt.Errorf("get token: the registry's realm %.100q is no URL", challenge.Parameters["realm"])
	}
	registry, err := name.NewRegistry(s.host.trustedRealm(realm))
	if err != nil {
		return authorization{}, fmt.Errorf("get token from %q: %w", realm.Host, err)
	}
	answered := false
	restricted := roundTripFunc(func(request *http.Request) (*http.Response, error) {
		if request.Method != http.MethodGet && request.URL.Host != realm.Host {
			return nil, fmt.Errorf("refuse to send credentials on to %q", request.URL.Host)
		}
		response, err := s.host.send(s.credential.id, request)
		answered = err == nil && response.StatusCode == http.StatusOK
		return response, err
	})
	began := time.Now()
	token, err := transport.Exchange(ctx, registry, authn.FromConfig(login), restricted, s.scopes(challenge), challenge)
	if err != nil {
		return authorization{}, fmt.Errorf("get token from %q: %w", realm.Host, exchangeError(err, answered, login))
	}
	lifetime := time.Duration(min(cmp.Or(max(token.ExpiresIn, 0), defaultTokenSeconds), maxTokenSeconds)) * time.Second
	return authorization{
		header:    "Bearer " + cmp.Or(token.Token, token.AccessToken),
		challenge: challenge,
		obtained:  time.Now(),
		expires:   began.Add(lifetime - min(lifetime/10, tokenMargin)),
	}, nil
}

// trustedRealm returns the one host that the library lets be a private address. That is the
// registry, unless its token service is on the same machine or both are on a private network.
func (h *host) trustedRealm(realm *url.URL) string {
	own, other := hostname(h.address), realm.Hostname()
	if own == other || netguard.IsLoopback(own) && netguard.IsLoopback(other) || isPrivate(own) && isPrivate(other) {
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
		return sanitize.WithoutURL(err)
	}
	err = newStatusError(refusal, secretsOf(login))
	switch {
	case refusal.StatusCode == http.StatusBadRequest: // OAuth's invalid_grant (RFC 6749, 5.2)
		return fmt.Errorf("%w: %w", ErrDenied, err)
	case errors.Is(err, ErrDenied):
		return err
	}
	return withoutStatus(err)
}
