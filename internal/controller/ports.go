package controller

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"
	"k8s.io/apimachinery/pkg/types"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Options are the controller's parts and limits.
type Options struct {
	Cache     Cache
	Cluster   Cluster
	Inspector Inspector
	Events    Events
	Records   Records
	Inbox     Inbox
	Baselines Baselines
	Notifier  Notifier
	Resolver  resolve.Resolver
	// Lease is nil where there is only one replica.
	Lease Lease
	// LastOutage is when the API server last failed to answer. It may be nil.
	LastOutage func() time.Time
	// Untracked is told of a repository that no workload tracks any more. It may be nil.
	Untracked func(image.Repository)

	DryRun bool
	// MaxRollouts is how many workloads may roll at once. Zero means any number.
	MaxRollouts     int
	FailureLogLines int64

	Log logrus.FieldLogger
	// Registerer may be nil.
	Registerer prometheus.Registerer
}

// Lease says whether this replica still leads. A process that was frozen may not know.
type Lease interface {
	// Held goes by the clock. Confirm asks the API server.
	Held() bool
	Confirm(context.Context) error
}

// Cache shows workloads as the watches last saw them.
type Cache interface {
	Snapshot(kubernetes.Key) (kubernetes.Snapshot, bool)
	Tracking(image.Repository) []kubernetes.Key
	Workloads() []*kubernetes.Workload
}

// Cluster reads and changes workloads at the API server.
type Cluster interface {
	Read(context.Context, kubernetes.Key) (kubernetes.Snapshot, error)
	Patch(context.Context, *kubernetes.Workload, kubernetes.Patch) (generation int64, err error)
	Evict(ctx context.Context, namespace string, pod rollout.Pod) error
}

// Inspector finds details for causes and warnings. None of them decides a verdict or a write.
type Inspector interface {
	Warnings(ctx context.Context, namespace, uid string) ([]kubernetes.Warning, error)
	LogTail(ctx context.Context, namespace, pod, container string, lines int64) (string, error)
	ClaimIsExclusive(ctx context.Context, namespace, claim string) (bool, error)
}

// Events writes Events on workloads.
type Events interface {
	Add(*kubernetes.Workload, kubernetes.Event)
	AddOnce(context.Context, *kubernetes.Workload, kubernetes.Event) (wrote bool, err error)
}

// Records keeps ImageUpdates. History shows what Save and Delete did at once.
type Records interface {
	History(*kubernetes.Workload) record.History
	Save(context.Context, *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error)
	Delete(context.Context, *v1alpha1.ImageUpdate) error
}

// Inbox keeps hints until they have been acted on.
type Inbox interface {
	Hints(image.Repository) []image.Hint
	All() []image.Hint
	Done(image.Hint)
}

// Baselines keeps the first digest seen where there are no pods.
type Baselines interface {
	Get(uid types.UID, container string, ref image.Reference) image.Digest
	Put(uid types.UID, container string, ref image.Reference, digest image.Digest)
	Forget(uid types.UID, container string)
}

// Notifier delivers notices in the background.
type Notifier interface {
	Receivers(notify.Notice) []string
	Send(receiver string, notice notify.Notice, done func())
}
