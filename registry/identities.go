package registry

import (
	"context"
	"crypto/sha256"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"skeg.dev/skeg/registry/internal/cloud"
	"skeg.dev/skeg/registry/internal/memo"
)

const (
	loginTimeout = 20 * time.Second
	// minLoginInterval separates logins that fail, or that the registry keeps refusing.
	minLoginInterval = time.Minute
	// loginMargin is under the five minutes before expiry at which metadata services renew their tokens.
	loginMargin = 3 * time.Minute
)

// identities keeps one cloud login per registry host.
type identities struct {
	providerOf func(host string) (cloud.Provider, bool)
	logins     *memo.Cache[string, cloudLogin]
}

type cloudLogin struct {
	cloud.Login
	renewAt time.Time
	// forced marks a login that replaced a refused one.
	forced bool
}

func newIdentities() *identities {
	return &identities{providerOf: cloud.For, logins: memo.New[string, cloudLogin](memo.Limits{
		Timeout: loginTimeout,
		Failure: func(error) time.Duration { return minLoginInterval },
		Idle:    hostTTL,
		Entries: maxCacheEntries,
	})}
}

// credential logs in only once it is used. Its fingerprint outlasts each login, and so do the caches.
func (i *identities) credential(host string) (credential, bool) {
	provider, ok := i.providerOf(host)
	if !ok {
		return credential{}, false
	}
	return credential{
		id:     sha256.Sum256([]byte(provider.Name)),
		source: provider.Name,
		renew: func(ctx context.Context, refusedAt time.Time) (authn.AuthConfig, time.Time, error) {
			login, err := i.login(ctx, provider, host, refusedAt)
			return authn.AuthConfig{Username: login.Username, Password: login.Password}, login.renewAt, err
		},
	}, true
}

func (i *identities) login(ctx context.Context, provider cloud.Provider, host string, refusedAt time.Time) (cloudLogin, error) {
	var since time.Time
	cached, ok := i.logins.Peek(host)
	switch {
	case !ok:
	case !time.Now().Before(cached.renewAt):
		since = cached.renewAt
	case cached.forced && !refusedAt.IsZero():
		since = refusedAt.Add(-minLoginInterval)
	default:
		since = refusedAt
	}
	return i.logins.Get(ctx, host, since, func(ctx context.Context) (cloudLogin, error) {
		login, err := provider.Login(ctx, host)
		now := time.Now()
		if err != nil && now.Before(cached.Expires) {
			// The old login may serve until the cloud is back.
			return cloudLogin{Login: cached.Login, renewAt: now.Add(minLoginInterval), forced: true}, nil
		}
		return cloudLogin{Login: login, renewAt: now.Add(max(login.Expires.Sub(now)-loginMargin, minLoginInterval)), forced: !refusedAt.IsZero()}, err
	})
}
