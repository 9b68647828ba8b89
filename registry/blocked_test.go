package registry

import (
	"errors"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// forbid answers 403 to the requests that pass a test, and leaves the others to the front that is there.
func (w *fixture) forbid(test func(*http.Request) bool) {
	before := w.intercept
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if before != nil && before(out, r) {
			return true
		}
		return test(r) && writeError(out, http.StatusForbidden, "DENIED", "blocked by a scan")
	}
}

func endsIn(references ...string) func(*http.Request) bool {
	return func(r *http.Request) bool { return slices.Contains(references, path.Base(r.URL.Path)) }
}

func isManifest(r *http.Request) bool { return strings.Contains(r.URL.Path, "/manifests/") }

func wantBlocked(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrBlocked) || !errors.Is(err, ErrNotFound) || errors.Is(err, ErrDenied) {
		t.Errorf("want a blocked image, got: %v", err)
	}
}

func wantDenied(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, ErrDenied) || errors.Is(err, ErrNotFound) {
		t.Errorf("want a refused credential, got: %v", err)
	}
}

func TestA403ForOneManifestAmongReadableOnesIsABlockedImage(t *testing.T) {
	for name, read := range map[string]func(*fixture, Access) error{
		"HEAD of a tag": func(w *fixture, a Access) error {
			w.forbid(endsIn("1.1.0"))
			_, err := w.Digest(t.Context(), a, app, "1.1.0", time.Now())
			return err
		},
		"GET of a tag": func(w *fixture, a Access) error {
			w.forbid(endsIn("1.1.0"))
			_, err := w.Fetch(t.Context(), a, app, "1.1.0", time.Now(), nil)
			return err
		},
		"HEAD of a digest": func(w *fixture, a Access) error {
			digest := string(w.push("1.1.0", "amd64").Manifest)
			w.forbid(endsIn("1.1.0", digest))
			_, err := w.Digest(t.Context(), a, app, digest, time.Now())
			return err
		},
		"GET of a digest": func(w *fixture, a Access) error {
			digest := w.push("1.1.0", "amd64").Manifest
			w.forbid(endsIn("1.1.0", string(digest)))
			_, err := w.Manifest(t.Context(), a, app, digest, nil)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, _ := newPrivateFixture(t, new("right"))
			err := read(w, pullWith("a"))
			wantBlocked(t, err)
			wantError(t, err, "403")

			w = newFixture(t, Options{})
			w.push("1.0.0", "amd64")
			wantBlocked(t, read(w, Access{}))
		})
	}
}

func TestAMissingImageIsNotABlockedOne(t *testing.T) {
	w := newFixture(t, Options{})
	if _, err := w.Digest(t.Context(), Access{}, app, "gone", time.Now()); !errors.Is(err, ErrNotFound) || errors.Is(err, ErrBlocked) {
		t.Errorf("got %v", err)
	}
}

func TestACredentialThatReadsNoManifestIsRefusedWhateverItReadBefore(t *testing.T) {
	for name, forbidden := range map[string]func(*http.Request) bool{
		"nothing":       func(r *http.Request) bool { return r.URL.Path != "/v2/" },
		"only the list": isManifest,
		"only by HEAD":  func(r *http.Request) bool { return isManifest(r) && r.Method == http.MethodGet },
		"no blob":       func(r *http.Request) bool { return strings.Contains(r.URL.Path, "/blobs/") },
	} {
		t.Run("it may read "+name, func(t *testing.T) {
			w, _ := newPrivateFixture(t, new("right"))
			for n := range 100 {
				w.push(fmt.Sprint("1.1.", n), "amd64")
			}
			if _, err := w.Fetch(t.Context(), pullWith("a"), app, "1.0.0", time.Now(), nil); err != nil {
				t.Fatal(err)
			}
			w.forbid(forbidden)
			w.takeRequests()

			_, err := w.Fetch(t.Context(), pullWith("a"), app, "1.1.0", time.Now(), nil)

			wantDenied(t, err)
			if sent := w.takeRequests(); len(sent) > maxProbedTags+4 {
				t.Errorf("sent %q", sent)
			}
		})
	}
}

func TestTheFixIsFoundAmongManyBlockedImages(t *testing.T) {
	w := newFixture(t, Options{})
	for n := range 101 {
		w.push(fmt.Sprint("1.0.", n), "amd64")
	}
	w.forbid(func(r *http.Request) bool { return isManifest(r) && !endsIn("1.0.100")(r) })
	_, err := w.Digest(t.Context(), Access{}, app, "1.0.5", time.Now())
	wantBlocked(t, err)
}

func TestAnEarlierDigestShowsThatAMovedTagIsBlockedWithNoList(t *testing.T) {
	w := newFixture(t, Options{})
	w.push("latest", "amd64")
	if _, err := w.Digest(t.Context(), Access{}, app, "latest", time.Now()); err != nil {
		t.Fatal(err)
	}
	w.push("latest", "arm64")
	w.forbid(endsIn("latest", "list"))
	w.takeRequests()

	_, err := w.Digest(t.Context(), Access{}, app, "latest", time.Now())

	wantBlocked(t, err)
	w.wantRequests("HEAD manifests", "HEAD manifests", "HEAD manifests")
}

func TestATransient403BlocksNothing(t *testing.T) {
	w, refused := newFixture(t, Options{}), false
	w.push("1.0.0", "amd64")
	want := w.push("1.1.0", "amd64").Manifest
	w.forbid(func(r *http.Request) bool {
		first := isManifest(r) && !refused
		refused = refused || first
		return first
	})
	if got, err := w.Digest(t.Context(), Access{}, app, "1.1.0", time.Now()); got != want {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestABlockedBuildIsLeftOutOfItsIndex(t *testing.T) {
	w := newFixture(t, Options{})
	amd, arm := w.push("a", "amd64"), w.push("b", "arm64")
	index := w.pushIndex("dev", amd, arm)
	w.forbid(endsIn("b", string(arm.Manifest)))
	w.wantBuilds(index, nil, amd)
}

func TestAnImageBlockedForOneCredentialIsReadWithTheNext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixtureWithSecrets(t, "one", "two")
		want, access := w.push("1.1.0", "amd64").Manifest, Access{Namespace: "a", Secrets: []string{"one", "two"}}
		w.mustPoll(access)
		w.forbid(func(r *http.Request) bool { return passwordOf(r) == "one" && endsIn("1.1.0")(r) })
		if got, err := w.Digest(t.Context(), access, app, "1.1.0", time.Now()); got != want {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
