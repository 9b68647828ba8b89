package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/spf13/pflag"
)

// Servers whose database predates version 5 stop at 4,000 characters.
const mattermostTextLimit = 4000

type mattermostBody struct {
	Channel  string `json:"channel,omitempty"`
	Username string `json:"username,omitempty"`
	Text     string `json:"text"`
}

type mattermostNotifier struct{ url, username string }

func (m *mattermostNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&m.url, "mattermost-endpoint", "", "URL of a Mattermost incoming webhook")
	fs.StringVar(&m.username, "mattermost-username", "skeg", "name to post under in Mattermost")
}

func (m *mattermostNotifier) receivers() ([]receiver, error) {
	address, err := parseEndpoint("mattermost-endpoint", m.url)
	if address == nil {
		return nil, err
	}
	to, username := newEndpoint(address.String()), trimLine(m.username)
	send := func(ctx context.Context, n Notice, from origin, channel string) error {
		icon, _ := styleOf(n.Level)
		text := compose(n, from).renderWithin(mattermostTextLimit, func(m message) string {
			return "**" + icon + escapeMarkdown(m.title) + "**\n" + m.markdown()
		})
		_, err := post(ctx, to, n.ID, mattermostBody{Channel: channel, Username: username, Text: text})
		if channel != "" && mattermostRefusesChannel(err) {
			return permanentError{fmt.Errorf("post to %q: %w", channel, err)}
		}
		return err
	}
	return []receiver{{name: "mattermost", send: send, routable: true, secrets: secretsOf(address)}}, nil
}

// mattermostRefusesChannel reports whether the channel does not exist, or the
// webhook is locked to another. It reads the status from Mattermost's JSON,
// because a proxy may answer 403 or 404 while the server restarts.
func mattermostRefusesChannel(err error) bool {
	var response struct {
		Status int `json:"status_code"`
	}
	status, isStatusError := errors.AsType[statusError](err)
	if !isStatusError || json.Unmarshal([]byte(status.body), &response) != nil {
		return false
	}
	return response.Status == http.StatusForbidden || response.Status == http.StatusNotFound
}
