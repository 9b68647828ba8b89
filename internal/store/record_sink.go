package store

import (
	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
)

// recordSink takes the events of the watch on one namespace, or on all if that is empty.
type recordSink struct {
	records   *Records
	namespace string
}

func (s recordSink) Add(u *v1alpha1.ImageUpdate) {
	s.records.put(u)
	s.records.onChange(workloadOf(u))
}

func (s recordSink) Update(u *v1alpha1.ImageUpdate) {
	if known, _ := s.records.put(u); !known {
		// Someone may have edited the record to name another workload.
		id := s.records.table.idOf(u)
		s.removeWhere(func(_ kubernetes.Key, other recordID) bool { return other == id }, func(cached *v1alpha1.ImageUpdate) bool {
			return cached.UID == u.UID && workloadOf(cached) != workloadOf(u)
		})
	}
	s.records.onChange(workloadOf(u))
}

func (s recordSink) Delete(u *v1alpha1.ImageUpdate) {
	s.records.drop(u)
	s.records.onChange(workloadOf(u))
}

// List also removes the records that were deleted, or edited to name another workload, while no watch ran.
// One that has been saved since the list began stays. Only the workloads whose records differ count as changed.
func (s recordSink) List(list func(visit func(*v1alpha1.ImageUpdate)) (string, error)) error {
	table, listed := s.records.table, map[placement]bool{}
	isFirst := len(s.keysWith(func(kubernetes.Key, recordID) bool { return true })) == 0
	version, err := list(func(u *v1alpha1.ImageUpdate) {
		if !isFirst {
			listed[table.placementOf(workloadOf(u), table.idOf(u))] = true
		}
		// The record is copied, since a pointer into the page would keep the whole page in memory.
		if _, kept := s.records.put(u.DeepCopy()); kept {
			s.records.onChange(workloadOf(u))
		}
	})
	if err == nil && !isFirst {
		isUnlisted := func(key kubernetes.Key, id recordID) bool { return !listed[table.placementOf(key, id)] }
		s.removeWhere(isUnlisted, func(cached *v1alpha1.ImageUpdate) bool {
			return isUnlisted(workloadOf(cached), table.idOf(cached)) && !isNewer(cached.ResourceVersion, version)
		})
	}
	return err
}

func (s recordSink) keysWith(test func(kubernetes.Key, recordID) bool) []kubernetes.Key {
	s.records.mu.Lock()
	defer s.records.mu.Unlock()
	return s.records.table.keysWith(s.namespace, test)
}

// removeWhere drops the records that pass both tests. The first needs only IDs, so most histories stay packed.
func (s recordSink) removeWhere(mayMatch func(kubernetes.Key, recordID) bool, matches func(*v1alpha1.ImageUpdate) bool) {
	for _, key := range s.keysWith(mayMatch) {
		s.records.mu.Lock()
		s.records.table.remove(key, matches)
		s.records.mu.Unlock()
		s.records.onChange(key)
	}
}
