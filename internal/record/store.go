package record

import (
	"cmp"
	"context"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Store follows ImageUpdates through watches. It shows its own writes at once.
type Store struct {
	client    *Client
	informers informer.Set
	onChange  func(kubernetes.Key)

	mu        sync.RWMutex
	histories map[owner]History
}

// owner includes the namespace, since a record may name any UID it likes.
type owner struct {
	namespace string
	uid       types.UID
}

// NewStore returns a store of the records in these namespaces. It calls onChange for each change.
func NewStore(client *Client, namespaces []string, onChange func(kubernetes.Key)) *Store {
	s := &Store{client: client, onChange: onChange, histories: map[owner]History{}}
	for _, namespace := range namespaces {
		informer.Watch(&s.informers, client.source(namespace), &v1alpha1.ImageUpdate{},
			func(o runtime.Object) *v1alpha1.ImageUpdate { return compact(o.(*v1alpha1.ImageUpdate)) }, s.changed)
	}
	return s
}

func (s *Store) changed(before, after *v1alpha1.ImageUpdate) {
	if before != nil && (after == nil || ownerOf(before) != ownerOf(after)) {
		s.drop(before)
	}
	if after != nil {
		s.put(after)
	}
	u := cmp.Or(after, before)
	s.onChange(kubernetes.Key{Kind: rollout.Kind(u.Spec.Workload.Kind), Namespace: u.Namespace, Name: u.Spec.Workload.Name})
}

// Run watches until the context ends.
func (s *Store) Run(ctx context.Context) { s.informers.Run(ctx) }

// Synced reports whether every first list has arrived.
func (s *Store) Synced() bool { return s.informers.Synced() }

// History returns the workload's records.
func (s *Store) History(w *kubernetes.Workload) History {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.histories[owner{w.Key.Namespace, w.UID}]
}

// Save stores a record as Client.Save does.
func (s *Store) Save(ctx context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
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
func (s *Store) Delete(ctx context.Context, u *v1alpha1.ImageUpdate) error {
	if err := s.client.delete(ctx, u); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	s.drop(u)
	return nil
}

// put keeps the newer of two versions, since a watch lags behind the answer to a write.
func (s *Store) put(u *v1alpha1.ImageUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := owner{u.Namespace, ownerOf(u)}
	if !slices.ContainsFunc(s.histories[key], func(held *v1alpha1.ImageUpdate) bool {
		order, err := resourceversion.CompareResourceVersion(held.ResourceVersion, u.ResourceVersion)
		return held.Name == u.Name && err == nil && order > 0
	}) {
		s.histories[key] = s.histories[key].With(u)
	}
}

func (s *Store) drop(u *v1alpha1.ImageUpdate) {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := owner{u.Namespace, ownerOf(u)}
	s.histories[key] = s.histories[key].Where(func(held *v1alpha1.ImageUpdate) bool { return held.UID != u.UID })
	if len(s.histories[key]) == 0 {
		delete(s.histories, key)
	}
}
