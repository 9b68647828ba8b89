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

func TestHiddenTabsHoldNoConnectionAndCatchUpWhenShown(t *testing.T) {
	w := cluster.World(t)
	address := w.FreeAddress()
	w.Start("--ui-listen="+address, "--ui-proxy-header=X-User")
	var waiting, hiddenWhileWaiting atomic.Int32
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	proxy.ErrorHandler = func(_ http.ResponseWriter, r *http.Request, _ error) {
		if r.URL.Query().Has("after") {
			hiddenWhileWaiting.Add(1)
		}
	}
	front := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, r *http.Request) {
		if r.Header.Set("X-User", "on-call"); r.URL.Query().Has("after") {
			waiting.Add(1)
			defer waiting.Add(-1)
		}
		proxy.ServeHTTP(reply, r)
	}))
	t.Cleanup(front.Close)
	first := openTab(t, w, front.URL)
	first.await("#live", "Live")

	// A browser has six connections to a host, so the seventh tab would wait for one of the others.
	for opened := range int32(7) {
		w.Eventually("only the tab in front waits for changes", func() bool { return waiting.Load() == 1 })
		page, err := first.page.Browser().Page(proto.TargetCreateTarget{URL: front.URL})
		w.Must(err)
		(&tab{t: t, w: w, page: page}).await("#live", "Live")
		w.Eventually("the hidden tab has given up its connection", func() bool { return hiddenWhileWaiting.Load() > opened })
	}

	w.Deploy(harness.Workload{Idle: true, Tag: "1.0.0", Settings: []string{followMinor, webhooksOnly}})
	_, err := first.page.Activate()
	w.Must(err)
	first.await("body", "1 image in 1 workload", "Live")
}
