package notify

import (
	"errors"
	"net/http"
	"testing"
)

const (
	unknownWebhook = `{"message": "Unknown Webhook", "code": 10015}`
	ingressPage    = "<html><h1>404 Not Found</h1></html>"
)

// outcome names what the dispatcher does after a send that returned err.
func outcome(err error) string {
	var pause throttledError
	switch {
	case err == nil:
		return "delivered"
	case errors.As(err, &permanentError{}):
		return "give up"
	case errors.As(err, &pause):
		return "pause " + pause.wait.String()
	case errors.As(err, &notFoundError{}):
		return "retry for an hour"
	}
	return "retry"
}

func TestEveryNotifierRetriesAfterAProxyErrorPage(t *testing.T) {
	for status, want := range map[int]string{
		401: "retry", 403: "retry", 404: "retry for an hour", 405: "retry for an hour", 503: "retry",
	} {
		for _, page := range []string{"", ingressPage, `{"message":"no route"}`, `{"code":404}`} {
			v := newFakeService(t, respondWith(status, page))
			for _, to := range configured(t,
				&webhookNotifier{url: v.url}, &slackNotifier{address: v.url, token: "x"}, &mattermostNotifier{url: v.url},
				&teamsNotifier{url: v.url}, &discordNotifier{url: v.url}, &shoutrrrNotifier{urls: "generic+" + v.url},
			) {
				if got := outcome(sendOnce(t, []receiver{to}, "ops")); got != want {
					t.Errorf("%s, answered %d %q: %s, want %s", to.name, status, page, got, want)
				}
			}
		}
	}
}

func TestDiscordIsSentVersionTenOfItsAPI(t *testing.T) {
	v := newFakeService(t, respondWith(200, "{}"))
	for given, want := range map[string]string{
		"/api/webhooks/1/x":                           "/api/v10/webhooks/1/x?wait=true",
		"/api/v6/webhooks/1/x?thread_id=7&wait=false": "/api/v10/webhooks/1/x?thread_id=7&wait=true",
		"/api/v10/webhooks/1/x":                       "/api/v10/webhooks/1/x?wait=true",
		"/proxy/api/v9/webhooks/1/a%2Fb":              "/proxy/api/v10/webhooks/1/a%2Fb?wait=true",
		"/relay?to=/api/webhooks/1":                   "/relay?to=%2Fapi%2Fwebhooks%2F1&wait=true",
	} {
		check(t, sendOnce(t, configured(t, &discordNotifier{url: v.url + given}), ""))
		equal(t, (<-v.requests).uri, want)
	}
}

// discordResponse is a failure that Discord reports, and the right outcome.
type discordResponse struct {
	status                 int
	retryAfter, body, want string
}

func (a discordResponse) write(w http.ResponseWriter, request string) {
	w.Header().Set("Retry-After", a.retryAfter)
	respondWith(a.status, a.body)(w, request)
}

func discordResponses() []discordResponse {
	return []discordResponse{
		{404, "", unknownWebhook, "give up"},
		{404, "", `{"message": "Unknown Channel", "code": 10003}`, "give up"},
		{401, "", `{"message": "Invalid Webhook Token", "code": 50027}`, "give up"},
		{500, "", `{"message": "500: Internal Server Error", "code": 0}`, "retry"},
		{429, "2", `{"retry_after": 1.8, "global": false}`, "pause 1.8s"},
		{429, "", `{"retry_after": 1.8}`, "pause 1.8s"},
		{429, "1800", `{"retry_after": 1.8}`, "pause 1.8s"},
		{429, "2", `{"retry_after": 1800}`, "pause 2s"},
		{429, "1800", "error code: 1015", "pause 30m0s"}, // A ban by Cloudflare is in seconds.
	}
}

func TestDiscordsErrorsAreReadFromItsJSON(t *testing.T) {
	for _, response := range discordResponses() {
		to := configured(t, &discordNotifier{url: newFakeService(t, response.write).url + "/api/webhooks/1/x"})
		if got := outcome(sendOnce(t, to, "")); got != response.want {
			t.Errorf("%v: %s", response, got)
		}
	}
}

func TestADeletedDiscordWebhookGetsOneRequest(t *testing.T) {
	v := newFakeService(t, respondWith(404, unknownWebhook))
	contains(t, sendAndWait(t, configured(t, &discordNotifier{url: v.url + "/api/webhooks/1/x"}), successNotice()),
		"Unknown Webhook")
	equal(t, len(v.requests), 1)
}

func TestMattermostRejectingAChannelIsPermanent(t *testing.T) {
	for status, body := range map[int]string{
		403: `{"id":"web.incoming_webhook.channel_locked.app_error","status_code":403}`,
		404: `{"id":"web.incoming_webhook.general.app_error","status_code":404}`,
	} {
		to := configured(t, &mattermostNotifier{url: newFakeService(t, respondWith(status, body)).url})
		equal(t, outcome(sendOnce(t, to, "typo")), "give up")
		contains(t, outcome(sendOnce(t, to, "")), "retry")
	}
}

func TestATeamsConnectorsStatusIsReadFromItsBody(t *testing.T) {
	for status, want := range map[string]string{
		" 413 with ContextId a": "give up", " 404": "retry for an hour", " 429": "retry", "": "retry",
	} {
		v := newFakeService(t, respondWith(200, "Microsoft Teams endpoint returned HTTP error"+status))
		equal(t, outcome(sendOnce(t, configured(t, &teamsNotifier{url: v.url}), "")), want)
	}
}
