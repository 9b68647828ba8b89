package registry

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// newFixtureWithSecrets returns an open registry with one image, and Secrets in namespace a that have their names for passwords.
func newFixtureWithSecrets(t *testing.T, secrets ...string) *fixture {
	t.Helper()
	k := &fakeSecrets{secrets: map[string]string{}}
	for _, name := range secrets {
		k.secrets["a/"+name] = dockerConfig(app.Host(), name)
	}
	w := newFixture(t, Options{Secrets: k})
	w.push("1.0.0", "amd64")
	return w
}

func using(secrets ...string) Access { return Access{Namespace: "a", Secrets: secrets} }

// passwordOf is empty for an anonymous request.
func passwordOf(r *http.Request) string {
	_, password, _ := r.BasicAuth()
	return password
}

func writeRetryAfter(out http.ResponseWriter, status int) bool {
	out.Header().Set("Retry-After", "600")
	return writeError(out, status, "TOOMANYREQUESTS", "")
}

// limit tells the requests with this password to wait, and leaves the others to the front that is there.
func (w *fixture) limit(password string, status int) {
	before := w.intercept
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if passwordOf(r) == password {
			return writeRetryAfter(out, status)
		}
		return before != nil && before(out, r)
	}
}

func (w *fixture) wantRateLimited(a Access) {
	w.t.Helper()
	if _, err := w.poll(a); !isRateLimited(err) {
		w.t.Errorf("%v: want a wait, got: %v", a.Secrets, err)
	}
}

func isRateLimited(err error) bool {
	_, limited := RetryAt(err)
	return limited
}

func TestARateLimitAppliesToOneCredential(t *testing.T) {
	accesses := map[string]Access{"": using(), "one": using("one"), "two": using("two")}
	for _, status := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		for limited := range accesses {
			synctest.Test(t, func(t *testing.T) {
				w := newFixtureWithSecrets(t, "one", "two")
				w.limit(limited, status)
				w.wantRateLimited(accesses[limited])
				until := time.Now().Add(10 * time.Minute)
				w.takeRequests()

				for password, access := range accesses {
					if password == limited {
						w.wantRateLimited(access)
						w.wantRequests()
						continue
					}
					w.mustPoll(access)
					w.wantRequests("GET tags")
				}

				if health := w.Health(); len(health) != 1 || !health[0].WaitUntil.Equal(until) {
					t.Errorf("got %+v, want a wait until %v", health, until)
				}
				w.intercept = nil
				time.Sleep(time.Until(until))
				w.mustPoll(accesses[limited])
				if health := w.Health()[0]; !health.WaitUntil.IsZero() {
					t.Errorf("after the wait: %+v", health)
				}
			})
		}
	}
}

// useTokens makes the registry ask for a token, which its service gives to anyone.
func (w *fixture) useTokens() {
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			return writeJSON(out, map[string]string{"token": "granted"})
		}
		return r.Header.Get("Authorization") != "Bearer granted" && askForToken(out)
	}
}

func TestATokenServiceRateLimitAppliesToOneCredential(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one", "two")
		w.useTokens()
		w.limit("one", http.StatusTooManyRequests)
		w.wantRateLimited(using("one"))
		w.wantRateLimited(using("one"))
		w.wantRequests("GET ping", "GET token")
		w.mustPoll(using("two"))
	})
}

func TestARateLimitedPingDoesNotBlockALogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one")
		w.useTokens()
		tokens := w.intercept
		w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
			return r.Header.Get("Authorization") == "" && writeRetryAfter(out, http.StatusTooManyRequests) || tokens(out, r)
		}
		w.mustPoll(using("one"))
		w.wantRateLimited(using())
		w.wantRequests("GET ping", "GET tags", "GET token", "GET tags")

		w.intercept = tokens
		time.Sleep(10 * time.Minute)
		w.mustPoll(using())
		w.wantRequests("GET ping", "GET token", "GET tags")
	})
}

func TestARateLimitFallsBackToTheNextCredentialButNotToAnonymous(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one", "two")
		w.mustPoll(using("one", "two"))
		w.limit("one", http.StatusTooManyRequests)
		w.mustPoll(using("one", "two"))

		w.limit("two", http.StatusTooManyRequests)
		w.takeRequests()
		w.wantRateLimited(using("one", "two"))
		if slices.ContainsFunc(w.sent, func(r *http.Request) bool { return passwordOf(r) != "two" }) {
			t.Errorf("sent %q", w.takeRequests())
		}
	})
}

func TestAnAnonymouslyReadImageIgnoresTheRateLimitOfASecret(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one")
		w.forbid(func(r *http.Request) bool { return passwordOf(r) == "one" })
		w.mustPoll(using("one"))
		w.limit("one", http.StatusTooManyRequests)
		time.Sleep(workingCredentialTTL + time.Minute)
		w.mustPoll(using("one"))
	})
}

func TestAnAnonymousRateLimitDoesNotHideNotFound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one")
		w.forbid(endsIn("blocked"))
		w.limit("", http.StatusTooManyRequests)
		for _, tag := range []string{"gone", "blocked"} {
			if _, err := w.Digest(t.Context(), using("one"), app, tag, time.Now()); !errors.Is(err, ErrNotFound) {
				t.Errorf("%s: got %v", tag, err)
			}
		}
	})
}

func TestRateLimitsAreBoundedAndPruned(t *testing.T) {
	limits, now := rateLimits{}, time.Now()
	limited := &http.Response{StatusCode: http.StatusTooManyRequests}
	for n := range maxRateLimits + 10 {
		limits.record(sha256.Sum256(fmt.Append(nil, n)), limited, now)
	}
	if len(limits) != maxRateLimits {
		t.Errorf("%d waits are kept", len(limits))
	}
	if limits.prune(now.Add(time.Hour)); len(limits) != 0 {
		t.Errorf("%d waits are kept after their end", len(limits))
	}
}

func TestBackoffDoublesPerCredential(t *testing.T) {
	limits, now := rateLimits{}, time.Now()
	limited := &http.Response{StatusCode: http.StatusTooManyRequests}
	var lengths []time.Duration
	for _, id := range []fingerprint{{1}, {1}, {2}, {1}} {
		until, _ := limits.record(id, limited, now)
		lengths, now = append(lengths, until.Sub(now)), until
	}
	if got := fmt.Sprint(lengths); got != "[5s 10s 5s 20s]" {
		t.Errorf("got %s", got)
	}
}
