package ui

import (
	"bytes"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"skeg.dev/skeg/internal/survey"
)

const (
	defaultLimit  = 50
	highestLimit  = 1000
	longestSearch = 1000
)

type imagePage struct {
	Total  int          `json:"total"`
	Offset int          `json:"offset"`
	Images []survey.Row `json:"images"`
}

func (p *Page) images(r *http.Request) (imagePage, error) {
	query := r.URL.Query()
	offset, err := number(query, "offset", 0, 0, math.MaxInt32)
	if err != nil {
		return imagePage{}, err
	}
	limit, err := number(query, "limit", defaultLimit, 1, highestLimit)
	if err != nil {
		return imagePage{}, err
	}
	if len(query.Get("q")) > longestSearch {
		return imagePage{}, refuse(http.StatusBadRequest, "q is longer than %d bytes", longestSearch)
	}
	found := search(p.board.current().rows, query.Get("q"))
	// The list may have shrunk under the viewer, who then gets its last page.
	if offset >= len(found) {
		offset = max(len(found)-1, 0) / limit * limit
	}
	shown := found[offset:min(offset+limit, len(found))]
	return imagePage{len(found), offset, each(shown, func(row *survey.Row) survey.Row { return *row })}, nil
}

func number(query url.Values, name string, fallback, lowest, highest int) (int, error) {
	text := strings.TrimSpace(query.Get(name))
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < lowest || n > highest {
		return 0, refuse(http.StatusBadRequest, "%s %q is not a whole number from %d to %d", name, text, lowest, highest)
	}
	return n, nil
}

// search returns the rows that have every word, in any case.
func search(rows []*survey.Row, text string) []*survey.Row {
	words := strings.Fields(strings.ToLower(line(text)))
	if len(words) == 0 {
		return rows
	}
	var found []*survey.Row
	var haystack []byte
	for _, row := range rows {
		haystack = searchable(haystack[:0], row)
		if !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(haystack, []byte(word)) }) {
			found = append(found, row)
		}
	}
	return found
}

// searchable appends the row's text in lower case. Names, images and states are all ASCII.
func searchable(text []byte, row *survey.Row) []byte {
	text = append(append(text, row.Namespace...), '/')
	for _, field := range [...]string{row.Name, string(row.Kind), row.Container, row.Image, row.Policy, row.Running, row.Available, string(row.State), row.Reason} {
		text = append(append(text, field...), ' ')
	}
	for i, c := range text {
		if 'A' <= c && c <= 'Z' {
			text[i] = c - 'A' + 'a'
		}
	}
	return text
}
