package notify

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nicholas-fedor/shoutrrr/pkg/types"
)

const (
	workflowURL = "https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct/workflows/1/triggers/manual/paths/invoke?api-version=1&sig=" + secret
	twilioURL   = "twilio://AC1:" + secret + "@+15550100/+15550101/+15550102"
)

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func setDefaultTransport(t *testing.T, transport http.RoundTripper) {
	before := http.DefaultTransport
	t.Cleanup(func() { http.DefaultTransport = before })
	http.DefaultTransport = transport
}

// newFixedHostService fakes a service whose host is hard-coded in the library. Every request goes to the loopback
// server, with the intended host in a header.
func newFixedHostService(t *testing.T, response func(http.ResponseWriter, string)) fakeService {
	v, loopback := newFakeService(t, response), &http.Transport{}
	setDefaultTransport(t, roundTripFunc(func(r *http.Request) (*http.Response, error) {
		r = r.Clone(r.Context())
		r.Header.Set("Intended-Host", r.URL.Host)
		r.URL.Scheme, r.URL.Host = "http", strings.TrimPrefix(v.url, "http://")
		return loopback.RoundTrip(r)
	}))
	return v
}

func TestTeamsTwilioAndDiscordGetTheRequestsOfShoutrrr(t *testing.T) {
	v, n := newFixedHostService(t, respondWith(200, "{}")), failureNotice().sanitized(time.Now())
	for address, wantURL := range map[string]string{
		"teams://?title=Deploys&color=red&host=" + url.QueryEscape(workflowURL): workflowURL,
		twilioURL:                       "https://api.twilio.com/2010-04-01/Accounts/AC1/Messages.json",
		"discord://token@1?thread_id=7": "https://discord.com/api/v10/webhooks/1/token?thread_id=7",
	} {
		check(t, viaRouter(address, n, types.Params{}))
		want := drain(v.requests)
		check(t, viaSkeg(t, address, n))
		got := drain(v.requests)
		if len(got) == 0 || len(got) != len(want) {
			t.Fatalf("%s: %d requests, and shoutrrr makes %d", address, len(got), len(want))
		}
		for i := range got {
			equal(t, "https://"+got[i].header.Get("Intended-Host")+got[i].uri, wantURL)
			equal(t, got[i].header, want[i].header)
			equal(t, got[i].body, want[i].body)
		}
	}
}

func TestADiscordURLOfShoutrrrFollowsTheNotifiersRules(t *testing.T) {
	for _, response := range discordResponses() {
		v := newFixedHostService(t, response.write)
		if got := outcome(viaSkeg(t, "discord://token@1", successNotice())); got != response.want || len(v.requests) != 1 {
			t.Errorf("%v: %s after %d requests", response, got, len(v.requests))
		}
	}
}

func TestARateLimitWithinANoticeRepeatsNoPartOfIt(t *testing.T) {
	var count atomic.Int32
	v := newFixedHostService(t, func(w http.ResponseWriter, body string) {
		if count.Add(1) == 2 {
			respondWith(429, `{"retry_after": 0.001}`)(w, body)
		}
	})
	n := failureNotice()
	n.LogTail = strings.Repeat("line\n", 8)

	check(t, viaSkeg(t, "discord://token@1", n.sanitized(time.Now())))

	got := drain(v.requests)
	if len(got) != 3 || got[1].body != got[2].body || got[0].body == got[1].body {
		t.Errorf("got %v, want the first part once and the second twice", got)
	}
}

func TestTwilioRetriesOnlyTheNumberWithATemporaryError(t *testing.T) {
	var failed atomic.Bool
	v := newFixedHostService(t, func(w http.ResponseWriter, body string) {
		switch {
		case strings.Contains(body, "15550101") && !failed.Swap(true):
			w.WriteHeader(http.StatusServiceUnavailable)
		case strings.Contains(body, "15550103"):
			respondWith(400, `{"code": 21211, "message": "Invalid 'To' Phone Number", "status": 400}`)(w, body)
		}
	})

	sendAndWait(t, configured(t, &shoutrrrNotifier{urls: twilioURL + "/+15550103"}), hostileNotice(200))

	var numbers []string
	for _, sent := range drain(v.requests) {
		form, err := url.ParseQuery(sent.body)
		check(t, err)
		numbers = append(numbers, form.Get("To"))
		equal(t, len(form.Get("Body")) <= 1600, true)
	}
	equal(t, numbers, []string{"+15550101", "+15550102", "+15550103", "+15550101"})
}

// These forms are those of shoutrrr 0.13, which the first release took.
func TestTeamsConnectorURLsAreStillAccepted(t *testing.T) {
	const (
		id, alt = "11111111-4444-4444-8444-cccccccccccc", "33333333012222222222333333333344"
		host    = "shop.webhook.office.com"
		webhook = "https://" + host + "/webhookb2/" + id + "@" + id + "/IncomingWebhook/" + alt + "/" + id + "/V2a-b_c"
		parts   = "teams://" + id + "@" + id + "/" + alt + "/" + id + "/V2a-b_c"
	)
	for address, want := range map[string]string{
		"teams+" + webhook:                      webhook,
		"teams+" + webhook + "?title=a&color=b": webhook,
		parts + "?host=" + host:                 webhook,
		parts + "/?Host=" + host + "&title=a":   webhook,
		parts:                                   "",
		parts + "?host=example.com":             "",
		"teams+https://" + host + "/webhookb2":  "",
	} {
		u, err := url.Parse(address)
		check(t, err)
		equal(t, connectorAddress(u), want)
		_, _, err = shoutrrrReceiver(address)
		equal(t, err == nil, want != "")
	}
}

func TestATeamsConnectorGetsAMessageCard(t *testing.T) {
	v := newFakeService(t, respondWith(200, "1"))
	check(t, sendOnce(t, []receiver{connectorReceiver(v.url, "Deploys", "ff0000")}, ""))
	equalJSON(t, (<-v.requests).body, `{"@type":"MessageCard","@context":"http://schema.org/extensions","markdown":true,
		"themeColor":"ff0000","title":"Deploys","summary":"Deploys","sections":[{"text":"✅ Updated: shop/web"},
		{"text":"app: 1.4.0 → 1.5.0"},{"text":"Deployment, 3/3 pods ready, took 42s"},{"text":"Release notes: https://example.com/notes"}]}`)
	throttling := newFakeService(t, respondWith(200, "Microsoft Teams endpoint returned HTTP error 429"))
	contains(t, fmt.Sprint(sendOnce(t, []receiver{connectorReceiver(throttling.url, "", "")}, "")), "429")
}
