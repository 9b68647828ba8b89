package forgetest

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"testing"
	"unicode/utf8"

	"skeg.dev/skeg/internal/git/gittest"
)

// NewGitLab starts a stand-in for GitLab with the project "team/platform/fleet".
func NewGitLab(t testing.TB, files gittest.Files) *Server {
	t.Helper()
	return newServer(t, "team/platform/fleet", files, func(s *Server, mux *http.ServeMux) {
		g, project := gitlab{s}, "/api/v4/projects/"+url.PathEscape(s.name)
		mux.HandleFunc("GET /api/v4/version", func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, object{"version": "18.0.0", "revision": "0000000"})
		})
		mux.HandleFunc("GET "+project, func(w http.ResponseWriter, _ *http.Request) {
			reply(w, http.StatusOK, object{"id": 1, "archived": s.archived, "merge_requests_access_level": "enabled"})
		})
		mux.HandleFunc("GET "+project+"/merge_requests", g.list)
		mux.HandleFunc("POST "+project+"/merge_requests", g.create)
		mux.HandleFunc("GET "+project+"/merge_requests/{number}", s.withRequest(g.get))
		mux.HandleFunc("PUT "+project+"/merge_requests/{number}", s.withRequest(g.edit))
		mux.HandleFunc("GET "+project+"/merge_requests/{number}/notes", s.withRequest(g.notes))
		mux.HandleFunc("POST "+project+"/merge_requests/{number}/notes", s.withRequest(addComment))
	})
}

type gitlab struct{ *Server }

func (g gitlab) render(p *pullRequest) object {
	o := object{
		"id": 1000 + p.number, "iid": p.number, "title": p.title, "description": p.body, "state": "opened",
		"web_url":       fmt.Sprintf("%s/%s/-/merge_requests/%d", g.git.URL, g.name, p.number),
		"source_branch": p.head, "target_branch": p.base, "source_project_id": 1, "target_project_id": 1,
		"sha": g.headCommit(p), "merge_commit_sha": nil, "squash_commit_sha": nil, "merge_user": nil, "closed_by": nil,
	}
	if p.fork {
		o["source_project_id"] = 2
	}
	switch user := (object{"username": p.closedBy}); {
	case p.state == closed:
		o["state"], o["closed_by"] = "closed", user
	case p.state == merged && p.style == "squash":
		o["state"], o["merge_user"], o["squash_commit_sha"] = "merged", user, p.mergeCommit
	case p.state == merged:
		o["state"], o["merge_user"], o["merge_commit_sha"] = "merged", user, p.mergeCommit
	}
	return o
}

func (g gitlab) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	found := g.search(query.Get("source_branch"), query.Get("target_branch"), query.Get("state") != "opened")
	replyPage(w, r, found, g.render)
}

func (g gitlab) get(w http.ResponseWriter, _ *http.Request, p *pullRequest) {
	reply(w, http.StatusOK, g.render(p))
}

func (g gitlab) create(w http.ResponseWriter, r *http.Request) {
	fields := readFields(r)
	switch head, base := fields["source_branch"], fields["target_branch"]; {
	case g.Head(head) == "" || g.Head(base) == "":
		reply(w, http.StatusBadRequest, object{"message": object{"source_branch": []string{"does not exist"}}})
	case g.hasOpen(head, base):
		message := "Another open merge request already exists for this source branch"
		reply(w, http.StatusConflict, object{"message": []string{message}})
	case utf8.RuneCountInString(fields["title"]) > 255:
		reply(w, http.StatusBadRequest, object{"message": object{"title": []string{"is too long"}}})
	default:
		p := g.add(&pullRequest{title: fields["title"], body: fields["description"], head: head, base: base})
		reply(w, http.StatusCreated, g.render(p))
	}
}

func (g gitlab) edit(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	fields := readFields(r)
	assign(&p.title, fields, "title")
	assign(&p.body, fields, "description")
	if fields["state_event"] == "close" && p.state == open {
		g.finish(p, closed, gittest.Bot)
	}
	g.get(w, r, p)
}

// notes lists the newest first, as GitLab does by default.
func (gitlab) notes(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	notes := slices.Clone(p.comments)
	slices.Reverse(notes)
	replyPage(w, r, notes, renderComment)
}
