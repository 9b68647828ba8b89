package ui

import (
	"math"
	"net/http"
	"net/url"
	"strconv"
	"strings"
)

const (
	defaultLimit   = 50
	maxLimit       = 1000
	maxSearchBytes = 1000
)

type imagePage struct {
	Total  int        `json:"total"`
	Offset int        `json:"offset"`
	Images []imageRow `json:"images"`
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
	return imagePage{len(found), offset, mapSlice(shown, func(row *imageRow) imageRow { return *row })}, nil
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
