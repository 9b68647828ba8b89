package store

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
)

// Each replica applies these limits to the entries that it has seen, so replicas that accept webhooks at the same time
// can exceed them slightly.
const (
	maxInboxTags              = 1000
	maxInboxTagsPerRepository = 250
	// maxTagsPerBuild is how many tags one build typically pushes at most: 1.2.3, 1.2, 1, latest and a commit.
	maxTagsPerBuild = 5
	// maxInboxTombstones limits memory use during an outage in which every write fails.
	maxInboxTombstones = 4 * maxInboxTags
)

// inboxEntry is one version of a tag's hint, with its key and value in the ConfigMap.
type inboxEntry struct {
	hint       image.Hint
	key, value string
	// arrival numbers the entries in the order in which this process learned of them.
	arrival  uint64
	notified bool
	// writtenVersion is the ConfigMap's resourceVersion after this process wrote the entry. It is empty before then.
	writtenVersion string
}

// inboxEntries are the entries of one tag, oldest first. There are several only if different replicas accepted hints
// for the tag before they saw each other's.
type inboxEntries []*inboxEntry

func (entries inboxEntries) newest() *inboxEntry { return entries[len(entries)-1] }

func (entries inboxEntries) hint() image.Hint {
	hint := entries.newest().hint
	hint.Authenticated = slices.ContainsFunc(entries, func(entry *inboxEntry) bool { return entry.hint.Authenticated })
	if first := entries[0].hint; len(entries) > 1 {
		hint.FirstReceived = cmp.Or(first.FirstReceived, first.Received)
	}
	return hint
}

// inboxPatch is a merge patch of the ConfigMap's data: nil removes a key.
type inboxPatch map[string]*string

// inboxState is the inbox's state in memory. It does no I/O, and relies on the lock in Inbox.
type inboxState struct {
	persistent   bool
	repositories map[image.Repository]map[string]inboxEntries
	tags         int
	byKey        map[string]*inboxEntry
	arrivals     uint64
	// changedTags has a hint for each tag whose newest entry may not have been passed to OnHint yet.
	changedTags []image.Hint

	pending inboxPatch
	// tombstones has the keys of removed entries, so that a watch that is behind does not add them again. Each maps to
	// the resourceVersion of the write that removed it, or to "" before that write.
	tombstones map[string]string
	watched    watchedInbox
}

func newInboxState(persistent bool) *inboxState {
	return &inboxState{
		persistent:   persistent,
		repositories: map[image.Repository]map[string]inboxEntries{},
		byKey:        map[string]*inboxEntry{},
		pending:      inboxPatch{},
		tombstones:   map[string]string{},
	}
}

func (s *inboxState) entriesOf(hint image.Hint) inboxEntries {
	return s.repositories[hint.Repository][hint.Tag]
}

// put makes hint the only version of its tag.
func (s *inboxState) put(hint image.Hint, now time.Time) error {
	if hint.Received.IsZero() {
		hint.Received = now
	}
	// Strip the monotonic clock reading, so that this replica orders hints as the others do, by the wall clock.
	hint.Received = hint.Received.Round(0)
	earlier := slices.Clone(s.entriesOf(hint))
	if len(earlier) > 0 {
		hint = supersedeHint(earlier.hint(), hint)
	} else if err := s.checkCapacity(hint.Repository); err != nil {
		return err
	}
	entry, err := s.newEntry(hint)
	if err != nil {
		return err
	}
	s.add(entry)
	if s.persistent {
		s.pending[entry.key] = &entry.value
	}
	for _, old := range earlier {
		s.remove(old)
	}
	return nil
}

// supersedeHint returns next with a later time than previous, even if the replicas' clocks disagree. The result is
// authenticated if either hint was.
func supersedeHint(previous, next image.Hint) image.Hint {
	next.Authenticated = next.Authenticated || previous.Authenticated
	next.FirstReceived = cmp.Or(previous.FirstReceived, previous.Received)
	// A registry's own webhook for the same push names no actor, and must not erase the one that the CI job named.
	mayBeSamePush := next.Digest == previous.Digest || next.Digest == "" || previous.Digest == ""
	if next.Actor == "" && mayBeSamePush {
		next.Actor = previous.Actor
	}
	if !next.Received.After(previous.Received) {
		next.Received = previous.Received.Add(time.Nanosecond)
	}
	return next
}

func (s *inboxState) checkCapacity(repository image.Repository) error {
	if count := len(s.repositories[repository]); count >= inboxRepositoryLimit(s.tags) {
		return fmt.Errorf("%w: %d tags are waiting, %d of them of this repository", errInboxFull, s.tags, count)
	}
	return nil
}

// inboxRepositoryLimit returns how many tags one repository may have in the inbox, given the total that are waiting.
// The limit falls as the inbox fills. A hint for a tag that does not exist stays for minutes, and a flood of such
// hints for some repositories must leave room for the others.
func inboxRepositoryLimit(waiting int) int {
	switch {
	case waiting < maxInboxTags/2:
		return maxInboxTagsPerRepository
	case waiting < maxInboxTags*3/4:
		return maxTagsPerBuild
	case waiting < maxInboxTags:
		return 1
	}
	return 0
}

// newEntry encodes a hint under a key that has no tombstone. With a coarse clock, a repeated hint could otherwise get
// the key of one that was just removed.
func (s *inboxState) newEntry(hint image.Hint) (*inboxEntry, error) {
	for {
		key, value, err := encodeHint(hint)
		if err != nil {
			return nil, err
		}
		if _, taken := s.tombstones[key]; !taken {
			return &inboxEntry{hint: hint, key: key, value: value}, nil
		}
		hint.Received = hint.Received.Add(time.Nanosecond)
	}
}

// done removes a hint's entry and the older entries of its tag. An entry that arrived later is kept even if its time
// is older, because the caller cannot have acted on it, and the clock of the replica that accepted it may be behind.
func (s *inboxState) done(hint image.Hint) {
	entries := s.entriesOf(hint)
	at := slices.IndexFunc(entries, func(entry *inboxEntry) bool {
		return entry.hint.Received.Equal(hint.Received)
	})
	if at < 0 {
		return
	}
	arrival := entries[at].arrival
	for _, entry := range slices.Clone(entries[:at+1]) {
		if entry.arrival <= arrival {
			s.remove(entry)
		}
	}
}

func (s *inboxState) add(entry *inboxEntry) {
	s.arrivals++
	entry.arrival = s.arrivals
	tags := s.repositories[entry.hint.Repository]
	if tags == nil {
		tags = map[string]inboxEntries{}
		s.repositories[entry.hint.Repository] = tags
	}
	if len(tags[entry.hint.Tag]) == 0 {
		s.tags++
	}
	tags[entry.hint.Tag] = append(tags[entry.hint.Tag], entry)
	slices.SortStableFunc(tags[entry.hint.Tag], func(a, b *inboxEntry) int { return compareHints(a.hint, b.hint) })
	s.byKey[entry.key] = entry
	s.changedTags = append(s.changedTags, entry.hint)
}

// dropFromMemory removes an entry from memory without changing the ConfigMap.
func (s *inboxState) dropFromMemory(entry *inboxEntry) {
	delete(s.byKey, entry.key)
	delete(s.pending, entry.key)
	tags := s.repositories[entry.hint.Repository]
	remaining := slices.DeleteFunc(tags[entry.hint.Tag], func(other *inboxEntry) bool { return other == entry })
	if len(remaining) > 0 {
		tags[entry.hint.Tag] = remaining
		s.changedTags = append(s.changedTags, entry.hint)
		return
	}
	s.tags--
	delete(tags, entry.hint.Tag)
	if len(tags) == 0 {
		delete(s.repositories, entry.hint.Repository)
	}
}

// remove removes an entry from memory now, and from the ConfigMap with the next write.
func (s *inboxState) remove(entry *inboxEntry) {
	s.dropFromMemory(entry)
	maybeStored := s.watched.keys[entry.key] || entry.writtenVersion != "" || len(s.tombstones) < maxInboxTombstones
	if s.persistent && maybeStored {
		s.tombstones[entry.key] = ""
		s.pending[entry.key] = nil
	}
}

// takeNewHints returns the hints that have become visible since the last call.
func (s *inboxState) takeNewHints() []image.Hint {
	var hints []image.Hint
	for _, hint := range s.changedTags {
		if entries := s.entriesOf(hint); len(entries) > 0 && !entries.newest().notified {
			entries.newest().notified = true
			hints = append(hints, entries.hint())
		}
	}
	s.changedTags = nil
	return hints
}

func (s *inboxState) appendHints(hints []image.Hint, repository image.Repository) []image.Hint {
	for _, entries := range s.repositories[repository] {
		hints = append(hints, entries.hint())
	}
	return hints
}

func compareHints(a, b image.Hint) int {
	return cmp.Or(a.Received.Compare(b.Received), cmp.Compare(a.Repository, b.Repository), cmp.Compare(a.Tag, b.Tag))
}
