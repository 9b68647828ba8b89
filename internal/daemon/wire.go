package daemon

import (
	"context"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/sirupsen/logrus"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/controller"
	"skeg.dev/skeg/internal/cosign"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/notify"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/ui"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
	"skeg.dev/skeg/trigger/webhook"
)

// daemon holds the parts of one process.
type daemon struct {
	Config
	log     *logrus.Logger
	metrics *prometheus.Registry
	// synced is closed once the caches are in sync.
	synced chan struct{}

	conn         *connection
	setup        kube.Setup
	capabilities capabilities

	cluster        *kubernetes.Client
	cache          *kubernetes.Cache
	records        *store.Records
	upstreams      *upstream.Watcher
	crd            *crdInstaller
	registries     *registry.Client
	inbox          *store.Inbox
	baselines      *store.Baselines
	notifier       *notify.Dispatcher
	webhookHandler *webhook.Handler
	controller     *controller.Controller
	// elector is nil unless there may be several replicas.
	elector *kube.Elector
	leading atomic.Bool
	// ui is nil unless the web page is on.
	ui *ui.Page
}

// prepare checks the configuration and then the cluster.
func (d *daemon) prepare(ctx context.Context) error {
	d.metrics = prometheus.NewRegistry()
	d.metrics.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if err := d.check(); err != nil {
		return err
	}
	defaults, err := d.defaults()
	if err != nil {
		return err
	}
	options, err := d.Registry.Options()
	if err != nil {
		return err
	}
	if d.notifier, err = notify.New(d.notify, d.log, d.metrics); err != nil {
		return err
	}
	d.upstreams = &upstream.Watcher{}
	if d.upstreams.Clusters, err = d.upstreamClusters(); err != nil {
		return err
	}
	if d.conn, err = d.connect(ctx); err != nil {
		return err
	}
	d.cluster = kubernetes.NewClient(d.conn.api, defaults)
	options.Secrets, options.UserDockerConfig, options.Registerer = d.cluster, !d.conn.inCluster, d.metrics
	options.DropTag, options.TrackChanges = policy.IsArtifact, true
	if d.registries, err = registry.New(options); err != nil {
		return err
	}
	d.setup = d.setupIn(d.conn.home)
	d.capabilities, err = preflight(ctx, d.conn, d.setup)
	return err
}

// wire creates the remaining parts, without starting them.
func (d *daemon) wire(ctx context.Context) error {
	requeue := func(key kubernetes.Key) {
		d.controller.Changed(key)
		d.refreshPage(key)
	}
	changed := func(key kubernetes.Key) {
		d.upstreams.Changed(key)
		requeue(key)
	}
	scope := kubernetes.Scope{Namespaces: d.watched(), LabelSelector: d.selector, Nodes: d.capabilities.nodes, AlsoNotify: d.upstreams.IsFollowed}
	scope.OnNamespace = func(name string) { d.controller.NamespaceChanged(name) }
	d.cache = kubernetes.NewCache(d.cluster, scope, changed)
	recordClient, err := store.NewRecordClient(d.conn.config, kubernetes.ManagerDaemon)
	if err != nil {
		return err
	}
	var recordsIn []string
	if d.capabilities.records {
		recordsIn = d.watched()
	}
	d.records = store.NewRecords(recordClient, recordsIn, changed)
	d.upstreams.Client, d.upstreams.Cache, d.upstreams.Records, d.upstreams.Scope, d.upstreams.OnChange = d.cluster, d.cache, d.records, scope, requeue
	d.crd = &crdInstaller{api: d.conn.api.CoreV1().RESTClient(), dryRun: d.dryRun, log: d.log}
	d.records.OnMissing = d.crd.reinstall
	var configMaps typedcorev1.ConfigMapInterface
	if !d.dryRun {
		configMaps = d.conn.api.CoreV1().ConfigMaps(d.setup.Home)
	}
	d.baselines = store.NewBaselines(configMaps, d.setup.Baselines(), d.log)
	d.inbox = store.NewInbox(store.InboxOptions{
		Client: configMaps, Name: d.setup.Inbox(), Log: d.log, OnHint: func(hint image.Hint) { d.controller.Hinted(hint) },
	})
	d.wireController(ctx)
	if err := d.wireWebhooks(); err != nil {
		return err
	}
	d.wirePage(recordClient)
	return nil
}

func (d *daemon) wireController(ctx context.Context) {
	events := d.cluster.Events(ctx)
	events.Instance = d.setup.Home + "/" + d.setup.Instance
	deliverers, notifier := d.deliverers(ctx)
	options := controller.Options{
		Cache: d.cache, Cluster: d.cluster, Inspector: d.cluster, Events: events,
		Records: d.records, Upstreams: d.upstreams, Notifier: notifier, Deliverers: deliverers, LastOutage: d.conn.outages.Last,
		Scan: scan.Options{
			Resolver: scan.Resolver{Registry: d.registries, Verifier: cosign.New(d.registries, d.cluster)},
			Inbox:    d.inbox, Baselines: d.baselines, OnUntracked: d.registries.Forget, OnNewResult: d.refreshPage,
		},
		DryRun: d.dryRun, Retention: d.recordRetention, MaxRollouts: int(d.maxRollouts), FailureLogLines: int64(d.failureLogLines),
		Log: d.log, Registerer: d.metrics,
	}
	if d.leaderElect && !d.dryRun {
		d.elector = kube.NewElector(d.conn.api.CoordinationV1(), d.setup.Home, d.setup.Instance)
		options.Lease = d.elector
	}
	d.controller = controller.New(options)
}

func (d *daemon) wireWebhooks() error {
	aliases, err := parsePairs("registry-alias", "FROM=TO", d.webhooks.aliases)
	if err != nil {
		return err
	}
	options := webhook.Options{
		LogOnly: d.webhooks.logOnly, Aliases: aliases, ArtifactoryHost: d.webhooks.artifactoryHost,
		Tracked: trackedRepositories{d.cache}, Inbox: d.inbox, Log: d.log, Registerer: d.metrics,
	}
	for _, text := range d.webhooks.tokens {
		options.Tokens = append(options.Tokens, strings.Split(strings.ReplaceAll(text, "\n", ","), ",")...)
	}
	if d.webhooks.basic {
		options.BasicUser, options.BasicPassword = d.webhooks.basicUser, d.webhooks.basicPassword
	}
	d.webhookHandler, err = webhook.New(options)
	return err
}

// trackedRepositories adapts the cache to the webhook handler.
type trackedRepositories struct{ *kubernetes.Cache }

func (t trackedRepositories) Workloads(repository image.Repository) int {
	return len(t.Tracking(repository))
}
