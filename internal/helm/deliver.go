// Package helm writes updates to Helm releases, and reads Keel's settings from their values.
//
// An update stores a new revision with the value and the manifest's image changed, and then writes the workloads as
// Helm's field manager. It renders nothing and runs no hook. The revision is stored as deployed from the start, so no
// crash leaves the release locked, and its description leads a later process back to it.
package helm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

const (
	deliveryTimeout = time.Minute
	// descriptionPrefix begins the description of each revision that Skeg stores.
	descriptionPrefix = "Skeg: "
)

// Deliverer is the deliver.Deliverer for the method helm.
type Deliverer struct {
	Core typedcorev1.CoreV1Interface
	// Namespaces are those whose releases may be changed. One empty name means all.
	Namespaces []string
	// State returns another workload's state, or nil if this daemon does not watch it.
	State func(kubernetes.Key) *update.State
	Log   logrus.FieldLogger
}

func (d Deliverer) storageOf(w *kubernetes.Workload) (storage, error) {
	switch origin := w.Origin; {
	case origin == nil || origin.Release.Name == "":
		return storage{}, deliver.Refused(errors.New("the workload belongs to no Helm release; if Argo CD renders its chart, set write-back to git"))
	case origin.HelmRelease.Name != "":
		return storage{}, deliver.Refused(errors.New("the release is Flux's, which would undo the change; set write-back to git or pull-request"))
	case !slices.Contains(d.Namespaces, "") && !slices.Contains(d.Namespaces, origin.Release.Namespace):
		return storage{}, deliver.Refused(fmt.Errorf("the daemon may not change releases in namespace %s; add it to the chart's helm.namespaces", origin.Release.Namespace))
	}
	return storage{d.Core, w.Origin.Release}, nil
}

// Deliver implements deliver.Deliverer.
func (d Deliverer) Deliver(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	return d.call(ctx, change, true)
}

// Cancel implements deliver.Deliverer. If the revision has been stored, it finishes the update, so that the workloads
// match the release.
func (d Deliverer) Cancel(ctx context.Context, change deliver.ChangeSet) (update.Receipt, error) {
	receipt, err := d.call(ctx, change, false)
	if errors.As(err, new(*deliver.WaitError)) {
		return update.Receipt{}, nil // A Helm operation is under way, and it will write the workloads.
	}
	return receipt, err
}

// Check has nothing to do, since the workload is written in the same call as the revision.
func (Deliverer) Check(context.Context, deliver.ChangeSet) (update.Receipt, error) {
	return update.Receipt{}, nil
}

func (d Deliverer) call(ctx context.Context, change deliver.ChangeSet, mayStore bool) (_ update.Receipt, err error) {
	defer func() { err = deliver.ClassifyAPIError(err) }()
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	s, err := d.storageOf(change.Workload)
	if err != nil {
		return update.Receipt{}, err
	}
	latest, err := s.latest(ctx)
	switch {
	case err != nil:
		return update.Receipt{}, err
	case strings.HasSuffix(latest.Info.Description, "("+change.ID()+")"):
		previous, err := s.get(ctx, latest.Version-1)
		if err != nil {
			return update.Receipt{}, err
		}
		return d.finish(ctx, s, latest.Version, change, latest.movesSince(previous, change.Workload.Key.Namespace))
	case !mayStore:
		return update.Receipt{}, nil
	}
	return d.store(ctx, s, latest, change)
}

// store adds the revision, once every workload is known to accept its change.
func (d Deliverer) store(ctx context.Context, s storage, latest *release, change deliver.ChangeSet) (update.Receipt, error) {
	e, err := latest.edit(change.Workload, change.Images)
	if err != nil {
		return update.Receipt{}, deliver.Refused(fmt.Errorf("in Helm release %s: %w", s.NamespacedName, err))
	}
	if err := d.checkSharing(change, e); err != nil {
		return update.Receipt{}, err
	}
	if _, err := d.writeAll(ctx, change, e.moves, true); err != nil {
		return update.Receipt{}, err
	}
	if len(e.values.Changes()) == 0 && e.manifest == latest.Manifest {
		// The update of a workload that shares the value has stored it.
		return d.finish(ctx, s, latest.Version, change, nil)
	}
	summary, verb := change.Update.Status.Summary, "update"
	if change.Update.IsRollback() {
		verb = "roll back"
	}
	secret, err := latest.next(e.config, e.manifest, fmt.Sprintf("%s%s %s to %s (%s)", descriptionPrefix, verb, summary.Workload, summary.To, change.ID()), time.Now())
	if err == nil {
		// If Helm has begun an operation since, the name is taken.
		_, err = d.Core.Secrets(s.Namespace).Create(ctx, secret, metav1.CreateOptions{FieldManager: fieldManager})
	}
	if err != nil {
		return update.Receipt{}, fmt.Errorf("store revision %d of Helm release %s: %w", latest.Version+1, s.NamespacedName, err)
	}
	return d.finish(ctx, s, latest.Version+1, change, e.moves)
}

// checkSharing keeps an update from carrying another workload past its gates. A rollback does not wait.
func (d Deliverer) checkSharing(change deliver.ChangeSet, e *edit) error {
	var shared []update.SharedValue
	for _, moved := range e.moves {
		if _, isOwn := change.Images[moved.Name]; (!isOwn || moved.workload != change.Workload.Key) && !change.Update.IsRollback() {
			shared = append(shared, update.SharedValue{Value: e.keys[0].Path, To: moved.to, Workload: update.Key(moved.workload), Container: moved.Name})
		}
	}
	return deliver.CheckSharing(d.State, policy.WriteBackHelm, shared)
}

// finish does all that follows the storing of a revision. It may be repeated.
func (d Deliverer) finish(ctx context.Context, s storage, number int, change deliver.ChangeSet, moves []move) (update.Receipt, error) {
	if err := s.supersedeBefore(ctx, number); err != nil {
		// Helm goes by the newest revision that is deployed, and the next update tries again.
		d.Log.WithError(err).Warn("an earlier revision of the Helm release stays as it is")
	}
	generation, err := d.writeAll(ctx, change, moves, false)
	return update.Receipt{WriteBack: update.WriteBack{Revision: number}, Generation: generation}, err
}

// writeAll writes the update's own workload last, since no call follows once that one shows the change.
func (d Deliverer) writeAll(ctx context.Context, change deliver.ChangeSet, moves []move, dryRun bool) (int64, error) {
	var others []kubernetes.Key
	for _, moved := range moves {
		if moved.workload != change.Workload.Key && !slices.Contains(others, moved.workload) {
			others = append(others, moved.workload)
		}
	}
	own, err := readWorkload(ctx, d.Core.RESTClient(), change.Workload.Key)
	if err != nil {
		return 0, err
	}
	specChanged := own.GetUID() != change.Workload.UID || own.GetGeneration() != change.Workload.State.Generation
	// Once the revision is stored, a change to the metadata or the status must not stop the write.
	changedBeforeStore := dryRun && own.GetResourceVersion() != change.Workload.ResourceVersion
	if specChanged || changedBeforeStore {
		return 0, apierrors.NewConflict(own.kind.Resource.GroupResource(), own.GetName(), errors.New("it has changed since the update was decided"))
	}
	for _, key := range others {
		w, err := readWorkload(ctx, d.Core.RESTClient(), key)
		if due := w.dueMoves(moves, change); err == nil && len(due) > 0 {
			_, err = w.write(ctx, due, dryRun)
		}
		if err != nil && !apierrors.IsNotFound(err) {
			return 0, err
		}
	}
	return own.write(ctx, own.dueMoves(moves, change), dryRun)
}

// dueMoves returns the changes that the workload still needs, in the order of its containers. A container
// that shares the value is left alone if someone has given it another image than the release's or the update's own workload's.
func (w *liveWorkload) dueMoves(moves []move, change deliver.ChangeSet) []move {
	if w.Unstructured == nil {
		return nil
	}
	var due []move
	for _, moved := range moves {
		if _, isOwn := change.Images[moved.Name]; moved.workload != w.key || isOwn && w.key == change.Workload.Key {
			continue
		}
		live := w.imageOf(moved.container)
		matchesRelease := live == moved.Image || live.With(live.Tag, "") == moved.Image
		matchesUpdated := slices.ContainsFunc(change.Update.Changes, func(c *update.Change) bool {
			return c.From.Image == live.String()
		})
		if matchesRelease || matchesUpdated {
			due = append(due, moved)
		}
	}
	for _, c := range change.Workload.Containers {
		if to, isOwn := change.Images[c.Name]; isOwn && w.key == change.Workload.Key {
			due = append(due, move{container{Container: c, workload: w.key}, to})
		}
	}
	// The order of a patch's entries becomes the list's, and that of init containers matters.
	slices.SortStableFunc(due, func(a, b move) int { return w.position(a.container) - w.position(b.container) })
	return due
}

// Preview returns the value that holds a container's image. It has no diff, since the values around it may be secret.
func (d Deliverer) Preview(ctx context.Context, w *kubernetes.Workload, c kubernetes.Container) (deliver.Preview, error) {
	s, err := d.storageOf(w)
	if err != nil {
		return deliver.Preview{}, err
	}
	preview := deliver.Preview{Release: s.String()}
	latest, err := s.latest(ctx)
	if err != nil {
		return preview, err
	}
	e, err := latest.edit(w, map[string]image.Reference{c.Name: c.Image.With(c.Image.EffectiveTag()+"-next", "")})
	if err != nil {
		return preview, deliver.Refused(err)
	}
	preview.Key = e.keys[0].Path
	for _, moved := range e.moves {
		if name := moved.workload.String(); moved.workload != w.Key && !slices.Contains(preview.SharedWith, name) {
			preview.SharedWith = append(preview.SharedWith, name)
		}
	}
	return preview, nil
}
