// Package deliver gets a change into a workload's pod template.
package deliver

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// Deliverer is one way for a change to reach the pod template. Its methods may be slow, and the change may
// arrive long after Deliver has returned. The rollout begins when the template shows it, whoever wrote it.
type Deliverer interface {
	// Deliver may be called again for the same update, as after a restart, and must then not deliver it twice.
	Deliver(context.Context, ChangeSet) (update.Receipt, error)
	// Check says what has become of a change that was delivered and has not arrived.
	Check(context.Context, ChangeSet) (update.Receipt, error)
	// Cancel makes sure that a change which has not arrived never will. The update may never have been delivered.
	// If it is too late, Cancel returns the receipt of the delivery.
	Cancel(context.Context, ChangeSet) (update.Receipt, error)
}

// Deliverers has the Deliverer for each method of write-back. That of the empty method patches the workload.
type Deliverers map[policy.WriteBackMethod]Deliverer

func (d Deliverers) call(ctx context.Context, kind update.ActionKind, change ChangeSet) (update.Receipt, error) {
	method := change.Update.WriteBack.Method
	switch deliverer := d[method]; {
	case deliverer == nil:
		return update.Receipt{}, Refused(fmt.Errorf("write-back %s is off in this daemon; start it with --%s", method, method))
	case kind == update.Cancel:
		return deliverer.Cancel(ctx, change)
	case kind == update.Check:
		return deliverer.Check(ctx, change)
	default:
		return deliverer.Deliver(ctx, change)
	}
}

// ChangeSet is what one update changes in one workload.
type ChangeSet struct {
	// Workload is the version that the change was decided on.
	Workload *kubernetes.Workload
	// Update is the record as it is stored.
	Update *update.Update
	// Cause is the update that a rollback undoes, or nil.
	Cause *update.Update
	update.Write
	// Known has, by container, the images that a write-back may find in the workload's source.
	Known map[string][]image.Reference
	// Repeat is true if an earlier call may have made the write-back already.
	Repeat bool
	// Last is the receipt of this process's last call for the update, if that succeeded.
	Last update.Receipt
}

// ID marks the commit, the pull request or the Helm revision of an update, so that a later process can find it. It
// stays the same if the record is restored from a backup, and differs if a record's name is used again for other images.
func (c ChangeSet) ID() string {
	sum := sha256.Sum256(fmt.Append(nil, c.Update.Spec.RollbackOf, c.Update.Digests()))
	return fmt.Sprintf("%s/%s/%x", c.Update.Namespace, c.Update.Name, sum[:4])
}

// RefusedError means that the change is not allowed, so that trying again helps only once someone has acted.
type RefusedError struct{ error }

// Refused marks an error as a refusal.
func Refused(err error) error { return RefusedError{err} }

func (e RefusedError) Unwrap() error { return e.error }

// IsRefused reports whether the error is a refusal.
func IsRefused(err error) bool { return errors.As(err, new(RefusedError)) }

// WaitError means that nothing is wrong, and that the change has to wait for something else.
type WaitError struct {
	Message string
	// Until is when the wait will end. It may be zero.
	Until time.Time
}

func (e *WaitError) Error() string { return e.Message }

// WriteBackKey returns the write-back-key of a container, or nothing. The
// workload's own is for its first tracked container, and for others with the same repository.
func WriteBackKey(w *kubernetes.Workload, container string) string {
	settings := w.Settings.WriteBack
	if settings == nil || len(w.Settings.Rules) == 0 {
		return ""
	}
	if key := settings.ContainerKeys[container]; key != "" {
		return key
	}
	first, _ := w.Container(w.Settings.Rules[0].Container)
	if own, _ := w.Container(container); own.Image.Repository != first.Image.Repository {
		return ""
	}
	return settings.Key
}

// Preview says where a write-back would go.
type Preview struct {
	Repository string `json:"repository,omitempty"`
	Branch     string `json:"branch,omitempty"`
	// Release is a Helm release, as NAMESPACE/NAME.
	Release string `json:"release,omitempty"`
	// Key is the value, as write-back-key would name it.
	Key string `json:"key,omitempty"`
	// SharedWith names the release's other workloads that move with that value.
	SharedWith []string `json:"sharedWith,omitempty"`
	// Diff is what the next update would commit.
	Diff string `json:"diff,omitempty"`
}

// CheckSharing returns a WaitError if a write-back by this method would carry one of the other containers past its gates.
// State returns nil for a workload that this daemon does not watch.
func CheckSharing(state func(kubernetes.Key) *update.State, method policy.WriteBackMethod, shared []update.SharedValue) error {
	for _, other := range shared {
		key := kubernetes.Key(other.Workload)
		if s := state(key); s != nil {
			if obstacle := s.WriteBackObstacle(other.Container, other.To, method); obstacle != "" {
				return &WaitError{Message: fmt.Sprintf("container %s of %s shares the value %s, and %s", other.Container, key, other.Value, obstacle)}
			}
		}
	}
	return nil
}
