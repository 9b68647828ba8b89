package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"skeg.dev/skeg/internal/kube"
)

// connection has the clients for the API server.
type connection struct {
	config *rest.Config
	api    kube.Clients
	// home is the namespace of the Lease and the ConfigMaps.
	home      string
	inCluster bool
	outage    atomic.Int64
}

func (c *Config) connect(ctx context.Context) (*connection, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = c.kubeconfig, nil
	overrides := &clientcmd.ConfigOverrides{CurrentContext: c.context}
	overrides.ClusterInfo.Server = c.server
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("found no cluster to talk to; set KUBECONFIG or --kubeconfig, or run in a pod")
	} else if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w; check --kubeconfig and --context", err)
	}
	raw, _ := loader.RawConfig()
	conn := &connection{config: config, inCluster: len(raw.Contexts) == 0}
	if conn.home, _, _ = loader.Namespace(); !conn.inCluster && len(c.namespaces) == 1 {
		conn.home = c.namespaces[0]
	}
	// The default of 5 requests a second would make a burst of updates take minutes.
	config.QPS, config.Burst, config.UserAgent = 500, 1000, userAgent()
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeProtobuf, runtime.ContentTypeProtobuf+","+runtime.ContentTypeJSON
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return outageTransport{next, &conn.outage} })
	if conn.api, err = kube.NewClients(config); err != nil {
		return nil, fmt.Errorf("use the kubeconfig: %w", err)
	}
	return conn, conn.ping(ctx)
}

func (c *connection) ping(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	switch err := c.api.CoreV1().RESTClient().Get().AbsPath("/version").Do(ctx).Error(); {
	case apierrors.IsUnauthorized(err):
		return fmt.Errorf("the API server at %s refuses these credentials; log in again, or check the kubeconfig's user", c.config.Host)
	case err != nil && !apierrors.IsForbidden(err):
		return fmt.Errorf("reach the API server at %s: %w; check that it runs, and that the kubeconfig's context is the right one", c.config.Host, err)
	}
	return nil
}

func (c *connection) lastOutage() time.Time { return time.Unix(0, c.outage.Load()) }

// outageTransport records when the API server last failed to answer, so that an outage does not count towards a rollout's timeout.
type outageTransport struct {
	next http.RoundTripper
	last *atomic.Int64
}

func (w outageTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := w.next.RoundTrip(request)
	unreachable := err != nil && !errors.Is(request.Context().Err(), context.Canceled)
	unavailable := err == nil && response.StatusCode >= http.StatusBadGateway
	// A log comes from a kubelet, so its failure says nothing about the API server.
	if failed := unreachable || unavailable; failed && !strings.HasSuffix(request.URL.Path, "/log") {
		w.last.Store(time.Now().UnixNano())
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport below, to close its connections.
func (w outageTransport) WrappedRoundTripper() http.RoundTripper { return w.next }
