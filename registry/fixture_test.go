package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	memory "github.com/google/go-containerregistry/pkg/registry"

	"skeg.dev/skeg/image"
)

const (
	app          = image.Repository("registry.example/team/app")
	ociManifest  = "application/vnd.oci.image.manifest.v1+json"
	ociIndex     = "application/vnd.oci.image.index.v1+json"
	ociConfig    = "application/vnd.oci.image.config.v1+json"
	ociLayer     = "application/vnd.oci.image.layer.v1.tar+gzip"
	builtAtStamp = "2026-01-02T03:04:05Z"
)

// fixture answers for every host from one in-memory registry. It opens no socket, so it works under synctest.
type fixture struct {
	*Client
	t       *testing.T
	backend http.Handler
	// intercept may answer in the backend's place, and returns true if it has.
	intercept func(http.ResponseWriter, *http.Request) bool

	mu   sync.Mutex
	sent []*http.Request
}

func newFixture(t *testing.T, options Options) *fixture {
	t.Helper()
	w := &fixture{Client: newClient(t, options), t: t, backend: memory.New(memory.Logger(log.New(io.Discard, "", 0)))}
	w.hosts.defaultTransport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		recorder := httptest.NewRecorder()
		w.ServeHTTP(recorder, r)
		response := recorder.Result()
		response.Request = r
		return response, r.Context().Err()
	})
	return w
}

func newClient(t *testing.T, options Options) *Client {
	t.Helper()
	client, err := New(options)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func (w *fixture) ServeHTTP(out http.ResponseWriter, r *http.Request) {
	w.mu.Lock()
	w.sent = append(w.sent, r)
	w.mu.Unlock()
	if w.intercept == nil || !w.intercept(out, r) {
		w.backend.ServeHTTP(out, r)
	}
}

// takeRequests returns the requests since the last take, each as "METHOD kind".
func (w *fixture) takeRequests() (kinds []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, r := range w.sent {
		kind := "ping"
		for _, k := range []string{"tags", "manifests", "blobs", "token"} {
			if strings.Contains(r.URL.Path, "/"+k) {
				kind = k
			}
		}
		kinds = append(kinds, r.Method+" "+kind)
	}
	w.sent = nil
	return kinds
}

func (w *fixture) wantRequests(want ...string) {
	w.t.Helper()
	if got := w.takeRequests(); !slices.Equal(got, want) {
		w.t.Errorf("requests: got %q, want %q", got, want)
	}
}

func (w *fixture) upload(method, url, mediaType, body string) image.Digest {
	w.t.Helper()
	request := httptest.NewRequestWithContext(w.t.Context(), method, "/v2/team/app/"+url, strings.NewReader(body))
	request.Header.Set("Content-Type", mediaType)
	recorder := httptest.NewRecorder()
	if w.backend.ServeHTTP(recorder, request); recorder.Code != http.StatusCreated {
		w.t.Fatalf("upload %s: %d %s", url, recorder.Code, recorder.Body)
	}
	return digestOf([]byte(body), "")
}

func (w *fixture) pushParts(tag, configType, config, layerType string) image.Build {
	w.t.Helper()
	blob := w.upload(http.MethodPost, "blobs/uploads/?digest="+string(digestOf([]byte(config), "")), "", config)
	manifest := fmt.Sprintf(`{"schemaVersion":2,"config":{"mediaType":%q,"digest":%q},"layers":[{"mediaType":%q,"digest":%[2]q}]}`,
		configType, blob, layerType)
	return image.Build{Manifest: w.upload(http.MethodPut, "manifests/"+tag, ociManifest, manifest), Config: blob}
}

// push puts an image in team/app. The architecture may end in "/VARIANT".
func (w *fixture) push(tag, architecture string) image.Build {
	w.t.Helper()
	architecture, variant, _ := strings.Cut(architecture, "/")
	config := fmt.Sprintf(`{"os":"linux","architecture":%q,"variant":%q,"created":%q,"author":%q}`, architecture, variant, builtAtStamp, tag)
	build := w.pushParts(tag, ociConfig, config, ociLayer)
	build.Platform = image.Platform{OS: "linux", Architecture: architecture}
	build.Created, _ = time.Parse(time.RFC3339, builtAtStamp)
	return build
}

func (w *fixture) pushIndex(tag string, builds ...image.Build) image.Digest {
	w.t.Helper()
	var children []string
	for _, b := range builds {
		children = append(children, fmt.Sprintf(`{"mediaType":%q,"digest":%q,"platform":{"os":%q,"architecture":%q}}`,
			ociManifest, b.Manifest, b.Platform.OS, b.Platform.Architecture))
	}
	return w.upload(http.MethodPut, "manifests/"+tag, ociIndex, `{"schemaVersion":2,"manifests":[`+strings.Join(children, ",")+`]}`)
}

// poll lists app's tags afresh. Under synctest it first lets the clock move on.
func (w *fixture) poll(a Access) (Tags, error) {
	time.Sleep(time.Millisecond)
	return w.Tags(w.t.Context(), a, app, time.Now())
}

func (w *fixture) mustPoll(a Access) {
	w.t.Helper()
	if tags, err := w.poll(a); err != nil || len(tags.List()) == 0 {
		w.t.Fatalf("poll: %q, %v", tags.List(), err)
	}
}

func writeError(out http.ResponseWriter, status int, code, message string) bool {
	out.WriteHeader(status)
	_, _ = fmt.Fprintf(out, `{"errors":[{"code":%q,"message":%q}]}`, code, message) //nolint:gosec // A mock.
	return true
}

func writeJSON[V any](out http.ResponseWriter, value V) bool {
	return json.NewEncoder(out).Encode(value) == nil
}

// requirePassword guards the registry with Basic authentication.
func requirePassword(want *string) func(http.ResponseWriter, *http.Request) bool {
	return func(out http.ResponseWriter, r *http.Request) bool {
		_, password, _ := r.BasicAuth()
		if password == *want {
			return false
		}
		out.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		return writeError(out, http.StatusUnauthorized, "UNAUTHORIZED", "wrong: "+password+" "+r.Header.Get("Authorization"))
	}
}

func dockerConfig(host, password string) string {
	return fmt.Sprintf(`{"auths":{%q:{"username":"user","password":%q}}}`, host, password)
}

// fakeSecrets is a SecretReader whose maps are keyed by "NAMESPACE/NAME".
type fakeSecrets struct {
	accounts map[string][]string
	secrets  map[string]string
	err      error

	mu    sync.Mutex
	reads int
}

func (c *fakeSecrets) PullSecrets(_ context.Context, namespace, name string) ([]string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads++
	return c.accounts[namespace+"/"+name], c.err
}

func (c *fakeSecrets) DockerConfig(_ context.Context, namespace, name string) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reads++
	if config, ok := c.secrets[namespace+"/"+name]; ok && c.err == nil {
		return []byte(config), nil
	}
	return nil, c.err
}

func pullWith(namespace string) Access {
	return Access{Namespace: namespace, Secrets: []string{"pull"}}
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("want an error with %q, got: %v", part, err)
		}
	}
}
