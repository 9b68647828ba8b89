package controller

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// The methods in this file implement the controller's interfaces on the fake cluster.

func (*cluster) key() kubernetes.Key {
	return kubernetes.Key{Kind: rollout.KindDeployment, Namespace: "shop", Name: "web"}
}

// snapshot leaves the untracked containers out of a cached workload, as the real cache does.
func (w *cluster) snapshot(cached bool) kubernetes.Snapshot {
	w.mu.Lock()
	defer w.mu.Unlock()
	workload := &kubernetes.Workload{
		Key: w.key(), UID: w.uid, ResourceVersion: strconv.Itoa(w.version), SeenAt: w.seenAt, State: w.state, RestartedFor: w.restart,
	}
	metadata := policy.Metadata{Annotations: w.settings}
	for _, name := range containers() {
		metadata.Containers = append(metadata.Containers, policy.Container{Name: name, Role: policy.RoleMain})
	}
	workload.Settings, workload.Invalid = policy.Parse(metadata, policy.Defaults{})
	for _, name := range containers() {
		if _, tracked := workload.Settings.Rule(name); tracked || !cached || workload.Invalid != nil {
			workload.Containers = append(workload.Containers, kubernetes.Container{Name: name, Role: policy.RoleMain, Image: w.images[name], PullAlways: true})
		}
	}
	return kubernetes.Snapshot{Workload: workload, Pods: slices.Clone(w.pods)}
}

func (w *cluster) Snapshot(kubernetes.Key) (kubernetes.Snapshot, bool) {
	w.locked(func() { w.reconciles++ })
	return w.snapshot(true), true
}

func (w *cluster) Tracking(image.Repository) []kubernetes.Key { return []kubernetes.Key{w.key()} }

func (*cluster) Namespace(string) *kubernetes.Namespace { return nil }

func (*cluster) Namespaces() []*kubernetes.Namespace { return nil }

func (w *cluster) Workloads() []*kubernetes.Workload {
	return []*kubernetes.Workload{w.snapshot(true).Workload}
}

func (w *cluster) Read(context.Context, kubernetes.Key) (kubernetes.Snapshot, error) {
	var takes time.Duration
	w.locked(func() {
		if w.reads, takes = w.reads+1, w.readTakes; w.panics {
			panic("a bug")
		}
	})
	time.Sleep(takes)
	return w.snapshot(false), nil
}

func (w *cluster) Patch(_ context.Context, _ *kubernetes.Workload, patch kubernetes.Patch) (int64, error) {
	var takes time.Duration
	w.locked(func() { takes = w.patchTakes })
	time.Sleep(takes)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conflicts > 0 {
		w.conflicts--
		return 0, errors.New("the object has been modified")
	}
	maps.Copy(w.images, patch.Images)
	for name, ref := range w.images {
		if w.admittedHost != "" {
			admitted, _ := image.Parse(w.admittedHost + "/" + name)
			w.images[name] = admitted.With(ref.Tag, ref.Digest)
		}
	}
	w.restart = cmp.Or(patch.RestartFor, w.restart)
	w.edited()
	return w.state.Generation, nil
}

func (w *cluster) Evict(_ context.Context, _ string, pod rollout.Pod) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.refusesEvictions {
		return &kubernetes.RefusedError{Why: "the disruption budget web needs 4 healthy pods", ByBudget: true}
	}
	w.evictions++
	w.pods = slices.DeleteFunc(w.pods, func(p rollout.Pod) bool { return p.UID == pod.UID })
	return nil
}

func (w *cluster) History(*kubernetes.Workload) update.History {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.records
}

func (w *cluster) Open(workload *kubernetes.Workload) update.History { return w.History(workload) }

// Save goes through JSON, which rounds times as the API server does.
func (w *cluster) Save(_ context.Context, u *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if isNew := w.records.Get(u.Name) == nil; isNew && w.quota > 0 && len(w.records) >= w.quota {
		return nil, apierrors.NewForbidden(schema.GroupResource{Resource: "imageupdates"}, u.Name, errors.New("exceeded quota: records"))
	}
	w.saves++
	var stored v1alpha1.ImageUpdate
	text, err := json.Marshal(u)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	stored.ResourceVersion, stored.UID = "1", types.UID(stored.Name)
	w.records = w.records.With(&stored)
	return &stored, err
}

func (w *cluster) Delete(_ context.Context, u *v1alpha1.ImageUpdate) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deletions++; w.refusesDeletions {
		return apierrors.NewForbidden(schema.GroupResource{Resource: "imageupdates"}, u.Name, errors.New("a policy forbids it"))
	}
	w.records = w.records.Without(u.Name)
	return nil
}

func (w *cluster) Hints(repository image.Repository) []image.Hint {
	return slices.DeleteFunc(w.All(), func(hint image.Hint) bool { return hint.Repository != repository })
}

func (w *cluster) All() []image.Hint {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.hints)
}

func (w *cluster) Done(hint image.Hint) {
	w.locked(func() { w.hints = slices.DeleteFunc(w.hints, func(held image.Hint) bool { return held == hint }) })
}

// registryClient is one replica's. Like the real one, it reuses a listing that is recent enough.
type registryClient struct {
	w        *cluster
	listings map[image.Repository]listing
}

type listing struct {
	started time.Time
	tags    registry.Tags
}

const roundTrip = 10 * time.Millisecond

func newRegistryClient(w *cluster) registryClient {
	return registryClient{w, map[image.Repository]listing{}}
}

func (c registryClient) Tags(_ context.Context, _ registry.Access, repo image.Repository, since time.Time) (tags registry.Tags, err error) {
	var takes time.Duration
	c.w.locked(func() {
		if repo.Path() == c.w.unlistable || repo.Path() == c.w.downRepository || c.w.registryDown {
			err = errors.New("503 Service Unavailable")
			return
		}
		if kept, ok := c.listings[repo]; !ok || kept.started.Before(since) {
			var all []string
			for nameAndTag := range c.w.served {
				if tag, ok := strings.CutPrefix(nameAndTag, repo.Path()+":"); ok {
					all = append(all, tag)
				}
			}
			c.w.listings++
			c.listings[repo], takes = listing{time.Now(), registry.NewTags(all...)}, c.w.listingTakes[repo.Path()]
		}
		tags = c.listings[repo].tags
	})
	time.Sleep(roundTrip + takes)
	return tags, err
}

func (c registryClient) Digest(_ context.Context, _ registry.Access, repo image.Repository, name string, _ time.Time) (image.Digest, error) {
	time.Sleep(roundTrip)
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	if c.w.registryDown || repo.Path() == c.w.downRepository {
		return "", errors.New("503 Service Unavailable")
	}
	digest, err := image.ParseDigest(name)
	if err != nil {
		digest = c.w.served[repo.Path()+":"+name]
	}
	if digest == "" || slices.Contains(c.w.deleted, digest) {
		return "", registry.ErrNotFound
	}
	return digest, nil
}

func (registryClient) Manifest(_ context.Context, _ registry.Access, _ image.Repository, digest image.Digest, _ []image.Platform) (image.Manifest, error) {
	return image.Manifest{Digest: digest, Builds: []image.Build{{Manifest: digest, Config: "config-" + digest}}}, nil
}

// Fetch only warms the real client's cache.
func (registryClient) Fetch(context.Context, registry.Access, image.Repository, string, time.Time, []image.Platform) (image.Manifest, error) {
	return image.Manifest{}, nil
}

func (*cluster) Receivers(notify.Notice) []string { return []string{"chat"} }

func (w *cluster) Send(_ string, notice notify.Notice, done func()) {
	var takes time.Duration
	w.locked(func() { w.sent, takes = append(w.sent, notice), w.sendingTakes[notice.Event] })
	if done != nil && takes > 0 {
		time.AfterFunc(takes, done)
	} else if done != nil {
		done()
	}
}

// noOutput has no Events and no logs.
type noOutput struct{}

func (noOutput) Add(*kubernetes.Workload, kubernetes.Event) {}

func (noOutput) AddOnce(context.Context, *kubernetes.Workload, kubernetes.Event) (bool, error) {
	return true, nil
}

func (noOutput) AddOnceToNamespace(context.Context, *kubernetes.Namespace, kubernetes.Event) (bool, error) {
	return true, nil
}

func (noOutput) Warnings(context.Context, string, string) ([]kubernetes.Warning, error) {
	return nil, nil
}

func (noOutput) LogTail(context.Context, string, string, string, int64) (string, error) {
	return "", nil
}

func (noOutput) ClaimIsExclusive(context.Context, string, string) (bool, error) { return false, nil }
