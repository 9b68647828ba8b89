// Package ui is the web page and its JSON API, for the daemon and for skeg ui.
package ui

import (
	"context"
	"net"
	"net/http"
	"time"

	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/server"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

// Workloads is the part of kubernetes.Cache that is used here.
type Workloads interface {
	Synced() bool
	Workloads() []*kubernetes.Workload
	Snapshot(kubernetes.Key) (kubernetes.Snapshot, bool)
}

// Histories is the part of store.Records that is used here.
type Histories interface {
	Synced() bool
	History(*kubernetes.Workload) update.History
}

// Daemon has the information that only a daemon can give.
type Daemon struct {
	Leading  func() bool
	Webhooks func() []webhook.SenderActivity
	// Scans returns the leader's last scans of a workload. On a standby it returns nil.
	Scans func(*update.State) map[string]update.Scan
	// Mirrors maps a registry's host to the host that is asked in its place.
	Mirrors map[string]string
}

// Options are the parts that a Page shows and acts on.
type Options struct {
	Workloads Workloads
	Histories Histories
	Upstreams Upstreams
	Registry  *registry.Client
	// LastOutage is when the API server last failed to answer.
	LastOutage func() time.Time
	// Daemon is nil under skeg ui.
	Daemon *Daemon
	// Logs reads the end of a crashed container's log. It is not used if LogLines is zero.
	Logs     LogReader
	LogLines int64

	Guard Guard
	// Records stores the actions. If ReadOnly is not empty, it is the reason why no action is allowed.
	Records  *store.RecordClient
	ReadOnly string

	Cluster string
	// Namespaces and Selector say which workloads are watched. One empty name means all namespaces.
	Namespaces []string
	Selector   string
	// ScopeWarning says what the page cannot see there. It may be empty.
	ScopeWarning string
	// URL is the page's address as browsers know it. It may be empty.
	URL string
	Log logrus.FieldLogger
}

// Page serves the web page. With no viewer it runs nothing and holds no rows.
type Page struct {
	options   Options
	cache     *statusCache
	tagErrors errorCache
	stopping  chan struct{}
	// permissions is nil in the daemon.
	permissions *permissions
}

// New returns a page whose Changed method must be called for each change.
func New(options Options) *Page {
	p := &Page{options: options, stopping: make(chan struct{})}
	p.cache = newStatusCache(&p.options, p.getWorkload)
	return p
}

// Changed notes that a workload, or one of its pods, records or scans, has changed.
func (p *Page) Changed(key kubernetes.Key) { p.cache.changed(key) }

// Serve answers on the listener until the context ends.
func (p *Page) Serve(ctx context.Context, listener net.Listener) error {
	defer context.AfterFunc(ctx, func() { close(p.stopping) })()
	return server.Serve(ctx, listener, p.handler())
}

func (p *Page) handler() http.Handler {
	const workload = "/workloads/{namespace}/{kind}/{name}"
	mux := http.NewServeMux()
	mux.Handle("GET /{$}", pageHandler("."))
	mux.Handle("GET "+workload, pageHandler("../../.."))
	mux.HandleFunc("GET /assets/{file}", serveAsset)
	mux.Handle("GET /api/v1/session", endpoint(p, p.session))
	mux.Handle("GET /api/v1/changes", endpoint(p, p.changes))
	mux.Handle("GET /api/v1/overview", endpoint(p, p.overview))
	mux.Handle("GET /api/v1/images", endpoint(p, p.images))
	mux.Handle("GET /api/v1"+workload, endpoint(p, p.workload))
	mux.Handle("GET /api/v1"+workload+"/tags", endpoint(p, p.tags))
	mux.Handle("GET /api/v1"+workload+"/log", endpoint(p, p.log))
	for _, kind := range actionKinds() {
		act := func(r *http.Request) (actionResponse, error) { return p.handleAction(r, kind) }
		check := func(r *http.Request) (actionResponse, error) { return p.checkOnly(r, kind) }
		mux.Handle("POST /api/v1"+workload+"/"+string(kind), endpoint(p, act))
		mux.Handle("POST /api/v1"+workload+"/check/"+string(kind), endpoint(p, check))
	}
	return withHeaders(p.withGuard(sameOrigin(p.options.URL, withPrefix(p.options.URL, mux))))
}

// getWorkload returns false for a workload that does not exist or has no settings.
func (p *Page) getWorkload(key kubernetes.Key) (*client.Workload, bool) {
	snapshot, ok := p.options.Workloads.Snapshot(key)
	if !ok || !snapshot.HasSettings() {
		return nil, false
	}
	w := client.NewWorkload(snapshot, p.options.Histories.History(snapshot.Workload))
	w.ReadUpstreams(context.Background(), p.options.Upstreams.Cached)
	if p.options.Daemon != nil {
		w.Scans = p.options.Daemon.Scans(w.State)
	}
	return w, true
}
