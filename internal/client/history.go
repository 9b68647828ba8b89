package client

import (
	"cmp"
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// History returns every record in scope, oldest first, including those of workloads that no longer have a policy.
// It reads the workloads only for a selector, since records do not have their labels.
func (c *Client) History(ctx context.Context, scope Scope) ([]*update.Update, error) {
	histories, err := c.Records.List(ctx, scope.Namespace)
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if scope.Selector != "" {
		snapshots, err := c.Cluster.List(ctx, scope.Namespace, scope.Selector)
		if err != nil {
			return nil, err
		}
		selected := map[kubernetes.Key]update.History{}
		for _, snapshot := range snapshots {
			selected[snapshot.Key] = histories[snapshot.Key]
		}
		histories = selected
	}
	var all []*update.Update
	for _, history := range histories {
		all = append(all, update.Fold(update.Workload{}, history).All...)
	}
	slices.SortFunc(all, func(a, b *update.Update) int {
		return cmp.Or(
			a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Namespace, b.Namespace),
			cmp.Compare(a.Spec.Workload.Name, b.Spec.Workload.Name), cmp.Compare(a.Spec.Sequence, b.Spec.Sequence),
			cmp.Compare(a.Name, b.Name))
	})
	return all, nil
}
