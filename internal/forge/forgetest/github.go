package forgetest

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"unicode/utf8"

	"skeg.dev/skeg/internal/git/gittest"
)

// NewGitHub starts a stand-in for GitHub Enterprise Server with the repository "team/fleet".
func NewGitHub(t testing.TB, files gittest.Files) *Server {
	t.Helper()
	return newServer(t, "team/fleet", files, func(s *Server, mux *http.ServeMux) {
		g, repository := github{s}, "/api/v3/repos/"+s.name
		mux.HandleFunc("GET /api/v3/meta", func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, object{"verifiable_password_authentication": true, "installed_version": "3.17.0"})
		})
		mux.HandleFunc("GET "+repository, func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, object{"id": 1, "full_name": s.name, "archived": s.archived})
		})
		mux.HandleFunc("GET "+repository+"/pulls", g.list)
		mux.HandleFunc("POST "+repository+"/pulls", g.create)
		mux.HandleFunc("GET "+repository+"/pulls/{number}", s.withRequest(g.get))
		mux.HandleFunc("PATCH "+repository+"/pulls/{number}", s.withRequest(g.edit))
		mux.HandleFunc("GET "+repository+"/issues/{number}", s.withRequest(g.issue))
		mux.HandleFunc("GET "+repository+"/issues/{number}/comments", s.withRequest(g.comments))
		mux.HandleFunc("POST "+repository+"/issues/{number}/comments", s.withRequest(addComment))
	})
}

type github struct{ *Server }

// render gives the fields of a list, which lack "merged" and "merged_by".
func (g github) render(p *pullRequest) object {
	headRepository := 1
	if p.fork {
		headRepository = 2
	}
	o := object{
		"number": p.number, "title": p.title, "body": p.body, "state": "open", "merged_at": nil,
		"html_url":         fmt.Sprintf("%s/%s/pull/%d", g.git.URL, g.name, p.number),
		"head":             object{"ref": p.head, "sha": g.headCommit(p), "repo": object{"id": headRepository}},
		"base":             object{"ref": p.base, "repo": object{"id": 1}},
		"merge_commit_sha": strings.Repeat("7", 40), // GitHub's trial merge.
	}
	if p.state != open {
		o["state"] = "closed"
	}
	if p.state == merged {
		o["merged_at"], o["merge_commit_sha"] = "2026-01-02T03:04:05Z", p.mergeCommit
	}
	return o
}

func (g github) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	// GitHub ignores a head that lacks the owner.
	_, head, _ := strings.Cut(query.Get("head"), ":")
	replyPage(w, r, g.search(head, query.Get("base"), query.Get("state") == "all"), g.render)
}

func (g github) get(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	o := g.render(p)
	if o["merged"] = p.state == merged; p.state == merged {
		o["merged_by"] = object{"login": p.closedBy}
	}
	// Later versions of the API drop the field.
	if r.Header.Get("X-GitHub-Api-Version") > "2022-11-28" {
		delete(o, "merge_commit_sha")
	}
	reply(w, http.StatusOK, o)
}

func (g github) create(w http.ResponseWriter, r *http.Request) {
	fields := readFields(r)
	switch head, base := fields["head"], fields["base"]; {
	case g.Head(head) == "" || g.Head(base) == "":
		g.invalid(w, object{"field": "head", "code": "invalid"})
	case g.hasOpen(head, base):
		g.invalid(w, object{"code": "custom", "message": "A pull request already exists for team:" + head + "."})
	case utf8.RuneCountInString(fields["title"]) > 256 || utf8.RuneCountInString(fields["body"]) > 65536:
		g.invalid(w, object{"code": "custom", "message": "title or body is too long"})
	default:
		p := g.add(&pullRequest{title: fields["title"], body: fields["body"], head: head, base: base})
		reply(w, http.StatusCreated, g.render(p))
	}
}

func (github) invalid(w http.ResponseWriter, detail object) {
	detail["resource"] = "PullRequest"
	reply(w, http.StatusUnprocessableEntity, object{"message": "Validation Failed", "errors": []object{detail}})
}

func (g github) edit(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	fields := readFields(r)
	assign(&p.title, fields, "title")
	assign(&p.body, fields, "body")
	if fields["state"] == "closed" && p.state == open {
		g.finish(p, closed, gittest.Bot)
	}
	g.get(w, r, p)
}

func (github) issue(w http.ResponseWriter, _ *http.Request, p *pullRequest) {
	o := object{"number": p.number, "closed_by": nil}
	if p.state != open {
		o["closed_by"] = object{"login": p.closedBy}
	}
	reply(w, http.StatusOK, o)
}

func (github) comments(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	replyPage(w, r, p.comments, renderComment)
}
