package registry

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// tokenService guards the registry as GHCR does: the ping's challenge has a
// placeholder for a scope. A token is good for the password that got it.
func tokenService(realm *string, opens func(password string) bool) func(http.ResponseWriter, *http.Request) bool {
	return func(out http.ResponseWriter, r *http.Request) bool {
		password, hasToken := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer for:")
		switch {
		case r.URL.Host == *realm && r.FormValue("scope") == "repository:team/app:pull":
			_, password, _ = r.BasicAuth()
			return writeJSON(out, map[string]string{"token": "for:" + password})
		case r.URL.Host != app.Host():
			return writeError(out, http.StatusNotFound, "UNKNOWN", "")
		case !hasToken:
			out.Header().Set("WWW-Authenticate", `Bearer realm="https://`+*realm+`/token",scope="repository:user/image:pull"`)
			return writeError(out, http.StatusUnauthorized, "UNAUTHORIZED", "")
		}
		return !opens(password) && writeError(out, http.StatusForbidden, "DENIED", "")
	}
}

func TestEachNamespaceUsesItsOwnTokenOnOneHost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		secrets := &fakeSecrets{secrets: map[string]string{"a/pull": dockerConfig(app.Host(), "a"), "b/pull": dockerConfig(app.Host(), "b")}}
		w, valid := newFixture(t, Options{Secrets: secrets}), "a b"
		w.push("1.0.0", "amd64")
		w.intercept = tokenService(new("auth.example"), func(password string) bool { return password != "" && strings.Contains(valid, password) })
		w.mustPoll(pullWith("a"))
		w.mustPoll(pullWith("b"))
		valid = "a"
		w.mustPoll(pullWith("a"))
		_, err := w.Tags(t.Context(), pullWith("b"), app, time.Now())
		wantError(t, err, "403")
	})
}

func TestATokenServiceThatHasMovedIsFoundAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, realm := newFixture(t, Options{}), new("old.example")
		w.push("1.0.0", "amd64")
		w.intercept = tokenService(realm, func(string) bool { return true })
		w.mustPoll(Access{})
		*realm = "new.example"
		time.Sleep(2 * time.Minute)
		_, _ = w.poll(Access{}) // It goes to the old one.
		time.Sleep(time.Minute)
		w.mustPoll(Access{})
	})
}

func TestAnImageThatTheRegistryForbidsCountsAsMissing(t *testing.T) {
	w := newFixture(t, Options{})
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		return strings.Contains(r.URL.Path, "/manifests/") && writeError(out, http.StatusPreconditionFailed, "PROJECTPOLICYVIOLATION", "")
	}
	if _, err := w.Digest(t.Context(), Access{}, app, "1.0.0", time.Now()); !errors.Is(err, ErrNotFound) || !errors.Is(err, ErrBlocked) {
		t.Fatalf("got %v, want ErrNotFound and ErrBlocked", err)
	}
}
