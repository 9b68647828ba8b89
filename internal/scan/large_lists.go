package scan

import (
	"errors"
	"sync"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry"
)

const (
	// These bound the memory for choosing among tags, which takes a few MiB for a list of 50,000 and waits for nothing but the CPU.
	largeListTags = 2000
	maxLargeLists = 2
	// These bound the lists that searches hold while they wait, which the registry client's cache may have dropped by
	// then. A list of up to freeListBytes does not count, so that large ones never hold up the usual ones.
	freeListBytes    = 128 << 10
	maxHeldListBytes = 32 << 20
)

var errTooManyLists = errors.New("too many large lists of tags are in use at once; this one will be tried again")

// largeLists bounds the memory that all searches together need for large lists of tags. A nil one sets no bound.
type largeLists struct {
	turns chan struct{}

	mu sync.Mutex
	// holders counts the searches for each list. It adds to heldBytes only once, since searches with the same
	// credential share its memory. Others have a copy, but the pool runs few searches of one repository at once.
	holders   map[listKey]int
	heldBytes int
}

type listKey struct {
	repository image.Repository
	sum        uint64
}

func newLargeLists() *largeLists {
	return &largeLists{turns: make(chan struct{}, maxLargeLists), holders: map[listKey]int{}}
}

// hold counts a list until it is released. It fails instead of waiting, since a search that waits keeps its list in memory.
func (l *largeLists) hold(repository image.Repository, tags registry.Tags) error {
	if l == nil || tags.Size() <= freeListBytes {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := listKey{repository, tags.Sum()}
	if l.holders[key] == 0 {
		if l.heldBytes+tags.Size() > maxHeldListBytes {
			return errTooManyLists
		}
		l.heldBytes += tags.Size()
	}
	l.holders[key]++
	return nil
}

func (l *largeLists) release(repository image.Repository, tags registry.Tags) {
	if l == nil || tags.Size() <= freeListBytes {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	key := listKey{repository, tags.Sum()}
	if l.holders[key]--; l.holders[key] == 0 {
		delete(l.holders, key)
		l.heldBytes -= tags.Size()
	}
}

// withTags calls use with a new slice of the listed and the unlisted tags. It must neither keep that slice nor make a request.
func (s *search) withTags(use func(tags []string)) {
	if s.largeLists != nil && s.listed.Len() >= largeListTags {
		s.largeLists.turns <- struct{}{}
		defer func() { <-s.largeLists.turns }()
	}
	use(append(s.listed.List(), s.unlisted...))
}
