// Package daemon is skeg run: it reads the configuration, wires the parts together and runs them.
package daemon

import (
	"context"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"skeg.dev/skeg/internal/server"
	"skeg.dev/skeg/internal/version"
)

// Run serves until the context ends. An error at startup is returned
// without being logged, and no workload has been changed at that point.
func Run(ctx context.Context, config Config, logOut io.Writer) error {
	log, err := config.newLog(logOut)
	if err != nil {
		return err
	}
	config.tuneGC()
	d := &daemon{Config: config, log: log, synced: make(chan struct{})}
	if err := d.prepare(ctx); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", d.listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer func() { _ = listener.Close() }()
	// The background tasks stop after the server, so that a webhook in progress can still be stored.
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	if err := d.wire(background); err != nil {
		return err
	}
	servePage, err := d.openPage(ctx)
	if err != nil {
		return err
	}
	d.logStart(listener.Addr())
	for _, run := range []func(context.Context){d.cache.Run, d.records.Run, d.upstreams.Run, d.notifier.Run, d.runInbox} {
		running.Go(func() { run(background) })
	}
	group, ctx := errgroup.WithContext(ctx)
	routes := server.Routes{Webhooks: d.webhookHandler, Metrics: d.metrics, Synced: d.synced, CheckReady: d.checkReady, Profiles: d.debug}
	group.Go(func() error { return server.Serve(ctx, listener, routes.Handler()) })
	group.Go(func() error { return servePage(ctx) })
	group.Go(func() error { return d.runWhenSynced(ctx) })
	defer log.Info("stopped")
	return group.Wait()
}

func (d *daemon) logStart(address net.Addr) {
	d.log.WithFields(logrus.Fields{
		"version": version.String(), "listen": address.String(), "cluster": d.conn.config.Host,
		"namespaces": d.namespaces, "instance": d.setup.Home + "/" + d.setup.Instance, "dryRun": d.dryRun,
	}).Info("starting")
	for _, warning := range slices.Concat(d.warnings, d.capabilities.limitations) {
		d.log.Warn(warning)
	}
}

func (d *daemon) runInbox(ctx context.Context) {
	if err := d.inbox.Run(ctx); err != nil && ctx.Err() == nil {
		d.log.WithError(err).Error("webhooks cannot be stored")
	}
}

// runWhenSynced waits for the caches, and then runs the controller whenever this replica leads.
func (d *daemon) runWhenSynced(ctx context.Context) error {
	const logInterval = 30 * time.Second
	loggedAt := time.Now()
	synced := func(context.Context) (bool, error) {
		unsynced := d.unsynced()
		if len(unsynced) > 0 && time.Since(loggedAt) >= logInterval {
			d.log.Info("not ready yet: still reading " + strings.Join(unsynced, ", "))
			loggedAt = time.Now()
		}
		return len(unsynced) == 0, nil
	}
	if wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, synced) == nil {
		close(d.synced)
		d.log.Info("ready")
		if d.elector != nil {
			return d.elector.Run(ctx, d.lead)
		}
		d.lead(ctx)
	}
	return nil
}

// unsynced names what has not been listed yet.
func (d *daemon) unsynced() (names []string) {
	if !d.cache.Synced() {
		names = append(names, "workloads and their pods")
	}
	if !d.records.Synced() {
		names = append(names, "ImageUpdates")
	}
	if !d.inbox.Synced() {
		names = append(names, "stored webhooks")
	}
	return names
}

func (d *daemon) lead(ctx context.Context) {
	d.leading.Store(true)
	defer d.leading.Store(false)
	if d.elector != nil {
		d.log.Info("this replica leads")
		defer d.log.Info("this replica has stopped leading")
	}
	exists := map[types.UID]bool{}
	for _, w := range d.cache.Workloads() {
		exists[w.UID] = true
	}
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := d.baselines.Load(ctx, func(uid types.UID) bool { return exists[uid] })
		if err != nil {
			d.log.WithError(err).Warn("will try again")
		}
		return err == nil, nil
	})
	if err != nil {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { d.baselines.Run(ctx) })
	running.Go(func() { d.watchHelmValues(ctx) })
	d.controller.Run(ctx)
	running.Wait()
}
