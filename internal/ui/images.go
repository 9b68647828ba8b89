package ui

import (
	"bytes"
	"math"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"skeg.dev/skeg/internal/update"
)

const (
	defaultLimit   = 50
	maxLimit       = 1000
	maxSearchBytes = 1000
)

type imagePage struct {
	Total  int                  `json:"total"`
	Offset int                  `json:"offset"`
	Images []update.ImageStatus `json:"images"`
}

func (p *Page) images(r *http.Request) (imagePage, error) {
	query := r.URL.Query()
	offset, err := intParameter(query, "offset", 0, 0, math.MaxInt32)
	if err != nil {
		return imagePage{}, err
	}
	limit, err := intParameter(query, "limit", defaultLimit, 1, maxLimit)
	if err != nil {
		return imagePage{}, err
	}
	if len(query.Get("q")) > maxSearchBytes {
		return imagePage{}, httpErrorf(http.StatusBadRequest, "q is longer than %d bytes", maxSearchBytes)
	}
	found := search(p.cache.current().rows, query.Get("q"))
	// If the list has shrunk since the viewer's last request, return its last page.
	if offset >= len(found) {
		offset = max(len(found)-1, 0) / limit * limit
	}
	shown := found[offset:min(offset+limit, len(found))]
	return imagePage{len(found), offset, mapSlice(shown, func(row *update.ImageStatus) update.ImageStatus { return *row })}, nil
}

func intParameter(query url.Values, name string, fallback, lowest, highest int) (int, error) {
	text := strings.TrimSpace(query.Get(name))
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < lowest || n > highest {
		return 0, httpErrorf(http.StatusBadRequest, "%s %q is not a whole number from %d to %d", name, text, lowest, highest)
	}
	return n, nil
}

// search returns the rows that have every word, in any case.
func search(rows []*update.ImageStatus, text string) []*update.ImageStatus {
	words := strings.Fields(strings.ToLower(safeLine(text)))
	if len(words) == 0 {
		return rows
	}
	var found []*update.ImageStatus
	var haystack []byte
	for _, row := range rows {
		haystack = appendSearchText(haystack[:0], row)
		if !slices.ContainsFunc(words, func(word string) bool { return !bytes.Contains(haystack, []byte(word)) }) {
			found = append(found, row)
		}
	}
	return found
}

// appendSearchText appends the row's text in lower case. Names, images and states are all ASCII.
func appendSearchText(text []byte, row *update.ImageStatus) []byte {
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
