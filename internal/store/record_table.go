package store

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"io"
	"slices"

	"k8s.io/utils/lru"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	// maxUnpackedRecords is how many records are ready for use. They take about 2 MiB.
	maxUnpackedRecords = 640
	// minUnpackedHistories is how many workloads' records stay unpacked even if that exceeds maxUnpackedRecords.
	// It is twice the number of the controller's workers, so that a history is not packed while it is in use.
	minUnpackedHistories = 32
)

// recordTable has each workload's records. Most are finished and seldom read, and those of one workload are much alike,
// so it keeps them compressed. That takes about a quarter of the memory, and loses nothing. It is not safe for concurrent use.
type recordTable struct {
	entries map[kubernetes.Key]*tableEntry
	// unpacked has the length of each history that is ready for use, and unpackedRecords is their sum.
	unpacked        *lru.Cache
	unpackedRecords int
	seed            maphash.Seed
	// writer and reader are reused, since each has large buffers.
	writer *flate.Writer
	reader io.ReadCloser
}

// tableEntry has at least one of history and packed.
type tableEntry struct {
	history update.History
	packed  []byte
	// open has the records that are not finished, and ids has a hash of each record's UID. Both are there without unpacking.
	open update.History
	ids  []recordID
}

type recordID uint64

func newRecordTable() *recordTable {
	t := &recordTable{entries: map[kubernetes.Key]*tableEntry{}, seed: maphash.MakeSeed(), reader: flate.NewReader(nil)}
	t.unpacked = lru.NewWithEvictionFunc(0, func(key lru.Key, records any) {
		t.unpackedRecords -= records.(int)
		t.pack(t.entries[key.(kubernetes.Key)])
	})
	return t
}

// markUsed keeps a history unpacked, and packs the least recently used ones to make room for it.
func (t *recordTable) markUsed(key kubernetes.Key, history update.History) {
	if before, ok := t.unpacked.Get(key); ok {
		t.unpackedRecords -= before.(int)
	}
	t.unpacked.Add(key, len(history))
	t.unpackedRecords += len(history)
	for t.unpackedRecords > maxUnpackedRecords && t.unpacked.Len() > minUnpackedHistories {
		t.unpacked.RemoveOldest()
	}
}

func (t *recordTable) idOf(u *v1alpha1.ImageUpdate) recordID {
	return recordID(maphash.String(t.seed, string(u.UID)))
}

// placement is a hash of a record's ID and of the workload that it is filed under.
type placement uint64

func (t *recordTable) placementOf(key kubernetes.Key, id recordID) placement {
	return placement(maphash.Comparable(t.seed, key) ^ uint64(id))
}

func (t *recordTable) get(key kubernetes.Key) update.History {
	e := t.entries[key]
	if e == nil {
		return nil
	}
	if e.history == nil {
		_ = t.reader.(flate.Resetter).Reset(bytes.NewReader(e.packed), nil) // It never fails.
		var history update.History
		if err := json.NewDecoder(t.reader).Decode(&history); err != nil {
			panic(fmt.Errorf("unpack the records of %s: %w", key, err)) // This process has written them.
		}
		e.history = history
	}
	t.markUsed(key, e.history)
	return e.history
}

func (t *recordTable) set(key kubernetes.Key, history update.History) {
	if len(history) == 0 {
		delete(t.entries, key)
		return
	}
	e := &tableEntry{history: history, ids: make([]recordID, len(history))}
	for i, u := range history {
		if e.ids[i] = t.idOf(u); u.Status.Phase == v1alpha1.PhasePending || u.Status.Phase == v1alpha1.PhaseRolling {
			e.open = append(e.open, u)
		}
	}
	t.entries[key] = e
	t.markUsed(key, e.history)
}

// pack ignores errors, since a record always encodes and a buffer takes every write.
func (t *recordTable) pack(e *tableEntry) {
	if e == nil {
		return
	}
	if e.packed == nil {
		var packed bytes.Buffer
		if t.writer == nil {
			t.writer, _ = flate.NewWriter(nil, flate.DefaultCompression)
		}
		t.writer.Reset(&packed)
		_ = json.NewEncoder(t.writer).Encode(e.history)
		_ = t.writer.Close()
		e.packed = bytes.Clone(packed.Bytes())
	}
	e.history = nil
}

// keysWith returns the workloads of a namespace, or of all if it is empty, that have a record whose ID passes the test.
func (t *recordTable) keysWith(namespace string, test func(kubernetes.Key, recordID) bool) (keys []kubernetes.Key) {
	for key, e := range t.entries {
		inScope := namespace == "" || key.Namespace == namespace
		if inScope && slices.ContainsFunc(e.ids, func(id recordID) bool { return test(key, id) }) {
			keys = append(keys, key)
		}
	}
	return keys
}

// remove drops those of a workload's records that pass the test.
func (t *recordTable) remove(key kubernetes.Key, test func(*v1alpha1.ImageUpdate) bool) {
	if history := t.get(key); slices.ContainsFunc(history, test) {
		t.set(key, slices.DeleteFunc(slices.Clone(history), test))
	}
}
