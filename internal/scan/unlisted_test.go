package scan

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/registry"
)

func expectWarning(t *testing.T, found update.Result, text string) {
	t.Helper()
	if !slices.ContainsFunc(found.Warnings, func(warning string) bool { return strings.Contains(warning, text) }) {
		t.Errorf("got warnings %q, want one with %q", found.Warnings, text)
	}
}

func (f *fixture) expectError(q update.Query, since time.Time) error {
	f.t.Helper()
	found, err := f.Resolve(f.t.Context(), Request{Query: q, Since: since})
	if err == nil {
		f.t.Errorf("%s: got %+v, want an error", q.Rule, found)
	}
	return err
}

func TestForceFollowsTheDigestWhenTagsMayNotBeListed(t *testing.T) {
	for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusNotFound} {
		f := newFixture(t)
		q := f.query("force", "latest", f.push("latest", build("amd64")))
		moved := f.push("latest", build("amd64"))
		f.refuse(status, "/tags/list")

		found := f.resolve(q)

		if found.Moved == nil || found.Moved.Digest != moved {
			t.Errorf("%d: got %+v, want a move to %s", status, found, moved)
		}
		expectWarning(t, found, "refuses to list the tags")
	}
}

func TestWithoutAListForceTakesOnlyATagThatAnAuthenticatedWebhookNames(t *testing.T) {
	f := newFixture(t, "0.9.0", "1.0.0", "1.1.0", "main-abc")
	f.refuse(http.StatusForbidden, "/tags/list")
	for _, c := range []struct {
		current, tag  string
		authenticated bool
		want          string
	}{
		{"1.0.0", "1.1.0", false, ""},
		{"1.0.0", "1.1.0", true, "1.1.0"},
		{"1.0.0", "main-abc", true, "main-abc"},
		{"1.0.0", "0.9.0", true, ""},
		{"1.0.0", "made-up", true, ""},
		{"deleted", "main-abc", true, "main-abc"},
	} {
		q := f.query("force", c.current)
		q.Hints = []update.Hint{{Hint: image.Hint{Tag: c.tag, Authenticated: c.authenticated}}}
		if c.authenticated {
			q.Announced = []string{c.tag}
		}
		f.expectBest(q, c.want)
	}
}

func TestAVersionPolicyThatMayNotListTagsIsAnError(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.1.0")
	f.refuse(http.StatusForbidden, "/tags/list")
	for _, rule := range []string{"minor", "all", "glob:1.*"} {
		q := f.query(rule, "1.0.0")
		q.Follow, q.Announced = true, []string{"1.1.0"} // As during a rollout.
		if err := f.expectError(q, time.Now()); !errors.Is(err, registry.ErrDenied) {
			t.Errorf("%s: got %v", rule, err)
		}
	}
}

func TestForceDoesNotTakeAFailureForARefusalToList(t *testing.T) {
	for _, c := range []struct {
		status int
		path   string
	}{
		{http.StatusBadGateway, "/tags/list"},
		{http.StatusTooManyRequests, "/tags/list"},
		{http.StatusForbidden, "/team/app/"},
		{http.StatusNotFound, "/team/app/"},
	} {
		f := newFixture(t, "latest")
		f.refuse(c.status, c.path)
		_ = f.expectError(f.query("force", "latest"), time.Now())
	}
}
