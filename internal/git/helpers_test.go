package git_test

import (
	"errors"
	"strings"
	"testing"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

type secret = map[string][]byte

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func open(t *testing.T, url string, data secret) *git.Remote {
	t.Helper()
	remote := must(git.Open(must(git.ParseURL(url))(t), must(git.ReadCredentials(data))(t)))(t)
	t.Cleanup(remote.Close)
	return remote
}

func fetch(t *testing.T, remote *git.Remote) *git.Snapshot {
	t.Helper()
	return must(remote.Fetch(t.Context(), "", 1))(t)
}

// change describes a commit on the snapshot's own branch.
func change(parent *git.Snapshot, path, content string) git.Push {
	return git.Push{
		Parent:   parent,
		Branch:   parent.Branch(),
		Expected: parent.Head().Hash,
		Files:    map[string][]byte{path: []byte(content)},
		Message:  "Update " + path,
		Author:   git.Author{Name: "Skeg", Email: "skeg@example.com"},
	}
}

func oneFile() gittest.Files { return gittest.Files{"app.yaml": "1"} }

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

// eachTransport runs a test against git http-backend and against sshd.
func eachTransport(t *testing.T, files gittest.Files, test func(*testing.T, *gittest.Repository, *git.Remote)) {
	t.Parallel()
	t.Run("https", func(t *testing.T) {
		server := gittest.NewServer(t, gittest.Options{Username: "bot", Password: "example-password", TLS: true})
		repository := server.Create("team/fleet", files)
		test(t, repository, open(t, repository.URL, server.Secret()))
	})
	t.Run("ssh", func(t *testing.T) {
		server := gittest.NewSSHServer(t)
		repository := server.Create("team/it's a fleet!", files)
		test(t, repository, open(t, repository.URL, server.Secret()))
	})
}
