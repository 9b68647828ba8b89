package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
)

// message is a notice laid out for people. Its text is not escaped yet.
type message struct {
	title string
	parts []part
}

type partKind int

const (
	textPart partKind = iota // One line.
	linkPart                 // A URL that link has passed.
	codePart                 // A command.
	logPart                  // Several lines.
)

type part struct {
	kind        partKind
	label, text string
}

// lead is the label as it stands before the text on one line.
func (p part) lead() string {
	if p.label == "" {
		return ""
	}
	return p.label + ": "
}

func compose(n Notice, from origin) message {
	m := message{title: fmt.Sprintf("%s: %s/%s", cmp.Or(n.Headline, n.Event), n.Namespace, n.Name)}
	if from.cluster != "" {
		m.title += " on " + from.cluster
	}
	m.add(textPart, "", n.Detail)
	for _, change := range n.Changes {
		m.add(textPart, change.Container, change.summary())
	}
	m.add(textPart, "", strings.TrimSuffix(n.Kind+", "+n.progress(), ", "))
	if address := link(n.ReleaseNotes); address != "" {
		m.add(linkPart, "Release notes", address)
	} else {
		m.add(textPart, "Release notes", n.ReleaseNotes)
	}
	m.add(codePart, "Next", n.Next)
	m.add(linkPart, "Details", from.pageOf(n))
	m.add(logPart, "Log", n.LogTail)
	return m
}

func (m *message) add(kind partKind, label, text string) {
	if text != "" {
		m.parts = append(m.parts, part{kind, label, text})
	}
}

func (o origin) pageOf(n Notice) string {
	if o.pageURL == "" || n.Name == "" {
		return ""
	}
	return link(o.pageURL + "/workloads/" + url.PathEscape(n.Namespace) + "/" + url.PathEscape(strings.ToLower(n.Kind)) + "/" + url.PathEscape(n.Name))
}

// progress says how many pods are ready, unless the detail does, and how long that took.
func (n Notice) progress() string {
	var facts []string
	if n.Wanted > 0 && !strings.HasPrefix(n.Detail, fmt.Sprintf("%d of %d pods ready", n.Ready, n.Wanted)) {
		facts = append(facts, fmt.Sprintf("%d/%d pods ready", n.Ready, n.Wanted))
	}
	if n.Took > 0 {
		facts = append(facts, "took "+max(n.Took.Round(time.Second), time.Second).String())
	}
	return strings.Join(facts, ", ")
}

// summary shows only what differs: the tags, or else the digests.
func (c Change) summary() string {
	from, to := splitImage(c.From, c.FromDigest), splitImage(c.To, c.ToDigest)
	switch {
	case c.From == "":
		return c.To
	case c.To == "":
		return c.From
	case from.name != to.name:
		return c.From + " → " + c.To
	case from.tag != to.tag:
		return from.version() + " → " + to.version()
	}
	return strings.TrimSpace(to.tag + " " + cmp.Or(from.digest.Short(), "unknown") + " → " + cmp.Or(to.digest.Short(), "unknown"))
}

// imageParts is an image taken apart for display, valid or not.
type imageParts struct {
	name, tag string
	digest    image.Digest
}

func splitImage(text string, known image.Digest) imageParts {
	name, pin, pinned := strings.Cut(text, "@")
	parts := imageParts{name: name, digest: cmp.Or(known, image.Digest(pin))}
	if colon := strings.LastIndex(name, ":"); colon > strings.LastIndex(name, "/") {
		parts.name, parts.tag = name[:colon], name[colon+1:]
	} else if !pinned && name != "" {
		parts.tag = "latest"
	}
	return parts
}

func (p imageParts) version() string { return cmp.Or(p.tag, p.digest.Short()) }

// fit renders m in at most limit bytes.
func (m message) fit(limit int, render func(message) string) string {
	return sanitize.Cut(render(m.within(limit, render)), limit)
}

// within shortens m towards limit bytes. It takes from the longest parts, so
// that a long cause or log does not push out the command to run next.
func (m message) within(limit int, render func(message) string) message {
	short := m
	for room := maxLog; len(render(short)) > limit && room > 16; room = room * 4 / 5 {
		short = m.shortened(room)
	}
	return short
}

func (m message) shortened(room int) message {
	short := message{title: sanitize.Cut(m.title, max(room, maxName))}
	for _, p := range m.parts {
		switch {
		case p.kind == logPart:
			short.add(p.kind, p.label, tail(p.text, room))
		case p.kind == textPart:
			short.add(p.kind, sanitize.Cut(p.label, room), sanitize.Cut(p.text, room))
		case p.kind == codePart || len(p.text) <= room: // Half a link is no use.
			short.add(p.kind, p.label, p.text)
		}
	}
	return short
}

// text is the body as plain text.
func (m message) text() string {
	lines := make([]string, len(m.parts))
	for i, p := range m.parts {
		lines[i] = p.lead() + p.text
		if p.kind == logPart { // The margin keeps a log from posing as our own lines.
			lines[i] = p.label + ":\n| " + strings.ReplaceAll(p.text, "\n", "\n| ")
		}
	}
	return strings.Join(lines, "\n")
}

// look returns the level's sign, for a title, and its colour as 0xRRGGBB.
func (l Level) look() (sign string, colour int) {
	switch l {
	case LevelSuccess:
		return "✅ ", 0x2da44e
	case LevelWarn:
		return "⚠️ ", 0xd4a72c
	case LevelError:
		return "❌ ", 0xcf222e
	default:
		return "", 0x0969da
	}
}
