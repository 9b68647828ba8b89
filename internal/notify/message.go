package notify

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/sanitize"
	"skeg.dev/skeg/internal/update"
)

// message is a notice laid out for people. Its text is not escaped yet.
type message struct {
	title string
	parts []part
}

type partKind int

const (
	textPart partKind = iota // One line.
	linkPart                 // A URL that safeLink has returned.
	codePart                 // A command.
	logPart                  // Several lines.
)

type part struct {
	kind        partKind
	label, text string
}

// prefix returns the label as it is written before the text on the same line.
func (p part) prefix() string {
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
	if address := safeLink(n.ReleaseNotes); address != "" {
		m.add(linkPart, "Release notes", address)
	} else {
		m.add(textPart, "Release notes", n.ReleaseNotes)
	}
	m.addWriteBack(n.WriteBack)
	m.add(codePart, "Next", n.Next)
	m.add(linkPart, "Details", from.workloadURL(n))
	m.add(logPart, "Log", n.LogTail)
	return m
}

func (m *message) add(kind partKind, label, text string) {
	if text != "" {
		m.parts = append(m.parts, part{kind, label, text})
	}
}

func (m *message) addWriteBack(written update.WriteBack) {
	if address := safeLink(written.URL); address != "" && len(address) <= maxText {
		m.add(linkPart, "Source", address)
	} else {
		m.add(textPart, "Source", written.String())
	}
}

func (o origin) workloadURL(n Notice) string {
	if o.pageURL == "" || n.Name == "" {
		return ""
	}
	workload := url.PathEscape(n.Namespace) + "/" + url.PathEscape(strings.ToLower(n.Kind)) + "/" + url.PathEscape(n.Name)
	return safeLink(o.pageURL + "/workloads/" + workload)
}

// progress says how many pods are ready, unless the detail does, and how long that took.
func (n Notice) progress() string {
	var facts []string
	if n.Wanted > 0 && !strings.HasPrefix(n.Detail, fmt.Sprintf("%d of %d pods ready", n.Ready, n.Wanted)) {
		count := fmt.Sprintf("%d/%d pods ready", n.Ready, n.Wanted)
		if n.Ready < n.Wanted {
			count += " on this image" // Old pods may still be serving.
		}
		facts = append(facts, count)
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
	name, tag, pin := image.Split(text)
	if name != "" && name == text {
		tag = "latest"
	}
	return imageParts{name: name, tag: tag, digest: cmp.Or(known, image.Digest(pin))}
}

func (p imageParts) version() string { return cmp.Or(p.tag, p.digest.Short()) }

// renderWithin renders m in at most limit bytes.
func (m message) renderWithin(limit int, render func(message) string) string {
	return sanitize.Cut(render(m.shortenToFit(limit, render)), limit)
}

// shortenToFit shortens m until it renders in limit bytes, if it can. It truncates the longest parts first, so that a
// long cause or log does not displace the command to run next.
func (m message) shortenToFit(limit int, render func(message) string) message {
	short := m
	for maxPartBytes := maxLog; len(render(short)) > limit && maxPartBytes > 16; maxPartBytes = maxPartBytes * 4 / 5 {
		short = m.truncateParts(maxPartBytes)
	}
	return short
}

func (m message) truncateParts(maxPartBytes int) message {
	short := message{title: sanitize.Cut(m.title, max(maxPartBytes, maxName))}
	for _, p := range m.parts {
		switch {
		case p.kind == logPart:
			short.add(p.kind, p.label, tail(p.text, maxPartBytes))
		case p.kind == textPart:
			short.add(p.kind, sanitize.Cut(p.label, maxPartBytes), sanitize.Cut(p.text, maxPartBytes))
		// A link that is too long is dropped, since a truncated one is useless.
		case p.kind == codePart || len(p.text) <= maxPartBytes:
			short.add(p.kind, p.label, p.text)
		}
	}
	return short
}

// text is the body as plain text.
func (m message) text() string {
	lines := make([]string, len(m.parts))
	for i, p := range m.parts {
		lines[i] = p.prefix() + p.text
		if p.kind == logPart { // The "| " before each line keeps a log from imitating Skeg's own text.
			lines[i] = p.label + ":\n| " + strings.ReplaceAll(p.text, "\n", "\n| ")
		}
	}
	return strings.Join(lines, "\n")
}

// styleOf returns the level's icon, which goes before a title, and its colour as 0xRRGGBB.
func styleOf(l update.Level) (icon string, colour int) {
	switch l {
	case update.LevelSuccess:
		return "✅ ", 0x2da44e
	case update.LevelWarn:
		return "⚠️ ", 0xd4a72c
	case update.LevelError:
		return "❌ ", 0xcf222e
	default:
		return "", 0x0969da
	}
}
