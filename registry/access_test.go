package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"

	"skeg.dev/skeg/registry/internal/cloud"
)

// newPrivateFixture returns a world whose registry wants *password, and a cluster with it in Secret a/pull.
func newPrivateFixture(t *testing.T, password *string) (*fixture, *fakeSecrets) {
	t.Helper()
	k := &fakeSecrets{secrets: map[string]string{"a/pull": dockerConfig(app.Host(), *password)}}
	w := newFixture(t, Options{Secrets: k})
	w.push("1.0.0", "amd64")
	w.intercept = requirePassword(password)
	return w, k
}

func TestEqualCredentialsShareOneRequestAndOthersAreDenied(t *testing.T) {
	w, k := newPrivateFixture(t, new("right"))
	for n := range 50 {
		k.secrets[fmt.Sprint(n, "/pull")] = k.secrets["a/pull"]
	}
	var callers sync.WaitGroup
	since := time.Now()
	for n := range 1000 {
		callers.Go(func() {
			if _, err := w.Tags(t.Context(), pullWith(fmt.Sprint(n%50)), app, since); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	if w.wantRequests("GET ping", "GET tags"); k.reads != 100 {
		t.Errorf("%d reads for 50 ServiceAccounts and 50 Secrets", k.reads)
	}
	manifest, err := w.Fetch(t.Context(), pullWith("a"), app, "1.0.0", since, nil)
	if err != nil {
		t.Fatal(err)
	}
	_, err = w.Tags(t.Context(), pullWith("stranger"), app, since)
	wantError(t, err, "access denied", "Secret stranger/pull is missing")
	_, err = w.Digest(t.Context(), pullWith("stranger"), app, "1.0.0", since)
	wantError(t, err, "access denied")
	_, err = w.Manifest(t.Context(), pullWith("stranger"), app, manifest.Digest, nil)
	wantError(t, err, "access denied")
}

func TestCredentialsAreTriedInOrderAndTheGoodOneIsRemembered(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	if err := os.WriteFile(filepath.Join(os.Getenv("DOCKER_CONFIG"), "config.json"), []byte(dockerConfig(app.Host(), "user")), 0o600); err != nil {
		t.Fatal(err)
	}
	k := &fakeSecrets{accounts: map[string][]string{"a/default": {"gone", "account"}}, secrets: map[string]string{}}
	for _, name := range []string{"setting", "template", "account"} {
		k.secrets["a/"+name] = dockerConfig(app.Host(), name)
	}
	w := newFixture(t, Options{Secrets: k, DockerConfig: dockerConfig(app.Host(), "daemon"), UserDockerConfig: true})
	w.push("1.0.0", "amd64")
	w.intercept = requirePassword(new("user"))
	access := Access{Namespace: "a", Secrets: []string{"setting", "template"}}

	w.mustPoll(access)
	w.mustPoll(access)
	var got []string
	for _, r := range w.sent[1:] {
		_, password, _ := r.BasicAuth()
		got = append(got, password)
	}
	if order := strings.Join(got, " "); order != "setting template account daemon user user" {
		t.Errorf("tried %s", order)
	}
	if source := w.CredentialSource(t.Context(), access, app); source != userConfigSource {
		t.Errorf("source is %q", source)
	}
	w.Forget(app)
	if _, kept := w.sources.userConfig.cache.Peek(string(app)); kept {
		t.Error("the login of a forgotten repository is kept")
	}
}

func TestSecretsAreReadAgainOnlyAfterARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		password := new("first")
		w, k := newPrivateFixture(t, password)
		for range 200 {
			time.Sleep(time.Minute)
			w.mustPoll(pullWith("a"))
		}
		if requests := len(w.takeRequests()); k.reads != 2 || requests != 201 {
			t.Errorf("200 polls took %d reads and %d requests", k.reads, requests)
		}
		*password, k.secrets["a/pull"] = "second", dockerConfig(app.Host(), "second")
		w.mustPoll(pullWith("a"))
	})
}

func TestAPullSecretThatIsCreatedLaterEndsAnAnonymousRateLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		password := new("right")
		w, k := newPrivateFixture(t, password)
		secret, private := k.secrets["a/pull"], requirePassword(password)
		delete(k.secrets, "a/pull")
		w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
			if r.URL.Path != "/v2/" && r.Header.Get("Authorization") == "" {
				out.Header().Set("Retry-After", "21600")
				return writeError(out, http.StatusTooManyRequests, "TOOMANYREQUESTS", "")
			}
			return private(out, r)
		}
		_, err := w.poll(pullWith("a"))
		if _, limited := RetryAt(err); !limited {
			t.Fatalf("got %v, want a rate limit", err)
		}

		k.secrets["a/pull"] = secret
		time.Sleep(maxRereadInterval + time.Second)

		w.mustPoll(pullWith("a"))
	})
}

func TestARepositoryThatAlwaysFailsCausesFewSecretReads(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		synctest.Test(t, func(t *testing.T) {
			w, k := newPrivateFixture(t, new("right"))
			w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
				return r.URL.Path != "/v2/" && writeError(out, status, "NO", "")
			}
			for range 720 {
				time.Sleep(5 * time.Second)
				_, err := w.poll(pullWith("a"))
				wantError(t, err, fmt.Sprint(status))
			}
			if k.reads < 20 || k.reads > 36 {
				t.Errorf("%d: %d reads of two objects in an hour", status, k.reads)
			}
		})
	}
}

func TestAFailingReaderIsNamedAndBlocksNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, k := newPrivateFixture(t, new("right"))
		k.err = errors.New("secrets is forbidden")
		_, err := w.poll(pullWith("a"))
		wantError(t, err, "read Secret a/pull: secrets is forbidden")

		k.err = nil
		time.Sleep(minRereadInterval)
		w.mustPoll(pullWith("a"))

		k.err, w.intercept = errors.New("connection refused"), nil
		w.mustPoll(pullWith("b"))
	})
}

func TestAMissingTagInAPrivateRepositoryIsNotFound(t *testing.T) {
	w, _ := newPrivateFixture(t, new("right"))
	if _, err := w.Digest(t.Context(), pullWith("a"), app, "gone", time.Now()); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	w.mustPoll(pullWith("a"))
	w.takeRequests()
	if _, err := w.Digest(t.Context(), pullWith("a"), app, "gone", time.Now()); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	w.wantRequests("HEAD manifests")
}

func TestErrorsHoldNoSecret(t *testing.T) {
	w, _ := newPrivateFixture(t, new("hunter2"))
	w.intercept = requirePassword(new("other"))
	_, denied := w.poll(pullWith("a"))
	wantError(t, denied, "Secret a/pull: 401")
	_, malformed := New(Options{DockerConfig: `{"auths":hunter2}`})
	_, mirror := New(Options{Mirrors: map[string]string{"docker.io": "user:hunter2@mirror.example"}})

	w, _ = newPrivateFixture(t, new("hunter2"))
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path == "/token" {
			return writeJSON(out, map[string]string{"refresh_token": "hunter2"})
		}
		return askForToken(out)
	}
	_, tokenless := w.poll(pullWith("a"))
	for _, err := range []error{denied, malformed, mirror, tokenless} {
		if err == nil || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), basicToken(authn.AuthConfig{Username: "user", Password: "hunter2"})) {
			t.Errorf("got %v", err)
		}
	}
}

func TestCredentialsStayWithTheirHost(t *testing.T) {
	w, _ := newPrivateFixture(t, new("right"))
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if r.URL.Host == app.Host() && r.URL.Path != "/v2/" {
			http.Redirect(out, r, "https://store."+app.Host()+r.URL.Path, http.StatusTemporaryRedirect) //nolint:gosec // A mock.
			return true
		}
		return false
	}
	for _, repo := range []string{"docker.io/team/app", string(app)} {
		if _, err := w.Fetch(t.Context(), pullWith("a"), mustRepository(t, repo), "1.0.0", time.Now(), nil); err != nil {
			t.Fatal(err)
		}
	}
	for _, r := range w.sent {
		if sent, want := r.Header.Get("Authorization") != "", r.URL.Host == app.Host() && r.URL.Path != "/v2/"; sent != want {
			t.Errorf("%s: credentials sent: %t", r.URL, sent)
		}
	}
}

func askForToken(out http.ResponseWriter) bool {
	out.Header().Set("WWW-Authenticate", `Bearer realm="https://auth.example/token",service="a,b"`)
	return writeError(out, http.StatusUnauthorized, "UNAUTHORIZED", "")
}

func TestTokensAreReusedUntilTheyExpireOrAreRevoked(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, valid := newFixture(t, Options{}), "first"
		w.push("1.0.0", "amd64")
		w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
			if r.FormValue("scope") == "repository:team/app:pull" && r.FormValue("service") == "a,b" {
				_, _ = fmt.Fprintf(out, `{"access_token":%q,"expires_in":300}`, valid)
				return true
			}
			// As at some registries, the ping is open and only the repository asks.
			return r.URL.Path != "/v2/" && r.Header.Get("Authorization") != "Bearer "+valid && askForToken(out)
		}
		w.mustPoll(Access{})
		w.wantRequests("GET ping", "GET tags", "GET token", "GET tags")
		time.Sleep(4 * time.Minute)
		w.mustPoll(Access{})
		w.wantRequests("GET tags")
		time.Sleep(time.Minute)
		w.mustPoll(Access{})
		w.wantRequests("GET token", "GET tags")
		valid = "second"
		w.mustPoll(Access{})
		w.wantRequests("GET tags", "GET token", "GET tags")
	})
}

// newCloudFixture gives the world a cloud whose every login sets *password anew, for 12 hours.
func newCloudFixture(t *testing.T, password *string, broken error) (w *fixture, logins *int) {
	t.Helper()
	w, logins = newFixture(t, Options{CloudIdentity: true}), new(0)
	w.push("1.0.0", "amd64")
	w.sources.identities.providerOf = func(string) (cloud.Provider, bool) {
		return cloud.Provider{Name: "test identity", Login: func(context.Context, string) (cloud.Login, error) {
			*logins++
			*password = fmt.Sprint("login-", *logins)
			return cloud.Login{Username: "cloud", Password: *password, Expires: time.Now().Add(12 * time.Hour)}, broken
		}}, true
	}
	return w, logins
}

func TestACloudLoginIsRenewedEarlyAndOnceAfterARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		password := new("none yet")
		w, logins := newCloudFixture(t, password, nil)
		w.intercept = requirePassword(password)
		for range 12*60 - 1 {
			w.mustPoll(Access{})
			time.Sleep(time.Minute)
		}
		if requests := len(w.takeRequests()); *logins != 2 || requests != 12*60 {
			t.Errorf("just before expiry: %d logins, %d requests", *logins, requests)
		}
		*password = "revoked"
		w.mustPoll(Access{})
		w.wantRequests("GET tags", "GET tags")

		w.intercept = func(out http.ResponseWriter, _ *http.Request) bool {
			return writeError(out, http.StatusForbidden, "DENIED", "")
		}
		for range 20 {
			_, err := w.poll(Access{})
			wantError(t, err, "test identity: 403")
		}
		if *logins != 3 {
			t.Errorf("%d logins", *logins)
		}
	})
}

func TestWithoutACloudIdentityPublicImagesStillWork(t *testing.T) {
	w, logins := newCloudFixture(t, new(""), errors.New("no role"))
	w.mustPoll(Access{})
	w.intercept = requirePassword(new("secret"))
	_, err := w.poll(Access{})
	if wantError(t, err, "test identity: no role"); *logins != 1 {
		t.Errorf("%d logins", *logins)
	}
}

func TestARefreshTokenFollowsNoRedirect(t *testing.T) {
	w := newFixture(t, Options{DockerConfig: `{"auths":{"registry.example":{"identitytoken":"refresh"}}}`})
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if r.Method != http.MethodPost {
			return askForToken(out)
		}
		out.Header().Set("Location", "https://other.example/token")
		out.WriteHeader(http.StatusTemporaryRedirect)
		return true
	}
	_, err := w.poll(Access{})
	wantError(t, err, "refuse to send credentials")
	w.wantRequests("GET ping", "POST token")
}

func TestAHostThatARedirectLeadsToGetsAnAnonymousToken(t *testing.T) {
	w, _ := newPrivateFixture(t, new("right"))
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		switch r.URL.Host {
		case app.Host():
			out.Header().Set("Location", "https://other.example"+r.URL.Path)
			out.WriteHeader(http.StatusFound)
			return true
		case "auth.example":
			return writeJSON(out, map[string]string{"token": "for nobody" + r.Header.Get("Authorization")})
		}
		return r.Header.Get("Authorization") != "Bearer for nobody" && askForToken(out)
	}
	w.mustPoll(pullWith("a"))
	w.wantRequests("GET ping", "GET ping", "GET tags", "GET tags", "GET token", "GET tags")
}
