package informer

import (
	"context"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// forbiddenRetryInterval is how soon an optional informer notices that it has been granted access.
const forbiddenRetryInterval = 5 * time.Minute

// listWatchOne follows one object. Its lists have no resource version, since the object's own may be too old to start a watch at.
func (s Source) listWatchOne() *cache.ListWatch {
	return &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
			object, err := s.Client.Get().Resource(s.Resource).Name(s.Name).Do(ctx).Get()
			if apierrors.IsNotFound(err) {
				return &metainternal.List{}, nil
			}
			return &metainternal.List{Items: []runtime.Object{object}}, err
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return s.Client.Get().Prefix("watch").Resource(s.Resource).Name(s.Name).VersionedParams(&options, metav1.ParameterCodec).Watch(ctx)
		},
	}
}

// tolerateForbidden turns a refusal into an empty list and a silent watch. Once access
// has been granted, a refusal is an error again, so that the informer keeps what it last saw.
func tolerateForbidden(listWatch *cache.ListWatch) {
	var allowed atomic.Bool
	isTolerated := func(err error) bool {
		if err == nil {
			allowed.Store(true)
		}
		return apierrors.IsForbidden(err) && !allowed.Load()
	}
	list, startWatch := listWatch.ListWithContextFunc, listWatch.WatchFuncWithContext
	listWatch.ListWithContextFunc = func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		objects, err := list(ctx, options)
		if isTolerated(err) {
			return &metainternal.List{}, nil
		}
		return objects, err
	}
	listWatch.WatchFuncWithContext = func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		watcher, err := startWatch(ctx, options)
		// After a watch that was to stream the first list has failed, client-go asks for a plain list.
		if !isTolerated(err) || options.SendInitialEvents != nil {
			return watcher, err
		}
		silent := watch.NewFake()
		time.AfterFunc(forbiddenRetryInterval, silent.Stop)
		return silent, nil
	}
}
