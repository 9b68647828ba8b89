package cli

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"skeg.dev/skeg/internal/sanitize"
)

// colour is an SGR parameter.
type colour string

const (
	bold   colour = "1"
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

var paint = regexp.MustCompile("\x1b\\[[0-9]*m")

// screen writes for people. On a terminal it wraps and colours; through a pipe each item is one plain line.
// All text passes through package plain, and only a cell's or a prefix's own colour is added.
type screen struct {
	out io.Writer
	// width is zero unless out is a terminal.
	width    int
	coloured bool
	err      error
}

func newScreen(out io.Writer) *screen {
	s := &screen{out: out}
	if fd, ok := terminal(out); ok {
		width, _, _ := term.GetSize(fd)
		s.width, s.coloured = cmp.Or(width, 80), os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return s
}

func terminal(stream any) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	fd := int(file.Fd()) //nolint:gosec // A descriptor is small.
	return fd, term.IsTerminal(fd)
}

func (s *screen) tint(c colour, text string) string {
	if text = sanitize.Line(text); !s.coloured || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (s *screen) line(text string) {
	if _, err := fmt.Fprintln(s.out, strings.TrimRight(text, " ")); s.err == nil {
		s.err = err
	}
}

func widthOf(text string) int { return utf8.RuneCountInString(paint.ReplaceAllString(text, "")) }

// say writes text after a prefix of the program's own, and wraps it to stand clear of that.
func (s *screen) say(prefix, text string) {
	text, indent := sanitize.Line(text), strings.Repeat(" ", widthOf(prefix))
	if s.width == 0 {
		s.line(prefix + text)
		return
	}
	line, empty := prefix, true
	for word := range strings.SplitSeq(text, " ") {
		if !empty && widthOf(line)+1+widthOf(word) > s.width {
			s.line(line)
			line, empty = indent, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	s.line(line)
}

// field writes one indented line of a description, unless it has no value.
func (s *screen) field(label, value string) {
	if value != "" {
		s.say(fmt.Sprintf("  %-14s", label+":"), value)
	}
}

// cell is one value of a table.
type cell struct {
	text   string
	colour colour
}

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i].text = text
	}
	return row
}

// table aligns columns. The last one is prose: where a terminal has no room for it, it goes below its row.
func (s *screen) table(indent string, rows [][]cell) {
	last := len(rows[0]) - 1
	widths := make([]int, last)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], widthOf(sanitize.Line(row[i].text)))
		}
	}
	for n, row := range rows {
		prefix := indent
		for i, width := range widths {
			text := s.tint(row[i].colour, cmp.Or(row[i].text, "-"))
			prefix += text + strings.Repeat(" ", max(0, width-widthOf(text))+2)
		}
		const narrowest = 30
		if room := s.width - widthOf(prefix); s.width == 0 || room >= narrowest || widthOf(row[last].text) <= room {
			s.say(prefix, row[last].text)
			continue
		}
		s.line(prefix)
		text := row[last].text
		if heading := n == 0 && text == strings.ToUpper(text); !heading {
			s.say(indent+"  ", text)
		}
	}
}
