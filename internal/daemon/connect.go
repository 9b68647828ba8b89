package daemon

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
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
	outages   kube.OutageTracker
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
	conn.outages.Track(config, isOutage)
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

// isOutage reports whether the API server has failed to answer. Such a time does not count towards a rollout's timeout.
func isOutage(request *http.Request, response *http.Response, err error) bool {
	isWorkload := strings.Contains(request.URL.Path, "/apis/apps/") || strings.Contains(request.URL.Path, "/apis/batch/")
	switch {
	case strings.HasSuffix(request.URL.Path, "/log"):
		return false // A log comes from a kubelet, so its failure says nothing about the API server.
	case request.Method == http.MethodPatch && isWorkload:
		return false // An admission webhook that hangs for one workload must not stop the timeouts of all the others.
	case err != nil:
		return !errors.Is(request.Context().Err(), context.Canceled)
	}
	return response.StatusCode >= http.StatusBadGateway
}
