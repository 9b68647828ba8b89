package deliver

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/internal/update"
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
func (p Patch) Deliver(ctx context.Context, change ChangeSet) (update.Receipt, error) {
	ctx, cancel := context.WithTimeout(ctx, patchTimeout)
	defer cancel()
	generation, err := p.Cluster.Patch(ctx, change.Workload, kubernetes.Patch{Images: change.Images, RestartFor: change.RestartFor})
	return update.Receipt{Generation: generation}, ClassifyAPIError(err)
}

// ClassifyAPIError marks the API server's answer as a refusal if it is one. An admission webhook may answer with any of these codes.
func ClassifyAPIError(err error) error {
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsInternalError(err) {
		return Refused(err)
	}
	return err
}

// Cancel has nothing to do, since a patch either lands at once or fails.
func (Patch) Cancel(context.Context, ChangeSet) (update.Receipt, error) { return update.Receipt{}, nil }

// Check has nothing to do either.
func (Patch) Check(context.Context, ChangeSet) (update.Receipt, error) { return update.Receipt{}, nil }
