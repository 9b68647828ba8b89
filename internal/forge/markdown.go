package forge

import (
	"strings"

	"skeg.dev/skeg/internal/sanitize"
)

// Code returns text as a Markdown code span, in which mentions, links and HTML have no effect. It is
// one line, because GitLab runs a line that starts with a slash as a quick action.
//
// Do not use it in a table, where a "|" ends the cell even inside a code span.
func Code(text string) string {
	text = strings.TrimSpace(sanitize.Line(text))
	if text == "" {
		return "` `"
	}
	longest := 0
	for run := range strings.FieldsFuncSeq(text, func(r rune) bool { return r != '`' }) {
		longest = max(longest, len(run))
	}
	if longest > 0 {
		// Markdown drops these spaces. They keep a backtick at either end apart from the delimiter.
		text = " " + text + " "
	}
	delimiter := strings.Repeat("`", longest+1)
	return delimiter + text + delimiter
}
