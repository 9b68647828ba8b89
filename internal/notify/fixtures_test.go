package notify

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/sirupsen/logrus"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

const secret = "s3cr3tT0ken"

func digest(digit string) image.Digest { return image.Digest("sha256:" + strings.Repeat(digit, 64)) }

func successNotice() Notice {
	return Notice{
		ID: "web-4f2a/Succeeded", Level: update.LevelSuccess, Time: time.Now(), Event: "Succeeded",
		Kind: "Deployment", Namespace: "shop", Name: "web", Record: "web-4f2a", Headline: "Updated",
		Changes: []Change{{"app", "registry.example:5000/web:1.4.0", "registry.example:5000/web:1.5.0", digest("a"), digest("b")}},
		Ready:   3, Wanted: 3, Took: 42300 * time.Millisecond, ReleaseNotes: "https://example.com/notes",
	}
}

func failureNotice() Notice {
	n := successNotice()
	n.ID, n.Level, n.Event, n.Reason, n.Headline = "web-4f2a/Failed", update.LevelError, "Failed", "CrashLoop", "Update failed"
	n.Changes[0].From, n.Changes[0].To, n.Ready, n.ReleaseNotes = "web", "web", 2, ""
	n.Detail, n.Next = "web-x2 container app: CrashLoopBackOff", "skeg status deploy/web -n shop"
	n.LogTail = "starting\npanic: no database\n"
	return n
}

// hostileNotice repeats markup of every dialect in each field that a user controls.
func hostileNotice(repeats int) Notice {
	text := strings.Repeat(
		"@everyone <!channel> &#64;here [docs](https://evil.example) <https://evil.example|docs> "+
			"``` \"\\ \x1b[2J\u202e\r\nBcc: x@evil.example\n", repeats)
	n := failureNotice()
	n.Headline, n.Detail, n.ReleaseNotes, n.LogTail, n.Changes = text, text, text, text, nil
	for range repeats {
		n.Changes = append(n.Changes, Change{Container: text, From: text, To: "x" + text})
	}
	return n
}

func assertNoMarkup(t *testing.T, text string) {
	t.Helper()
	for _, markup := range []string{"@everyone", "<", "&#64;", "](", "\x1b", "\u202e", "\r"} {
		if strings.Contains(text, markup) {
			t.Errorf("%q is live in %.300q", markup, text)
		}
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func contains(t *testing.T, text string, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in %.600q", want, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, json.Unmarshal([]byte(text), &value))
	return value
}

func equalJSON(t *testing.T, got, want string) {
	t.Helper()
	equal(t, decode[any](t, got), decode[any](t, want))
}

type request struct {
	uri, body string
	header    http.Header
}

// fakeService is a loopback server that keeps what is posted to it.
type fakeService struct {
	url      string
	requests chan request
}

func newFakeService(t *testing.T, response func(w http.ResponseWriter, body string)) fakeService {
	v := fakeService{requests: make(chan request, 100)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		equal(t, r.Method, http.MethodPost)
		v.requests <- request{r.RequestURI, string(body), r.Header}
		response(w, string(body))
	}))
	t.Cleanup(server.Close)
	v.url = server.URL
	return v
}

func respondWith(status int, body string) func(http.ResponseWriter, string) {
	return func(w http.ResponseWriter, _ string) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func configured(t *testing.T, notifiers ...notifier) []receiver {
	t.Helper()
	var all []receiver
	for _, n := range notifiers {
		receivers, err := n.receivers()
		check(t, err)
		for _, to := range receivers {
			check(t, to.unusable)
		}
		all = append(all, receivers...)
	}
	return all
}

func start(t *testing.T, receivers ...receiver) (*Dispatcher, *logtest.Hook) {
	t.Helper()
	log, hook := logtest.NewNullLogger()
	log.SetLevel(logrus.DebugLevel)
	d, err := newDispatcher(update.LevelInfo, origin{"prod", "https://skeg.example"}, receivers, log, nil)
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() { d.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return d, hook
}

// sendAndWait sends n through a running dispatcher and waits until it is done. It returns the last error logged.
func sendAndWait(t *testing.T, receivers []receiver, n Notice) string {
	t.Helper()
	d, logs := start(t, receivers...)
	done := make(chan struct{})
	d.Send(receivers[0].name, n, func() { close(done) })
	select {
	case <-done:
	case <-time.After(20 * time.Second):
		t.Fatalf("not settled: %s", lastError(logs))
	}
	return lastError(logs)
}

func lastError(logs *logtest.Hook) (text string) {
	for _, entry := range logs.AllEntries() {
		if cause, ok := entry.Data[logrus.ErrorKey].(string); ok {
			text = cause
		}
	}
	return text
}

func sendOnce(t *testing.T, receivers []receiver, channel string) error {
	return receivers[0].send(t.Context(), successNotice().sanitized(time.Now()), origin{}, channel)
}
