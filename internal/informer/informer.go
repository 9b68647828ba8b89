// Package informer follows API objects through informers that keep only a small
// form of each, and never hold more than a page of whole objects.
package informer

import (
	"context"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// pageSize bounds the whole objects in memory. A page of pods takes some megabytes.
const pageSize = 200

// Source names the objects to list or follow.
type Source struct {
	Client   rest.Interface
	Resource string
	// Namespace is empty for all of them.
	Namespace     string
	LabelSelector string
	// Keep, unless nil, narrows the objects where no selector can. One that stops passing counts as deleted.
	Keep func(runtime.Object) bool
}

func (s Source) listWatch() *cache.ListWatch {
	listWatch := cache.NewFilteredListWatchFromClient(s.Client, s.Resource, s.Namespace, func(options *metav1.ListOptions) {
		options.LabelSelector = s.LabelSelector
	})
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

// narrow stands in for watch.Filter, whose goroutine stays for ever if it is stopped with an event in hand.
func (s Source) narrow(all watch.Interface) watch.Interface {
	events := make(chan watch.Event)
	narrowed := watch.NewProxyWatcher(events)
	go func() {
		<-narrowed.StopChan()
		all.Stop()
	}()
	go func() {
		defer close(events)
		for event := range all.ResultChan() {
			if (event.Type == watch.Added || event.Type == watch.Modified) && !s.Keep(event.Object) {
				event.Type = watch.Deleted
			}
			select {
			case events <- event:
			case <-narrowed.StopChan():
			}
		}
	}()
	return narrowed
}

// Each visits the objects as they are now, a page at a time, and returns the list's resource version.
func (s Source) Each(ctx context.Context, visit func(runtime.Object)) (string, error) {
	lister, options := s.listWatch(), metav1.ListOptions{Limit: pageSize}
	for {
		page, err := lister.ListWithContext(ctx, options)
		if err == nil {
			err = meta.EachListItem(page, func(object runtime.Object) error {
				if s.Keep == nil || s.Keep(object) {
					visit(object)
				}
				return nil
			})
		}
		if err != nil {
			return "", err
		}
		position := page.(metav1.ListInterface)
		if options.Continue = position.GetContinue(); options.Continue == "" {
			return position.GetResourceVersion(), nil
		}
	}
}

// Set is a group of informers. The zero Set has none.
type Set struct {
	informers []cache.Controller
}

// Watch adds an informer for objects of empty's type. It keeps shrink's result in place of each.
// In a call of changed, before is nil for a new object and after for a deleted one.
func Watch[T metav1.ObjectMetaAccessor](set *Set, from Source, empty runtime.Object, shrink func(runtime.Object) T, changed func(before, after T)) {
	listWatch := from.listWatch()
	// Where the server cannot stream a list, client-go would hold all of it before it shrinks any.
	listWatch.ListWithContextFunc = func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
		var list metainternal.List
		version, err := from.Each(ctx, func(object runtime.Object) { list.Items = append(list.Items, shrunk{shrink(object)}) })
		list.ResourceVersion = version
		return &list, err
	}
	var none T
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: listWatch,
		ObjectType:    empty,
		Transform: func(object any) (any, error) {
			switch object := object.(type) {
			case shrunk:
				return object.ObjectMetaAccessor, nil
			case runtime.Object:
				return shrink(object), nil
			}
			return object, nil // A streamed list passes through twice.
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { changed(none, object.(T)) },
			UpdateFunc: func(before, after any) { changed(before.(T), after.(T)) },
			DeleteFunc: func(object any) {
				if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
					object = missed.Obj
				}
				changed(object.(T), none)
			},
		},
	})
	set.informers = append(set.informers, informer)
}

// shrunk lets a small form travel in a list.
type shrunk struct{ metav1.ObjectMetaAccessor }

func (shrunk) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

func (s shrunk) DeepCopyObject() runtime.Object { return s } // Nobody changes a cached object.

// Run watches until the context ends.
func (s *Set) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, informer := range s.informers {
		running.Go(func() { informer.RunWithContext(ctx) })
	}
	running.Wait()
}

// Synced reports whether every first list has arrived.
func (s *Set) Synced() bool {
	return !slices.ContainsFunc(s.informers, func(informer cache.Controller) bool { return !informer.HasSynced() })
}
