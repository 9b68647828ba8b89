package git_test

import (
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func TestFetch(t *testing.T) {
	eachTransport(t, oneFile(), func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		// Files that are alike arrive as deltas.
		text := strings.Repeat("a line that stays the same\n", 100)
		for i := range 4 {
			repository.Commit("main", fmt.Sprint("Change ", i), gittest.Files{fmt.Sprint(i): fmt.Sprint(text, i)})
		}
		other := repository.Commit("team/other", "Branch off", gittest.Files{"app.yaml": "other"})

		want := git.Branches{Default: "main", Heads: map[string]git.Hash{
			"main": git.Hash(repository.Head("main")), "team/other": git.Hash(other),
		}}
		wantEqual(t, cmp.Diff(want, must(remote.Branches(t.Context()))(t)), "")

		snapshot := must(remote.Fetch(t.Context(), "", 3))(t)
		wantEqual(t, snapshot.Branch(), "main")
		wantLog(t, snapshot, repository.Log("main")[:3])
		for i := range 4 {
			wantEqual(t, string(must(snapshot.Read(fmt.Sprint(i)))(t)), fmt.Sprint(text, i))
		}
		wantLog(t, must(remote.Fetch(t.Context(), "team/other", 100))(t), repository.Log("team/other"))

		_, err := remote.Fetch(t.Context(), "missing", 1)
		wantIs(t, err, git.ErrNoBranch)
	})
}

func wantLog(t *testing.T, snapshot *git.Snapshot, want []gittest.Commit) {
	t.Helper()
	var got []gittest.Commit
	for _, c := range snapshot.Log() {
		got = append(got, gittest.Commit{Hash: string(c.Hash), Author: c.Author.String(), Message: c.Message})
	}
	wantEqual(t, cmp.Diff(want, got), "")
}

func TestFetchEmptyRepository(t *testing.T) {
	eachTransport(t, nil, func(t *testing.T, _ *gittest.Repository, remote *git.Remote) {
		wantEqual(t, len(must(remote.Branches(t.Context()))(t).Heads), 0)
		_, err := remote.Fetch(t.Context(), "", 1)
		wantIs(t, err, git.ErrNoBranch)
		wantEqual(t, remote.CheckWriteAccess(t.Context()), nil)
	})
}

func TestLogHasBothSidesOfAMerge(t *testing.T) {
	repository := gittest.NewServer(t, gittest.Options{}).Create("fleet", oneFile())
	root := repository.Head("main")
	repository.Commit("side", "Side", gittest.Files{"a": "1"})
	repository.Commit("main", "Main", gittest.Files{"b": "1"})
	merge := repository.Git("commit-tree", "-p", "main", "-p", "side", "-m", "Merge", "main^{tree}")
	repository.Git("update-ref", "refs/heads/main", merge)

	log := must(open(t, repository.URL, nil).Fetch(t.Context(), "main", 10))(t).Log()
	wantEqual(t, len(log), 4)
	wantEqual(t, string(log[0].Hash), merge)
	wantEqual(t, string(log[len(log)-1].Hash), root)
}

func TestSnapshotPaths(t *testing.T) {
	repository := gittest.NewServer(t, gittest.Options{}).Create("fleet", gittest.Files{
		"base/web/app.yaml": "web",
		"base/shared.yaml":  "shared",
		"apps/file":         gittest.Symlink + "../base/web/app.yaml",
		"apps/dir":          gittest.Symlink + "../base/web/",
		"apps/loop":         gittest.Symlink + "loop",
		"apps/out":          gittest.Symlink + "../../outside",
		"apps/absolute":     gittest.Symlink + "/base/shared.yaml",
		"apps/dangling":     gittest.Symlink + "missing",
		"module":            gittest.Submodule + strings.Repeat("1", 40),
		"apps.yaml":         "",
	})
	snapshot := fetch(t, open(t, repository.URL, nil))
	for path, want := range map[string]string{
		"apps/file": "web", "./apps//dir/app.yaml": "web", "apps/dir/../shared.yaml": "shared", "apps.yaml": "",
	} {
		wantEqual(t, string(must(snapshot.Read(path))(t)), want)
	}
	for path, want := range map[string]string{
		"apps/loop": "too many", "apps/out": "out of the repository", "apps/absolute": "out of the repository",
		"../x": "out of the repository", "/apps.yaml": "out of the repository", "apps/dir": "is a directory",
	} {
		_, err := snapshot.Read(path)
		wantError(t, err, want)
	}
	for _, path := range []string{"missing", "apps/dangling", "module", "module/x", "apps.yaml/x"} {
		_, err := snapshot.Read(path)
		wantIs(t, err, fs.ErrNotExist)
		_, err = snapshot.List(path)
		wantIs(t, err, fs.ErrNotExist)
	}
	want := []git.Entry{{Name: "apps", IsDir: true}, {Name: "apps.yaml"}, {Name: "base", IsDir: true}}
	wantEqual(t, cmp.Diff(want, must(snapshot.List("."))(t)), "")
	wantEqual(t, cmp.Diff([]git.Entry{{Name: "app.yaml"}}, must(snapshot.List("apps/dir"))(t)), "")
	wantEqual(t, must(snapshot.Resolve("apps/file"))(t), "base/web/app.yaml")
}

func TestFetchRefusesALargeRepository(t *testing.T) {
	t.Parallel()
	server := gittest.NewServer(t, gittest.Options{})
	alike := gittest.Files{}
	for i := range 9 {
		alike[fmt.Sprint(i)] = fmt.Sprint(strings.Repeat("x", git.MaxRepositorySize/8), i)
	}
	large := gittest.Files{"large": strings.Repeat("x", git.MaxRepositorySize+1)}
	for name, files := range map[string]gittest.Files{"one-file": large, "deltas": alike} {
		_, err := open(t, server.Create(name, files).URL, nil).Fetch(t.Context(), "", 1)
		wantIs(t, err, git.ErrTooLarge)
		wantError(t, err, "limit of 64 MiB")
	}
}

func TestFetchRefusesSHA256(t *testing.T) {
	repository := gittest.NewServer(t, gittest.Options{}).Create("fleet", nil)
	repository.Git("init", "--bare", "--object-format=sha256", "--initial-branch=main", "../sha256.git")
	tree := repository.Git("-C", "../sha256.git", "mktree")
	commit := repository.Git("-C", "../sha256.git", "commit-tree", "-m", "Start", tree)
	repository.Git("-C", "../sha256.git", "update-ref", "refs/heads/main", commit)
	_, err := open(t, strings.Replace(repository.URL, "fleet", "sha256", 1), nil).Fetch(t.Context(), "", 1)
	wantError(t, err, "SHA-256")
}
