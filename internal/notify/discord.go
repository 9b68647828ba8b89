package notify

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"regexp"
	"time"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/sanitize"
)

const (
	discordTitleLimit       = 256
	discordDescriptionLimit = 4096

	// These are codes in the JSON of Discord's errors.
	discordUnknownChannel = 10003
	discordUnknownWebhook = 10015
	discordInvalidToken   = 50027
)

var discordWebhookPath = regexp.MustCompile(`/api(/v\d+)?/webhooks/`)

type discordBody struct {
	Embeds          []discordEmbed `json:"embeds"`
	AllowedMentions struct {
		Parse []string `json:"parse"`
	} `json:"allowed_mentions"`
}

type discordEmbed struct {
	Title       string    `json:"title"`
	Description string    `json:"description"`
	Color       int       `json:"color"`
	Timestamp   time.Time `json:"timestamp"`
}

type discordNotifier struct{ url string }

func (d *discordNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&d.url, "discord-webhook-url", "", "URL of a Discord webhook")
}

func (d *discordNotifier) receivers() ([]receiver, error) {
	address, err := parseEndpoint("discord-webhook-url", d.url)
	if address == nil {
		return nil, err
	}
	secrets, query := secretsOf(address), address.Query()
	query.Set("wait", "true") // Otherwise Discord answers 204 for a message that it then fails to save.
	address.RawQuery = query.Encode()
	setDiscordVersion(address)
	to := newEndpoint(address.String())
	send := func(ctx context.Context, n Notice, from origin, _ string) error {
		m := compose(n, from)
		icon, colour := styleOf(n.Level)
		body := discordBody{Embeds: []discordEmbed{{
			Title:       sanitize.Cut(icon+escapeMarkdown(m.title), discordTitleLimit),
			Description: m.renderWithin(discordDescriptionLimit, message.markdown),
			Color:       colour,
			Timestamp:   n.Time.UTC(),
		}}}
		body.AllowedMentions.Parse = []string{} // An empty list disables all mentions, whereas null would not.
		_, err := post(ctx, to, n.ID, body)
		return classifyDiscord(err)
	}
	return []receiver{{name: "discord", send: send, secrets: secrets}}, nil
}

// setDiscordVersion points a webhook's URL at version 10 of the API. Discord
// hands out URLs without a version, which get version 6, and that gives
// Retry-After in milliseconds.
func setDiscordVersion(address *url.URL) {
	const versioned = "/api/v10/webhooks/"
	address.Path = discordWebhookPath.ReplaceAllString(address.Path, versioned)
	address.RawPath = discordWebhookPath.ReplaceAllString(address.RawPath, versioned)
}

// classifyDiscord classifies err by the JSON in Discord's response, which a proxy's error page does not have. A
// deleted webhook and a wrong token are permanent errors, because Discord bans clients that keep retrying them.
func classifyDiscord(err error) error {
	var response struct {
		Code       int     `json:"code"`
		RetryAfter float64 `json:"retry_after"` // In seconds. The header has it rounded up.
	}
	status, isStatusError := errors.AsType[statusError](err)
	if !isStatusError || json.Unmarshal([]byte(status.body), &response) != nil {
		return err
	}
	switch response.Code {
	case discordUnknownChannel, discordUnknownWebhook, discordInvalidToken:
		return permanentError{status}
	}
	if response.RetryAfter <= 0 {
		return err
	}
	pause := newThrottledError(status, response.RetryAfter)
	if byHeader, ok := errors.AsType[throttledError](err); ok {
		pause.wait = min(pause.wait, byHeader.wait)
	}
	return pause
}
