package webhook

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"skeg.dev/skeg/image"
)

func TestMalformedBodiesGetTheirCause(t *testing.T) {
	for _, c := range []struct{ route, body, cause string }{
		{"native", " \n", "empty"},
		{"native", `{"name":`, "not JSON"},
		{"native", nativeBody + "x", "not JSON"},
		{"native", `[]`, "JSON array"},
		{"native", `{"tag":"1"}`, `\"name\" is missing`},
		{"native", `{"name":"a"}`, `\"tag\" is missing`},
		{"native", `{"name":"a","tag":true}`, `cannot be a JSON`},
		{"native", `{"name":"a:1","tag":"2"}`, "the name has tag"},
		{"native", `{"name":"a/../b","tag":"1"}`, "not a repository name"},
		{"native", `{"name":"a","tag":"<b>\u001b[2J"}`, `\u003cb\u003e\\x1b[2J`},
		{"dockerhub", nativeBody, "repository.repo_name"},
		{"registry", nativeBody, "events"},
		{"pubsub", `{"message":{"data":"!"}}`, "message.data"},
		{"nexus?host=a%20b", nexusBody, "?host="},
	} {
		w := newFixture(t, Options{}, web)
		expectResponse(t, w.post(c.route, c.body), http.StatusBadRequest, c.cause)
		w.expectStored(t, "")
	}
}

func TestOtherRoutesAndMethodsAreRefused(t *testing.T) {
	w := newFixture(t, Options{}, web)
	expectResponse(t, w.post("docker-hub", nativeBody), http.StatusNotFound, "dockerhub")
	expectResponse(t, w.send(request(http.MethodGet, "native", nativeBody)), http.StatusMethodNotAllowed, "POST")
	w.expectStored(t, "")
}

func TestEachLimitIsExact(t *testing.T) {
	extra := func(value string) string {
		return `{"docker_url":"` + web + `","updated_tags":["1"],"x":` + value + `}`
	}
	for cause, body := range map[string]func(over int) string{
		"1 MiB": func(over int) string {
			return extra(`"\"` + strings.Repeat("[", maxBodyBytes+over-len(extra(`"\""`))) + `"`)
		},
		"64 deep": func(over int) string {
			return extra(strings.Repeat("[", maxDepth-1+over) + strings.Repeat("]", maxDepth-1+over))
		},
		"2000 items": func(over int) string { return extra("[" + strings.Repeat("0,", maxListItems-1+over) + "0]") },
		"250 tags": func(over int) string {
			return strings.Replace(extra("0"), `"1"`, strings.Repeat(`"1",`, maxPushes-1+over)+`"1"`, 1)
		},
	} {
		w := newFixture(t, Options{}, web)
		expectResponse(t, w.post("quay", body(1)), http.StatusRequestEntityTooLarge, cause)
		chunked := request(http.MethodPost, "quay", body(1))
		chunked.ContentLength = -1
		expectResponse(t, w.send(chunked), http.StatusRequestEntityTooLarge, cause)
		w.expectStored(t, "")
		expectResponse(t, w.post("quay", body(0)), http.StatusOK, "accepted")
		if held := w.buffered.Load(); held != 0 {
			t.Errorf("%d bytes are still counted", held)
		}
	}
}

func TestSmallBodiesAreAcceptedWhileTheBufferIsFull(t *testing.T) {
	w := newFixture(t, Options{}, web)
	w.buffered.Store(maxBufferedBytes)
	expectResponse(t, w.post("native", nativeBody+strings.Repeat(" ", 100<<10)), http.StatusServiceUnavailable, "large bodies")
	expectResponse(t, w.post("native", nativeBody), http.StatusOK, "accepted")
}

func TestAPushThatIsNotStoredGets503WithinASecond(t *testing.T) {
	for cause, put := range map[string]func(context.Context) error{
		"no room in skeg-inbox": func(context.Context) error { return errors.New("no room in skeg-inbox") },
		"deadline exceeded":     func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
	} {
		synctest.Test(t, func(t *testing.T) {
			w := newFixture(t, Options{}, web)
			w.onPut = put
			began := time.Now()
			response := w.post("native", nativeBody)
			expectResponse(t, response, http.StatusServiceUnavailable, "not stored")
			if took := time.Since(began); took >= time.Second || response.Header().Get("Retry-After") == "" {
				t.Errorf("answered after %v with %v", took, response.Header())
			}
			if !strings.Contains(w.logged(), cause) || strings.Contains(response.Body.String(), cause) {
				t.Errorf("%q belongs in the log alone: %s%s", cause, w.logged(), response.Body)
			}
		})
	}
}

// pipeListener gives a real server one connection that obeys the virtual clock.
type pipeListener struct {
	conns chan net.Conn
	close func()
}

func (l pipeListener) Close() error   { l.close(); return nil }
func (l pipeListener) Addr() net.Addr { return &net.UnixAddr{} }
func (l pipeListener) Accept() (net.Conn, error) {
	if conn, ok := <-l.conns; ok {
		return conn, nil
	}
	return nil, net.ErrClosed
}

func TestAStalledBodyIsCutOff(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, served := net.Pipe()
		conns := make(chan net.Conn, 1)
		conns <- served
		server := &http.Server{Handler: newFixture(t, Options{}, web), ReadHeaderTimeout: time.Hour}
		go func() { _ = server.Serve(pipeListener{conns, sync.OnceFunc(func() { close(conns) })}) }()
		defer func() { _ = server.Close() }()
		began := time.Now()
		if _, err := fmt.Fprint(client, "POST /v1/webhooks/native HTTP/1.1\r\nHost: skeg\r\nContent-Length: 99\r\n\r\n{"); err != nil {
			t.Fatal(err)
		}
		response, err := http.ReadResponse(bufio.NewReader(client), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = response.Body.Close() }()
		if took := time.Since(began); response.StatusCode != http.StatusRequestTimeout || took != readTimeout {
			t.Errorf("got %s after %v", response.Status, took)
		}
	})
}

func TestActivityIsKeptUnderFixedNames(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, Options{}, web)
		w.post("gitlab", exampleBody(t, "distribution-pull"))
		w.post("distribution", exampleBody(t, "distribution-push"))
		w.post("native", "junk")
		w.post("made-up", "junk")
		want := []SenderActivity{{"native", time.Now(), "invalid"}, {"registry", time.Now(), "accepted"}}
		if diff := cmp.Diff(want, w.LastSeen()); diff != "" {
			t.Error(diff)
		}
		if hint := w.hints[0]; hint.Sender != "registry" || !hint.Received.Equal(time.Now()) {
			t.Errorf("got hint %v", hint)
		}
		for _, labels := range [][]string{{"registry", "ignored"}, {"registry", "accepted"}, {"native", "invalid"}, {"unknown", "invalid"}} {
			if count := testutil.ToFloat64(w.recorder.requests.WithLabelValues(labels...)); count != 1 {
				t.Errorf("%v counts %v calls", labels, count)
			}
		}
		if series, err := testutil.GatherAndCount(w.metrics, "skeg_webhook_events_total"); series != 2 {
			t.Errorf("events have %d series: %v", series, err)
		}
	})
}

func TestATagHasAtMost128Characters(t *testing.T) {
	w := newFixture(t, Options{}, web)
	push := func(length int) string { return strings.Replace(nativeBody, "1.2.3", strings.Repeat("a", length), 1) }
	expectResponse(t, w.post("native", push(128)), http.StatusOK, "accepted")
	expectResponse(t, w.post("native", push(129)), http.StatusBadRequest, "is not a tag")
}

func BenchmarkInvalidCallsWithTwoThousandRepositories(b *testing.B) {
	var tracked []image.Repository
	for n := range 2000 {
		tracked = append(tracked, image.Repository(fmt.Sprintf("registry.example.com/team-%d/web", n)))
	}
	for name, body := range map[string]string{"malformed": `{"name":`, "near miss of all": nativeBody} {
		b.Run(name, func(b *testing.B) {
			w := newFixture(b, Options{}, tracked...)
			b.ReportAllocs()
			for b.Loop() {
				w.post("native", body)
			}
		})
	}
}
