package server

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func serveRequest(t *testing.T, route string) *httptest.ResponseRecorder {
	t.Helper()
	ready := make(chan struct{})
	close(ready)
	webhooks := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	method, path, _ := strings.Cut(route, " ")
	reply := httptest.NewRecorder()
	Routes{Webhooks: webhooks, Metrics: prometheus.NewRegistry(), Ready: ready}.Handler().
		ServeHTTP(reply, httptest.NewRequestWithContext(t.Context(), method, path, nil))
	return reply
}

func TestKeelsAdminRoutesSayInOneLineWhatToUseInstead(t *testing.T) {
	for route, alternative := range map[string]string{
		"GET /": "skeg ui", "GET /debug/vars": "/metrics", "GET /v1/stats": "/metrics",
		"POST /v1/auth/login": "Kubernetes", "GET /v1/auth/refresh": "Kubernetes", "GET /v1/auth/info": "Kubernetes",
		"GET /v1/auth/user": "Kubernetes", "POST /v1/auth/logout": "Kubernetes",
		"GET /v1/resources": "skeg get", "PUT /v1/policies": "skeg.dev/policy",
		"GET /v1/tracked": "skeg get", "PUT /v1/tracked": "skeg.dev/trigger",
		"GET /v1/approvals": "skeg approve", "POST /v1/approvals": "skeg reject", "PUT /v1/approvals": "skeg.dev/approvals",
		"GET /v1/audit?filter=*": "imageupdates",
	} {
		reply := serveRequest(t, route)
		body := reply.Body.String()
		if reply.Code != http.StatusGone || !strings.Contains(body, alternative) || strings.Count(body, "\n") != 1 {
			t.Errorf("%s: got %d %q, want 410 and one line with %q", route, reply.Code, body, alternative)
		}
	}
}

func TestKeelsOtherRoutesAreServed(t *testing.T) {
	for route, want := range map[string]int{
		"GET /healthz": http.StatusOK, "GET /metrics": http.StatusOK, "GET /version": http.StatusOK,
		"POST /v1/webhooks/native": http.StatusAccepted, "GET /v1/unknown": http.StatusNotFound,
		"GET /debug/pprof/": http.StatusNotFound,
	} {
		if got := serveRequest(t, route).Code; got != want {
			t.Errorf("%s: got %d, want %d", route, got, want)
		}
	}
}
