package sanitize_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"skeg.dev/skeg/internal/sanitize"
)

func TestUntrustedTextKeepsItsWordsAndLosesItsControls(t *testing.T) {
	for _, c := range []struct{ in, lines, line string }{
		{"naïve  日本語 👩\u200d💻", "naïve  日本語 👩\u200d💻", "naïve  日本語 👩\u200d💻"},
		{"\x1b[1;31mred\x1b[0m\x1b[2J\u009b1A", "red", "red"},
		{"\x1b]8;;https://evil.example\x1b\\click\x1b]8;;\x07", "click", "click"},
		{"\x1b]0;unfinished\nthe cause", "]0;unfinished\nthe cause", "]0;unfinished the cause"},
		{"a\r\nb\rc\u2028d\n\n", "a\nb\nc\nd\n\n", "a b c d"},
		{"\ufeffa\u202eb\u2066c\u200b\x00\x08\x7f\td", "abc d", "abc d"},
		{"a\xff\x9bb", "a\ufffdb", "a\ufffdb"},
	} {
		if got := sanitize.Lines(c.in); got != c.lines {
			t.Errorf("Lines(%q) = %q, want %q", c.in, got, c.lines)
		}
		if got := sanitize.Line(c.in); got != c.line {
			t.Errorf("Line(%q) = %q, want %q", c.in, got, c.line)
		}
	}
}

func TestCutCountsBytesAndKeepsRunesWhole(t *testing.T) {
	for limit, want := range map[int]string{-1: "", 0: "", 2: "a", 3: "…", 6: "a…", 7: "a日…", 9: "a日…", 10: "a日本語"} {
		if got := sanitize.Cut("a日本語", limit); got != want {
			t.Errorf("Cut to %d = %q, want %q", limit, got, want)
		}
	}
}

func FuzzLineIsSafeAndStable(f *testing.F) {
	f.Add("\x1b\x1b[0m[2J\xc2\x00\x9b\r\n", 5)
	f.Fuzz(func(t *testing.T, text string, limit int) {
		line := sanitize.Line(text)
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) || sanitize.Line(line) != line {
			t.Errorf("Line(%q) = %q", text, line)
		}
		if cut := sanitize.Cut(line, limit%1000); len(cut) > max(limit%1000, 0) || !utf8.ValidString(cut) {
			t.Errorf("Cut(%q, %d) = %q", line, limit%1000, cut)
		}
	})
}

func TestWithoutLoginHidesAllBeforeTheHost(t *testing.T) {
	for url, want := range map[string]string{
		"https://bot:p@ss/word@git.test/fleet": "…@git.test/fleet",
		"token@mirror.test":                    "…@mirror.test",
		"https://git.test/fleet":               "https://git.test/fleet",
	} {
		if got := sanitize.WithoutLogin(url); got != want {
			t.Errorf("%s is shown as %s, want %s", url, got, want)
		}
	}
}
