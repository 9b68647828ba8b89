package e2e

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"github.com/go-rod/rod/lib/proto"

	"skeg.dev/skeg/e2e/harness"
)

// pollCounter is a proxy that counts the long polls which are waiting, and those that the browser has given up.
type pollCounter struct {
	*httptest.Server
	waiting, abandoned atomic.Int32
}

func startPollCounter(t *testing.T, backend string) *pollCounter {
	c, proxy := &pollCounter{}, httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: backend})
	proxy.ErrorHandler = func(_ http.ResponseWriter, r *http.Request, _ error) {
		if r.URL.Query().Has("after") {
			c.abandoned.Add(1)
		}
	}
	c.Server = httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Set("X-User", "on-call"); r.URL.Query().Has("after") {
			c.waiting.Add(1)
			defer c.waiting.Add(-1)
		}
		proxy.ServeHTTP(reply, r)
	}))
	t.Cleanup(c.Close)
	return c
}

func TestHiddenTabsHoldNoConnectionAndCatchUpWhenShown(t *testing.T) {
	w := cluster.World(t)
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "--ui-proxy-header=X-User")
	front := startPollCounter(t, address)
	first := openTab(t, w, front.URL)
	first.await("#live", "Live")

	// A browser has six connections to a host, so the seventh tab would wait for one of the others.
	for opened := range int32(7) {
		w.Eventually("only the tab in front waits for changes", func() bool { return front.waiting.Load() == 1 })
		page, err := first.page.Browser().Page(proto.TargetCreateTarget{URL: front.URL})
		w.Must(err)
		(&tab{t: t, w: w, page: page}).await("#live", "Live")
		w.Eventually("the hidden tab has given up its connection", func() bool { return front.abandoned.Load() > opened })
	}

	w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	_, err := first.page.Activate()
	w.Must(err)
	first.await("body", "1 image in 1 workload", "Live")

	// Without a screen no window can be put beside another, so the test takes the focus away itself.
	first.evaluate(`(document.hasFocus = () => false, dispatchEvent(new Event("blur")))`)
	w.Deploy(harness.Workload{Name: "api", Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	first.await("body", "2 images in 2 workloads", "Live")
	w.Consistently("a visible tab without the focus holds no connection", harness.QuietPeriod, func() bool { return front.waiting.Load() == 0 })
}
