package store

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// watchedInbox is the ConfigMap as the watch last showed it.
type watchedInbox struct {
	uid             types.UID
	resourceVersion string
	keys            map[string]bool
}

// hasReached reports whether the watch has caught up with a write.
func (w watchedInbox) hasReached(writtenVersion string) bool {
	order, err := resourceversion.CompareResourceVersion(w.resourceVersion, writtenVersion)
	return err == nil && order >= 0
}

// isGone reports whether a key has been removed from the ConfigMap. The watch may merely be behind, so a missing key
// counts as removed only if the watch showed it before, or has caught up with this process's last write of it.
func (w watchedInbox) isGone(key string, seenBefore bool, writtenVersion string) bool {
	if w.keys[key] {
		return false
	}
	caughtUp := writtenVersion != "" && w.hasReached(writtenVersion)
	return seenBefore || caughtUp
}

// observe updates the state from a new version of the ConfigMap. It returns an error for each new entry that it cannot
// read. Those entries stay in the ConfigMap, since a later release may have written them.
func (s *inboxState) observe(stored *corev1.ConfigMap) []error {
	if s.watched.uid != stored.UID {
		s.observeDeletion()
	}
	before := s.watched.keys
	s.watched = watchedInbox{stored.UID, stored.ResourceVersion, make(map[string]bool, len(stored.Data))}
	var added []*inboxEntry
	var unreadable []error
	for key, value := range stored.Data {
		s.watched.keys[key] = true
		if _, removed := s.tombstones[key]; removed || before[key] || s.byKey[key] != nil {
			continue
		}
		hint, err := decodeHint(key, value)
		if err != nil {
			unreadable = append(unreadable, fmt.Errorf("read entry %q: %w", key, err))
			continue
		}
		added = append(added, &inboxEntry{hint: hint, key: key, value: value})
	}
	slices.SortFunc(added, func(a, b *inboxEntry) int { return compareHints(a.hint, b.hint) })
	for _, entry := range added {
		s.add(entry)
	}
	s.dropRemoved(before)
	return unreadable
}

// observeDeletion queues the hints of a deleted ConfigMap to be written again, because their senders have already been
// told that they were stored.
func (s *inboxState) observeDeletion() {
	for key := range s.watched.keys {
		if entry := s.byKey[key]; entry != nil {
			entry.writtenVersion = ""
			s.pending[key] = &entry.value
		}
	}
	s.watched = watchedInbox{}
}

// dropRemoved drops the entries and tombstones whose keys have been removed from the ConfigMap. Its argument is the
// set of keys that the watch showed previously.
func (s *inboxState) dropRemoved(before map[string]bool) {
	for key, entry := range s.byKey {
		if s.watched.isGone(key, before[key], entry.writtenVersion) {
			s.dropFromMemory(entry)
		}
	}
	for key, removedVersion := range s.tombstones {
		if s.watched.isGone(key, before[key], removedVersion) {
			delete(s.tombstones, key)
			delete(s.pending, key)
		}
	}
}

func (s *inboxState) takePending() inboxPatch {
	sent := s.pending
	s.pending = inboxPatch{}
	return sent
}

// writeSucceeded records the resourceVersion of a write. It is empty if the write had only removals and the ConfigMap
// did not exist.
func (s *inboxState) writeSucceeded(sent inboxPatch, resourceVersion string) {
	for key, value := range sent {
		if entry := s.byKey[key]; entry != nil && value != nil {
			entry.writtenVersion = resourceVersion
		}
		if _, removed := s.tombstones[key]; removed && value == nil {
			s.tombstones[key] = resourceVersion
			if resourceVersion == "" && s.watched.keys == nil {
				delete(s.tombstones, key)
			}
		}
	}
	s.dropRemoved(nil)
}

// writeFailed queues the changes of a failed write again, except those that have become obsolete.
func (s *inboxState) writeFailed(sent inboxPatch) {
	for key := range sent {
		if _, removed := s.tombstones[key]; removed {
			s.pending[key] = nil
		} else if entry := s.byKey[key]; entry != nil {
			s.pending[key] = &entry.value
		}
	}
}
