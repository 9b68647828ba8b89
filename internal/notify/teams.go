package notify

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// Teams accepts 28 KB. These limits leave room for JSON escaping and for the JSON object around each line.
const (
	teamsTextLimit = 6000
	teamsLogLines  = 40
)

var teamsConnectorStatus = regexp.MustCompile(`returned HTTP error ?(\d*)`)

// teamsBody carries an Adaptive Card, which Workflows take and the retired
// connectors took too.
type teamsBody struct {
	Type        string            `json:"type"`
	Attachments []teamsAttachment `json:"attachments"`
}

type teamsAttachment struct {
	ContentType string    `json:"contentType"`
	Content     teamsCard `json:"content"`
}

type teamsCard struct {
	Schema  string      `json:"$schema"`
	Type    string      `json:"type"`
	Version string      `json:"version"`
	Body    []teamsLine `json:"body"`
}

// teamsLine is a RichTextBlock which, unlike a TextBlock, reads no Markdown.
type teamsLine struct {
	Type    string     `json:"type"`
	Spacing string     `json:"spacing"`
	Inlines []teamsRun `json:"inlines"`
}

type teamsRun struct {
	Type         string      `json:"type"`
	Text         string      `json:"text"`
	Weight       string      `json:"weight,omitempty"`
	FontType     string      `json:"fontType,omitempty"`
	SelectAction teamsAction `json:"selectAction,omitzero"`
}

type teamsAction struct {
	Type string `json:"type"`
	URL  string `json:"url"`
}

type teamsNotifier struct{ url string }

func (t *teamsNotifier) flags(fs *pflag.FlagSet) {
	fs.StringVar(&t.url, "teams-webhook-url", "", "URL of a Teams workflow's webhook")
}

func (t *teamsNotifier) receivers() ([]receiver, error) {
	address, err := parseEndpoint("teams-webhook-url", t.url)
	if address == nil {
		return nil, err
	}
	to := newEndpoint(address.String())
	send := func(ctx context.Context, n Notice, from origin, _ string) error {
		response, err := post(ctx, to, n.ID, teamsBody{Type: "message", Attachments: []teamsAttachment{{
			ContentType: "application/vnd.microsoft.card.adaptive",
			Content: teamsCard{
				Schema: "http://adaptivecards.io/schemas/adaptive-card.json",
				Type:   "AdaptiveCard", Version: "1.2", Body: teamsLines(n, from),
			},
		}}})
		return cmp.Or(err, teamsConnectorError(response))
	}
	return []receiver{{name: "teams", send: send, secrets: secretsOf(address)}}, nil
}

// teamsConnectorError reads the body of a 200, in which a connector reports errors.
func teamsConnectorError(response []byte) error {
	match := teamsConnectorStatus.FindSubmatch(response)
	if match == nil {
		return nil
	}
	status, _ := strconv.Atoi(string(match[1])) // Without a status the notice is tried again.
	return classify(fmt.Errorf("the connector answered: %s", response), status, nil)
}

func teamsLines(n Notice, from origin) []teamsLine {
	var lines []teamsLine
	add := func(spacing string, runs ...teamsRun) {
		for i := range runs {
			runs[i].Type = "TextRun"
		}
		lines = append(lines, teamsLine{Type: "RichTextBlock", Spacing: spacing, Inlines: runs})
	}
	m := compose(n, from).shortenToFit(teamsTextLimit, message.text)
	icon, _ := styleOf(n.Level)
	add("None", teamsRun{Text: icon + m.title, Weight: "Bolder"})
	for _, p := range m.parts {
		switch prefix := (teamsRun{Text: p.prefix()}); p.kind {
		case textPart:
			add("Small", teamsRun{Text: p.prefix() + p.text})
		case linkPart:
			add("Small", prefix, teamsRun{Text: p.text, SelectAction: teamsAction{Type: "Action.OpenUrl", URL: p.text}})
		case codePart:
			add("Small", prefix, teamsRun{Text: p.text, FontType: "Monospace"})
		case logPart:
			add("Small", prefix)
			log := strings.FieldsFunc(p.text, func(r rune) bool { return r == '\n' })
			for _, line := range log[max(len(log)-teamsLogLines, 0):] {
				add("None", teamsRun{Text: line, FontType: "Monospace"})
			}
		}
	}
	return lines
}
