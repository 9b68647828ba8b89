// Package harness gives each end-to-end test an isolated environment, called a World, on the cluster of
// hack/testcluster. It has a namespace, real pods, a registry and Skeg itself.
package harness

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is what all the tests of one run share.
type Cluster struct {
	// Kube is a client with every permission.
	Kube kubernetes.Interface
	// Kubeconfig is the path of the administrator's kubeconfig.
	Kubeconfig string
	// Config is that kubeconfig, with no limit on the rate of requests.
	Config *rest.Config
	// Registry is the host and port of the real registry.
	Registry string
	// HostIP is the address at which pods and the node reach the tests' servers.
	HostIP string
	// Root is the top folder of the repository.
	Root string

	dynamic dynamic.Interface
	front   *Front
	busybox func() (v1.Layer, error)
}

// Connect finds the cluster from the variables that `hack/testcluster env` sets. Without them it returns a nil
// Cluster, whose methods skip the test.
func Connect(root string) (*Cluster, error) {
	c := &Cluster{
		Kubeconfig: os.Getenv("KUBECONFIG"), Registry: os.Getenv("TEST_REGISTRY"), HostIP: os.Getenv("TEST_HOST_IP"),
		busybox: sync.OnceValues(busyboxLayer),
	}
	if c.Registry == "" || c.HostIP == "" {
		return nil, nil
	}
	var err error
	if c.Root, err = filepath.Abs(root); err != nil {
		return nil, fmt.Errorf("find the repository: %w", err)
	}
	if err := c.makeClients(); err != nil {
		return nil, fmt.Errorf("use kubeconfig %q: %w", c.Kubeconfig, err)
	}
	// This fails when the cluster is down, before anything is sent to its addresses.
	if c.front, err = listenFront(c); err != nil {
		return nil, fmt.Errorf("start the registry front (is hack/testcluster up?): %w", err)
	}
	return c, nil
}

// Skeg returns the path of the binary under test, which `make build` writes.
func (c *Cluster) Skeg() string { return filepath.Join(c.Root, "bin", "skeg") }

func (c *Cluster) makeClients() error {
	config, err := clientcmd.BuildConfigFromFlags("", c.Kubeconfig)
	if err != nil {
		return err
	}
	if node, _, _ := net.SplitHostPort(c.Registry); config.Host != "https://"+node+":6443" {
		return errors.New("it is not the test cluster's")
	}
	config.QPS = -1
	config.Proxy = func(*http.Request) (*url.URL, error) { return nil, nil }
	config.WarningHandler, c.Config = rest.NoWarnings{}, config
	if c.Kube, err = kubernetes.NewForConfig(config); err != nil {
		return err
	}
	c.dynamic, err = dynamic.NewForConfig(config)
	return err
}
