package registry

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/netguard"
)

func mustRepository(t *testing.T, text string) image.Repository {
	t.Helper()
	reference, err := image.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return reference.Repository
}

func TestARateLimitAppliesToEveryRepositoryOfOneHost(t *testing.T) {
	for header, wait := range map[string]time.Duration{
		"60": time.Minute, "Sat, 01 Jan 2000 00:02:00 GMT": 2 * time.Minute, "": initialBackoff, "1e30": maxRetryAfter,
	} {
		synctest.Test(t, func(t *testing.T) {
			w, until := newFixture(t, Options{Insecure: true}), time.Now().Add(wait)
			w.push("1.0.0", "amd64")
			w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
				out.Header().Set("Retry-After", header)
				return r.URL.Host == app.Host() && time.Now().Before(until) && writeError(out, http.StatusTooManyRequests, "TOOMANYREQUESTS", "")
			}
			for _, repo := range []image.Repository{app, app, app + "2"} {
				_, err := w.Digest(t.Context(), Access{}, repo, "1.0.0", time.Now())
				if at, ok := RetryAt(err); !ok || !at.Equal(until) || !w.Health()[0].WaitUntil.Equal(until) {
					t.Errorf("Retry-After %q: got %v", header, err)
				}
			}
			w.wantRequests("GET ping")
			if _, err := w.Tags(t.Context(), Access{}, "other.example/team/app", time.Now()); err != nil {
				t.Error(err)
			}
			time.Sleep(wait)
			if _, err := w.Digest(t.Context(), Access{}, app, "1.0.0", time.Time{}); err != nil {
				t.Errorf("after the wait: %v", err)
			}
		})
	}
}

func TestASilentHostTimesOutAndRecovers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, Options{})
		w.push("1.0.0", "amd64")
		w.intercept = func(_ http.ResponseWriter, r *http.Request) bool { <-r.Context().Done(); return true }
		_, err := w.poll(Access{})
		if wantError(t, err, "no answer"); w.Health()[0].LastError == "" {
			t.Error("health shows no error")
		}
		w.intercept = nil
		w.mustPoll(Access{})
		if health := w.Health()[0]; health != (HostHealth{Host: app.Host(), LastSuccess: time.Now()}) {
			t.Errorf("got %+v", health)
		}
	})
}

func TestAServerThatIsNoRegistryIsNotAMissingRepository(t *testing.T) {
	w := newFixture(t, Options{})
	w.backend = http.NotFoundHandler()
	if _, err := w.poll(Access{}); err == nil || errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

func TestPlainHTTPIsFoundOnceAndItsConnectionKept(t *testing.T) {
	w, connections := newFixture(t, Options{}), new(atomic.Int32)
	w.push("1.0.0", "amd64")
	server := httptest.NewUnstartedServer(w)
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	metrics := prometheus.NewRegistry()
	client := newClient(t, Options{Insecure: true, Registerer: metrics, UserAgent: "skeg/1"})
	host := server.Listener.Addr().String()
	for range 20 {
		if _, err := client.Tags(t.Context(), Access{}, image.Repository(host+"/team/app"), time.Now()); err != nil {
			t.Fatal(err)
		}
	}
	counted := testutil.ToFloat64(client.hosts.metrics.requests.WithLabelValues(host, "GET", "200"))
	if agent := w.sent[1].UserAgent(); agent != "skeg/1" || connections.Load() != 2 || len(w.takeRequests()) != 21 || counted != 21 {
		t.Errorf("agent %q, %d connections, %v requests counted", agent, connections.Load(), counted)
	}
	if problems, err := testutil.GatherAndLint(metrics); err != nil || len(problems) > 0 {
		t.Errorf("metrics: %v, %v", problems, err)
	}
}

func TestThereIsNoImplicitFallbackToHTTP(t *testing.T) {
	w := newFixture(t, Options{})
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		http.Redirect(out, r, "http://"+r.URL.Host+r.URL.Path, http.StatusFound) //nolint:gosec // A mock.
		return true
	}
	_, err := w.poll(Access{})
	wantError(t, err, "plain HTTP")
	w.wantRequests("GET ping")
	if schemes := w.hosts.newHost("10.1.2.3:5000").schemes; len(schemes) != 1 || schemes[0] != "https" {
		t.Errorf("a private address is tried by %v", schemes)
	}
}

func TestTheErrorForARegistryWithoutTLSNamesTheFlag(t *testing.T) {
	server := httptest.NewServer(http.NotFoundHandler())
	defer server.Close()
	// A name other than loopback's, which would fall back to HTTP by itself.
	client := newClient(t, Options{})
	client.hosts.defaultTransport = &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}}
	_, err := client.Tags(t.Context(), Access{}, app, time.Now())
	wantError(t, err, "reach https://"+app.Host(), "--registry-plain-http")
}

func TestAMirrorIsAskedWithItsOwnCredentials(t *testing.T) {
	w := newFixture(t, Options{
		Mirrors:      map[string]string{" Index.Docker.io ": "http://Mirror.example:5000/team/"},
		DockerConfig: `{"auths":{"docker.io":{"auth":"dTpw"},"mirror.example:5000/team":{"username":"u","password":"mirror"}}}`,
	})
	w.intercept = requirePassword(new("mirror"))
	if _, err := w.Tags(t.Context(), Access{}, mustRepository(t, "nginx"), time.Now()); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	if got := w.sent[1].URL.String(); !strings.HasPrefix(got, "http://mirror.example:5000/v2/team/library/nginx/tags/list") {
		t.Errorf("asked %s", got)
	}
}

func TestBadOptionsNameTheirCause(t *testing.T) {
	for want, options := range map[string]Options{
		"not HOST or HOST:PORT":    {PlainHTTP: []string{"registry.example:port"}},
		"has a path":               {Mirrors: map[string]string{"docker.io/library": "mirror.example"}},
		"is not a repository path": {Mirrors: map[string]string{"docker.io": "mirror.example/a b"}},
		"no such file":             {CAFiles: map[string]string{"registry.example": "missing.pem"}},
		"no PEM certificate":       {CAFiles: map[string]string{"registry.example": "host_test.go"}},
		"DOCKER_REGISTRY_CFG":      {DockerConfig: "user:password"},
	} {
		_, err := New(options)
		wantError(t, err, want)
	}
}

// This checks the rule on text alone, so that no request is ever made for such an address.
func TestMetadataAddressesAreRecognised(t *testing.T) {
	for name, refused := range map[string]bool{
		"169.254.169.254": true, "169.254.170.23": true, "::ffff:169.254.169.254": true, "fe80::1%eth0": true,
		"fd00:ec2:0::254": true, "Metadata.Google.Internal.": true, "168.63.129.16": true,
		"10.0.0.1": false, "127.0.0.1": false, "registry.example": false,
	} {
		if err := netguard.RefuseMetadata(name); (err != nil) != refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
