// Package sanitize makes untrusted text safe to show in a terminal, a log or a
// message, and keeps secrets from leaking.
package sanitize

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

const ellipsis = "…"

// escapeSequence matches complete ECMA-48 sequences, so that only the text of a coloured log remains. An unterminated
// sequence is not matched, because it could then hide the text after it. Only its control character is removed.
var escapeSequence = regexp.MustCompile(`(?:\x1b\[|\x{9b})[0-?]*[ -/]*[@-~]` +
	`|(?:\x1b[\]PX^_]|[\x{90}\x{98}\x{9d}-\x{9f}])[^\x07\x1b\x{9c}\n]*(?:\x07|\x1b\\|\x{9c})` +
	`|\x1b[()][0-~]|\x1b[78=>DEMc]`)

// Lines removes escape sequences and control, bidirectional and invisible
// characters from s. Every kind of line break becomes "\n", a tab becomes a
// space, and invalid UTF-8 becomes U+FFFD.
func Lines(s string) string {
	if !strings.ContainsFunc(s, func(r rune) bool { return r == utf8.RuneError || safeRune(r) != r }) {
		return s
	}
	s = escapeSequence.ReplaceAllString(strings.ToValidUTF8(s, string(utf8.RuneError)), "")
	return strings.Map(safeRune, strings.ReplaceAll(s, "\r\n", "\n"))
}

// Line is like Lines, but returns one line. Each run of line breaks becomes a space, or is dropped at either end.
func Line(s string) string {
	s = Lines(s)
	if !strings.Contains(s, "\n") {
		return s
	}
	return strings.Join(strings.FieldsFunc(s, func(r rune) bool { return r == '\n' }), " ")
}

// Cut shortens s to at most limit bytes, on a rune boundary. An ellipsis marks the cut and counts towards the limit.
// It is left out if the limit is under three bytes.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end, mark := limit-len(ellipsis), ellipsis
	if end < 0 {
		end, mark = max(limit, 0), ""
	}
	for end > 0 && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + mark
}

// safeRune returns the rune to show in place of r, or -1 to drop it.
func safeRune(r rune) rune {
	switch r {
	case '\n', '\r', '\v', '\f', '\u0085', '\u2028', '\u2029':
		return '\n'
	case '\t':
		return ' '
	case '\u200c', '\u200d': // Persian, Indic scripts and emoji need the joiners.
		return r
	}
	invisible := r > unicode.MaxASCII && unicode.Is(unicode.Cf, r)
	if unicode.IsControl(r) || invisible {
		return -1
	}
	return r
}

// Error returns an error that has this text, and that keeps the cause in its chain without showing it.
func Error(text string, cause error) error { return &cleanError{text, cause} }

type cleanError struct {
	text  string
	cause error
}

func (e *cleanError) Error() string { return e.text }
func (e *cleanError) Unwrap() error { return e.cause }
