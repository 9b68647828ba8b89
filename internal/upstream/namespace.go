package upstream

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// syncTimeout is how long a new watch may take before its cluster is called unreachable.
const syncTimeout = 10 * time.Second

// namespaceWatch follows one namespace of another cluster. It only reads.
type namespaceWatch struct {
	cluster, namespace string
	watcher            *Watcher
	started            time.Time
	stop               func()

	cache   *kubernetes.Cache
	records *store.Records
	// client and recordClient are for live reads, whose failures do not count against the watches.
	client       *kubernetes.Client
	recordClient *store.RecordClient

	mu sync.Mutex
	// failures has the error of each resource whose last list or watch failed.
	failures map[string]error
}

func newNamespaceWatch(config *rest.Config, cluster, namespace string, watcher *Watcher) (*namespaceWatch, error) {
	n := &namespaceWatch{cluster: cluster, namespace: namespace, watcher: watcher, started: time.Now(), failures: map[string]error{}}
	observed := rest.CopyConfig(config)
	observed.Wrap(func(next http.RoundTripper) http.RoundTripper { return observingTransport{next, n} })
	client, recordClient, err := newClients(observed)
	if err != nil {
		return nil, err
	}
	scope := kubernetes.Scope{Namespaces: []string{namespace}, AlsoNotify: func(kubernetes.Key) bool { return true }}
	n.cache, n.records = kubernetes.NewCache(client, scope, n.changed), store.NewRecords(recordClient, scope.Namespaces, n.changed)
	n.client, n.recordClient, err = newClients(config)
	return n, err
}

func newClients(config *rest.Config) (*kubernetes.Client, *store.RecordClient, error) {
	api, err := kube.NewClients(config)
	if err != nil {
		return nil, nil, err
	}
	records, err := store.NewRecordClient(config, kubernetes.ManagerDaemon)
	return kubernetes.NewClient(api, policy.Defaults{}), records, err
}

func (n *namespaceWatch) run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { n.cache.Run(ctx) })
	running.Go(func() { n.records.Run(ctx) })
	defer time.AfterFunc(syncTimeout, n.notifyAll).Stop()
	synced := func(context.Context) (bool, error) { return n.synced(), nil }
	if wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, synced) == nil {
		n.notifyAll()
	}
}

// synced does not wait for records where there is no CRD, since the other cluster need not run Skeg.
func (n *namespaceWatch) synced() bool {
	return n.cache.Synced() && (n.records.Synced() || n.records.Missing())
}

func (n *namespaceWatch) changed(key kubernetes.Key) {
	ref := RefOf(key)
	ref.Cluster = n.cluster
	n.watcher.notify(ref, map[kubernetes.Key]bool{})
}

func (n *namespaceWatch) notifyAll() {
	for _, ref := range n.watcher.followedIn(n.cluster, n.namespace) {
		n.changed(KeyOf(ref))
	}
}

func (n *namespaceWatch) cached(key kubernetes.Key) (*update.State, error) {
	switch err := n.failure(); {
	case err != nil:
		return nil, err
	case n.synced():
	case time.Since(n.started) < syncTimeout:
		return nil, ErrUnread
	default:
		return nil, errors.New("cannot be read: its cluster is unreachable: no answer")
	}
	snapshot, exists := n.cache.Snapshot(key)
	if !exists {
		return nil, errNotFound
	}
	return kube.Fold(snapshot, false, n.records.History(snapshot.Workload)), nil
}

// live reads the records last, so that they show a failure that the pods no longer do.
func (n *namespaceWatch) live(ctx context.Context, key kubernetes.Key) (*update.State, error) {
	snapshot, err := n.client.Read(ctx, key)
	if err != nil {
		return nil, describeError(err)
	}
	records, err := n.recordClient.Named(ctx, key)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, describeError(err)
	}
	return kube.Fold(snapshot, true, store.HistoryOf(snapshot.Workload, records)), nil
}

func (n *namespaceWatch) failure() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.failures) == 0 {
		return nil
	}
	return n.failures[slices.Min(slices.Collect(maps.Keys(n.failures)))]
}

func (n *namespaceWatch) setFailure(resource string, err error) {
	before := fmt.Sprint(n.failure())
	n.mu.Lock()
	if n.failures[resource] = err; err == nil {
		delete(n.failures, resource)
	}
	n.mu.Unlock()
	if fmt.Sprint(n.failure()) != before {
		n.notifyAll()
	}
}

// observingTransport sees the failures that an informer retries in silence. client-go hides some of them even from the informer.
type observingTransport struct {
	next  http.RoundTripper
	watch *namespaceWatch
}

func (t observingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.next.RoundTrip(request)
	resource := path.Base(request.URL.Path)
	var failure error
	switch {
	case request.Context().Err() != nil:
		return response, err
	case err != nil:
		failure = describeError(err)
	case response.StatusCode == http.StatusUnauthorized:
		failure = errUnauthorized
	case response.StatusCode == http.StatusForbidden && strings.HasSuffix(request.URL.Path, "/namespaces/"+t.watch.namespace):
		// Reading the Namespace is optional.
	case response.StatusCode == http.StatusForbidden:
		failure = fmt.Errorf("cannot be read: the kubeconfig's user may not list and watch %s in namespace %s", resource, t.watch.namespace)
	case response.StatusCode >= http.StatusInternalServerError:
		failure = fmt.Errorf("cannot be read: its cluster is unreachable: %s", http.StatusText(response.StatusCode))
	}
	t.watch.setFailure(resource, failure)
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close its connections.
func (t observingTransport) WrappedRoundTripper() http.RoundTripper { return t.next }

var errUnauthorized = errors.New("cannot be read: its cluster refuses the kubeconfig's credentials")

// describeError words an error for a Getter. It leaves out URLs and ports, which differ from try to try and would cost a write each time.
func describeError(err error) error {
	if apierrors.IsNotFound(err) {
		return errNotFound
	} else if apierrors.IsUnauthorized(err) {
		return errUnauthorized
	} else if status, ok := errors.AsType[*apierrors.StatusError](err); ok {
		return fmt.Errorf("cannot be read: %w", status)
	}
	if request, ok := errors.AsType[*url.Error](err); ok {
		err = request.Err
	}
	if operation, ok := errors.AsType[*net.OpError](err); ok {
		err = operation.Err
	}
	return fmt.Errorf("cannot be read: its cluster is unreachable: %w", err)
}
