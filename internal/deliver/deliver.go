// Package deliver gets a change into a workload's pod template.
package deliver

import (
	"context"
	"errors"

	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/kubernetes"
)

// Deliverer is one way for a change to reach the pod template. Its methods may be slow, and the change may
// arrive long after Deliver has returned. The rollout begins when the template shows it, whoever wrote it.
type Deliverer interface {
	// Deliver may be called again for the same update, as after a restart, and must then not deliver it twice.
	Deliver(context.Context, ChangeSet) (Receipt, error)
	// Cancel makes sure that a change which has not arrived never will. The update may never have been delivered.
	Cancel(context.Context, ChangeSet) error
}

// ChangeSet is what one update changes in one workload.
type ChangeSet struct {
	// Workload is the version that the change was decided on.
	Workload *kubernetes.Workload
	// Update names the record.
	Update string
	update.Write
}

// Receipt is the result of a delivery.
type Receipt struct {
	// Generation is the workload's generation with the change in it. It is zero if the change has yet to arrive.
	Generation int64
}

// RefusedError means that the change is not allowed, so that trying again helps only once someone has acted.
type RefusedError struct{ error }

// Refused marks an error as a refusal.
func Refused(err error) error { return RefusedError{err} }

func (e RefusedError) Unwrap() error { return e.error }

func isRefused(err error) bool { return errors.As(err, new(RefusedError)) }
