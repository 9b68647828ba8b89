package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/image"
)

// workingCredentialTTL lets a credential that was passed over, and has been repaired since, take its place again.
const workingCredentialTTL = time.Hour

// workingCredential is the credential that worked, out of one list of candidates.
type workingCredential struct {
	credential fingerprint
	verifiedAt time.Time
}

// withAccess runs read with each of the caller's credentials until one opens the
// repository. After a refusal it reads the Secrets again, and tries what has changed.
func withAccess[V any](ctx context.Context, c *Client, a Access, repo image.Repository, read func(session) (V, error)) (V, error) {
	t, began := c.hosts.target(repo), time.Now()
	found := c.sources.find(ctx, a, t, refreshReason{})
	value, tried := tryEach(c, t, found, read)
	err := tried.finalError()
	if refresh := refreshAfter(tried, began); refresh.refused || refresh.notFoundOrLimited {
		before := found.id()
		if found = c.sources.find(ctx, a, t, refresh); found.id() != before {
			value, tried = tryEach(c, t, found, read)
			err = tried.finalError()
		}
	}
	if err != nil && len(found.problems) > 0 && (tried.anyDenied() || errors.Is(err, ErrNotFound)) {
		err = fmt.Errorf("%w (%s)", err, strings.Join(found.problems, "; "))
	}
	return value, err
}

// refreshAfter says whether the Secrets should be read again. A new pull secret may cure a 404 or a rate limit too.
func refreshAfter(tried attempts, began time.Time) refreshReason {
	err := tried.finalError()
	_, limited := RetryAt(err)
	return refreshReason{asOf: began, refused: tried.anyDenied(), notFoundOrLimited: limited || errors.Is(err, ErrNotFound)}
}

func tryEach[V any](c *Client, t target, found candidates, read func(session) (V, error)) (value V, tried attempts) {
	ordered, firstIsKnown := c.orderCredentials(t, found)
	key := cacheKey{repository: t.repository, credential: found.id()}
	for i, credential := range ordered {
		// Do not fall back to anonymous access while a credential is rate limited, since the nodes share that quota.
		if credential.source == anonymousSource && tried.earliestRateLimit() != nil && !c.workedLast(key, credential) {
			break
		}
		var err error
		value, err = read(session{client: c, target: t, credential: credential})
		tried = append(tried, attempt{credential: credential, err: err})
		known := firstIsKnown && i == 0
		if err == nil && !known {
			c.workingCredentials.Put(key, workingCredential{credential.id, time.Now()})
		}
		if !anotherMayWork(err, known) {
			break
		}
	}
	return value, tried
}

// anotherMayWork reports whether an error may be the credential's alone. A known credential has opened the repository before.
func anotherMayWork(err error, known bool) bool {
	_, limited := RetryAt(err)
	// Some registries hide a private repository behind 404, but not from a credential that has opened it.
	mayBeHidden := !known && errors.Is(err, ErrNotFound)
	return limited || mayBeHidden || errors.Is(err, ErrDenied) || errors.Is(err, ErrBlocked)
}

// workedLast reports whether the credential is the last that worked, however long ago.
func (c *Client) workedLast(key cacheKey, credential credential) bool {
	last, ok := c.workingCredentials.Peek(key)
	return ok && last.credential == credential.id
}

// orderCredentials puts the credential that worked last time first, and reports whether there is one.
func (c *Client) orderCredentials(t target, found candidates) (ordered []credential, firstIsKnown bool) {
	list := found.credentials
	if len(list) == 1 {
		return list, true
	}
	last, ok := c.workingCredentials.Peek(cacheKey{repository: t.repository, credential: found.id()})
	i := slices.IndexFunc(list, func(each credential) bool { return each.id == last.credential })
	if !ok || i < 0 || time.Since(last.verifiedAt) > workingCredentialTTL {
		return list, false
	}
	return slices.Concat(list[i:i+1], list[:i], list[i+1:]), true
}

// workingSession asks the registry only if it is not known yet which credential works.
// With an error it returns the session of the first credential.
func (c *Client) workingSession(ctx context.Context, a Access, repo image.Repository) (session, error) {
	t := c.hosts.target(repo)
	ordered, firstIsKnown := c.orderCredentials(t, c.sources.find(ctx, a, t, refreshReason{}))
	first := session{client: c, target: t, credential: ordered[0]}
	if firstIsKnown {
		return first, nil
	}
	working, err := withAccess(ctx, c, a, repo, func(s session) (session, error) {
		response, err := s.open(ctx, http.MethodGet, tagsPath+"?n=1") //nolint:bodyclose // discard closes it.
		if err == nil {
			discard(response)
		}
		return s, err
	})
	if err != nil {
		return first, err
	}
	return working, nil
}

type attempt struct {
	credential credential
	err        error
}

// attempts is never empty, since anonymous access is always a candidate.
type attempts []attempt

// anyDenied reports whether a credential was refused, other than anonymous access as the last resort.
func (as attempts) anyDenied() bool {
	if errors.Is(as[0].err, ErrDenied) {
		return true
	}
	return as.credentialError(ErrDenied) != nil
}

// credentialError returns the first error that matches target, of a credential other than anonymous access.
func (as attempts) credentialError(target error) error {
	for _, a := range as {
		if a.credential.source != anonymousSource && errors.Is(a.err, target) {
			return a.err
		}
	}
	return nil
}

// earliestRateLimit returns the error of the wait that ends first, if there is any.
func (as attempts) earliestRateLimit() (err error) {
	var first time.Time
	for _, a := range as {
		if until, limited := RetryAt(a.err); limited && (err == nil || until.Before(first)) {
			first, err = until, a.err
		}
	}
	return err
}

func (as attempts) finalError() error {
	last := as[len(as)-1]
	if last.err == nil {
		return nil
	}
	if blocked := as.credentialError(ErrBlocked); blocked != nil {
		return blocked
	}
	// Anonymous access sees no more than a credential that was accepted, so its wait does not matter then.
	_, lastWaits := RetryAt(last.err)
	if lastWaits && last.credential.source == anonymousSource && as.credentialError(ErrNotFound) != nil {
		return as[:len(as)-1].finalError()
	}
	if wait := as.earliestRateLimit(); wait != nil {
		return wait
	}
	if !errors.Is(last.err, ErrDenied) && !errors.Is(last.err, ErrNotFound) {
		return last.err
	}
	return as.deniedOrNotFoundError()
}

// deniedOrNotFoundError explains attempts that were all answered with a refusal or a 404.
func (as attempts) deniedOrNotFoundError() error {
	// A 404 for a credential that was accepted says more than the refusal of the others.
	var missing error
	var refusals []string
	for _, a := range as {
		switch {
		case errors.Is(a.err, ErrDenied):
			refusals = append(refusals, a.credential.source+": "+strings.TrimPrefix(a.err.Error(), ErrDenied.Error()+": "))
		case a.credential.source != anonymousSource || len(refusals) == 0:
			return a.err
		default:
			missing = a.err
		}
	}
	if missing != nil {
		return fmt.Errorf("%w (without credentials, after %s)", missing, strings.Join(refusals, "; "))
	}
	return fmt.Errorf("%w, or no such repository: %s", ErrDenied, strings.Join(refusals, "; "))
}
