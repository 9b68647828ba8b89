package webhook

import (
	"path"
	"sync/atomic"
	"time"

	"skeg.dev/skeg/image"
)

const (
	// minListInterval is the least time between two listings of the tracked repositories.
	minListInterval = 100 * time.Millisecond
	// nearMissMaxAge is the age up to which a listing serves for near misses.
	nearMissMaxAge = time.Second
)

// repositoriesByBase groups repositories by the last element of their path.
type repositoriesByBase map[string][]image.Repository

type listing struct {
	began        time.Time
	repositories repositoriesByBase
}

// repositoryCache shares the cost of listing every tracked repository among calls.
type repositoryCache struct {
	tracked Tracked
	latest  atomic.Pointer[listing]
	// listLock is held by the one call that lists.
	listLock chan struct{}
}

func newRepositoryCache(tracked Tracked) *repositoryCache {
	c := &repositoryCache{tracked: tracked, listLock: make(chan struct{}, 1)}
	c.latest.Store(&listing{})
	return c
}

func (c *repositoryCache) recent() repositoriesByBase {
	return c.since(time.Now().Add(-nearMissMaxAge))
}

// since returns a listing that began no earlier than moment. Under load, calls
// wait up to minListInterval and then share one.
func (c *repositoryCache) since(moment time.Time) repositoriesByBase {
	if latest := c.latest.Load(); !latest.began.Before(moment) {
		return latest.repositories
	}
	c.listLock <- struct{}{}
	defer func() { <-c.listLock }()
	latest := c.latest.Load()
	if !latest.began.Before(moment) {
		return latest.repositories
	}
	time.Sleep(time.Until(latest.began.Add(minListInterval)))
	next := &listing{began: time.Now(), repositories: repositoriesByBase{}}
	for _, repository := range c.tracked.Repositories() {
		base := path.Base(string(repository))
		next.repositories[base] = append(next.repositories[base], repository)
	}
	c.latest.Store(next)
	return next.repositories
}
