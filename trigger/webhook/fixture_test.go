package webhook

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus/hooks/test"

	"skeg.dev/skeg/image"
)

const (
	digest     = "sha256:d9aa7ccbed65452c23523ed57c04b69c20975ab6dcf93efb2706b77da8a8c36a"
	web        = "registry.example.com/acme/web"
	nativeBody = `{"name":"registry.example.com/acme/web","tag":"1.2.3"}`
)

// fixture is a Handler with its surroundings: two workloads for each tracked
// repository, and an inbox that remembers.
type fixture struct {
	*Handler
	logs    *test.Hook
	metrics *prometheus.Registry
	onPut   func(context.Context) error

	mu       sync.Mutex
	tracked  []image.Repository
	listings int
	hints    []image.Hint
}

func newFixture(t testing.TB, options Options, tracked ...image.Repository) *fixture {
	t.Helper()
	log, logs := test.NewNullLogger()
	w := &fixture{logs: logs, metrics: prometheus.NewRegistry(), tracked: tracked}
	options.Tracked, options.Inbox, options.Log, options.Registerer = w, w, log, w.metrics
	var err error
	if w.Handler, err = New(options); err != nil {
		t.Fatal(err)
	}
	return w
}

func (w *fixture) Workloads(repository image.Repository) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	if slices.Contains(w.tracked, repository) {
		return 2
	}
	return 0
}

func (w *fixture) Repositories() []image.Repository {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listings++
	return slices.Clone(w.tracked)
}

func (w *fixture) Put(ctx context.Context, hints []image.Hint) error {
	if w.onPut != nil {
		return w.onPut(ctx)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hints = append(w.hints, hints...)
	return nil
}

// stored spells the inbox's hints as images, with spaces between them.
func (w *fixture) stored() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	var images []string
	for _, hint := range w.hints {
		images = append(images, image.Reference{Name: string(hint.Repository), Tag: hint.Tag, Digest: hint.Digest}.String())
	}
	return strings.Join(images, " ")
}

func (w *fixture) logged() string {
	var lines strings.Builder
	for _, entry := range w.logs.AllEntries() {
		fmt.Fprintln(&lines, entry.Level, entry.Message, entry.Data)
	}
	return lines.String()
}

func request(method, route, body string, headers ...string) *http.Request {
	r := httptest.NewRequestWithContext(context.Background(), method, routePrefix+route, strings.NewReader(body))
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func (w *fixture) send(r *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	w.ServeHTTP(response, r)
	return response
}

func (w *fixture) post(route, body string, headers ...string) *httptest.ResponseRecorder {
	return w.send(request(http.MethodPost, route, body, headers...))
}

func expectResponse(t *testing.T, response *httptest.ResponseRecorder, status int, part string) {
	t.Helper()
	if body := response.Body.String(); response.Code != status || !strings.Contains(body, part) || !json.Valid([]byte(body)) {
		t.Errorf("got %d %.500s, want %d and JSON with %s", response.Code, body, status, part)
	}
}

func (w *fixture) expectStored(t *testing.T, want string) {
	t.Helper()
	if got := w.stored(); got != want {
		t.Errorf("stored %q, want %q", got, want)
	}
}

type example struct{ name, route, body string }

// examples reads testdata, where a file's name begins with its sender.
func examples(t testing.TB) []example {
	t.Helper()
	files, err := filepath.Glob("testdata/*.json")
	if err != nil || len(files) < 45 {
		t.Fatalf("found %d examples: %v", len(files), err)
	}
	var all []example
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".json")
		route, _, _ := strings.Cut(strings.Replace(name, "gar-", "pubsub-", 1), "-")
		all = append(all, example{name, route, exampleBody(t, name)})
	}
	return all
}

func exampleBody(t testing.TB, name string) string {
	t.Helper()
	body, err := os.ReadFile(filepath.Clean("testdata/" + name + ".json"))
	if err != nil {
		t.Fatal(err)
	}
	return string(body)
}
