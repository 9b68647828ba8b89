package upstream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// liveTimeout bounds a live read, so that a cluster that hangs does not keep a worker from the other workloads.
const liveTimeout = 5 * time.Second

// Watcher knows which workloads follow which, and tells a follower when one of its upstreams changes.
// Its fields must be set before the caches run.
type Watcher struct {
	// Client, Cache, Records and Scope are those of this cluster.
	Client  *kubernetes.Client
	Cache   *kubernetes.Cache
	Records *store.Records
	Scope   kubernetes.Scope
	// Clusters are the other clusters, by name. If it is nil, this process is no daemon, and cannot know them.
	Clusters map[string]*Cluster
	// OnChange is called for each follower that should be looked at again.
	OnChange func(kubernetes.Key)

	mu        sync.RWMutex
	upstreams map[kubernetes.Key][]policy.Upstream
	followers map[policy.Upstream][]kubernetes.Key
}

// Run keeps the watches of the other clusters until the context ends.
func (w *Watcher) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, cluster := range w.Clusters {
		running.Go(func() { cluster.run(ctx, w) })
	}
	running.Wait()
}

// Changed must be called for each change to a workload of this cluster, to its pods or to its records.
func (w *Watcher) Changed(key kubernetes.Key) {
	w.index(key)
	w.notify(RefOf(key), map[kubernetes.Key]bool{key: true})
}

// index reads the workload under the lock, so that the last of several concurrent calls has its newest settings.
func (w *Watcher) index(key kubernetes.Key) {
	w.mu.Lock()
	defer w.mu.Unlock()
	var refs []policy.Upstream
	if workload := w.Cache.Workload(key); workload != nil {
		refs = Refs(key.Namespace, workload.Settings)
	}
	if slices.Equal(refs, w.upstreams[key]) {
		return
	}
	if w.upstreams == nil {
		w.upstreams, w.followers = map[kubernetes.Key][]policy.Upstream{}, map[policy.Upstream][]kubernetes.Key{}
	}
	for _, ref := range w.upstreams[key] {
		if w.followers[ref] = slices.DeleteFunc(w.followers[ref], func(k kubernetes.Key) bool { return k == key }); len(w.followers[ref]) == 0 {
			delete(w.followers, ref)
		}
	}
	delete(w.upstreams, key)
	for _, ref := range refs {
		w.upstreams[key], w.followers[ref] = refs, append(w.followers[ref], key)
	}
}

// notify goes on to the followers' own followers, since an edit further up may close or open a cycle.
func (w *Watcher) notify(ref policy.Upstream, notified map[kubernetes.Key]bool) {
	for _, key := range w.Followers(ref) {
		if !notified[key] {
			notified[key] = true
			w.OnChange(key)
			w.notify(RefOf(key), notified)
		}
	}
}

// Followers returns the workloads that name this one.
func (w *Watcher) Followers(ref policy.Upstream) []kubernetes.Key {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return slices.Clone(w.followers[ref])
}

// IsFollowed reports whether any workload names this one of the same cluster.
func (w *Watcher) IsFollowed(key kubernetes.Key) bool { return len(w.Followers(RefOf(key))) > 0 }

// followedIn returns the workloads of another cluster's namespace that have followers.
func (w *Watcher) followedIn(cluster, namespace string) (refs []policy.Upstream) {
	w.mu.RLock()
	defer w.mu.RUnlock()
	for ref := range w.followers {
		if ref.Cluster == cluster && ref.Namespace == namespace {
			refs = append(refs, ref)
		}
	}
	return refs
}

// Cached is a Getter that answers from the watches.
func (w *Watcher) Cached(_ context.Context, ref policy.Upstream) (*update.State, error) {
	if ref.Cluster != "" {
		watch, err := w.watchOf(ref)
		if err != nil {
			return nil, err
		}
		return watch.cached(KeyOf(ref))
	}
	snapshot, exists := w.Cache.Snapshot(KeyOf(ref))
	if !exists {
		return nil, w.explainAbsence(ref)
	}
	return kube.Fold(snapshot, false, w.Records.History(snapshot.Workload)), nil
}

// Live is a Getter that reads the workload and its pods from the API server.
func (w *Watcher) Live(ctx context.Context, ref policy.Upstream) (*update.State, error) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	if ref.Cluster != "" {
		watch, err := w.watchOf(ref)
		if err != nil {
			return nil, err
		}
		return watch.live(ctx, KeyOf(ref))
	}
	if w.Cache.Workload(KeyOf(ref)) == nil {
		return nil, w.explainAbsence(ref)
	}
	snapshot, err := w.Client.Read(ctx, KeyOf(ref))
	if err != nil {
		return nil, describeError(err)
	}
	// This daemon writes those records, so its cache has them.
	return kube.Fold(snapshot, true, w.Records.History(snapshot.Workload)), nil
}

func (w *Watcher) watchOf(ref policy.Upstream) (*namespaceWatch, error) {
	cluster := w.Clusters[ref.Cluster]
	switch {
	case w.Clusters == nil:
		return nil, ErrOtherCluster
	case cluster == nil:
		return nil, fmt.Errorf("is in cluster %q, which the daemon does not know; give it --upstream %s=KUBECONFIG", ref.Cluster, ref.Cluster)
	}
	return cluster.watch(w, ref.Namespace)
}

// ErrOtherCluster is the error of a command for an upstream in another cluster.
var ErrOtherCluster = fmt.Errorf("%w: only the daemon can read that cluster", ErrUnread)

func (w *Watcher) explainAbsence(ref policy.Upstream) error {
	inScope := slices.Contains(w.Scope.Namespaces, "") || slices.Contains(w.Scope.Namespaces, ref.Namespace)
	switch {
	case inScope && w.Scope.LabelSelector == "":
		return errNotFound
	case w.Clusters == nil:
		return fmt.Errorf("%w: it is not among the workloads that are shown here", ErrUnread)
	case inScope:
		return fmt.Errorf("does not exist, or is out of scope: the daemon watches only workloads with the labels %s", w.Scope.LabelSelector)
	}
	return fmt.Errorf("is out of scope: the daemon does not watch namespace %s", ref.Namespace)
}

var errNotFound = errors.New("does not exist")
