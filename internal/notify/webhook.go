package notify

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

const (
	webhookName     = "webhook"
	webhookParallel = 4
)

// webhookBody has Keel's fields and values, then Skeg's own.
type webhookBody struct {
	Name         string          `json:"name"`
	Message      string          `json:"message"`
	CreatedAt    time.Time       `json:"createdAt"`
	Type         string          `json:"type"`
	Level        update.Level    `json:"level"`
	ResourceKind string          `json:"resourceKind"`
	Identifier   string          `json:"identifier"`
	Metadata     webhookMetadata `json:"metadata"`

	ID        string           `json:"id"`
	Event     string           `json:"event"`
	Reason    string           `json:"reason,omitempty"`
	Record    string           `json:"record,omitempty"`
	Cluster   string           `json:"cluster,omitempty"`
	URL       string           `json:"url,omitempty"`
	WriteBack update.WriteBack `json:"writeBack,omitzero"`
}

type webhookMetadata struct {
	Provider       string       `json:"provider"`
	Namespace      string       `json:"namespace"`
	Name           string       `json:"name"`
	PreviousDigest image.Digest `json:"previousDigest,omitempty"`
	NewDigest      image.Digest `json:"newDigest,omitempty"`
}

type webhookNotifier struct{ url string }

func (w *webhookNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&w.url, "webhook-endpoint", "", "URL that gets each notice as JSON")
}

func (w *webhookNotifier) receivers() ([]receiver, error) {
	address, err := parseEndpoint("webhook-endpoint", w.url)
	if address == nil {
		return nil, err
	}
	to := newEndpoint(address.String())
	send := func(ctx context.Context, n Notice, from origin, _ string) error {
		_, err := post(ctx, to, n.ID, newWebhookBody(n, from))
		return err
	}
	return []receiver{{name: webhookName, send: send, secrets: secretsOf(address), parallel: webhookParallel}}, nil
}

func newWebhookBody(n Notice, from origin) webhookBody {
	body := webhookBody{
		Name: "update resource", Type: "deployment update",
		Message: webhookMessage(n), CreatedAt: n.Time.UTC(), Level: n.Level,
		ResourceKind: strings.ToLower(n.Kind), Identifier: n.identifier(),
		Metadata: webhookMetadata{Provider: "kubernetes", Namespace: n.Namespace, Name: n.Name},
		ID:       n.ID, Event: n.Event, Reason: n.Reason, Record: n.Record, Cluster: from.cluster, URL: from.workloadURL(n),
		WriteBack: n.WriteBack,
	}
	// Receivers written for Keel take "deployment update" to be an outcome.
	if slices.Contains([]update.Event{update.EventStarted, update.EventWaiting, update.EventRollbackStarted}, update.Event(n.Event)) {
		body.Name, body.Type = "preparing to update resource", "preparing deployment update"
	}
	if len(n.Changes) > 0 {
		body.Metadata.PreviousDigest, body.Metadata.NewDigest = n.Changes[0].FromDigest, n.Changes[0].ToDigest
	}
	return body
}

// webhookMessage returns the message field. For a success, its first line is exactly the message that Keel sends.
func webhookMessage(n Notice) string {
	headline := cmp.Or(n.Headline, n.Event) + ":"
	if n.Level == update.LevelSuccess {
		headline = "Successfully updated"
	}
	headline += fmt.Sprintf(" %s %s/%s", strings.ToLower(n.Kind), n.Namespace, n.Name)
	var details message
	details.add(textPart, "", n.Detail)
	var images []string
	for _, c := range n.Changes {
		from, to := splitImage(c.From, c.FromDigest), splitImage(c.To, c.ToDigest)
		if len(images) == 0 && c.From != "" {
			headline += " " + from.version() + "->" + to.version()
		}
		images = append(images, c.To)
		if from.tag == to.tag || len(n.Changes) > 1 {
			details.add(textPart, c.Container, c.summary())
		}
	}
	if len(images) > 0 {
		headline += " (" + strings.Join(images, ", ") + ")"
	}
	if n.ReleaseNotes != "" {
		headline += ". Release notes: " + n.ReleaseNotes
	}
	details.add(textPart, "", n.progress())
	details.addWriteBack(n.WriteBack)
	details.add(codePart, "Next", n.Next)
	details.add(logPart, "Log", n.LogTail)
	return strings.TrimSuffix(headline+"\n"+details.text(), "\n")
}
