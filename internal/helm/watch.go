package helm

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/internal/informer"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
)

// resyncInterval is how often the annotations are compared with the releases, because kubectl rollout undo can
// restore an old one. The comparison needs no request.
const resyncInterval = 10 * time.Second

// removalDelay covers the moment in an upgrade at which no revision is deployed. A
// workload that lost its policy then would lose its pending update's votes.
const removalDelay = 5 * time.Second

// Watcher copies the settings in each release's keel block to an annotation on its workloads.
// So the command line and the web page see them with no access to Helm's Secrets.
type Watcher struct {
	Core typedcorev1.CoreV1Interface
	// Namespaces has one empty name to mean all.
	Namespaces []string
	Workloads  func() []*kubernetes.Workload
	Log        logrus.FieldLogger

	mu sync.Mutex
	// revisions has the deployed revisions, by the name of their Secret.
	revisions map[types.NamespacedName]*deployedRevision
	changed   chan struct{}
	// unwantedSince has the workloads whose annotation no release calls for.
	unwantedSince map[kubernetes.Key]time.Time
}

// deployedRevision is all that is kept of a revision.
type deployedRevision struct {
	meta     metav1.ObjectMeta
	release  types.NamespacedName
	number   int
	settings map[kubernetes.Key]string
}

func (r *deployedRevision) GetObjectMeta() metav1.Object { return &r.meta }

// Run watches until the context ends. It is for the leader alone.
func (w *Watcher) Run(ctx context.Context) {
	w.revisions, w.changed, w.unwantedSince = map[types.NamespacedName]*deployedRevision{}, make(chan struct{}, 1), nil
	var running sync.WaitGroup
	defer running.Wait()
	// Each namespace has its own set, so that one which may not be read delays no other.
	sets := map[string]*informer.Set{}
	for _, namespace := range w.Namespaces {
		set := &informer.Set{}
		source := informer.Source{Client: w.Core.RESTClient(), Resource: "secrets", Namespace: namespace, LabelSelector: "owner=helm,status=" + statusDeployed}
		informer.Watch(set, source, &corev1.Secret{}, w.convert, w.revisionChanged)
		sets[namespace] = set
		running.Go(func() { set.Run(ctx) })
	}
	for wait := time.Second; ctx.Err() == nil; wait = min(2*wait, resyncInterval) {
		select {
		case <-ctx.Done():
		case <-w.changed:
			wait = time.Second / 2 // The workloads of a new release may have yet to reach the cache.
		case <-time.After(wait):
		}
		synced := map[string]bool{}
		for namespace, set := range sets {
			synced[namespace] = set.Synced()
		}
		w.reconcile(ctx, synced)
	}
}

func (w *Watcher) convert(o runtime.Object) *deployedRevision {
	secret := o.(*corev1.Secret)
	revision := &deployedRevision{meta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, ResourceVersion: secret.ResourceVersion}}
	r, err := decodeRelease(secret)
	if err == nil {
		revision.release, revision.number = types.NamespacedName{Namespace: secret.Namespace, Name: r.Name}, r.Version
		revision.settings, err = r.keelSettings()
	}
	if err != nil && secret.DeletionTimestamp == nil {
		w.Log.WithField("secret", secret.Namespace+"/"+secret.Name).Warn("the keel block of a Helm release is ignored, or a part of it: " + update.CleanMessage(err.Error()))
	}
	return revision
}

func (w *Watcher) revisionChanged(before, after *deployedRevision) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if after == nil {
		delete(w.revisions, types.NamespacedName{Namespace: before.meta.Namespace, Name: before.meta.Name})
		return
	}
	w.revisions[types.NamespacedName{Namespace: after.meta.Namespace, Name: after.meta.Name}] = after
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

// wanted returns the annotations that the newest deployed revision of each release calls for.
func (w *Watcher) wanted() map[kubernetes.Key]string {
	w.mu.Lock()
	defer w.mu.Unlock()
	newest := map[types.NamespacedName]*deployedRevision{}
	for _, r := range w.revisions {
		if other := newest[r.release]; other == nil || r.number > other.number {
			newest[r.release] = r
		}
	}
	all := map[kubernetes.Key]string{}
	for _, r := range newest {
		maps.Copy(all, r.settings)
	}
	return all
}

func (w *Watcher) reconcile(ctx context.Context, synced map[string]bool) {
	wanted, unwantedSince := w.wanted(), map[kubernetes.Key]time.Time{}
	for _, workload := range w.Workloads() {
		key := workload.Key
		if workload.HelmValues == wanted[key] || !synced[""] && !synced[key.Namespace] {
			continue
		}
		if wanted[key] == "" {
			if unwantedSince[key] = cmp.Or(w.unwantedSince[key], time.Now()); time.Since(unwantedSince[key]) < removalDelay {
				continue
			}
		}
		if err := w.annotate(ctx, key, wanted[key]); err != nil && ctx.Err() == nil {
			w.Log.WithField("workload", key.String()).WithError(err).Warn("will try again")
		}
	}
	w.unwantedSince = unwantedSince
}

func (w *Watcher) annotate(ctx context.Context, key kubernetes.Key, text string) error {
	ctx, cancel := context.WithTimeout(ctx, deliveryTimeout)
	defer cancel()
	marks := kubernetes.Marks{Annotations: map[string]*string{policy.HelmValuesAnnotation: nil}}
	if text != "" {
		marks.Annotations[policy.HelmValuesAnnotation] = &text
	}
	body, err := json.Marshal(map[string]kubernetes.Marks{"metadata": marks})
	if err != nil {
		return err
	}
	workload := liveWorkload{key: key}
	workload.kind, _ = updatableKind(key.Kind)
	_, err = workload.do(ctx, w.Core.RESTClient().Patch(types.MergePatchType).Param("fieldManager", kubernetes.ManagerDaemon).Body(body))
	return err
}
