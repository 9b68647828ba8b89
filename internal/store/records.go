package store

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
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

	mu        sync.RWMutex
	histories map[kubernetes.Key]update.History
}

// NewRecords returns a cache of the records in these namespaces. It calls onChange for each change.
func NewRecords(client *RecordClient, namespaces []string, onChange func(kubernetes.Key)) *Records {
	s := &Records{client: client, onChange: onChange, histories: map[kubernetes.Key]update.History{}}
	for _, namespace := range namespaces {
		source := client.source(namespace)
		source.OnConnect = s.connected
		informer.Watch(&s.informers, source, &v1alpha1.ImageUpdate{},
			func(o runtime.Object) *v1alpha1.ImageUpdate { return compactRecord(o.(*v1alpha1.ImageUpdate)) }, s.changed)
	}
	return s
}

func (s *Records) changed(before, after *v1alpha1.ImageUpdate) {
	if before != nil && (after == nil || workloadOf(before) != workloadOf(after)) {
		s.drop(before)
	}
	if after != nil {
		s.put(after)
	}
	s.onChange(workloadOf(cmp.Or(after, before)))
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
	s.mu.RLock()
	defer s.mu.RUnlock()
	return HistoryOf(w, s.histories[w.Key])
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
	saved.ManagedFields = nil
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

// put keeps the newer of two versions, since a watch lags behind the answer to a write.
func (s *Records) put(u *v1alpha1.ImageUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := workloadOf(u)
	if !slices.ContainsFunc(s.histories[key], func(cached *v1alpha1.ImageUpdate) bool {
		order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, u.ResourceVersion)
		return cached.Name == u.Name && err == nil && order > 0
	}) {
		s.histories[key] = s.histories[key].With(u)
	}
}

func (s *Records) drop(u *v1alpha1.ImageUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := workloadOf(u)
	s.histories[key] = slices.DeleteFunc(slices.Clone(s.histories[key]), func(cached *v1alpha1.ImageUpdate) bool { return cached.UID == u.UID })
	if len(s.histories[key]) == 0 {
		delete(s.histories, key)
	}
}
