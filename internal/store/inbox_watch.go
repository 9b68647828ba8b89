package store

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

type inboxInformer struct {
	shared  cache.SharedIndexInformer
	handler cache.ResourceEventHandlerRegistration
}

func (i *Inbox) newInformer() (inboxInformer, error) {
	shared := cache.NewSharedIndexInformer(i.listWatch(), &corev1.ConfigMap{}, 0, nil)
	if err := shared.SetWatchErrorHandlerWithContext(i.logWatchError); err != nil {
		return inboxInformer{}, err
	}
	handler, err := shared.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { i.observe(object, false) },
		UpdateFunc: func(_, object any) { i.observe(object, false) },
		DeleteFunc: func(object any) { i.observe(object, true) },
	})
	return inboxInformer{shared, handler}, err
}

func (in inboxInformer) run(ctx context.Context, synced *atomic.Bool) {
	var group sync.WaitGroup
	group.Go(func() { in.shared.RunWithContext(ctx) })
	select {
	case <-in.handler.HasSyncedChecker().Done():
		synced.Store(true)
	case <-ctx.Done():
	}
	group.Wait()
}

// listWatch selects the ConfigMap by name, so that a Role can limit access to it with resourceNames.
func (i *Inbox) listWatch() cache.ListerWatcher {
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, i.name).String()
	return cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector
			return i.client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector
			return i.client.Watch(ctx, options)
		},
	}, noWatchList{})
}

// noWatchList turns off client-go's streaming lists, which have no benefit for a single object.
type noWatchList struct{}

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }

func (i *Inbox) logWatchError(ctx context.Context, _ *cache.Reflector, err error) {
	switch {
	case ctx.Err() != nil, apierrors.IsResourceExpired(err):
	case apierrors.IsForbidden(err):
		i.log.WithError(err).Error("cannot read the webhook inbox: grant list and watch on this ConfigMap")
	default:
		i.log.WithError(err).Warn("cannot read the webhook inbox; trying again")
	}
}

func (i *Inbox) observe(object any, deleted bool) {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	stored, ok := object.(*corev1.ConfigMap)
	if !ok || stored.Name != i.name {
		return
	}
	var unreadable []error
	i.mu.Lock()
	if deleted {
		i.state.observeDeletion()
	} else {
		unreadable = i.state.observe(stored)
	}
	if len(i.state.pending) > 0 {
		wakeWriter(i.writeSoon)
	}
	i.unlockAndNotify()
	if len(unreadable) > 0 {
		i.log.WithError(unreadable[0]).WithField("entries", len(unreadable)).Warn("skipping entries of the webhook inbox")
	}
}
