package policy

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// trimInvisible removes what editors and copying leave around a value.
func trimInvisible(text string) string {
	return strings.TrimFunc(text, func(r rune) bool {
		return unicode.IsSpace(r) || r == '\uFEFF' || r == '\u200B'
	})
}

var urlLogin = regexp.MustCompile(`://[^/\s]+@`)

// quote makes a user's text safe and short enough for a one-line message. It hides the login in a URL, since a URL
// may have been put under the wrong key.
func quote(text string) string {
	const maxLength = 130
	text = urlLogin.ReplaceAllString(text, "://…@")
	if len(text) > maxLength {
		return strconv.Quote(text[:maxLength]) + "..."
	}
	return strconv.Quote(text)
}

// printable replaces unprintable characters, since a key or a library's message may hold a user's text.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) {
			return r
		}
		return '?'
	}, text)
}

// joinWithOr joins words as "a, b or c".
func joinWithOr(words []string) string {
	if len(words) < 2 {
		return strings.Join(words, "")
	}
	return strings.Join(words[:len(words)-1], ", ") + " or " + words[len(words)-1]
}

func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
func isLetter(c byte) bool { return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' }
func isHex(c byte) bool    { return isDigit(c) || 'a' <= c && c <= 'f' }

func isTagByte(c byte) bool {
	return isDigit(c) || isLetter(c) || c == '.' || c == '-' || c == '_'
}

// prefixLen counts the bytes at the start of text that are in a class.
func prefixLen(text string, in func(byte) bool) int {
	n := 0
	for n < len(text) && in(text[n]) {
		n++
	}
	return n
}

// editDistance counts the edits between two words; a swap of neighbours is one.
func editDistance(a, b string) int {
	rows := make([][]int, len(a)+1)
	for i := range rows {
		rows[i] = make([]int, len(b)+1)
		for j := range rows[i] {
			if i == 0 || j == 0 {
				rows[i][j] = i + j
				continue
			}
			replace := rows[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			rows[i][j] = min(replace, rows[i-1][j]+1, rows[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				rows[i][j] = min(rows[i][j], rows[i-2][j-2]+1)
			}
		}
	}
	return rows[len(a)][len(b)]
}
