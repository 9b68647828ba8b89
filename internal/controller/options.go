package controller

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/sirupsen/logrus"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/deliver"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// Options are the controller's parts and limits.
type Options struct {
	Cache      Cache
	Cluster    Cluster
	Inspector  Inspector
	Events     Events
	Records    Records
	Notifier   notify.Sender
	Deliverers deliver.Deliverers
	Scan       scan.Options
	Upstreams  Upstreams
	// Lease is nil if there is only one replica.
	Lease Lease
	// LastOutage returns when the API server last failed to answer. It may be nil.
	LastOutage func() time.Time

	DryRun bool
	// MaxRollouts is how many workloads may roll at once. Zero means any number.
	MaxRollouts     int
	FailureLogLines int64
	// Retention is how long finished records are kept beyond the newest few.
	Retention time.Duration

	Log logrus.FieldLogger
	// Registerer may be nil.
	Registerer prometheus.Registerer
}

// Lease says whether this replica is still the leader. Held uses the local clock, so it
// can be wrong after the process was frozen. Confirm asks the API server.
type Lease interface {
	Held() bool
	Confirm(context.Context) error
}

// Cache has workloads as the watches last saw them.
type Cache interface {
	Snapshot(kubernetes.Key) (kubernetes.Snapshot, bool)
	Tracking(image.Repository) []kubernetes.Key
	Workloads() []*kubernetes.Workload
	Namespace(name string) *kubernetes.Namespace
	Namespaces() []*kubernetes.Namespace
}

// Cluster reads and changes workloads at the API server.
type Cluster interface {
	deliver.Patcher
	Read(context.Context, kubernetes.Key) (kubernetes.Snapshot, error)
	Evict(ctx context.Context, namespace string, pod rollout.Pod) error
}

// Upstreams reads the workloads that after settings name: from the watches, or from their API servers.
type Upstreams interface {
	Cached(context.Context, policy.Upstream) (*update.State, error)
	Live(context.Context, policy.Upstream) (*update.State, error)
}

// Inspector finds details for messages. No verdict or write depends on them.
type Inspector interface {
	Warnings(ctx context.Context, namespace, uid string) ([]kubernetes.Warning, error)
	LogTail(ctx context.Context, namespace, pod, container string, lines int64) (string, error)
	ClaimIsExclusive(ctx context.Context, namespace, claim string) (bool, error)
}

// Events writes Events on workloads.
type Events interface {
	Add(*kubernetes.Workload, kubernetes.Event)
	AddOnce(context.Context, *kubernetes.Workload, kubernetes.Event) (wrote bool, err error)
	AddOnceToNamespace(context.Context, *kubernetes.Namespace, kubernetes.Event) (wrote bool, err error)
}

// Records stores ImageUpdates. History shows the effect of Save and Delete at once.
type Records interface {
	History(*kubernetes.Workload) update.History
	// Open may leave out the records that are finished.
	Open(*kubernetes.Workload) update.History
	Save(context.Context, *v1alpha1.ImageUpdate) (*v1alpha1.ImageUpdate, error)
	Delete(context.Context, *v1alpha1.ImageUpdate) error
}
