package notify

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/teams"
)

var teamsConnectorURL = regexp.MustCompile(
	`^https://[\w-]+\.webhook\.office\.com/webhookb2/[\w-]+@[\w-]+/IncomingWebhook/\w+/[\w-]+/[^/]+`)

// messageCard is the format of an Office 365 connector.
type messageCard struct {
	Type     string               `json:"@type"`
	Context  string               `json:"@context"`
	Color    string               `json:"themeColor,omitempty"`
	Summary  string               `json:"summary"`
	Title    string               `json:"title,omitempty"`
	Markdown bool                 `json:"markdown"`
	Sections []messageCardSection `json:"sections"`
}

type messageCardSection struct {
	Text string `json:"text,omitempty"`
}

// teamsReceiver takes the library's URL for a workflow, and the two forms for
// a connector that only older versions of the library know.
func teamsReceiver(u *url.URL) (receiver, error) {
	if address := connectorAddress(u); address != "" {
		return connectorReceiver(address, queryValue(u, "title"), queryValue(u, "color")), nil
	}
	// Validate the URL now, because the library does so only when it sends.
	parsed, err := initialize[teams.Service](u)
	if err != nil || teams.ValidateWebhookURL(parsed.Config.Host) != nil {
		return receiver{}, urlError("is not teams://?host= followed by the URL of a Power Automate workflow")
	}
	if u.Query().Has("sig") {
		return receiver{}, urlError("has the workflow's signature outside of host; percent-encode the workflow's URL")
	}
	return receiver{send: func(ctx context.Context, n Notice, from origin, _ string) error {
		service, err := initialize[teams.Service](u)
		if err != nil {
			return err
		}
		return sendOverHTTP(ctx, service, shoutrrrText(n, from, shoutrrrTextLimit), doRequest)
	}}, nil
}

// connectorAddress returns the webhook that u stands for, or "" if u is neither
// teams+https://HOST/webhookb2/… nor teams://GROUP@TENANT/ALT/OWNER/EXTRA?host=HOST.
func connectorAddress(u *url.URL) string {
	path := u.EscapedPath()
	if u.Scheme == teams.Scheme {
		path = "/webhookb2/" + u.User.Username() + "@" + u.Hostname() + "/IncomingWebhook" + path
	}
	return teamsConnectorURL.FindString("https://" + cmp.Or(queryValue(u, "host"), u.Host) + path)
}

func connectorReceiver(address, title, color string) receiver {
	to := newEndpoint(address)
	return receiver{send: func(ctx context.Context, n Notice, from origin, _ string) error {
		lines := strings.Split(shoutrrrText(n, from, shoutrrrTextLimit), "\n")
		card := messageCard{
			Type: "MessageCard", Context: "http://schema.org/extensions", Markdown: true,
			Color: color, Title: title, Summary: cmp.Or(title, lines[0]),
		}
		for _, line := range lines {
			card.Sections = append(card.Sections, messageCardSection{Text: line})
		}
		response, err := post(ctx, to, n.ID, card)
		return cmp.Or(err, teamsConnectorError(response))
	}}
}
