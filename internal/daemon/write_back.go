package daemon

import (
	"context"

	"github.com/spf13/pflag"

	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/gitops"
	"skeg.dev/skeg/internal/helm"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

type writeBackConfig struct {
	helm            bool
	helmNamespaces  []string
	argoCDNamespace string
}

func (c *writeBackConfig) flags(fs *pflag.FlagSet) {
	fs.BoolVar(&c.helm, "helm", false, "allow write-back to Helm releases, and read Keel's settings from their values")
	fs.StringSliceVar(&c.helmNamespaces, "helm-namespace", nil, "namespaces of the releases that --helm is for (default: all that are watched)")
	fs.StringVar(&c.argoCDNamespace, "argocd-namespace", gitops.DefaultArgoCDNamespace, "namespace of Argo CD's Applications")
}

// helmNamespaces returns those whose releases may be changed, with one empty name to mean all.
func (c *Config) helmNamespaces() []string {
	switch {
	case !c.writeBack.helm:
		return nil
	case len(c.writeBack.helmNamespaces) > 0:
		return c.writeBack.helmNamespaces
	}
	return c.watched()
}

// deliverers also returns the notifier, with pull requests added to its receivers.
func (d *daemon) deliverers(ctx context.Context) (deliver.Deliverers, notify.Sender) {
	workloads := cachedWorkloads{d.cache, d.records}
	writer := gitops.New(gitops.Options{
		Cluster: gitops.API{Client: d.conn.api.CoreV1().RESTClient()}, Workloads: workloads,
		ArgoCDNamespace: d.writeBack.argoCDNamespace, ClusterName: d.notify.Cluster, Log: d.log,
	})
	all := deliver.Deliverers{"": deliver.Patch{Cluster: d.cluster}, policy.WriteBackGit: writer, policy.WriteBackPullRequest: writer}
	if d.writeBack.helm {
		all[policy.WriteBackHelm] = helm.Deliverer{Core: d.conn.api.CoreV1(), Namespaces: d.helmNamespaces(), State: workloads.State, Log: d.log}
	}
	return all, writer.WithComments(ctx, d.notifier)
}

func (d *daemon) watchHelmValues(ctx context.Context) {
	if len(d.capabilities.helmNamespaces) > 0 && !d.dryRun {
		watcher := &helm.Watcher{Core: d.conn.api.CoreV1(), Namespaces: d.capabilities.helmNamespaces, Workloads: d.cache.Workloads, Log: d.log}
		watcher.Run(ctx)
	}
}

// cachedWorkloads lets a write-back see the other workloads that may share its value.
type cachedWorkloads struct {
	*kubernetes.Cache
	records *store.Records
}

func (c cachedWorkloads) State(key kubernetes.Key) *update.State {
	snapshot, exists := c.Snapshot(key)
	if !exists {
		return nil
	}
	return kube.Fold(snapshot, false, c.records.History(snapshot.Workload))
}
