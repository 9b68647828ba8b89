// Package server serves the daemon's HTTP port: health checks, metrics, the version and webhooks.
package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/pprof"
	"runtime"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"skeg.dev/skeg/internal/version"
)

// maxConcurrentScrapes limits requests for /metrics, because each reads every workload and none needs a token.
const maxConcurrentScrapes = 8

// Routes configures what the port serves.
type Routes struct {
	Webhooks http.Handler
	Metrics  prometheus.Gatherer
	// Synced is closed once the caches are in sync.
	Synced <-chan struct{}
	// CheckReady returns why /readyz should fail after that, or nil. Webhooks are accepted either way.
	CheckReady func() error
	// Profiles adds /debug/pprof/.
	Profiles bool
}

// Handler returns the handler for all routes.
func (r Routes) Handler() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", serveOK)
	mux.Handle("GET /readyz", r.whenSynced(http.HandlerFunc(r.serveReadiness)))
	// Compression is off because the response is only a few kilobytes, and a compressor allocates a megabyte.
	mux.Handle("GET /metrics", promhttp.HandlerFor(r.Metrics, promhttp.HandlerOpts{
		MaxRequestsInFlight: maxConcurrentScrapes, DisableCompression: true,
	}))
	mux.HandleFunc("GET /version", serveVersion)
	// Before the caches are in sync a push would match no workload, and be lost.
	mux.Handle("/v1/webhooks/", r.whenSynced(r.Webhooks))
	handleRemovedKeelRoutes(mux)
	if r.Profiles {
		// pprof.Cmdline is left out, because the command line may hold secrets.
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

func (r Routes) whenSynced(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		select {
		case <-r.Synced:
			next.ServeHTTP(w, request)
		case <-time.After(500 * time.Millisecond):
			w.Header().Set("Retry-After", "1")
			http.Error(w, "still reading the cluster's workloads", http.StatusServiceUnavailable)
		}
	})
}

func (r Routes) serveReadiness(w http.ResponseWriter, request *http.Request) {
	if err := r.CheckReady(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	serveOK(w, request)
}

func serveOK(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") }

func serveVersion(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		Name       string `json:"name"`
		Version    string `json:"version"`
		APIVersion string `json:"apiVersion"`
		GoVersion  string `json:"goVersion"`
		OS         string `json:"os"`
		Arch       string `json:"arch"`
	}{"skeg", version.String(), "1", runtime.Version(), runtime.GOOS, runtime.GOARCH})
}

// Serve answers on the listener until the context ends, and then lets requests in progress finish.
func Serve(ctx context.Context, listener net.Listener, handler http.Handler) error {
	server := &http.Server{
		Handler: handler, ReadHeaderTimeout: 5 * time.Second, ReadTimeout: 30 * time.Second,
		IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: log.New(io.Discard, "", 0), // Otherwise any client could fill the log with connection errors.
	}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	select {
	case err := <-stopped:
		return fmt.Errorf("serve on %s: %w", listener.Addr(), err)
	case <-ctx.Done():
	}
	shutdownCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if err := server.Shutdown(shutdownCtx); errors.Is(err, context.DeadlineExceeded) {
		_ = server.Close()
	}
	return nil
}
