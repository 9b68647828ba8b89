package harness

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// Notice is a generic webhook notice, in Keel's fields.
type Notice struct {
	Name         string            `json:"name"`
	Message      string            `json:"message"`
	CreatedAt    time.Time         `json:"createdAt"`
	Type         string            `json:"type"`
	Level        string            `json:"level"`
	ResourceKind string            `json:"resourceKind"`
	Identifier   string            `json:"identifier"`
	Metadata     map[string]string `json:"metadata"`

	// Body is the notice as it was sent.
	Body string `json:"-"`
	// Arrived is when the sink had read it.
	Arrived time.Time `json:"-"`
	// Serving is what the workload's pods served when the notice arrived.
	Serving []string `json:"-"`
}

// Sink is the receiver at WEBHOOK_ENDPOINT.
type Sink struct {
	URL string
	// Down makes it answer 503 and keep nothing.
	Down atomic.Bool

	w       *World
	mu      sync.Mutex
	notices []Notice
}

func newSink(w *World) *Sink {
	s := &Sink{w: w}
	server := httptest.NewServer(http.HandlerFunc(s.receive))
	w.t.Cleanup(func() {
		server.Close()
		if w.t.Failed() {
			for _, n := range s.notices {
				w.t.Logf("notice: %s: %s (the pods served %v)", n.Level, n.Message, n.Serving)
			}
		}
	})
	s.URL = server.URL
	return s
}

func (s *Sink) receive(reply http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil || s.Down.Load() {
		reply.WriteHeader(http.StatusServiceUnavailable)
		return
	}
	notice := Notice{Body: string(body), Arrived: time.Now()}
	if err := json.Unmarshal(body, &notice); err != nil {
		s.w.t.Errorf("decode notice %q: %v", body, err)
	}
	s.w.mu.Lock()
	app := s.w.apps[path.Base(notice.Identifier)]
	s.w.mu.Unlock()
	if app != nil {
		notice.Serving = app.Serving()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = append(s.notices, notice)
}

// Notices returns the notices of the given levels, or all with none given, oldest first.
func (s *Sink) Notices(levels ...string) []Notice {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.notices), func(n Notice) bool {
		return len(levels) > 0 && !slices.Contains(levels, n.Level)
	})
}

// Forget drops the notices so far, before the next update of a test.
func (s *Sink) Forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.notices = nil
}
