package git_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"sync"
	"testing"

	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

func TestPushChangesOnlyTheFiles(t *testing.T) {
	files := gittest.Files{
		"apps/web/app.yaml": "1",
		"apps/web.yaml":     "Git sorts this before the directory",
		"apps/run":          gittest.Executable + "1",
		"base/größe.yaml":   "1",
		"link":              gittest.Symlink + "base/größe.yaml",
		"module":            gittest.Submodule + strings.Repeat("1", 40),
	}
	eachTransport(t, files, func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		repository.Git("config", "receive.fsckObjects", "true")
		parent := repository.Commit("main", "Give the shallow fetch something to leave out", oneFile())
		push := change(fetch(t, remote), "apps/web/app.yaml", "2\r\n")
		push.Files["apps/run"], push.Files["link"] = []byte("2"), []byte("3")
		hash := must(remote.Push(t.Context(), push))(t)

		wantEqual(t, repository.Log("main")[0], gittest.Commit{
			Hash: string(hash), Author: "Skeg <skeg@example.com>", Message: "Update apps/web/app.yaml\n",
		})
		wantEqual(t, repository.Git("rev-parse", "main^"), parent)
		wantEqual(t, repository.Git("diff", "-z", "--name-only", parent, "main"),
			"apps/run\x00apps/web/app.yaml\x00base/größe.yaml\x00")
		wantEqual(t, repository.Git("diff", "--summary", parent, "main"), "")
		wantEqual(t, repository.Read("main", "apps/web/app.yaml"), "2\r\n")
		wantEqual(t, repository.Read("main", "base/größe.yaml"), "3")
		repository.Git("fsck", "--strict")
	})
}

func TestPushAndDeleteCompareTheBranch(t *testing.T) {
	eachTransport(t, oneFile(), func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		push := change(fetch(t, remote), "app.yaml", "2")
		push.Branch = "skeg/web"
		_, err := remote.Push(t.Context(), push)
		wantIs(t, err, git.ErrRace)

		push.Expected = ""
		first := must(remote.Push(t.Context(), push))(t)
		_, err = remote.Push(t.Context(), push)
		wantIs(t, err, git.ErrRace)

		push.Expected, push.Files["app.yaml"] = first, []byte("3")
		second := must(remote.Push(t.Context(), push))(t)
		wantEqual(t, repository.Git("rev-parse", "skeg/web^"), repository.Head("main"))

		wantIs(t, remote.DeleteBranch(t.Context(), "skeg/web", first), git.ErrRace)
		wantEqual(t, repository.Head("skeg/web"), string(second))
		for range 2 {
			wantEqual(t, remote.DeleteBranch(t.Context(), "skeg/web", second), nil)
			wantEqual(t, repository.Head("skeg/web"), "")
		}
	})
}

func TestPushLosesARaceAtTheLastMoment(t *testing.T) {
	eachTransport(t, oneFile(), func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		theirs := repository.Commit("other", "Get there first", gittest.Files{"app.yaml": "theirs"})
		repository.Hook("update", "git update-ref refs/heads/main "+theirs)
		_, err := remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "ours"))
		wantIs(t, err, git.ErrRace)
		wantEqual(t, repository.Head("main"), theirs)

		repository.Hook("update", "touch refs/heads/main.lock")
		_, err = remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "ours"))
		wantIs(t, err, git.ErrRace)
	})
}

func TestOneOfConcurrentPushesWins(t *testing.T) {
	eachTransport(t, oneFile(), func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		snapshot := fetch(t, remote)
		var pushes sync.WaitGroup
		for i := range 5 {
			pushes.Go(func() {
				hash, err := remote.Push(t.Context(), change(snapshot, "app.yaml", fmt.Sprint("push ", i)))
				if err == nil {
					wantEqual(t, repository.Head("main"), string(hash))
				} else {
					wantIs(t, err, git.ErrRace)
				}
			})
		}
		pushes.Wait()
		wantEqual(t, len(repository.Log("main")), 2)
	})
}

func TestPushRefused(t *testing.T) {
	eachTransport(t, oneFile(), func(t *testing.T, repository *gittest.Repository, remote *git.Remote) {
		push := change(fetch(t, remote), "app.yaml", "2")
		below := push
		below.Branch, below.Expected = "main/web", ""
		_, err := remote.Push(t.Context(), below)
		wantIs(t, err, git.ErrRefused)

		repository.Hook("pre-receive", `printf '\033[31mAsk the\r\nrelease team.\007\n'; seq 50000; exit 1`)
		_, err = remote.Push(t.Context(), push)
		wantIs(t, err, git.ErrRefused)
		wantError(t, err, "(pre-receive hook declined) Ask the release team. 1 2 3")
		if errors.Is(err, git.ErrRace) || len(err.Error()) > 1000 {
			t.Errorf("got error %q", err)
		}
	})
}

func TestPushChecksItsInput(t *testing.T) {
	server := gittest.NewServer(t, gittest.Options{})
	remote := open(t, server.Create("fleet", gittest.Files{"a": "1", "b": gittest.Symlink + "a"}).URL, nil)
	snapshot := fetch(t, remote)
	for want, spoil := range map[string]func(*git.Push){
		fs.ErrNotExist.Error():  func(p *git.Push) { p.Files["new"] = nil },
		"out of the repository": func(p *git.Push) { p.Files["../a"] = nil },
		"different content":     func(p *git.Push) { p.Files["b"] = []byte("3") },
		"valid branch name":     func(p *git.Push) { p.Branch = "a b" },
		"control character":     func(p *git.Push) { p.Author.Name = "A\nB" },
		"message is empty":      func(p *git.Push) { p.Message = "\n" },
	} {
		push := change(snapshot, "a", "2")
		spoil(&push)
		_, err := remote.Push(t.Context(), push)
		wantError(t, err, want)
	}
	wantEqual(t, remote.CheckWriteAccess(t.Context()), nil)
	wantEqual(t, server.Pushes(), 0)
}

func TestPushWithoutAnAnswerIsNoRefusal(t *testing.T) {
	server := gittest.NewServer(t, gittest.Options{Wrap: func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, "/git-receive-pack") {
				w.Header().Set("Content-Type", "application/x-git-receive-pack-result")
				return
			}
			next.ServeHTTP(w, r)
		})
	}})
	remote := open(t, server.Create("fleet", oneFile()).URL, nil)
	_, err := remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "2"))
	if err == nil || errors.Is(err, git.ErrRefused) || errors.Is(err, git.ErrRace) {
		t.Errorf("got error %v", err)
	}
}

func TestPushToGitea(t *testing.T) {
	t.Parallel()
	gitea := gittest.NewGitea(t)
	repository := gitea.Create("fleet", oneFile())
	remote := open(t, repository.URL, gitea.Secret())
	wantEqual(t, remote.CheckWriteAccess(t.Context()), nil)
	must(remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "2")))(t)
	wantEqual(t, repository.Read("main", "app.yaml"), "2")

	reader := open(t, repository.URL, secret{"password": []byte(gitea.NewToken(gittest.Bot, "read:repository"))})
	fetch(t, reader)
	wantIs(t, reader.CheckWriteAccess(t.Context()), git.ErrRefused)

	repository.Protect("main")
	_, err := remote.Push(t.Context(), change(fetch(t, remote), "app.yaml", "3"))
	wantIs(t, err, git.ErrRefused)
	wantError(t, err, "protected branch")
}
