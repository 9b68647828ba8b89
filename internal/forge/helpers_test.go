package forge_test

import (
	"errors"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/git"
)

type secret = map[string][]byte

func openRemote(t *testing.T, url string, data secret) *git.Remote {
	t.Helper()
	remote := must(git.Open(must(git.ParseURL(url))(t), must(git.ReadCredentials(data))(t)))(t)
	t.Cleanup(remote.Close)
	return remote
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

func wantIs(t *testing.T, err, target error) {
	t.Helper()
	if !errors.Is(err, target) {
		t.Errorf("got error %v, want %q", err, target)
	}
}

func wantEqual[T comparable](t *testing.T, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}
