package controller

import (
	"context"
	"time"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// kindNamespace marks a Namespace in the queue of workloads.
const kindNamespace rollout.Kind = "Namespace"

// NamespaceChanged queues a Namespace because its settings have changed.
func (c *Controller) NamespaceChanged(name string) {
	c.Changed(kubernetes.Key{Kind: kindNamespace, Namespace: name, Name: name})
}

// reconcileNamespace reports a bad setting once, so that the workloads which it holds need not each report it.
func (c *Controller) reconcileNamespace(ctx context.Context, key kubernetes.Key) {
	n := c.Cache.Namespace(key.Name)
	if n == nil || n.Settings.Err() == nil {
		return
	}
	warning := update.InvalidSettingsWarning(n.Settings.Err())
	subject := &update.Workload{Key: update.Key(key)}
	subject.Settings.Notify = n.Settings.Notify()
	c.publish(subject, warning, time.Now(), func(event kubernetes.Event) (bool, error) { return c.Events.AddOnceToNamespace(ctx, n, event) })
}
