package forge_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"skeg.dev/skeg/internal/forge"
	"skeg.dev/skeg/internal/forge/forgetest"
	"skeg.dev/skeg/internal/git"
	"skeg.dev/skeg/internal/git/gittest"
)

const branch = "skeg/shop/web"

// person does on a forge what Skeg does not.
type person interface {
	Commit(branch, message string, files gittest.Files) string
	Head(branch string) string
	Merge(number int, style string)
	Close(number int)
	Comments(number int) []string
	AddComment(number int, body string)
	OpenFromFork(branch string)
	Archive()
}

// world is a new repository with a branch that is ready for a pull request.
type world struct {
	person
	remote *git.Remote
	forge  forge.Forge
}

func newWorld(t *testing.T, p person, url string, data secret) world {
	t.Helper()
	p.Commit(branch, "Update the image", gittest.Files{"app.yaml": "2"})
	remote := openRemote(t, url, data)
	return world{person: p, remote: remote, forge: must(forge.Open(t.Context(), remote, "", ""))(t)}
}

func (w world) create(t *testing.T) forge.PullRequest {
	t.Helper()
	return must(w.forge.Create(t.Context(), branch, "main", "Update größe", "First\n\n`body`"))(t)
}

// check compares a request with what Get and List say about it.
func (w world) check(t *testing.T, want forge.PullRequest, older ...forge.PullRequest) {
	t.Helper()
	wantEqual(t, cmp.Diff(want, must(w.forge.Get(t.Context(), want.Number))(t)), "")
	listed := must(w.forge.List(t.Context(), branch, "main"))(t)
	wantEqual(t, cmp.Diff(append([]forge.PullRequest{want}, older...), listed), "")
}

func firstFiles() gittest.Files { return gittest.Files{"app.yaml": "1"} }

func TestGitHub(t *testing.T) {
	testContract(t, func(t *testing.T) world {
		server := forgetest.NewGitHub(t, firstFiles())
		return newWorld(t, server, server.URL, server.Secret())
	})
}

func TestGitLab(t *testing.T) {
	testContract(t, func(t *testing.T) world {
		server := forgetest.NewGitLab(t, firstFiles())
		return newWorld(t, server, server.URL, server.Secret())
	})
}

func TestGitea(t *testing.T) {
	server, count := gittest.NewGitea(t), 0
	create := func() *gittest.GiteaRepository {
		count++
		return server.Create(fmt.Sprint("fleet-", count), firstFiles())
	}
	testContract(t, func(t *testing.T) world {
		repository := create()
		return newWorld(t, repository, repository.URL, server.Secret())
	})

	t.Run("a label does not hide who closed a request", func(t *testing.T) {
		repository := create()
		w := newWorld(t, repository, repository.URL, server.Secret())
		number, path := w.create(t).Number, "/repos/"+w.remote.URL().Path()
		server.API(http.MethodPost, path+"/labels", `{"name": "later", "color": "#000000"}`)
		server.API(http.MethodPost, fmt.Sprint(path, "/issues/", number, "/labels"), `{"labels": ["later"]}`)
		w.Close(number)
		wantEqual(t, must(w.forge.Get(t.Context(), number))(t).ClosedBy, gittest.Person)
	})
	t.Run("a token without the scope for issues", func(t *testing.T) {
		remote := openRemote(t, create().URL, secret{"password": []byte(server.NewToken(gittest.Bot, "write:repository"))})
		wantError(t, must(forge.Open(t.Context(), remote, "", ""))(t).CheckAccess(t.Context()), "issue")
	})
	t.Run("code is inert", func(t *testing.T) {
		for _, text := range []string{"@person", "` @person", "`` <img src=x> ```", "a\n\n# https://example.com", `\`} {
			request := fmt.Sprintf(`{"Mode": "gfm", "Text": %q}`, forge.Code(text))
			html := strings.TrimSpace(string(server.API(http.MethodPost, "/markdown", request)))
			if !regexp.MustCompile(`^<p[^>]*><code[^>]*>[^<]+</code></p>$`).MatchString(html) {
				t.Errorf("Code(%q) is rendered as %s", text, html)
			}
		}
	})
}

func testContract(t *testing.T, start func(*testing.T) world) {
	for name, test := range map[string]func(*testing.T, world){
		"create, update and close": testLifeCycle,
		"merge":                    func(t *testing.T, w world) { testMerge(t, w, "merge") },
		"squash":                   func(t *testing.T, w world) { testMerge(t, w, "squash") },
		"reuse the branch":         testReuse,
		"list only its own":        testListFilters,
		"comment once":             testComment,
		"long text":                testLongText,
		"access":                   testAccess,
	} {
		t.Run(name, func(t *testing.T) { test(t, start(t)) })
	}
}

func testLifeCycle(t *testing.T, w world) {
	wantEqual(t, len(must(w.forge.List(t.Context(), branch, "main"))(t)), 0)
	_, err := w.forge.Get(t.Context(), 1)
	wantIs(t, err, forge.ErrNotFound)

	created := w.create(t)
	want := forge.PullRequest{
		Number: 1, URL: created.URL, Title: "Update größe", Body: "First\n\n`body`", Head: branch, Base: "main",
		HeadCommit: git.Hash(w.Head(branch)), State: forge.StateOpen,
	}
	wantEqual(t, created, want)
	wantEqual(t, strings.Contains(created.URL, w.remote.URL().Key()), true)
	w.check(t, want)

	if _, err = w.forge.Create(t.Context(), branch, "main", "Again", ""); err == nil || !strings.Contains(err.Error(), "already exists") {
		t.Errorf("got error %v for a second request", err)
	}
	if _, err = w.forge.Create(t.Context(), "missing", "main", "None", ""); err == nil {
		t.Errorf("got error %v for a missing branch", err)
	}

	want.Title, want.Body = "Newer", "Second"
	wantEqual(t, w.forge.Update(t.Context(), want.Number, want.Title, want.Body), nil)
	w.check(t, want)

	want.State, want.ClosedBy = forge.StateClosed, gittest.Bot
	for range 2 {
		wantEqual(t, w.forge.Close(t.Context(), want.Number), nil)
		w.check(t, want)
	}
}

func testMerge(t *testing.T, w world, style string) {
	want := w.create(t)
	w.Merge(want.Number, style)
	want.State, want.ClosedBy, want.MergeCommit = forge.StateMerged, gittest.Person, git.Hash(w.Head("main"))
	w.check(t, want)

	wantEqual(t, w.remote.DeleteBranch(t.Context(), branch, want.HeadCommit), nil)
	wantEqual(t, w.forge.Close(t.Context(), want.Number), nil)
	wantEqual(t, w.forge.Comment(t.Context(), want.Number, "verdict", "The pods are ready."), nil)
	w.check(t, want)
}

func testReuse(t *testing.T, w world) {
	first := w.create(t)
	w.Close(first.Number)
	first.State, first.ClosedBy = forge.StateClosed, gittest.Person
	replace := func(content string) git.Hash {
		return must(w.remote.Push(t.Context(), git.Push{
			Parent: must(w.remote.Fetch(t.Context(), "main", 1))(t), Branch: branch, Expected: git.Hash(w.Head(branch)),
			Files: map[string][]byte{"app.yaml": []byte(content)}, Message: "Update", Author: git.Author{Name: "A", Email: "a@b"},
		}))(t)
	}
	replace("3")
	w.check(t, first)

	second := w.create(t)
	second.HeadCommit = replace("4")
	first.HeadCommit, first.ClosedBy = "", ""
	w.check(t, second, first)
}

func testListFilters(t *testing.T, w world) {
	w.Commit(branch+"-2", "Another change", gittest.Files{"other.yaml": ""})
	must(w.forge.Create(t.Context(), branch+"-2", "main", "Another head", ""))(t)
	must(w.forge.Create(t.Context(), branch, branch+"-2", "Another base", ""))(t)
	w.OpenFromFork(branch)
	w.check(t, w.create(t))
}

func testComment(t *testing.T, w world) {
	number := w.create(t).Number
	const others = 101 // They fill more than a page on either side.
	for i := range 2 * others {
		if i == others {
			wantEqual(t, w.forge.Comment(t.Context(), number, "a --> @b", "The pods are ready."), nil)
		}
		w.AddComment(number, fmt.Sprint("Comment ", i))
	}
	wantEqual(t, w.forge.Comment(t.Context(), number, "a --> @b", "The text may differ."), nil)
	wantEqual(t, w.forge.Comment(t.Context(), number, "a", "It was rolled back."), nil)
	comments := w.Comments(number)
	wantEqual(t, len(comments), 2*others+2)
	_, visible, _ := strings.Cut(comments[others], "-->")
	wantEqual(t, visible, "\n\nThe pods are ready.")
}

func testLongText(t *testing.T, w world) {
	line := forge.Code("@person") + "\n"
	created := must(w.forge.Create(t.Context(), branch, "main", strings.Repeat("ö\n", 300), strings.Repeat(line, 9000)))(t)
	wantEqual(t, strings.HasSuffix(created.Title, "…"), true)
	wantEqual(t, strings.ReplaceAll(created.Body, line, ""), "…")
}

func testAccess(t *testing.T, w world) {
	wantEqual(t, w.forge.CheckAccess(t.Context()), nil)
	w.Archive()
	wantError(t, w.forge.CheckAccess(t.Context()), "archived")
}
