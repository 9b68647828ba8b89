package store

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// watched is the ConfigMap as the watch last showed it.
type watched struct {
	uid             types.UID
	resourceVersion string
	keys            map[string]bool
}

// reached reports whether the watch has caught up with a write.
func (w watched) reached(written string) bool {
	order, err := resourceversion.CompareResourceVersion(w.resourceVersion, written)
	return err == nil && order >= 0
}

// observe takes in the next state of the ConfigMap. It returns an error for
// each new entry that it cannot read; those are left where they are, since a
// later release may have written them.
func (l *ledger) observe(stored *corev1.ConfigMap) []error {
	if l.watched.uid != stored.UID {
		l.observeDeletion()
	}
	before := l.watched.keys
	l.watched = watched{stored.UID, stored.ResourceVersion, make(map[string]bool, len(stored.Data))}
	var fresh []*version
	var unreadable []error
	for key, value := range stored.Data {
		l.watched.keys[key] = true
		if _, retired := l.retired[key]; retired || before[key] || l.byKey[key] != nil {
			continue
		}
		hint, err := decode(key, value)
		if err != nil {
			unreadable = append(unreadable, fmt.Errorf("read entry %q: %w", key, err))
			continue
		}
		fresh = append(fresh, &version{hint: hint, key: key, value: value})
	}
	slices.SortFunc(fresh, func(a, b *version) int { return compareHints(a.hint, b.hint) })
	for _, v := range fresh {
		l.add(v)
	}
	l.dropRemoved(before)
	return unreadable
}

// observeDeletion stores the hints again: their senders were told that they are safe.
func (l *ledger) observeDeletion() {
	for key := range l.watched.keys {
		if v := l.byKey[key]; v != nil {
			v.written = ""
			l.unsent[key] = &v.value
		}
	}
	l.watched = watched{}
}

// dropRemoved forgets what has left the ConfigMap. A key that the watch lacks
// has left only if the watch showed it before, or is past its write.
func (l *ledger) dropRemoved(before map[string]bool) {
	for key, v := range l.byKey {
		if !l.watched.keys[key] && (before[key] || v.written != "" && l.watched.reached(v.written)) {
			l.forget(v)
		}
	}
	for key, removal := range l.retired {
		if !l.watched.keys[key] && (before[key] || removal != "" && l.watched.reached(removal)) {
			delete(l.retired, key)
			delete(l.unsent, key)
		}
	}
}

func (l *ledger) takeUnsent() changes {
	sent := l.unsent
	l.unsent = changes{}
	return sent
}

// wrote notes a write that succeeded. An empty resourceVersion means that
// there was no ConfigMap to remove anything from.
func (l *ledger) wrote(sent changes, resourceVersion string) {
	for key, value := range sent {
		if v := l.byKey[key]; v != nil && value != nil {
			v.written = resourceVersion
		}
		if _, retired := l.retired[key]; retired && value == nil {
			l.retired[key] = resourceVersion
			if resourceVersion == "" && l.watched.keys == nil {
				delete(l.retired, key)
			}
		}
	}
	l.dropRemoved(nil)
}

// failed queues again those of a write's changes that are still wanted.
func (l *ledger) failed(sent changes) {
	for key := range sent {
		if _, retired := l.retired[key]; retired {
			l.unsent[key] = nil
		} else if v := l.byKey[key]; v != nil {
			l.unsent[key] = &v.value
		}
	}
}
