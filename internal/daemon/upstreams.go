package daemon

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"skeg.dev/skeg/internal/upstream"
)

// upstreamClusters reads the kubeconfigs that --upstream names. The map is never nil.
func (c *Config) upstreamClusters() (map[string]*upstream.Cluster, error) {
	clusters := map[string]*upstream.Cluster{}
	for _, item := range strings.Split(strings.Join(c.upstreams, ","), ",") {
		name, path, _ := strings.Cut(item, "=")
		name, path = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(path)
		switch {
		case strings.TrimSpace(item) == "":
			continue
		case len(validation.IsDNS1123Label(name)) > 0 || path == "" || strings.Contains(path, "\n"):
			// The value is not quoted, since someone may have given a kubeconfig's content in place of its path.
			return nil, errors.New("--upstream must be NAME=KUBECONFIG: a name of letters, digits and hyphens, and the path of a file")
		case clusters[name] != nil:
			return nil, fmt.Errorf("--upstream names cluster %q twice", name)
		}
		cluster, err := upstream.NewCluster(name, path, userAgent())
		if err != nil {
			return nil, fmt.Errorf("--upstream %s: read the kubeconfig: %w", name, err)
		}
		clusters[name] = cluster
	}
	return clusters, nil
}
