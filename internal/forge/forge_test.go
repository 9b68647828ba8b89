package forge_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/forge/forgetest"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func serve(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

// eachKind runs a test with every client against one handler.
func eachKind(t *testing.T, handler http.HandlerFunc, test func(*testing.T, forge.Forge)) {
	remote := openRemote(t, serve(t, handler)+"/team/fleet.git", secret{"password": []byte("hunter2")})
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab, forge.Gitea} {
		t.Run(string(kind), func(t *testing.T) { test(t, must(forge.Open(t.Context(), remote, kind, ""))(t)) })
	}
}

func TestRateLimit(t *testing.T) {
	reset := time.Now().Add(30 * time.Minute)
	epoch := fmt.Sprint(reset.Unix())
	for name, c := range map[string]struct {
		status  int
		header  http.Header
		message string
		wait    time.Duration
	}{
		"GitHub's primary":   {403, http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": {epoch}}, "", 30 * time.Minute},
		"GitHub's secondary": {403, http.Header{"X-Ratelimit-Reset": {epoch}}, "You have exceeded a secondary rate limit.", time.Minute},
		"GitLab's":           {429, http.Header{"Ratelimit-Reset": {epoch}}, "", 30 * time.Minute},
		"seconds":            {403, http.Header{"Retry-After": {"300"}}, "", 5 * time.Minute},
		"a date":             {429, http.Header{"Retry-After": {reset.UTC().Format(http.TimeFormat)}}, "", 30 * time.Minute},
		"too long":           {429, http.Header{"Retry-After": {"9999999"}}, "", time.Hour},
		"none":               {403, http.Header{"X-Ratelimit-Remaining": {"10"}}, "Resource not accessible", 0},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(w http.ResponseWriter, _ *http.Request) {
				maps.Copy(w.Header(), c.header)
				http.Error(w, fmt.Sprintf(`{"message": %q}`, c.message), c.status)
			}, func(t *testing.T, f forge.Forge) {
				_, err := f.Get(t.Context(), 1)
				limit, limited := errors.AsType[*forge.RateLimitError](err)
				wantEqual(t, limited, c.wait != 0)
				if limited {
					wantEqual(t, time.Until(limit.RetryAt).Round(time.Minute), c.wait)
				}
			})
		})
	}
}

func TestErrorsAreSafeToShow(t *testing.T) {
	eachKind(t, func(w http.ResponseWriter, r *http.Request) {
		message := `Got\n\u001b[2J` + r.Header.Get("Authorization") + strings.Repeat("!", 5000)
		http.Error(w, `{"message": "`+message+`"}`, http.StatusUnauthorized)
	}, func(t *testing.T, f forge.Forge) {
		err := f.CheckAccess(t.Context())
		wantError(t, err, "team/fleet: HTTP 401: Got Bearer [redacted]!")
		wantEqual(t, len(err.Error()), 1000)
	})
}

func TestUnexpectedAnswers(t *testing.T) {
	for _, body := range []string{"<html>Sign in</html>", "{}", "null", "", `{"body": "` + strings.Repeat("x", 17<<20) + `"}`} {
		eachKind(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) },
			func(t *testing.T, f forge.Forge) {
				_, err := f.Get(t.Context(), 1)
				wantError(t, err, "get pull request 1")
				_, err = f.Create(t.Context(), "a", "b", "Title", "")
				wantError(t, err, "create a pull request")
			})
	}
}

func TestRedirects(t *testing.T) {
	other := serve(t, func(http.ResponseWriter, *http.Request) { t.Error("a request reached another server") })
	eachKind(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.Redirect(w, r, other, http.StatusMovedPermanently)
		} else {
			http.Redirect(w, r, "/renamed", http.StatusMovedPermanently)
		}
	}, func(t *testing.T, f forge.Forge) {
		wantError(t, f.CheckAccess(t.Context()), "another server")
		wantError(t, f.Update(t.Context(), 1, "Title", ""), "into GET")
	})
}

func TestContext(t *testing.T) {
	eachKind(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(t *testing.T, f forge.Forge) {
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		defer cancel()
		_, err := f.List(ctx, "a", "b")
		wantIs(t, err, context.DeadlineExceeded)
	})
}

func TestOpenUnknownForge(t *testing.T) {
	remote := openRemote(t, serve(t, http.NotFound)+"/fleet.git", secret{"password": []byte("hunter2")})
	_, err := forge.Open(t.Context(), remote, "", "")
	wantError(t, err, "skeg.dev/git-forge")
	_, err = forge.Open(t.Context(), remote, forge.GitHub, "")
	wantError(t, err, "owner/name")
	_, err = forge.Open(t.Context(), remote, "bitbucket", "")
	wantError(t, err, "unknown forge")
}

func TestOpenForAnSSHRemote(t *testing.T) {
	server, key := forgetest.NewGitLab(t, firstFiles()), gittest.NewSSHKey(t, "ed25519", "")
	baseURL := "https://" + must(git.ParseURL(server.URL))(t).Host()
	const url = "git@127.0.0.1:team/platform/fleet.git"
	data := server.Secret()
	data["identity"], data["known_hosts"] = []byte(key.Private), []byte("127.0.0.1 "+key.Public)
	_, err := forge.Open(t.Context(), openRemote(t, url, data), "", baseURL)
	wantError(t, err, `"bearerToken"`)

	data["bearerToken"] = data["password"]
	wantEqual(t, must(forge.Open(t.Context(), openRemote(t, url, data), "", baseURL))(t).CheckAccess(t.Context()), nil)
}

func TestCode(t *testing.T) {
	for text, want := range map[string]string{
		"":                  "` `",
		"shop/web:1.2":      "`shop/web:1.2`",
		"a\n/merge\r\n@b":   "`a /merge @b`",
		"`a`` <b>":          "``` `a`` <b> ```",
		"\x1b[31mred\u202e": "`red`",
	} {
		wantEqual(t, forge.Code(text), want)
	}
}
