package git

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"

	"skeg.dev/skeg/internal/netguard"
	"skeg.dev/skeg/internal/sanitize"
)

const (
	maxRedirects = 5
	// Some servers speak Git's protocol only to a client whose name starts with "git/".
	gitUserAgent = "git/2.0 (skeg)"
)

func newHTTPClient(roots *x509.CertPool) *http.Client {
	transport := netguard.Transport(&tls.Config{RootCAs: roots, MinVersion: tls.VersionTLS12})
	return &http.Client{Transport: guardedTransport{transport}, CheckRedirect: checkRedirect}
}

// guardedTransport checks the URL of each request, as the dialer sees only the address of a proxy.
type guardedTransport struct{ *http.Transport }

func (g guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if err := checkHTTP(request.URL); err != nil {
		if request.Body != nil {
			_ = request.Body.Close()
		}
		return nil, err
	}
	return g.Transport.RoundTrip(request)
}

func checkHTTP(u *url.URL) error {
	local := u.Scheme == "http" && netguard.IsLoopback(u.Hostname())
	if u.Scheme != "https" && !local {
		return errors.New("the URL must use HTTPS: plain HTTP is allowed only for loopback addresses")
	}
	return netguard.RefuseMetadata(u.Hostname())
}

// checkRedirect keeps a request, and so its credentials, on the server that it was meant for.
func checkRedirect(request *http.Request, via []*http.Request) error {
	first := via[0]
	switch {
	case origin(request.URL) != origin(first.URL):
		return fmt.Errorf("refuse to follow a redirect to another server: if the repository has moved to %s, change its URL",
			origin(request.URL))
	case request.Method != first.Method:
		// The answer to the GET would look as if the write had succeeded.
		return fmt.Errorf("refuse to follow a redirect that turns %s into %s", first.Method, request.Method)
	case len(via) > maxRedirects:
		return fmt.Errorf("more than %d redirects", maxRedirects)
	}
	return nil
}

func origin(u *url.URL) string {
	return u.Scheme + "://" + strings.TrimSuffix(strings.ToLower(u.Host), ":"+defaultPort(u.Scheme))
}

// httpSession speaks the "smart" protocol of gitprotocol-http(5).
type httpSession struct {
	client        *http.Client
	service       service
	base          string
	authorization string
	response      *http.Response
}

func (r *Remote) startHTTP(ctx context.Context, service service) (session, error) {
	authorization, err := r.authorization(ctx)
	if err != nil {
		return nil, err
	}
	return &httpSession{client: r.client, service: service, base: r.url.String(), authorization: authorization}, nil
}

func (s *httpSession) references(ctx context.Context) (*packp.AdvRefs, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.base+"/info/refs?service="+string(s.service), nil)
	if err != nil {
		return nil, err
	}
	response, err := s.do(request, "advertisement")
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	// Like Git, send the next request to where this one was redirected, as for a repository that was renamed.
	if base, ok := strings.CutSuffix(response.Request.URL.EscapedPath(), "/info/refs"); ok {
		s.base = origin(request.URL) + base
	}
	return decodeReferences(response.Body)
}

func (s *httpSession) send(ctx context.Context, body []byte) (io.Reader, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.base+"/"+string(s.service), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", s.contentType("request"))
	request.Header.Set("Accept", s.contentType("result"))
	if s.response, err = s.do(request, "result"); err != nil { //nolint:bodyclose // The close method does it.
		return nil, err
	}
	return s.response.Body, nil
}

func (s *httpSession) close() {
	if s.response != nil {
		_ = s.response.Body.Close()
	}
}

func (s *httpSession) contentType(kind string) string {
	return "application/x-" + string(s.service) + "-" + kind
}

func (s *httpSession) do(request *http.Request, kind string) (*http.Response, error) {
	request.Header.Set("User-Agent", gitUserAgent)
	if s.authorization != "" {
		request.Header.Set("Authorization", s.authorization)
	}
	response, err := s.client.Do(request)
	if err != nil {
		// The caller's message names the repository already.
		return nil, sanitize.WithoutURL(err)
	}
	if err := checkResponse(response, s.contentType(kind)); err != nil {
		_ = response.Body.Close()
		return nil, err
	}
	return response, nil
}

func checkResponse(response *http.Response, wantType string) error {
	contentType := response.Header.Get("Content-Type")
	if response.StatusCode == http.StatusOK && strings.HasPrefix(contentType, wantType) {
		return nil
	}
	// Like Git, show only plain text, as anything else is a web page.
	var body []byte
	if strings.HasPrefix(contentType, "text/plain") {
		body, _ = io.ReadAll(io.LimitReader(response.Body, maxServerText))
	}
	text := cmp.Or(strings.TrimSpace(string(body)), http.StatusText(response.StatusCode))
	switch code := response.StatusCode; code {
	case http.StatusOK, http.StatusNonAuthoritativeInfo:
		return errors.New("the answer is not that of a Git server: check the URL and the credentials")
	case http.StatusUnauthorized, http.StatusForbidden:
		return withText(fmt.Errorf("%w (HTTP %d)", errAccessDenied, code), text)
	case http.StatusNotFound:
		return errors.New("the repository does not exist, or the credentials may not see it (HTTP 404)")
	default:
		return withText(fmt.Errorf("HTTP %d", code), text)
	}
}
