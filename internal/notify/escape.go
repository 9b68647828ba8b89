package notify

import (
	"fmt"
	"regexp"
	"strings"
)

const zeroWidthSpace = "\u200b"

var (
	// activeMarkup matches the start of a mention, an HTML entity (which could encode one), or the start of a link's
	// target.
	activeMarkup        = regexp.MustCompile(`@(?:sha(?:256|512):)?|&#?\w+;|\][(:\[]`)
	markdownSpecialChar = regexp.MustCompile("[\\\\`*_~|\\[\\]#>]")
	unsafeInLink        = regexp.MustCompile(`[^A-Za-z0-9/:?#&=%+,._~-]`)
	plainHost           = regexp.MustCompile(`^[A-Za-z0-9._:-]+$`)
)

// neutralizeMarkup disables mentions, tags and labelled links for every chat service, by inserting invisible
// characters or using look-alikes, so that the text still reads the same. Escaping is not enough, because Mattermost
// rewrites <!channel> and <url|label> before it parses Markdown.
func neutralizeMarkup(s string) string {
	return activeMarkup.ReplaceAllStringFunc(strings.ReplaceAll(s, "<", "‹"), func(markup string) string {
		if strings.HasPrefix(markup, "@sha") {
			return markup // Leave an image's digest intact, since people copy it.
		}
		return markup[:1] + zeroWidthSpace + markup[1:]
	})
}

// safeLink returns text as a URL that is encoded so that no chat service parses it as markup. It returns "" if text is
// not a complete http or https URL, or if it could disguise its host.
func safeLink(text string) string {
	u, ok := parseWebURL(text)
	if !ok || u.User != nil || !plainHost.MatchString(u.Host) || strings.HasSuffix(text, "…") {
		return ""
	}
	return unsafeInLink.ReplaceAllStringFunc(u.String(), func(char string) string {
		return "%" + strings.ReplaceAll(fmt.Sprintf("% X", char), " ", "%")
	})
}

func escapeMarkdown(s string) string {
	return markdownSpecialChar.ReplaceAllString(neutralizeMarkup(s), `\$0`)
}

// markdown is the body as Discord and Mattermost read it.
func (m message) markdown() string {
	lines := make([]string, len(m.parts))
	for i, p := range m.parts {
		prefix, code := escapeMarkdown(p.prefix()), strings.ReplaceAll(neutralizeMarkup(p.text), "`", "'")
		switch p.kind {
		case textPart:
			lines[i] = prefix + escapeMarkdown(p.text)
		case linkPart:
			lines[i] = prefix + p.text
		case codePart:
			lines[i] = prefix + "`" + code + "`"
		case logPart:
			lines[i] = "```\n" + code + "\n```"
		}
	}
	return strings.Join(lines, "\n")
}
