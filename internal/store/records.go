package store

import (
	"context"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// Records caches ImageUpdates through watches. It shows its own writes at once.
type Records struct {
	// OnMissing, unless nil, is called each time a list or a watch fails because the CRD is gone. It must be set before Run.
	OnMissing func(context.Context)

	client    *RecordClient
	informers informer.Set
	onChange  func(kubernetes.Key)
	missing   atomic.Bool

	mu    sync.Mutex
	table *recordTable
}

// NewRecords returns a cache of the records in these namespaces. It calls onChange for each change.
func NewRecords(client *RecordClient, namespaces []string, onChange func(kubernetes.Key)) *Records {
	s := &Records{client: client, onChange: onChange, table: newRecordTable()}
	for _, namespace := range namespaces {
		source := client.source(namespace)
		source.OnConnect = s.connected
		informer.Stream(&s.informers, source, &v1alpha1.ImageUpdate{}, recordSink{s, namespace})
	}
	return s
}

func (s *Records) connected(ctx context.Context, err error) {
	if err == nil || apierrors.IsNotFound(err) {
		s.missing.Store(err != nil)
	}
	if apierrors.IsNotFound(err) && s.OnMissing != nil {
		s.OnMissing(ctx)
	}
}

// Missing reports whether the CRD has been deleted, and no watch has been set up since.
func (s *Records) Missing() bool { return s.missing.Load() }

// Run watches until the context ends.
func (s *Records) Run(ctx context.Context) { s.informers.Run(ctx) }

// Synced reports whether every first list has arrived.
func (s *Records) Synced() bool { return s.informers.Synced() }

// History returns the workload's records.
func (s *Records) History(w *kubernetes.Workload) update.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	return HistoryOf(w, s.table.get(w.Key))
}

// Open returns the workload's records that are Pending or Rolling. It is cheap enough to call for every workload.
func (s *Records) Open(w *kubernetes.Workload) update.History {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.table.entries[w.Key]; e != nil {
		return HistoryOf(w, e.open)
	}
	return nil
}

// Save stores a record as RecordClient.Save does.
func (s *Records) Save(ctx context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
	saved, err := s.client.Save(ctx, u)
	if err != nil {
		if apierrors.IsNotFound(err) {
			s.drop(u)
		}
		return nil, err
	}
	s.put(saved)
	return saved, nil
}

// Delete removes a record, unless it has changed since it was read.
func (s *Records) Delete(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	if err := s.client.delete(ctx, u); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.drop(u)
	return nil
}

// put keeps the newer of two versions, since a watch lags behind the answer to a write. It reports whether the record
// was known, and whether this version was kept. It drops the managed fields, which an update without them leaves as they are.
func (s *Records) put(u *v1alpha1.ImageUpdate) (known, kept bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	u.ManagedFields = nil
	key := workloadOf(u)
	history := s.table.get(key)
	cached := history.Get(u.Name)
	if cached != nil && (cached.ResourceVersion == u.ResourceVersion || isNewer(cached.ResourceVersion, u.ResourceVersion)) {
		return true, false
	}
	s.table.set(key, history.With(u))
	return cached != nil, true
}

// isNewer is false if the resource versions cannot be compared.
func isNewer(version, other string) bool {
	order, err := resourceversion.CompareResourceVersion(version, other)
	return err == nil && order > 0
}

func (s *Records) drop(u *v1alpha1.ImageUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.table.remove(workloadOf(u), func(cached *v1alpha1.ImageUpdate) bool { return cached.UID == u.UID })
}
