package harness

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

var registryRoute = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags)/([^/]+)$`)

// Call is a request to a registry front.
type Call struct {
	*http.Request
	// Resource is "manifests", "blobs" or "tags", and Reference what follows it. Both are empty for a ping.
	Resource, Reference string
	// FromNode is true for a pull by the node, and false for a request from Skeg.
	FromNode bool
}

// Fault intercepts a call. It either writes a response and returns true, or returns false to let the call through to
// the registry, possibly after changing its URL.
type Fault func(http.ResponseWriter, Call) bool

// Refuse answers with an error in the registry's format, such as 404 MANIFEST_UNKNOWN, and returns true.
func Refuse(reply http.ResponseWriter, status int, code string) bool {
	reply.Header().Set("Content-Type", "application/json")
	reply.WriteHeader(status)
	_, _ = fmt.Fprintf(reply, `{"errors": [{"code": %q, "message": %q}]}`, code, strings.ToLower(code))
	return true
}

// BasicAuth refuses every call that lacks these credentials.
func BasicAuth(user, password string) Fault {
	return func(reply http.ResponseWriter, call Call) bool {
		if u, p, _ := call.BasicAuth(); u == user && p == password {
			return false
		}
		reply.Header().Set("WWW-Authenticate", `Basic realm="e2e"`)
		return Refuse(reply, http.StatusUnauthorized, "UNAUTHORIZED")
	}
}

// Front is a reverse proxy in front of the real registry, which can inject faults. Both Skeg and the node use it.
type Front struct {
	// Host is its address, the first part of an image's name.
	Host string

	server      *http.Server
	proxy       *httputil.ReverseProxy
	mu          sync.Mutex
	globalFault Fault
	faults      map[string]Fault
	calls       map[string][]Call
}

// OwnFront starts a separate Front that applies the fault to every call, including pings. Only seven can exist at
// once, so use Repository.Break if a fault for one repository is enough.
func (w *World) OwnFront(globalFault Fault) *Front {
	w.t.Helper()
	var front *Front
	w.Eventually("a port is free for a registry front", func() bool {
		front, _ = listenFront(w.Cluster)
		return front != nil
	})
	w.t.Cleanup(func() { _ = front.server.Close() })
	front.mu.Lock()
	defer front.mu.Unlock()
	front.globalFault = globalFault
	return front
}

// listenFront takes one of the ports from which the node pulls over plain HTTP.
func listenFront(c *Cluster) (*Front, error) {
	var listener net.Listener
	var err error
	for port := 5002; port <= 5009 && listener == nil; port++ {
		listener, err = new(net.ListenConfig).Listen(context.Background(), "tcp", net.JoinHostPort(c.HostIP, strconv.Itoa(port)))
	}
	if err != nil {
		return nil, err
	}
	f := &Front{Host: listener.Addr().String(), faults: map[string]Fault{}, calls: map[string][]Call{}}
	f.proxy = httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: c.Registry})
	f.proxy.Transport = &http.Transport{MaxIdleConnsPerHost: 16}
	f.proxy.ErrorHandler = func(reply http.ResponseWriter, _ *http.Request, _ error) { reply.WriteHeader(http.StatusBadGateway) }
	f.server = &http.Server{Handler: http.HandlerFunc(f.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = f.server.Serve(listener) }()
	return f, nil
}

func (f *Front) serve(reply http.ResponseWriter, request *http.Request) {
	call := Call{Request: request, FromNode: strings.Contains(request.UserAgent(), "containerd")}
	var repository string
	if parts := registryRoute.FindStringSubmatch(request.URL.Path); parts != nil {
		repository, call.Resource, call.Reference = parts[1], parts[2], parts[3]
	}
	logged := call
	logged.Request = request.Clone(context.WithoutCancel(request.Context()))
	f.mu.Lock()
	f.calls[repository] = append(f.calls[repository], logged)
	faults := []Fault{f.globalFault, f.faults[repository]}
	f.mu.Unlock()
	for _, fault := range faults {
		if fault != nil && fault(reply, call) {
			return
		}
	}
	f.proxy.ServeHTTP(reply, request)
}

// Break applies the fault to every call for this repository. A nil fault restores normal behaviour.
func (r *Repository) Break(fault Fault) {
	r.front.mu.Lock()
	defer r.front.mu.Unlock()
	r.front.faults[r.Path] = fault
}

// Calls returns the calls so far for this repository.
func (r *Repository) Calls() []Call {
	r.front.mu.Lock()
	defer r.front.mu.Unlock()
	return slices.Clone(r.front.calls[r.Path])
}
