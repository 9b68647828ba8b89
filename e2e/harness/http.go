package harness

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"
)

// Reply is the response to a request. If there was no response, Status is 0 and Body has the error.
type Reply struct {
	Status int
	Body   string
}

// directTransport ignores the proxy variables, since no proxy can reach the cluster.
// Each request is a new connection, so that a Service picks a pod for each.
func directTransport() *http.Transport { return &http.Transport{DisableKeepAlives: true} }

// Request sends one request straight to a pod, a Service or a local server.
// Headers are written as "Name: value".
func Request(ctx context.Context, method, url, body string, headers ...string) Reply {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return Reply{Body: err.Error()}
	}
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	response, err := (&http.Client{Transport: directTransport()}).Do(request)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	defer func() { _ = response.Body.Close() }()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{Body: err.Error()}
	}
	return Reply{Status: response.StatusCode, Body: string(text)}
}
