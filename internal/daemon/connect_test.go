package daemon

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestOnlyAFailureOfTheAPIServerItselfIsAnOutage(t *testing.T) {
	for _, c := range []struct {
		method, path string
		status       int
		want         bool
	}{
		{http.MethodGet, "/api/v1/pods", http.StatusServiceUnavailable, true},
		{http.MethodGet, "/api/v1/pods", 0, true},
		{http.MethodGet, "/api/v1/pods", http.StatusForbidden, false},
		{http.MethodGet, "/api/v1/namespaces/shop/pods/web/log", http.StatusBadGateway, false},
		{http.MethodPatch, "/apis/apps/v1/namespaces/shop/deployments/web", http.StatusGatewayTimeout, false},
		{http.MethodPatch, "/apis/batch/v1/namespaces/shop/cronjobs/report", 0, false},
		{http.MethodPatch, "/api/v1/namespaces/skeg/configmaps/skeg-inbox", 0, true},
	} {
		response, err := &http.Response{StatusCode: c.status}, error(nil)
		if c.status == 0 {
			response, err = nil, context.DeadlineExceeded
		}
		if got := isOutage(httptest.NewRequestWithContext(t.Context(), c.method, c.path, nil), response, err); got != c.want {
			t.Errorf("%s %s with status %d: got %t", c.method, c.path, c.status, got)
		}
	}
}
