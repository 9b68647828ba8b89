package server

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func serveRequest(t *testing.T, route string, readiness error) *httptest.ResponseRecorder {
	t.Helper()
	synced := make(chan struct{})
	close(synced)
	webhooks := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusAccepted) })
	method, path, _ := strings.Cut(route, " ")
	reply := httptest.NewRecorder()
	Routes{Webhooks: webhooks, Metrics: prometheus.NewRegistry(), Synced: synced, CheckReady: func() error { return readiness }}.Handler().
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
		reply := serveRequest(t, route, nil)
		body := reply.Body.String()
		if reply.Code != http.StatusGone || !strings.Contains(body, alternative) || strings.Count(body, "\n") != 1 {
			t.Errorf("%s: got %d %q, want 410 and one line with %q", route, reply.Code, body, alternative)
		}
	}
}

func TestKeelsOtherRoutesAreServed(t *testing.T) {
	for route, want := range map[string]int{
		"GET /healthz": http.StatusOK, "GET /readyz": http.StatusOK, "GET /metrics": http.StatusOK, "GET /version": http.StatusOK,
		"POST /v1/webhooks/native": http.StatusAccepted, "GET /v1/unknown": http.StatusNotFound,
		"GET /debug/pprof/": http.StatusNotFound,
	} {
		if got := serveRequest(t, route, nil).Code; got != want {
			t.Errorf("%s: got %d, want %d", route, got, want)
		}
	}
}

func TestAnUnreadyDaemonGivesTheCauseAndStillTakesWebhooks(t *testing.T) {
	cause := errors.New("the CRD was deleted")
	if reply := serveRequest(t, "GET /readyz", cause); reply.Code != http.StatusServiceUnavailable || !strings.Contains(reply.Body.String(), "CRD") {
		t.Errorf("got %d %q, want 503 and the cause", reply.Code, reply.Body)
	}
	for route, want := range map[string]int{"GET /healthz": http.StatusOK, "POST /v1/webhooks/native": http.StatusAccepted} {
		if got := serveRequest(t, route, cause).Code; got != want {
			t.Errorf("%s: got %d, want %d", route, got, want)
		}
	}
}
