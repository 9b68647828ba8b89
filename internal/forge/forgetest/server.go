// Package forgetest has stand-ins for GitHub and GitLab, which cannot run in a test.
// They follow the vendors' documentation for the calls that Skeg makes, and serve Git with git http-backend.
package forgetest

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"skeg.dev/skeg/internal/git/gittest"
)

const token = "example-forge-token" //nolint:gosec // Only the stand-ins accept it.

// Server is a forge with one repository. Its users are gittest.Person and gittest.Bot, who has the token.
type Server struct {
	*gittest.Repository

	t        testing.TB
	git      *gittest.Server
	name     string
	mu       sync.Mutex
	requests []*pullRequest
	archived bool
}

type state int

const (
	open state = iota
	merged
	closed
)

type pullRequest struct {
	number                  int
	title, body, head, base string
	state                   state
	fork                    bool
	lastCommit              string // It is set when the request is closed or merged.
	mergeCommit             string
	style                   string
	closedBy                string
	comments                []string
}

func newServer(t testing.TB, name string, files gittest.Files, routes func(*Server, *http.ServeMux)) *Server {
	t.Helper()
	s := &Server{t: t, name: name}
	api := http.NewServeMux()
	routes(s, api)
	s.git = gittest.NewServer(t, gittest.Options{
		Username: gittest.Bot, Password: token, TLS: true,
		Wrap: func(git http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				switch {
				case !strings.HasPrefix(r.URL.Path, "/api/"):
					git.ServeHTTP(w, r)
				case r.Header.Get("Authorization") != "Bearer "+token:
					fail(w, http.StatusUnauthorized, "Bad credentials")
				default:
					s.mu.Lock()
					defer s.mu.Unlock()
					api.ServeHTTP(w, r)
				}
			})
		},
	})
	s.Repository = s.git.Create(name, files)
	return s
}

// Secret returns the data of a Secret with the bot's token.
func (s *Server) Secret() map[string][]byte { return s.git.Secret() }

// Merge merges a pull request as the person, in the style "merge" or "squash".
func (s *Server) Merge(number int, style string) {
	s.t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.requests[number-1]
	s.finish(p, merged, gittest.Person)
	base := s.Head(p.base)
	args := []string{"commit-tree", s.Git("merge-tree", "--write-tree", base, p.lastCommit), "-m", p.title, "-p", base}
	if style == "merge" {
		args = append(args, "-p", p.lastCommit)
	}
	p.mergeCommit, p.style = s.Git(args...), style
	s.Git("update-ref", "refs/heads/"+p.base, p.mergeCommit, base)
}

// Close closes a pull request as the person, without merging it.
func (s *Server) Close(number int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finish(s.requests[number-1], closed, gittest.Person)
}

// Comments returns the comments on a pull request, oldest first.
func (s *Server) Comments(number int) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests[number-1].comments)
}

// AddComment comments on a pull request as the person.
func (s *Server) AddComment(number int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[number-1].comments = append(s.requests[number-1].comments, body)
}

// OpenFromFork opens a pull request into main from a branch of a fork. The branch must exist.
func (s *Server) OpenFromFork(branch string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(&pullRequest{title: "From a fork", head: branch, base: "main", fork: true})
}

// Archive makes the repository report that it is archived.
func (s *Server) Archive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.archived = true
}

func (s *Server) add(p *pullRequest) *pullRequest {
	s.requests = append(s.requests, p)
	p.number = len(s.requests)
	return p
}

func (s *Server) finish(p *pullRequest, state state, user string) {
	p.lastCommit = s.headCommit(p)
	p.state, p.closedBy = state, user
}

func (s *Server) headCommit(p *pullRequest) string {
	if p.state == open {
		return s.Head(p.head)
	}
	return p.lastCommit
}

// search returns requests, newest first. An empty name matches every branch.
func (s *Server) search(head, base string, all bool) []*pullRequest {
	var found []*pullRequest
	for _, p := range slices.Backward(s.requests) {
		headMatches, baseMatches := head == "" || head == p.head, base == "" || base == p.base
		stateMatches := all || p.state == open
		if headMatches && baseMatches && stateMatches {
			found = append(found, p)
		}
	}
	return found
}

func (s *Server) hasOpen(head, base string) bool {
	return slices.ContainsFunc(s.search(head, base, false), func(p *pullRequest) bool { return !p.fork })
}

// withRequest looks up the pull request whose number is in the path.
func (s *Server) withRequest(handle func(http.ResponseWriter, *http.Request, *pullRequest)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		number, _ := strconv.Atoi(r.PathValue("number"))
		if number < 1 || number > len(s.requests) {
			fail(w, http.StatusNotFound, "Not Found")
			return
		}
		handle(w, r, s.requests[number-1])
	}
}

// object is a JSON object. The stand-ins spell out its keys and share no types with the clients that they test.
type object = map[string]any

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body)
}

func fail(w http.ResponseWriter, status int, message string) {
	reply(w, status, object{"message": message})
}

// readFields returns the strings in a request's body.
func readFields(r *http.Request) map[string]string {
	fields := map[string]string{}
	_ = json.NewDecoder(r.Body).Decode(&fields)
	return fields
}

func assign(target *string, fields map[string]string, key string) {
	if value, ok := fields[key]; ok {
		*target = value
	}
}

// replyPage sends the page that the query asks for, with a Link header if another follows.
func replyPage[Item any](w http.ResponseWriter, r *http.Request, items []Item, render func(Item) object) {
	query := r.URL.Query()
	page, _ := strconv.Atoi(query.Get("page"))
	size, err := strconv.Atoi(query.Get("per_page"))
	if err != nil {
		size = 20
	}
	page, size = max(page, 1), min(size, 100)
	if page*size < len(items) {
		query.Set("page", strconv.Itoa(page+1))
		w.Header().Set("Link", "<https://"+r.Host+r.URL.EscapedPath()+"?"+query.Encode()+`>; rel="next"`)
	}
	rendered := []object{}
	for _, item := range items[min((page-1)*size, len(items)):min(page*size, len(items))] {
		rendered = append(rendered, render(item))
	}
	reply(w, http.StatusOK, rendered)
}

func renderComment(body string) object { return object{"body": body} }

func addComment(w http.ResponseWriter, r *http.Request, p *pullRequest) {
	body := readFields(r)["body"]
	p.comments = append(p.comments, body)
	reply(w, http.StatusCreated, renderComment(body))
}
