package store

import (
	"context"
	"encoding/json"
	"maps"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus/hooks/test"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
)

const inboxName = "skeg-inbox"

// inboxServer models one ConfigMap. Unlike client-go's fake it has resource
// versions, and a test can slow its writes and its watches.
type inboxServer struct {
	corev1client.ConfigMapInterface
	t *testing.T

	mu      sync.Mutex
	history []watch.Event
	changed chan struct{}
	current *corev1.ConfigMap
	writes  int
	faults  inboxFaults
}

type inboxFaults struct {
	writeTime, watchLag time.Duration
	// err, if set, is returned by every write. If applied is true, the write takes effect nevertheless.
	err     error
	applied bool
}

func newInboxServer(t *testing.T) *inboxServer {
	return &inboxServer{t: t, changed: make(chan struct{})}
}

func (s *inboxServer) set(f inboxFaults) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults = f
}

func (s *inboxServer) state() (data map[string]string, writes int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current != nil {
		data = s.current.Data
	}
	return data, s.writes
}

func (s *inboxServer) publish(kind watch.EventType, object *corev1.ConfigMap) *corev1.ConfigMap {
	object.ResourceVersion = strconv.Itoa(len(s.history) + 1)
	if kind == watch.Added {
		object.UID = types.UID(object.ResourceVersion)
	}
	s.current = object
	s.history = append(s.history, watch.Event{Type: kind, Object: object})
	close(s.changed)
	s.changed = make(chan struct{})
	return object
}

func (s *inboxServer) seed(data map[string]string) {
	s.publish(watch.Added, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: inboxName}, Data: maps.Clone(data)})
}

func (s *inboxServer) remove() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.publish(watch.Deleted, s.current.DeepCopy())
	s.current = nil
}

func (s *inboxServer) write(ctx context.Context, apply func() (*corev1.ConfigMap, error)) (*corev1.ConfigMap, error) {
	s.mu.Lock()
	f := s.faults
	s.writes++
	s.mu.Unlock()
	select {
	case <-time.After(f.writeTime):
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if f.err != nil && !f.applied {
		return nil, f.err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	object, err := apply()
	if f.err != nil {
		return nil, f.err
	}
	return object, err
}

func (s *inboxServer) Create(ctx context.Context, object *corev1.ConfigMap, _ metav1.CreateOptions) (*corev1.ConfigMap, error) {
	return s.write(ctx, func() (*corev1.ConfigMap, error) {
		if s.current != nil {
			return nil, apierrors.NewAlreadyExists(corev1.Resource("configmaps"), inboxName)
		}
		return s.publish(watch.Added, object), nil
	})
}

func (s *inboxServer) Patch(
	ctx context.Context, _ string, _ types.PatchType, body []byte, _ metav1.PatchOptions, _ ...string,
) (*corev1.ConfigMap, error) {
	return s.write(ctx, func() (*corev1.ConfigMap, error) {
		if s.current == nil {
			return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), inboxName)
		}
		var patch struct{ Data map[string]*string }
		if err := json.Unmarshal(body, &patch); err != nil {
			return nil, err
		}
		next := s.current.DeepCopy()
		for key, value := range patch.Data {
			if delete(next.Data, key); value != nil {
				next.Data[key] = *value
			}
		}
		if maps.Equal(next.Data, s.current.Data) {
			return s.current, nil
		}
		return s.publish(watch.Modified, next), nil
	})
}

func (s *inboxServer) checkSelector(options metav1.ListOptions) {
	if options.FieldSelector != "metadata.name="+inboxName {
		s.t.Errorf("field selector %q would need access to every ConfigMap", options.FieldSelector)
	}
}

func (s *inboxServer) List(_ context.Context, options metav1.ListOptions) (*corev1.ConfigMapList, error) {
	s.checkSelector(options)
	s.mu.Lock()
	defer s.mu.Unlock()
	list := &corev1.ConfigMapList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}}
	if s.current != nil {
		list.Items = append(list.Items, *s.current)
	}
	return list, nil
}

func (s *inboxServer) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s.checkSelector(options)
	next, err := strconv.Atoi(options.ResourceVersion)
	events := make(chan watch.Event)
	go func() {
		for ctx.Err() == nil {
			s.mu.Lock()
			due, changed, lag := s.history[next:], s.changed, s.faults.watchLag
			s.mu.Unlock()
			time.Sleep(lag)
			for _, event := range due {
				select {
				case events <- event:
					next++
				case <-ctx.Done():
				}
			}
			select {
			case <-changed:
			case <-ctx.Done():
			}
		}
	}()
	return watch.NewProxyWatcher(events), err
}

// inboxReplica is a running Inbox, with the hints for which it has called OnHint.
type inboxReplica struct {
	*Inbox
	logs *test.Hook
	stop func()

	notifiedMu sync.Mutex
	notified   []image.Hint
}

func startInbox(t *testing.T, client corev1client.ConfigMapInterface) *inboxReplica {
	t.Helper()
	log, logs := test.NewNullLogger()
	r := &inboxReplica{logs: logs}
	r.Inbox = NewInbox(InboxOptions{Client: client, Name: inboxName, Log: log, OnHint: func(hint image.Hint) {
		r.Hints(hint.Repository) // This would hang if a lock were held.
		r.notifiedMu.Lock()
		defer r.notifiedMu.Unlock()
		r.notified = append(r.notified, hint)
	}})
	ctx, cancel := context.WithCancel(t.Context())
	finished := make(chan error)
	go func() { finished <- r.Run(ctx) }()
	r.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-finished; err != nil {
			t.Error(err)
		}
		waitForInboxIdle()
	})
	t.Cleanup(r.stop)
	synctest.Wait()
	if !r.Synced() {
		t.Fatal("the inbox did not sync")
	}
	return r
}

func (r *inboxReplica) notifiedHints() []image.Hint {
	r.notifiedMu.Lock()
	defer r.notifiedMu.Unlock()
	return r.notified
}

func (r *inboxReplica) mustPut(t *testing.T, hints ...image.Hint) {
	t.Helper()
	if err := r.Put(t.Context(), hints); err != nil {
		t.Fatal(err)
	}
}

// waitForInboxIdle advances synctest's clock until every delay and retry is over.
func waitForInboxIdle() {
	time.Sleep(time.Minute)
	synctest.Wait()
}
