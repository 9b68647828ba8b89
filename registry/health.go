package registry

import (
	"cmp"
	"slices"
	"time"
)

// HostHealth is what the latest requests showed of one registry.
type HostHealth struct {
	// Host is the host really asked: the mirror, if there is one.
	Host string
	// LastSuccess is when the host last answered, if only with 401 or 404.
	LastSuccess time.Time
	// LastError is empty if the latest request was answered.
	LastError string
	// WaitUntil is zero unless the host has told a credential to wait. Of several waits it is the last end.
	WaitUntil time.Time
}

// Health returns the hosts that were used in the last day, by name.
func (c *Client) Health() []HostHealth {
	c.hosts.mu.Lock()
	defer c.hosts.mu.Unlock()
	c.hosts.dropUnused()
	health := make([]HostHealth, 0, len(c.hosts.byName))
	for _, h := range c.hosts.byName {
		health = append(health, h.health())
	}
	slices.SortFunc(health, func(a, b HostHealth) int { return cmp.Compare(a.Host, b.Host) })
	return health
}

func (h *host) health() HostHealth {
	h.mu.Lock()
	defer h.mu.Unlock()
	return HostHealth{Host: h.name, LastSuccess: h.lastSuccess, LastError: h.lastError, WaitUntil: h.rateLimits.lastEnd(time.Now())}
}
