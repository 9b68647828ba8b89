// Package informer watches API objects with informers that cache only a reduced form of each object. They never hold
// more than one page of full objects in memory.
package informer

import (
	"context"
	"maps"
	"slices"
	"sync"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// Source selects the objects to list or watch.
type Source struct {
	Client   rest.Interface
	Resource string
	// Namespace is empty to select all namespaces.
	Namespace     string
	LabelSelector string
	// Name, if it is not empty, selects one object of a resource that has no namespace. Unlike a field
	// selector, that lets a Role grant access to its own Namespace.
	Name string
	// Optional is true if an informer that has never been allowed to read should go on with no objects.
	Optional bool
	// Keep, if it is not nil, filters the objects by a condition that no selector can express. An object that stops
	// matching is reported as deleted.
	Keep func(runtime.Object) bool
	// OnConnect, if it is not nil, is called after each attempt of an informer to list or to start a watch.
	OnConnect func(context.Context, error)
}

func (s Source) listWatch() *cache.ListWatch {
	listWatch := cache.NewFilteredListWatchFromClient(s.Client, s.Resource, s.Namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = s.LabelSelector
	})
	if s.Name != "" {
		listWatch = s.listWatchOne()
	}
	if watchAll := listWatch.WatchFuncWithContext; s.Keep != nil {
		listWatch.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			all, err := watchAll(ctx, options)
			if err != nil {
				return nil, err
			}
			return s.narrow(all), nil
		}
	}
	return listWatch
}

// narrow applies Keep to a watch. It replaces watch.Filter, which leaks its goroutine if it is stopped while it is
// sending an event.
func (s Source) narrow(all watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	filtered := watch.NewProxyWatcher(events)
	go func() {
		<-filtered.StopChan()
		all.Stop()
	}()
	go func() {
		defer close(events)
		for event := range all.ResultChan() {
			exists := event.Type == watch.Added || event.Type == watch.Modified
			if exists && !s.Keep(event.Object) {
				event.Type = watch.Deleted
			}
			select {
			case events <- event:
			case <-filtered.StopChan():
			}
		}
	}()
	return filtered
}

// Set is a group of informers. The zero Set has none.
type Set struct {
	informers []runner
}

type runner interface {
	RunWithContext(context.Context)
	HasSynced() bool
}

// Watch adds an informer for objects of the same type as objectType. It caches the result of transform instead of each
// object. In a call of onChange, before is nil for a new object, and after is nil for a deleted one.
func Watch[T metav1.ObjectMetaAccessor](
	set *Set, source Source, objectType runtime.Object, transform func(runtime.Object) T, onChange func(before, after T),
) {
	// If the server cannot stream a list, client-go reads the whole list before it transforms any object. Transforming
	// each page as it arrives avoids that peak in memory.
	listWatch := source.reportingListWatch(func(ctx context.Context, list *metainternal.List) error {
		objects := map[cache.ObjectName]runtime.Object{}
		put := func(object runtime.Object) { objects[nameOf(object)] = transformedObject{transform(object)} }
		versions, err := source.listWhileWatching(ctx, put, func(event watch.Event) {
			if event.Type == watch.Deleted {
				delete(objects, nameOf(event.Object))
			} else {
				put(event.Object)
			}
		})
		list.ResourceVersion, list.Items = versions.watched, slices.Collect(maps.Values(objects))
		return err
	})
	var zero T
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listWatch,
		ObjectType:    objectType,
		Transform: func(object any) (any, error) {
			switch object := object.(type) {
			case transformedObject:
				return object.ObjectMetaAccessor, nil
			case runtime.Object:
				return transform(object), nil
			}
			// The objects of a streamed list are passed to Transform twice, so this one is already transformed.
			return object, nil
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { onChange(zero, object.(T)) },
			UpdateFunc: func(before, after any) { onChange(before.(T), after.(T)) },
			DeleteFunc: func(object any) {
				if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = tombstone.Obj
				}
				onChange(object.(T), zero)
			},
		},
	})
	set.informers = append(set.informers, informer)
}

// transformedObject wraps a transformed object as a runtime.Object, so that it can be an item of a list.
type transformedObject struct{ metav1.ObjectMetaAccessor }

func (transformedObject) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject makes no copy, because cached objects are never modified.
func (s transformedObject) DeepCopyObject() runtime.Object { return s }

// Run watches until the context ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range s.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Synced reports whether every informer has received its initial list.
func (s *Set) Synced() bool {
	return !slices.ContainsFunc(s.informers, func(informer runner) bool { return !informer.HasSynced() })
}
