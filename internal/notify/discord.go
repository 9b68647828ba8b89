package notify

import (
	"context"
	"time"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/plain"
)

const (
	discordTitleLimit       = 256
	discordDescriptionLimit = 4096
)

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
	to := newEndpoint(address.String())
	send := func(ctx context.Context, n Notice, from origin, _ string) error {
		m := compose(n, from)
		sign, colour := n.Level.look()
		body := discordBody{Embeds: []discordEmbed{{
			Title:       plain.Cut(sign+escapeMarkdown(m.title), discordTitleLimit),
			Description: m.fit(discordDescriptionLimit, message.markdown),
			Color:       colour,
			Timestamp:   n.Time.UTC(),
		}}}
		body.AllowedMentions.Parse = []string{} // An empty list, unlike null, allows none.
		_, err := post(ctx, to, n.ID, body)
		return err
	}
	return []receiver{{name: "discord", send: send, secrets: secrets}}, nil
}
