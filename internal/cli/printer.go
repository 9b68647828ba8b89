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

var escapeSequence = regexp.MustCompile("\x1b\\[[0-9]*m")

// printer writes text for people. On a terminal it wraps and colours the text. Through a pipe, each item is one plain line.
// All text is sanitized, so the only escape sequences are the printer's own.
type printer struct {
	out io.Writer
	// width is zero unless out is a terminal.
	width    int
	coloured bool
	err      error
}

func newPrinter(out io.Writer) *printer {
	s := &printer{out: out}
	if fd, ok := terminalFD(out); ok {
		width, _, _ := term.GetSize(fd)
		s.width, s.coloured = cmp.Or(width, 80), os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	}
	return s
}

// terminalFD returns the descriptor of a reader or writer, and whether that is a terminal.
func terminalFD(stream any) (int, bool) {
	file, ok := stream.(*os.File)
	if !ok {
		return 0, false
	}
	fd := int(file.Fd()) //nolint:gosec // A descriptor is small.
	return fd, term.IsTerminal(fd)
}

func (p *printer) colourize(c colour, text string) string {
	if text = sanitize.Line(text); !p.coloured || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}

func (p *printer) line(text string) {
	if _, err := fmt.Fprintln(p.out, strings.TrimRight(text, " ")); p.err == nil {
		p.err = err
	}
}

func textWidth(text string) int {
	return utf8.RuneCountInString(escapeSequence.ReplaceAllString(text, ""))
}

// wrap writes text after a trusted prefix, and indents continuation lines to the width of the prefix.
func (p *printer) wrap(prefix, text string) {
	text, indent := sanitize.Line(text), strings.Repeat(" ", textWidth(prefix))
	if p.width == 0 {
		p.line(prefix + text)
		return
	}
	line, empty := prefix, true
	for word := range strings.SplitSeq(text, " ") {
		if !empty && textWidth(line)+1+textWidth(word) > p.width {
			p.line(line)
			line, empty = indent, true
		}
		if !empty {
			line += " "
		}
		line, empty = line+word, false
	}
	p.line(line)
}

func (p *printer) warning(text string) { p.wrap(p.colourize(yellow, "Warning: "), text) }

// field writes one indented line of a description, unless it has no value.
func (p *printer) field(label, value string) {
	if value != "" {
		p.wrap(fmt.Sprintf("  %-14s", label+":"), value)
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

// table aligns columns. The last one is prose, and goes below its row if the terminal has no room for it.
func (p *printer) table(indent string, rows [][]cell) {
	last := len(rows[0]) - 1
	widths := make([]int, last)
	for _, row := range rows {
		for i := range widths {
			widths[i] = max(widths[i], textWidth(sanitize.Line(row[i].text)))
		}
	}
	for n, row := range rows {
		prefix := indent
		for i, width := range widths {
			text := p.colourize(row[i].colour, cmp.Or(row[i].text, "-"))
			prefix += text + strings.Repeat(" ", max(0, width-textWidth(text))+2)
		}
		const minProseWidth = 30
		if room := p.width - textWidth(prefix); p.width == 0 || room >= minProseWidth || textWidth(row[last].text) <= room {
			p.wrap(prefix, row[last].text)
			continue
		}
		p.line(prefix)
		text := row[last].text
		if heading := n == 0 && text == strings.ToUpper(text); !heading {
			p.wrap(indent+"  ", text)
		}
	}
}
