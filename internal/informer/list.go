package informer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

// pageSize limits how many full objects are in memory at once. A page of pods takes a few megabytes.
const pageSize = 200

// Each lists the objects from the API server one page at a time, and calls visit for each.
func (s Source) Each(ctx context.Context, visit func(runtime.Object)) error {
	page, err := s.page(ctx, "", visit)
	for err == nil && page.Continue != "" {
		page, err = s.page(ctx, page.Continue, visit)
	}
	return err
}

// page visits the objects of one page. The token is empty for the first.
func (s Source) page(ctx context.Context, token string, visit func(runtime.Object)) (metav1.ListMeta, error) {
	list, err := s.listWatch().ListWithContext(ctx, metav1.ListOptions{Limit: pageSize, Continue: token})
	if err != nil {
		return metav1.ListMeta{}, err
	}
	err = meta.EachListItem(list, func(object runtime.Object) error {
		if s.Keep == nil || s.Keep(object) {
			visit(object)
		}
		return nil
	})
	listMeta := list.(metav1.ListInterface)
	return metav1.ListMeta{ResourceVersion: listMeta.GetResourceVersion(), Continue: listMeta.GetContinue()}, err
}

// listVersions are the resource versions of a list that was watched while it was read.
type listVersions struct {
	// listed is that of the first page, and watched is the one at which the next watch has to start.
	listed, watched string
}

// listWhileWatching is like Each, but also passes the changes that happen meanwhile to onEvent. An object that has had
// an event is not visited afterwards, since its page may be older. Visit and onEvent are never called concurrently.
//
// The API server keeps events for as little as 75 seconds. If the watch began only after a list that took longer, it
// would be refused, and the list would be repeated for as long as the cluster is busy.
func (s Source) listWhileWatching(ctx context.Context, visit func(runtime.Object), onEvent func(watch.Event)) (listVersions, error) {
	page, err := s.page(ctx, "", visit)
	versions := listVersions{listed: page.ResourceVersion, watched: page.ResourceVersion}
	if err != nil || page.Continue == "" {
		return versions, err
	}

	var mu sync.Mutex
	changed := map[cache.ObjectName]bool{}
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	var watchErr error
	watching.Go(func() {
		// Without the changes the list is of no use, so it ends with the watch.
		defer cancel()
		versions.watched, watchErr = s.keepWatching(ctx, versions.listed, func(event watch.Event) {
			mu.Lock()
			defer mu.Unlock()
			changed[nameOf(event.Object)] = true
			onEvent(event)
		})
	})
	err = s.remainingPages(ctx, page.Continue, func(object runtime.Object) {
		mu.Lock()
		defer mu.Unlock()
		if !changed[nameOf(object)] {
			visit(object)
		}
	})
	cancel()
	watching.Wait()
	return versions, cmp.Or(watchErr, err)
}

// remainingPages goes on even if the list outlasts its snapshot, which etcd may compact after five minutes. The pages
// are then newer than the first, so the caller must get the changes since that one from a watch.
func (s Source) remainingPages(ctx context.Context, token string, visit func(runtime.Object)) error {
	for token != "" {
		page, err := s.page(ctx, token, visit)
		if status, ok := errors.AsType[*apierrors.StatusError](err); ok && apierrors.IsResourceExpired(err) && status.ErrStatus.Continue != "" {
			page, err = status.ErrStatus.ListMeta, nil
		}
		if err != nil {
			return err
		}
		token = page.Continue
	}
	return nil
}

// keepWatching passes on changes until the context ends, and returns the resource version that it has reached. It
// starts a new watch whenever one ends, and fails only if the API server no longer has the events that it needs.
func (s Source) keepWatching(ctx context.Context, version string, onEvent func(watch.Event)) (string, error) {
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (_ bool, err error) {
		if version, err = s.watchOnce(ctx, version, onEvent); apierrors.IsResourceExpired(err) {
			return false, fmt.Errorf("watch %s during their list: %w", s.Resource, err)
		}
		return false, nil
	})
	if wait.Interrupted(err) {
		return version, nil
	}
	return version, err
}

func (s Source) watchOnce(ctx context.Context, version string, onEvent func(watch.Event)) (string, error) {
	watcher, err := s.listWatch().WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
	if err != nil {
		return version, err
	}
	defer watcher.Stop()
	for event := range watcher.ResultChan() {
		if event.Type == watch.Error {
			return version, apierrors.FromObject(event.Object)
		}
		// It is read first, since onEvent may keep the object.
		version = event.Object.(metav1.Object).GetResourceVersion()
		if event.Type != watch.Bookmark {
			onEvent(event)
		}
	}
	return version, nil
}

func nameOf(object runtime.Object) cache.ObjectName {
	return cache.MetaObjectToName(object.(metav1.Object))
}
