package kube

import (
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
)

// OutageTracker records when the API server last failed to answer.
type OutageTracker struct{ last atomic.Int64 }

// OutageTest reports whether the outcome of a request counts as an outage. The response is nil if there is an error.
type OutageTest func(*http.Request, *http.Response, error) bool

// Track has the tracker see the requests of every client that is later made from the config.
func (t *OutageTracker) Track(config *rest.Config, isOutage OutageTest) {
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return outageTransport{next, t, isOutage} })
}

// Last returns the time of the last outage. It is long ago if there has been none.
func (t *OutageTracker) Last() time.Time { return time.Unix(0, t.last.Load()) }

type outageTransport struct {
	next     http.RoundTripper
	tracker  *OutageTracker
	isOutage OutageTest
}

func (t outageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	if t.isOutage(request, response, err) {
		t.tracker.last.Store(time.Now().UnixNano())
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close its connections.
func (t outageTransport) WrappedRoundTripper() http.RoundTripper { return t.next }
