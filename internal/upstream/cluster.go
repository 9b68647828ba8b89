package upstream

import (
	"context"
	"fmt"
	"reflect"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// sweepInterval is how often a cluster's kubeconfig is read again, and its unused watches are stopped.
const sweepInterval = 10 * time.Second

// Cluster is another cluster. Only the namespaces that followers name are watched, so its credentials need no wider rights.
type Cluster struct {
	name, path, userAgent string

	mu         sync.Mutex
	kubeconfig *clientcmdapi.Config
	config     *rest.Config
	watches    map[string]*namespaceWatch
	stopped    bool
	running    sync.WaitGroup
}

// NewCluster reads a kubeconfig, and sends no request. A cluster that is down must not keep the daemon from starting.
func NewCluster(name, path, userAgent string) (*Cluster, error) {
	c := &Cluster{name: name, path: path, userAgent: userAgent, watches: map[string]*namespaceWatch{}}
	_, err := c.reload()
	return c, err
}

// reload reports whether the kubeconfig has changed, as it does when its Secret gets a new token.
func (c *Cluster) reload() (changed bool, err error) {
	kubeconfig, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: c.path}).Load()
	if err != nil || reflect.DeepEqual(kubeconfig, c.kubeconfig) {
		return false, err
	}
	// Unlike the deferred loader, this never falls back to the cluster that the daemon runs in.
	config, err := clientcmd.NewNonInteractiveClientConfig(*kubeconfig, "", &clientcmd.ConfigOverrides{}, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return false, fmt.Errorf("%s names no cluster; check its current-context", c.path)
	} else if err != nil {
		return false, err
	}
	config.QPS, config.Burst, config.UserAgent = 100, 200, c.userAgent
	config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	c.kubeconfig, c.config = kubeconfig, config
	return true, nil
}

// watch returns the watch of a namespace, and starts it if there is none.
func (c *Cluster) watch(w *Watcher, namespace string) (*namespaceWatch, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil, ErrUnread
	}
	if c.watches[namespace] == nil {
		watch, err := newNamespaceWatch(c.config, c.name, namespace, w)
		if err != nil {
			return nil, fmt.Errorf("cannot be read: use the kubeconfig of cluster %q: %w", c.name, err)
		}
		ctx, stop := context.WithCancel(context.Background())
		c.watches[namespace], watch.stop = watch, stop
		c.running.Go(func() { watch.run(ctx) })
	}
	return c.watches[namespace], nil
}

func (c *Cluster) run(ctx context.Context, w *Watcher) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	// The loop always ends with a sweep that stops every watch, even if ctx ends during another sweep.
	for stopping := false; !stopping; {
		select {
		case <-ctx.Done():
			stopping = true
		case <-ticker.C:
		}
		for _, watch := range c.sweep(w, stopping) {
			watch.stop()
			watch.notifyAll()
		}
	}
	c.running.Wait()
}

// sweep removes and returns the watches that nobody needs, or that have old credentials. A follower's next read starts a new one.
func (c *Cluster) sweep(w *Watcher, stopping bool) (removed []*namespaceWatch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// A file that cannot be read now leaves the last good credentials in use.
	changed, _ := c.reload()
	c.stopped = stopping
	for namespace, watch := range c.watches {
		if stopping || changed || len(w.followedIn(c.name, namespace)) == 0 {
			delete(c.watches, namespace)
			removed = append(removed, watch)
		}
	}
	return removed
}
