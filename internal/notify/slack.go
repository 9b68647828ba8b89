package notify

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/sanitize"
)

const (
	slackName           = "slack"
	slackPostMessage    = "https://slack.com/api/chat.postMessage"
	defaultSlackChannel = "general"
	slackTextLimit      = 3000
)

// slackBody is a chat.postMessage request. It uses rich text blocks because Slack does not parse their text for
// markup: a mention or a link has to be a separate element.
type slackBody struct {
	Channel     string         `json:"channel"`
	Username    string         `json:"username,omitempty"`
	Text        string         `json:"text"` // The text of a push notification.
	Markdown    bool           `json:"mrkdwn"`
	UnfurlLinks bool           `json:"unfurl_links"`
	UnfurlMedia bool           `json:"unfurl_media"`
	Blocks      []slackElement `json:"blocks"`
}

type slackElement struct {
	Type     string         `json:"type"`
	Text     string         `json:"text,omitempty"`
	URL      string         `json:"url,omitempty"`
	Style    slackStyle     `json:"style,omitzero"`
	Elements []slackElement `json:"elements,omitempty"`
}

type slackStyle struct {
	Bold bool `json:"bold,omitempty"`
	Code bool `json:"code,omitempty"`
}

type slackNotifier struct {
	token, channels, botName string
	// address is that of chat.postMessage.
	address string
}

func (s *slackNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&s.token, "slack-bot-token", "", "Slack bot token with the chat:write scope")
	fs.StringVar(&s.channels, "slack-channels", defaultSlackChannel, "Slack channels, separated by commas")
	fs.StringVar(&s.botName, "slack-bot-name", "", "name to post under in Slack, in place of the app's")
}

func (s *slackNotifier) receivers() ([]receiver, error) {
	token, username := trimLine(s.token), trimLine(s.botName)
	if token == "" {
		return nil, nil
	}
	if strings.ContainsAny(token, " /") {
		return nil, settingError("slack-bot-token", "is not a token such as xoxb-…; an incoming webhook belongs in --shoutrrr-urls")
	}
	var channels []string
	for _, text := range splitList(s.channels) {
		channel, ok := parseChannel(text)
		if !ok {
			return nil, settingError("slack-channels",
				fmt.Sprintf("has an entry, number %d, that is no channel's name or ID", len(channels)+1))
		}
		channels = append(channels, channel)
	}
	if len(channels) == 0 {
		channels = []string{defaultSlackChannel}
	}
	slices.Sort(channels)
	to := newEndpoint(s.address)
	to.header.Set("Authorization", "Bearer "+token)
	to.header.Set("Content-Type", "application/json; charset=utf-8")
	send := func(ctx context.Context, n Notice, from origin, channel string) error {
		body := newSlackBody(n, from)
		body.Channel, body.Username = channel, username
		response, err := post(ctx, to, n.ID, body)
		if err != nil {
			return err
		}
		return slackResponseError(response, channel)
	}
	return []receiver{
		{name: slackName, send: send, channels: slices.Compact(channels), routable: true, secrets: []string{token}},
	}, nil
}

func newSlackBody(n Notice, from origin) slackBody {
	m := compose(n, from).shortenToFit(slackTextLimit, message.text)
	icon, _ := styleOf(n.Level)
	lines := []slackElement{{Type: "text", Text: icon + m.title, Style: slackStyle{Bold: true}}}
	var logs []slackElement
	for _, p := range m.parts {
		prefix := slackElement{Type: "text", Text: "\n" + p.prefix()}
		value := slackElement{Type: "text", Text: p.text, Style: slackStyle{Code: p.kind == codePart}}
		switch p.kind {
		case logPart:
			logs = append(logs, slackElement{Type: "rich_text_preformatted", Elements: []slackElement{value}})
		case linkPart:
			lines = append(lines, prefix, slackElement{Type: "link", URL: p.text})
		case textPart, codePart:
			lines = append(lines, prefix, value)
		}
	}
	sections := append([]slackElement{{Type: "rich_text_section", Elements: lines}}, logs...)
	return slackBody{
		Text:   strings.NewReplacer("&", "&amp;", ">", "&gt;").Replace(neutralizeMarkup(sanitize.Cut(icon+m.title, maxText))),
		Blocks: []slackElement{{Type: "rich_text", Elements: sections}},
	}
}

// slackResponseError returns the error in a response's body, if any. Slack reports errors with status 200.
func slackResponseError(response []byte, channel string) error {
	var result struct {
		OK    bool   `json:"ok"`
		Error string `json:"error"`
	}
	if json.Unmarshal(response, &result) != nil {
		return errors.New("the answer is not Slack's JSON")
	}
	if result.OK {
		return nil
	}
	err := fmt.Errorf("post to %q: %s", channel, cmp.Or(result.Error, "no reason given"))
	switch result.Error {
	case "channel_not_found", "not_in_channel", "is_archived", "restricted_action", "restricted_action_read_only_channel",
		"invalid_blocks", "invalid_blocks_format", "invalid_arguments", "msg_too_long", "msg_blocks_too_long", "no_text":
		return permanentError{err}
	}
	return err
}
