package informer

import (
	"context"
	"sync/atomic"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// Sink keeps the objects of a stream in a form of its own. Its methods are not called concurrently for one stream.
type Sink[T runtime.Object] interface {
	Add(T)
	Update(T)
	Delete(T)
	// List is called for each list, and must call list once. The other methods may be called while that runs, and an
	// object that they get is not visited afterwards. An object that is not visited has been deleted, unless the sink's
	// copy is newer than the returned resource version.
	List(list func(visit func(T)) (resourceVersion string, err error)) error
}

// Stream adds an informer that passes each object to the sink. Unlike Watch, it keeps none, not even during a list.
func Stream[T runtime.Object](set *Set, source Source, objectType T, sink Sink[T]) {
	listWatch := source.reportingListWatch(func(ctx context.Context, list *metainternal.List) error {
		return sink.List(func(visit func(T)) (string, error) {
			versions, err := source.listWhileWatching(ctx,
				func(object runtime.Object) { visit(object.(T)) }, func(event watch.Event) { deliver(sink, event) })
			list.ResourceVersion = versions.watched
			return versions.listed, err
		})
	})
	s := &stream[T]{sink: sink}
	s.Reflector = cache.NewReflectorWithOptions(pagedListWatch{listWatch}, objectType, s, cache.ReflectorOptions{Name: source.Resource})
	set.informers = append(set.informers, s)
}

func deliver[T runtime.Object](sink Sink[T], event watch.Event) {
	switch object := event.Object.(T); event.Type {
	case watch.Added:
		sink.Add(object)
	case watch.Deleted:
		sink.Delete(object)
	default:
		sink.Update(object)
	}
}

// reportingListWatch returns a ListWatch that lists through fill, and that tells OnConnect of each attempt.
func (s Source) reportingListWatch(fill func(context.Context, *metainternal.List) error) *cache.ListWatch {
	listWatch := s.listWatch()
	report := func(ctx context.Context, err error) {
		if s.OnConnect != nil {
			s.OnConnect(ctx, err)
		}
	}
	listWatch.ListWithContextFunc = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		var list metainternal.List
		err := fill(ctx, &list)
		report(ctx, err)
		return &list, err
	}
	startWatch := listWatch.WatchFuncWithContext
	listWatch.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		watcher, err := startWatch(ctx, options)
		report(ctx, err)
		return watcher, err
	}
	if s.Optional {
		tolerateForbidden(listWatch)
	}
	return listWatch
}

// pagedListWatch keeps client-go from listing by a watch, since it then gathers all objects before it hands over any.
type pagedListWatch struct{ *cache.ListWatch }

// IsWatchListSemanticsUnSupported is the method that client-go looks for.
func (pagedListWatch) IsWatchListSemanticsUnSupported() bool { return true }

// stream is a reflector together with its store.
type stream[T runtime.Object] struct {
	*cache.Reflector
	sink   Sink[T]
	synced atomic.Bool
}

func (s *stream[T]) HasSynced() bool { return s.synced.Load() }

func (s *stream[T]) Add(object any) error {
	s.sink.Add(object.(T))
	return nil
}

func (s *stream[T]) Update(object any) error {
	s.sink.Update(object.(T))
	return nil
}

func (s *stream[T]) Delete(object any) error {
	s.sink.Delete(object.(T))
	return nil
}

// Replace gets an empty list, since the sink has had the objects already.
func (s *stream[T]) Replace([]any, string) error {
	s.synced.Store(true)
	return nil
}

func (*stream[T]) Resync() error { return nil }
