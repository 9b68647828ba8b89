package notify

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	logtest "github.com/sirupsen/logrus/hooks/test"

	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
)

// viaRouter sends n with only the library, to produce the requests that viaSkeg is compared with.
func viaRouter(address string, n Notice, params types.Params) error {
	routes, err := router.NewWithOptions(discardLogger(), types.SenderOptions{})
	if err != nil {
		return err
	}
	service, err := routes.Locate(address)
	if err != nil {
		return err
	}
	return service.Send(shoutrrrText(n, origin{}, shoutrrrTextLimit), &params)
}

func viaSkeg(t *testing.T, address string, n Notice) (err error) {
	to := configured(t, &shoutrrrNotifier{urls: address})[0]
	for _, channel := range new(route).channelsOf(to) {
		err = errors.Join(err, to.send(t.Context(), n, origin{}, channel))
	}
	return err
}

func drain[T any](c chan T) (all []T) {
	for len(c) > 0 {
		all = append(all, <-c)
	}
	return all
}

func TestEveryServiceOfShoutrrrIsKnown(t *testing.T) {
	equal(t, slices.Sorted(maps.Keys(shoutrrrServices())), slices.Sorted(slices.Values(new(router.ServiceRouter).ListServices())))
}

// Nothing is sent here, and no Matrix URL is set up, since that logs in.
// Shoutrrr takes any Teams URL at first, and fails when it sends.
func TestURLsAreAcceptedAsByShoutrrr(t *testing.T) {
	addresses := []string{
		"teams://?host=" + url.QueryEscape(workflowURL), twilioURL, "mqtts://127.0.0.1/a?qos=1", "mqtt://127.0.0.1/a?qos=9",
		"notifiarr+https://notifiarr.com/api/v1/notification/passthrough/key",
		"telegram://1:abc@telegram?chats=1", "TELEGRAM://1:abc@telegram?chats=1",
		"pushover://shoutrrr:token@user", "discord://token@1",
		"slack://xoxb:123456789012-1234567890123-4mt0t4l1YL3g1T5L4cK70k3N@C001",
		"generic://127.0.0.1?disabletls=perhaps", "smtp://127.0.0.1?from=a@b&to=c@d", "smtp://127.0.0.1?from=a@b&to=c@d&timeout=5",
		"smtp://127.0.0.1?from=a@b&to=c@d&auth=magic", "smtp://127.0.0.1?from=a@b&to=c@d&colour=red",
		"smtp+tls://127.0.0.1?from=a@b&to=c@d",
	}
	for scheme := range shoutrrrServices() {
		for _, suffix := range []string{
			"://", "://127.0.0.1", "://user:token@127.0.0.1/a/b",
			"://127.0.0.1/v1/spaces/a/messages?key=a&token=b", "+https://127.0.0.1/a",
		} {
			if scheme != "matrix" && scheme != "teams" {
				addresses = append(addresses, scheme+suffix)
			}
		}
	}
	routes, err := router.NewWithOptions(discardLogger(), types.SenderOptions{})
	check(t, err)
	for _, address := range addresses {
		want := recoverPanic(func() error { _, err := routes.Locate(address); return err })
		if _, _, got := shoutrrrReceiver(address); (got == nil) != (want == nil) {
			t.Errorf("%s: %v, and shoutrrr says %v", address, got, want)
		}
	}
}

// newRecordingHook keeps each request as it came, and answers with the status that its path ends in.
func newRecordingHook(t *testing.T, serve func(http.Handler) *httptest.Server) (*httptest.Server, chan string) {
	requests := make(chan string, 10)
	server := serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.Header.Del("Idempotency-Key") // Only Skeg sends it.
		dump, _ := httputil.DumpRequest(r, true)
		requests <- string(dump)
		if status, err := strconv.Atoi(strings.TrimPrefix(r.URL.Path, "/status/")); err == nil {
			w.Header().Set("Location", "/moved")
			w.WriteHeader(status)
		}
		_, _ = io.WriteString(w, "{}")
	}))
	t.Cleanup(server.Close)
	return server, requests
}

func assertSameRequests(t *testing.T, address string, requests chan string) {
	t.Helper()
	for _, n := range []Notice{successNotice().sanitized(time.Now()), hostileNotice(3).sanitized(time.Now())} {
		params := types.Params{}
		if strings.HasPrefix(address, "generic") {
			params.SetTitle(sanitize.Cut(neutralizeMarkup(compose(n, origin{}).title), subjectLimit))
		}
		wantErr, want := viaRouter(address, n, params), drain(requests)
		gotErr, got := viaSkeg(t, address, n), drain(requests)
		if len(want) == 0 || (gotErr == nil) != (wantErr == nil) {
			t.Errorf("%s: %v, and shoutrrr says %v after %d requests", address, gotErr, wantErr, len(want))
		}
		equal(t, got, want)
	}
}

func TestRequestsMatchShoutrrr(t *testing.T) {
	server, requests := newRecordingHook(t, httptest.NewServer)
	host := server.Listener.Addr().String()
	for _, suffix := range []string{
		"/?", "/a%2Fb/c?x=1&x=2&y=%26+&@=1&$=2", "/?template=json", "/?template=JSON&titlekey=t&messagekey=m&title=ignored",
		"/?template=json&titlekey=same&messagekey=same", "/?template=json&$team=%3Cops%3E&$title=mine", "/?$unused=1&messagekey=m",
		"/?contenttype=text/x-a", "/?template=json&contenttype=application/x-b", "/?method=PUT", "/?method=GET", "/?method=",
		"/?@authorization=Bearer+a&@acceptLanguage=de&@X-API-Key=k&@content-type=text/x-c&@userAgent=me&@host=other",
		"/?__template=theirs&__title=t&template=json", "/?Template=json",
		"/status/204?", "/status/302?", "/status/304?", "/status/307?template=json", "/status/400?", "/status/503?",
	} {
		assertSameRequests(t, "generic+http://"+host+suffix, requests)
		assertSameRequests(t, "generic://user:p%40ss@"+host+suffix+"&disabletls=yes", requests)
	}
	assertSameRequests(t, "ntfy://"+host+"/deploys?scheme=http&priority=high", requests)
	assertSameRequests(t, "bark://:key@"+host+"?scheme=http", requests)
	assertSameRequests(t, "mattermost://"+host+"/token?disabletls=yes", requests)
}

func TestGenericSpeaksVerifiedTLSByDefault(t *testing.T) {
	server, requests := newRecordingHook(t, func(h http.Handler) *httptest.Server {
		server := httptest.NewUnstartedServer(h)
		server.Config.ErrorLog = discardLogger()
		server.StartTLS()
		return server
	})
	host := server.Listener.Addr().String()
	contains(t, fmt.Sprint(viaSkeg(t, "generic://"+host, successNotice())), "certificate")
	setDefaultTransport(t, server.Client().Transport)
	for _, address := range []string{"generic://" + host, "generic+https://" + host + "/a?template=json&disabletls=yes"} {
		assertSameRequests(t, address, requests)
	}
}

func TestLoggerAcceptsEveryNotice(t *testing.T) {
	check(t, viaSkeg(t, "logger://", successNotice()))
}

func TestAURLThatCouldNeverSendIsFoundAtTheStart(t *testing.T) {
	for address, want := range map[string]string{
		"smtp://127.0.0.1:1/?from=a@example.com&to=":                       "mail address",
		"smtp://127.0.0.1:1/?from=a@example.com&to=ops":                    "mail address",
		"smtp://127.0.0.1:1/?from=a@example.com%0d%0aBcc:x&to=b@b.example": "mail address",
		"generic://127.0.0.1:1/?template=%7B%7B.message%7D%7D":             "template other than json",
		"teams://?host=example.com":                                        "Power Automate",
		"teams://?host=" + workflowURL:                                     "percent-encode",
		"matrix://127.0.0.1:1/?colour=red":                                 "form for matrix",
		"matrix://me:pass@127.0.0.1:1/?rooms=ops":                          "<nil>",
		"generic://127.0.0.1:1/?method=a%20b":                              "no HTTP method",
		"generic://127.0.0.1:1/?@token=a%0ab":                              "header",
		"generic://127.0.0.1:1/?@token=ab%0a&template=Json":                "<nil>",
	} {
		_, _, err := shoutrrrReceiver(address)
		contains(t, fmt.Sprint(err), want)
	}
}

func TestNamingASkippedReceiverSendsToNoOther(t *testing.T) {
	receivers, err := (&shoutrrrNotifier{urls: "teams://?host=example.com logger://"}).receivers()
	check(t, err)
	log, _ := logtest.NewNullLogger()
	d, err := newDispatcher(update.LevelInfo, origin{}, append(receivers, receiver{name: slackName, routable: true}), log, nil)
	check(t, err)
	n := successNotice()

	n.Channels = []string{"shoutrrr-teams-1"}
	equal(t, len(d.Receivers(n)), 0)

	n.Channels = []string{"shoutrrr-teams-1", "shoutrrr-logger-1"}
	equal(t, d.Receivers(n), []string{"shoutrrr-logger-1"})
}

func TestAnUnusableURLIsSkippedWithAWarningThatShowsNoSecret(t *testing.T) {
	urls := &shoutrrrNotifier{urls: strings.Join([]string{
		secret + "://a", "ntfy://me:%zz" + secret + "@127.0.0.1/a",
		"telegram://" + secret + "@t", "telegram://1:abc@telegram?chats=1",
	}, " ")}
	receivers, err := urls.receivers()
	check(t, err)
	log, logs := logtest.NewNullLogger()
	registry := prometheus.NewPedanticRegistry()

	d, err := newDispatcher(update.LevelInfo, origin{}, receivers, log, registry)

	check(t, err)
	equal(t, d.Receivers(successNotice()), []string{"shoutrrr-telegram-2"})
	var text string
	for _, entry := range logs.AllEntries() {
		line, err := entry.String()
		check(t, err)
		text += line
	}
	equal(t, strings.Count(text, "level=warning"), 3)
	contains(t, text, "number 1, that names none of these services", "number 2, that cannot be parsed",
		"number 3, that is not in shoutrrr's form for telegram")
	equal(t, strings.Contains(strings.ToLower(text), strings.ToLower(secret)), false)
	check(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP skeg_notification_receiver_skipped 1 for a receiver whose URL cannot be used.
# TYPE skeg_notification_receiver_skipped gauge
skeg_notification_receiver_skipped{receiver="shoutrrr-telegram-1"} 1
skeg_notification_receiver_skipped{receiver="shoutrrr-unknown-1"} 1
skeg_notification_receiver_skipped{receiver="shoutrrr-unknown-2"} 1
`), "skeg_notification_receiver_skipped"))
}
