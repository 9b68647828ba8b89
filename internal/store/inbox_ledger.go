package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
)

// The bounds count tags. Each replica applies them to what it has seen, so
// replicas that race can pass them by a few.
const (
	maxTags              = 1000
	maxTagsPerRepository = 250
	// usualTags is what one build pushes at most: 1.2.3, 1.2, 1, latest and a commit.
	usualTags = 5
	// maxRetired bounds memory while every write fails.
	maxRetired = 4 * maxTags
)

// version is one announcement of a tag.
type version struct {
	hint       image.Hint
	key, value string
	// arrival orders versions as this process learned of them.
	arrival   uint64
	announced bool
	// written is the resourceVersion that this process's write of it returned.
	written string
}

// versions are one tag's, oldest first. There are several only when replicas
// took hints for the tag before they saw each other's.
type versions []*version

func (vs versions) newest() *version { return vs[len(vs)-1] }

func (vs versions) hint() image.Hint {
	hint := vs.newest().hint
	hint.Authenticated = slices.ContainsFunc(vs, func(v *version) bool { return v.hint.Authenticated })
	return hint
}

// changes is a merge patch of the ConfigMap's data: nil removes a key.
type changes map[string]*string

// ledger is the inbox's state. It does no I/O and has no lock.
type ledger struct {
	durable      bool
	repositories map[image.Repository]map[string]versions
	tags         int
	byKey        map[string]*version
	arrivals     uint64
	// touched has a hint for each tag whose newest version may be unannounced.
	touched []image.Hint

	unsent changes
	// retired has the keys that the watch may still show but must not bring
	// back, each with the resourceVersion of its removal once that is known.
	retired map[string]string
	watched watched
}

func newLedger(durable bool) *ledger {
	return &ledger{
		durable:      durable,
		repositories: map[image.Repository]map[string]versions{},
		byKey:        map[string]*version{},
		unsent:       changes{},
		retired:      map[string]string{},
	}
}

func (l *ledger) versionsOf(hint image.Hint) versions {
	return l.repositories[hint.Repository][hint.Tag]
}

// put makes hint the only version of its tag.
func (l *ledger) put(hint image.Hint, now time.Time) error {
	if hint.Received.IsZero() {
		hint.Received = now
	}
	// Other replicas compare wall clocks, so this one must too.
	hint.Received = hint.Received.Round(0)
	earlier := slices.Clone(l.versionsOf(hint))
	if len(earlier) > 0 {
		hint = succeed(earlier.hint(), hint)
	} else if err := l.checkRoom(hint.Repository); err != nil {
		return err
	}
	v, err := l.newVersion(hint)
	if err != nil {
		return err
	}
	l.add(v)
	if l.durable {
		l.unsent[v.key] = &v.value
	}
	for _, old := range earlier {
		l.retire(old)
	}
	return nil
}

// succeed makes next the later of two hints, whatever the replicas' clocks say.
func succeed(previous, next image.Hint) image.Hint {
	next.Authenticated = next.Authenticated || previous.Authenticated
	if !next.Received.After(previous.Received) {
		next.Received = previous.Received.Add(time.Nanosecond)
	}
	return next
}

func (l *ledger) checkRoom(repository image.Repository) error {
	if held := len(l.repositories[repository]); held >= share(l.tags) {
		return fmt.Errorf("%w: %d tags are waiting, %d of them of this repository", errFull, l.tags, held)
	}
	return nil
}

// share is how many tags one repository may have waiting. It shrinks as the
// inbox fills: a made-up tag waits for minutes, and a flood of them for some
// repositories must leave room for the pushes to others.
func share(waiting int) int {
	switch {
	case waiting < maxTags/2:
		return maxTagsPerRepository
	case waiting < maxTags*3/4:
		return usualTags
	case waiting < maxTags:
		return 1
	}
	return 0
}

// newVersion avoids a retired key, which a coarse clock could produce again.
func (l *ledger) newVersion(hint image.Hint) (*version, error) {
	for {
		key, value, err := encode(hint)
		if err != nil {
			return nil, err
		}
		if _, taken := l.retired[key]; !taken {
			return &version{hint: hint, key: key, value: value}, nil
		}
		hint.Received = hint.Received.Add(time.Nanosecond)
	}
}

// done retires a version and those that it replaced. One that arrived after it
// stays even if it looks older: the caller cannot have acted on it, and the
// clock that dated it may be behind.
func (l *ledger) done(hint image.Hint) {
	vs := l.versionsOf(hint)
	at := slices.IndexFunc(vs, func(v *version) bool {
		return v.hint.Received.Equal(hint.Received)
	})
	if at < 0 {
		return
	}
	arrival := vs[at].arrival
	for _, v := range slices.Clone(vs[:at+1]) {
		if v.arrival <= arrival {
			l.retire(v)
		}
	}
}

func (l *ledger) add(v *version) {
	l.arrivals++
	v.arrival = l.arrivals
	tags := l.repositories[v.hint.Repository]
	if tags == nil {
		tags = map[string]versions{}
		l.repositories[v.hint.Repository] = tags
	}
	if len(tags[v.hint.Tag]) == 0 {
		l.tags++
	}
	tags[v.hint.Tag] = append(tags[v.hint.Tag], v)
	slices.SortStableFunc(tags[v.hint.Tag], func(a, b *version) int { return compareHints(a.hint, b.hint) })
	l.byKey[v.key] = v
	l.touched = append(l.touched, v.hint)
}

// forget drops a version from memory alone.
func (l *ledger) forget(v *version) {
	delete(l.byKey, v.key)
	delete(l.unsent, v.key)
	tags := l.repositories[v.hint.Repository]
	if rest := slices.DeleteFunc(tags[v.hint.Tag], func(other *version) bool { return other == v }); len(rest) > 0 {
		tags[v.hint.Tag] = rest
		l.touched = append(l.touched, v.hint)
		return
	}
	l.tags--
	delete(tags, v.hint.Tag)
	if len(tags) == 0 {
		delete(l.repositories, v.hint.Repository)
	}
}

// retire drops a version from memory and, with the next write, from the ConfigMap.
func (l *ledger) retire(v *version) {
	l.forget(v)
	maybeStored := l.watched.keys[v.key] || v.written != "" || len(l.retired) < maxRetired
	if l.durable && maybeStored {
		l.retired[v.key] = ""
		l.unsent[v.key] = nil
	}
}

// takeNews returns the hints that have become visible since the last call.
func (l *ledger) takeNews() []image.Hint {
	var news []image.Hint
	for _, hint := range l.touched {
		if vs := l.versionsOf(hint); len(vs) > 0 && !vs.newest().announced {
			vs.newest().announced = true
			news = append(news, vs.hint())
		}
	}
	l.touched = nil
	return news
}

func (l *ledger) appendHints(hints []image.Hint, repository image.Repository) []image.Hint {
	for _, vs := range l.repositories[repository] {
		hints = append(hints, vs.hint())
	}
	return hints
}

func compareHints(a, b image.Hint) int {
	return cmp.Or(a.Received.Compare(b.Received), cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Tag, b.Tag))
}
