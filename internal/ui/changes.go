package ui

import (
	"net/http"
	"time"
)

const (
	// longPollTimeout is shorter than the usual timeouts of proxies.
	longPollTimeout = 20 * time.Second
	// watchRecoveryTime is how long a watch may take to reconnect after an outage of the API server.
	watchRecoveryTime = time.Minute
)

type change struct {
	Revision string `json:"revision"`
	// OutageAt is set while what is shown may be out of date.
	OutageAt time.Time `json:"outageAt,omitzero"`
}

// changes is a long poll that returns once the revision differs from the caller's. Unlike
// a stream, it passes through any proxy, and is authenticated again each time.
func (p *Page) changes(r *http.Request) (change, error) {
	seen, deadline := r.URL.Query().Get("after"), time.Now().Add(longPollTimeout)
	before := p.change()
	now := before
	for now.Revision == seen && now.OutageAt.IsZero() == before.OutageAt.IsZero() && time.Now().Before(deadline) {
		select {
		case <-time.After(coalesceInterval):
			now = p.change()
		case <-r.Context().Done():
			return now, nil
		case <-p.stopping:
			return now, nil
		}
	}
	return now, nil
}

func (p *Page) change() change {
	c := change{Revision: p.cache.revision()}
	if at := p.options.LastOutage(); time.Since(at) < watchRecoveryTime {
		c.OutageAt = at.UTC()
	}
	return c
}
