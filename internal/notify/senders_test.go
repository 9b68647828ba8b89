package notify

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

func TestWebhookHasKeelsFields(t *testing.T) {
	v, n := newFakeService(t, respondWith(200, "")), successNotice()
	sendAndWait(t, configured(t, &webhookNotifier{url: "\ufeff " + v.url + "/hook\r\n"}), n)
	got := <-v.requests
	equal(t, []string{
		got.uri, got.header.Get("Content-Type"), got.header.Get("Idempotency-Key"),
	}, []string{"/hook", "application/json", n.ID})
	equalJSON(t, got.body, fmt.Sprintf(`{"name":"update resource","type":"deployment update","level":"success","createdAt":%q,
		"message":"Successfully updated deployment shop/web 1.4.0->1.5.0 (registry.example:5000/web:1.5.0). Release notes: https://example.com/notes\n3/3 pods ready, took 42s",
		"resourceKind":"deployment","identifier":"deployment/shop/web",
		"metadata":{"provider":"kubernetes","namespace":"shop","name":"web","previousDigest":%q,"newDigest":%q},
		"id":"web-4f2a/Succeeded","event":"Succeeded","record":"web-4f2a","cluster":"prod",
		"url":"https://skeg.example/workloads/shop/deployment/web"}`,
		n.Time.UTC().Format(time.RFC3339Nano), digest("a"), digest("b")))
}

func TestWebhookDistinguishesAFailureAndAStartFromASuccess(t *testing.T) {
	n := failureNotice().sanitized(time.Now())
	equal(t, webhookMessage(n), `Update failed: deployment shop/web latest->latest (web)
web-x2 container app: CrashLoopBackOff
app: latest sha256:aaaaaaaaaaaa → sha256:bbbbbbbbbbbb
2/3 pods ready on this image, took 42s
Next: skeg status deploy/web -n shop
Log:
| starting
| panic: no database`)
	n.Event = "Started"
	equal(t, newWebhookBody(n, origin{}).Type, "preparing deployment update")
}

func TestOnlyAnErrorAboutTheNoticeItselfIsPermanent(t *testing.T) {
	for status, final := range map[int]bool{302: false, 400: true, 401: false, 404: false, 413: true, 429: false, 500: false} {
		v := newFakeService(t, func(w http.ResponseWriter, _ string) {
			w.Header().Set("Location", "/login")
			w.WriteHeader(status)
		})
		err := sendOnce(t, configured(t, &webhookNotifier{url: v.url}), "")
		if err == nil || errors.As(err, &permanentError{}) != final {
			t.Errorf("status %d: %#v, want final = %t", status, err, final)
		}
	}
}

func TestRetryAfterIsReadAsSecondsOrADate(t *testing.T) {
	for header, want := range map[string]time.Duration{
		"120": 2 * time.Minute, "1e30": time.Hour,
		time.Now().Add(10 * time.Minute).UTC().Format(http.TimeFormat): 10 * time.Minute, "soon": 0,
	} {
		v := newFakeService(t, func(w http.ResponseWriter, _ string) {
			w.Header().Set("Retry-After", header)
			w.WriteHeader(http.StatusTooManyRequests)
		})
		var pause throttledError
		errors.As(sendOnce(t, configured(t, &webhookNotifier{url: v.url}), ""), &pause)
		equal(t, pause.wait.Round(time.Minute), want)
	}
}

func slackAt(t *testing.T, v fakeService, channels string) []receiver {
	return configured(t, &slackNotifier{address: v.url, token: "xoxb-" + secret + "\n", channels: channels})
}

func TestSlackGetsRichText(t *testing.T) {
	v := newFakeService(t, respondWith(200, `{"ok":true}`))
	sendAndWait(t, slackAt(t, v, " #Deploys "), failureNotice())
	got := <-v.requests
	equal(t, got.header.Get("Authorization"), "Bearer xoxb-"+secret)
	equalJSON(t, got.body,
		`{"channel":"deploys","text":"❌ Update failed: shop/web on prod","mrkdwn":false,"unfurl_links":false,"unfurl_media":false,
	"blocks":[{"type":"rich_text","elements":[{"type":"rich_text_section","elements":[
		{"type":"text","text":"❌ Update failed: shop/web on prod","style":{"bold":true}},
		{"type":"text","text":"\n"},{"type":"text","text":"web-x2 container app: CrashLoopBackOff"},
		{"type":"text","text":"\napp: "},{"type":"text","text":"latest sha256:aaaaaaaaaaaa → sha256:bbbbbbbbbbbb"},
		{"type":"text","text":"\n"},{"type":"text","text":"Deployment, 2/3 pods ready on this image, took 42s"},
		{"type":"text","text":"\nNext: "},{"type":"text","text":"skeg status deploy/web -n shop","style":{"code":true}},
		{"type":"text","text":"\nDetails: "},{"type":"link","url":"https://skeg.example/workloads/shop/deployment/web"}]},
		{"type":"rich_text_preformatted","elements":[{"type":"text","text":"starting\npanic: no database"}]}]}]}`)
	sendAndWait(t, slackAt(t, v, ""), hostileNotice(1))
	body := decode[slackBody](t, (<-v.requests).body)
	equal(t, body.Channel, "general")
	assertNoMarkup(t, body.Text)
}

func TestSlackRetriesOnlyTheChannelWithATemporaryError(t *testing.T) {
	var failed atomic.Bool
	v := newFakeService(t, func(w http.ResponseWriter, body string) {
		response := `{"ok":true}`
		if strings.Contains(body, `"channel":"typo"`) {
			response = `{"ok":false,"error":"channel_not_found"}`
		} else if strings.Contains(body, `"channel":"flaky"`) && !failed.Swap(true) {
			response = `{"ok":false,"error":"internal_error"}`
		}
		respondWith(200, response)(w, body)
	})
	n := successNotice()
	n.Channels = []string{"typo, flaky", "C0123ABCDEF", v.url + "/elsewhere"}
	sendAndWait(t, slackAt(t, v, "general"), n)
	var channels []string
	for len(v.requests) > 0 {
		channels = append(channels, decode[slackBody](t, (<-v.requests).body).Channel)
	}
	equal(t, channels, []string{"typo", "flaky", "C0123ABCDEF", "flaky"})
}

func TestMattermostGetsMarkdownInTheWorkloadsChannel(t *testing.T) {
	v, n := newFakeService(t, respondWith(200, "ok")), successNotice()
	n.Channels = []string{"mattermost:town-square"}
	sendAndWait(t, configured(t, &mattermostNotifier{url: v.url, username: "skeg"}), n)
	equalJSON(t, (<-v.requests).body, `{"channel":"town-square","username":"skeg","text":
	"**✅ Updated: shop/web on prod**\napp: 1.4.0 → 1.5.0\nDeployment, 3/3 pods ready, took 42s\nRelease notes: https://example.com/notes\nDetails: https://skeg.example/workloads/shop/deployment/web"}`)
}

func TestDiscordGetsAnEmbedThatMayMentionNobody(t *testing.T) {
	v, n := newFakeService(t, respondWith(200, "{}")), failureNotice()
	sendAndWait(t, configured(t, &discordNotifier{url: v.url + "/api/webhooks/1/x?thread_id=7"}), n)
	got := <-v.requests
	equal(t, got.uri, "/api/v10/webhooks/1/x?thread_id=7&wait=true")
	equalJSON(t, got.body,
		fmt.Sprintf(`{"allowed_mentions":{"parse":[]},"embeds":[{"title":"❌ Update failed: shop/web on prod",
		"color":13574702,"timestamp":%q,"description":%q}]}`,
			n.Time.UTC().Format(time.RFC3339Nano),
			"web-x2 container app: CrashLoopBackOff\napp: latest sha256:aaaaaaaaaaaa → sha256:bbbbbbbbbbbb\n"+
				"Deployment, 2/3 pods ready on this image, took 42s\n"+
				"Next: `skeg status deploy/web -n shop`\nDetails: https://skeg.example/workloads/shop/deployment/web\n"+
				"```\nstarting\npanic: no database\n```"))
}

func TestTeamsGetsAnAdaptiveCardOfTextRuns(t *testing.T) {
	v := newFakeService(t, respondWith(202, ""))
	sendAndWait(t, configured(t, &teamsNotifier{url: v.url}), Notice{
		Kind: "Pod", Namespace: "shop", Name: "web", Headline: "[a](b)",
	})
	equalJSON(t, (<-v.requests).body,
		`{"type":"message","attachments":[{"contentType":"application/vnd.microsoft.card.adaptive","content":{
	"$schema":"http://adaptivecards.io/schemas/adaptive-card.json","type":"AdaptiveCard","version":"1.2","body":[
	{"type":"RichTextBlock","spacing":"None","inlines":[{"type":"TextRun","text":"[a](b): shop/web on prod","weight":"Bolder"}]},
	{"type":"RichTextBlock","spacing":"Small","inlines":[{"type":"TextRun","text":"Pod"}]},
	{"type":"RichTextBlock","spacing":"Small","inlines":[{"type":"TextRun","text":"Details: "},{"type":"TextRun","text":"https://skeg.example/workloads/shop/pod/web",
	"selectAction":{"type":"Action.OpenUrl","url":"https://skeg.example/workloads/shop/pod/web"}}]}]}}]}`)
}

func TestHostileTextIsEscapedAndFitsEachServicesLimit(t *testing.T) {
	v := newFakeService(t, respondWith(200, "{}"))
	for _, repeats := range []int{1, 200} {
		posted := func(c notifier) string {
			sendAndWait(t, configured(t, c), hostileNotice(repeats))
			return (<-v.requests).body
		}
		embed := decode[discordBody](t, posted(&discordNotifier{url: v.url})).Embeds[0]
		mattermost := decode[mattermostBody](t, posted(&mattermostNotifier{url: v.url})).Text
		generic, teams := posted(&shoutrrrNotifier{urls: "generic+" + v.url}), posted(&teamsNotifier{url: v.url})
		for limit, text := range map[int]string{4096: embed.Description, 4000: mattermost, 2000: generic, 28000: teams} {
			contains(t, text, failureNotice().Next)
			if len(text) > limit {
				t.Errorf("%d bytes, over the limit of %d", len(text), limit)
			}
		}
		assertNoMarkup(t, embed.Title+embed.Description+mattermost+generic)
		equal(t, []int{strings.Count(mattermost, "```"), strings.Count(embed.Description, "```")}, []int{2, 2})
		equal(t, len(embed.Title) <= 256, true)
	}
}

func TestALinkShowsWhereItLeads(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com/tag/a@1?x=1&y=2#z":        "https://example.com/tag/a%401?x=1&y=2#z",
		"https://example.com/?[a](https://evil.test)é": "https://example.com/?%5Ba%5D%28https://evil.test%29%C3%A9",
		"https://example.com@evil.test/":               "",
		"https://exаmple.com/":                         "", // With a Cyrillic letter.
		"javascript:alert(1)":                          "",
		"see the wiki":                                 "",
	} {
		equal(t, safeLink(text), want)
	}
}

func TestAChangeShowsWhatDiffers(t *testing.T) {
	for want, change := range map[string]Change{
		"1 → 2":                           {From: "host:5000/a:1@" + string(digest("a")), To: "host:5000/a:2"},
		"a:1 → b:1":                       {From: "a:1", To: "b:1"},
		"1 unknown → sha256:bbbbbbbbbbbb": {From: "a:1", To: "a:1@" + string(digest("b"))},
		"sha256:aaaaaaaaaaaa → latest":    {From: "host:5000/a@" + string(digest("a")), To: "host:5000/a"},
	} {
		equal(t, change.summary(), want)
	}
}

func TestShoutrrrReachesItsServices(t *testing.T) {
	v := newFakeService(t, respondWith(200, "{}"))
	host := strings.TrimPrefix(v.url, "http://")
	receivers := configured(t, &shoutrrrNotifier{
		urls: "ntfy://" + host + "/deploys?scheme=http\r\n generic+" + v.url + "?template=json generic+" + v.url,
	})
	equal(t, []string{receivers[0].name, receivers[2].name}, []string{"shoutrrr-ntfy-1", "shoutrrr-generic-2"})
	sendAndWait(t, receivers, successNotice())
	got := <-v.requests
	equal(t, got.uri, "/deploys")
	contains(t, got.body, "✅ Updated: shop/web on prod\napp: 1.4.0 → 1.5.0\n")
	sendAndWait(t, receivers[1:], successNotice())
	equal(t, decode[map[string]string](t, (<-v.requests).body)["title"], "Updated: shop/web on prod")
	refusing := configured(t, &shoutrrrNotifier{urls: "generic+" + newFakeService(t, respondWith(400, "")).url})
	contains(t, sendAndWait(t, refusing, successNotice()), "400 Bad Request")
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	v := newFakeService(t, respondWith(400, "Cannot POST /hooks/"+secret+"\x1b[2J"))
	contains(t, sendAndWait(t, configured(t, &webhookNotifier{url: v.url + "/hooks/" + secret}), successNotice()),
		"HTTP 400 Bad Request: Cannot POST /***/***")
	aborting := newFakeService(t, func(http.ResponseWriter, string) { panic(http.ErrAbortHandler) })
	address := aborting.url + "/" + secret
	for _, to := range configured(t, &webhookNotifier{url: address}, &discordNotifier{url: address},
		&shoutrrrNotifier{urls: "generic+" + address}) {
		text := redactError(sendOnce(t, []receiver{to}, ""), to.secrets)
		if strings.Contains(text, secret) || !strings.Contains(text, "EOF") {
			t.Errorf("%s: %s", to.name, text)
		}
	}
	equal(t, redactError(errors.New("bad token bot"+secret+" or p@ss"), []string{"//" + secret + ":p%40ss@telegram"}),
		"bad token *** or ***@***")
}

func TestASuccessCountsItsPodsOnce(t *testing.T) {
	n := successNotice()
	n.Detail, n.ReleaseNotes = "3 of 3 pods ready", ""
	equal(t, compose(n, origin{}).text(), "3 of 3 pods ready\napp: 1.4.0 → 1.5.0\nDeployment, took 42s")
	contains(t, webhookMessage(n), ")\n3 of 3 pods ready\ntook 42s")
}
