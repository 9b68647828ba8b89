package deliver

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/provider/kubernetes"
)

const patchTimeout = 30 * time.Second

// Patcher is the part of kubernetes.Client that Patch uses.
type Patcher interface {
	Patch(context.Context, *kubernetes.Workload, kubernetes.Patch) (generation int64, err error)
}

// Patch delivers a change by patching the workload, on condition that it has not changed since it was read.
type Patch struct{ Cluster Patcher }

// Deliver implements Deliverer.
func (p Patch) Deliver(ctx context.Context, change ChangeSet) (Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	generation, err := p.Cluster.Patch(ctx, change.Workload, kubernetes.Patch{Images: change.Images, RestartFor: change.RestartFor})
	// An admission webhook may answer with any of these codes.
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		err = Refused(err)
	}
	return Receipt{Generation: generation}, err
}

// Cancel has nothing to do, since a patch either lands at once or fails.
func (Patch) Cancel(context.Context, ChangeSet) error { return nil }
