package gittest

import (
	"bytes"
	"encoding/pem"
	"io"
	"net/http"
	"net/http/cgi" //nolint:gosec // The Httpoxy flaw was fixed in Go 1.6.3.
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

// Options configure a Server. With none, anyone may read and write over plain HTTP.
type Options struct {
	Username, Password string
	BearerToken        string
	TLS                bool
	// ReadOnly makes the server refuse pushes, as a forge does for a token that may only read.
	ReadOnly bool
	// Wrap puts a handler in front of the server, to delay, fail or watch requests.
	Wrap func(http.Handler) http.Handler
}

// Server is git http-backend.
type Server struct {
	URL string

	t       testing.TB
	options Options
	root    string
	server  *httptest.Server
	backend http.Handler

	requests, fetches, pushes atomic.Int64
}

// NewServer starts a server, which stops when the test ends.
func NewServer(t testing.TB, options Options) *Server {
	t.Helper()
	s := &Server{t: t, options: options, root: t.TempDir()}
	s.backend = &cgi.Handler{
		Path:   Program(t, "git"),
		Args:   []string{"http-backend"},
		Env:    append(environment(), "GIT_PROJECT_ROOT="+s.root, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=test"),
		Stderr: io.Discard,
	}
	var handler http.Handler = http.HandlerFunc(s.serve)
	if options.Wrap != nil {
		handler = options.Wrap(handler)
	}
	s.server = httptest.NewUnstartedServer(handler)
	if options.TLS {
		s.server.StartTLS()
	} else {
		s.server.Start()
	}
	t.Cleanup(s.server.Close)
	s.URL = s.server.URL
	return s
}

// Create adds a repository with a name such as "team/fleet". It is empty if there are no files.
func (s *Server) Create(name string, files Files) *Repository {
	s.t.Helper()
	return newBareRepository(s.t, filepath.Join(s.root, name+".git"), s.URL+"/"+name+".git", files)
}

// Secret returns the data of a Secret that gives access to the server.
func (s *Server) Secret() map[string][]byte {
	data := map[string][]byte{}
	if s.options.Password != "" {
		data["username"], data["password"] = []byte(s.options.Username), []byte(s.options.Password)
	}
	if s.options.BearerToken != "" {
		data["bearerToken"] = []byte(s.options.BearerToken)
	}
	if s.options.TLS {
		data["ca.crt"] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.server.Certificate().Raw})
	}
	return data
}

// Requests counts all requests. The methods of Repository make none.
func (s *Server) Requests() int { return int(s.requests.Load()) }

// Fetches counts the requests for objects, and so leaves out those that only list branches.
func (s *Server) Fetches() int { return int(s.fetches.Load()) }

// Pushes counts the requests to change a branch, whether or not they succeeded.
func (s *Server) Pushes() int { return int(s.pushes.Load()) }

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	if !s.authorized(r) {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "Invalid credentials.", http.StatusUnauthorized)
		return
	}
	if s.options.ReadOnly && strings.HasSuffix(r.RequestURI, "git-receive-pack") {
		http.Error(w, "Write access is not granted.", http.StatusForbidden)
		return
	}
	// CGI cannot take the chunked body that the git command sends for a large push.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	switch {
	case string(body) == "0000": // It asks for nothing.
	case strings.HasSuffix(r.URL.Path, "/git-upload-pack"):
		s.fetches.Add(1)
	case strings.HasSuffix(r.URL.Path, "/git-receive-pack"):
		s.pushes.Add(1)
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	s.backend.ServeHTTP(w, r)
}

func (s *Server) authorized(r *http.Request) bool {
	if username, password, ok := r.BasicAuth(); ok && s.options.Password != "" {
		return username == s.options.Username && password == s.options.Password
	}
	if s.options.BearerToken != "" {
		return r.Header.Get("Authorization") == "Bearer "+s.options.BearerToken
	}
	return s.options.Password == ""
}
