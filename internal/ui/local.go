package ui

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/rest"

	"skeg.dev/skeg/internal/client"
	"skeg.dev/skeg/internal/kube"
	"skeg.dev/skeg/internal/store"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/internal/upstream"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/registry"
)

// LocalOptions say what skeg ui shows, and where.
type LocalOptions struct {
	Config *rest.Config
	// Namespace is empty to mean all.
	Namespace string
	Selector  string
	// Listen must be on loopback. It is 127.0.0.1:0 if it is empty.
	Listen   string
	Registry registry.Options
	// Out gets the page's address, on a line of its own.
	Out io.Writer
}

// Local serves the page with the caller's own credentials, until the context ends.
func Local(ctx context.Context, o LocalOptions) error {
	address := cmp.Or(strings.TrimSpace(o.Listen), "127.0.0.1:0")
	if err := CheckLocalAddress(address); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	defer func() { _ = listener.Close() }()
	l := &local{LocalOptions: o}
	if err := l.connect(ctx); err != nil {
		return err
	}
	if err := l.wire(listener.Addr().String()); err != nil {
		return err
	}
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { l.cache.Run(ctx) })
	running.Go(func() { l.records.Run(ctx) })
	if _, err := fmt.Fprintln(o.Out, l.page.options.URL); err != nil {
		return fmt.Errorf("print the page's address: %w", err)
	}
	return l.page.Serve(ctx, listener)
}

// CheckLocalAddress returns an error unless Local may listen on the address.
func CheckLocalAddress(address string) error {
	if !OnLoopback(address) {
		return fmt.Errorf("--listen %q is not a loopback address with a port, such as 127.0.0.1:8080; the page acts with your credentials", address)
	}
	return nil
}

// OnLoopback reports whether only this machine can reach a HOST:PORT.
func OnLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	isLoopback := strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
	return err == nil && isLoopback
}

// local holds the parts of skeg ui.
type local struct {
	LocalOptions
	api     kube.Clients
	outages kube.OutageTracker
	user    string
	nodes   bool
	// scopeWarning is set if the user may not read Namespaces.
	scopeWarning string

	cache   *kubernetes.Cache
	records *store.Records
	page    *Page
}

// connect checks the CRD and the permissions first, since the watches would otherwise retry for ever without saying why.
func (l *local) connect(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	l.Config = rest.CopyConfig(l.Config)
	// A timeout would cut every watch short.
	l.Config.QPS, l.Config.Burst, l.Config.Timeout = 100, 200, 0
	l.outages.Track(l.Config, isWatchFailure)
	if l.api, err = kube.NewClients(l.Config); err != nil {
		return fmt.Errorf("use the kubeconfig: %w", err)
	}
	if l.user, err = client.WhoAmI(ctx, l.api); err != nil {
		return err
	}
	if state, err := kube.CheckCRD(ctx, l.api.CoreV1().RESTClient()); err != nil {
		return err
	} else if state == kube.CRDMissing {
		return errors.New("this cluster has no ImageUpdates, so Skeg has never run in it; install Skeg, or check the kubeconfig's context")
	}
	setup := kube.Setup{Namespaces: []string{l.Namespace}, DryRun: true}
	denied, err := kube.DeniedPermissions(ctx, l.api.AuthorizationV1().SelfSubjectAccessReviews(), append(setup.Needs(), setup.RecordReads()...))
	if err != nil {
		return err
	}
	l.nodes = !slices.ContainsFunc(denied, func(n kube.Permission) bool { return n.Resource == "nodes" })
	if slices.ContainsFunc(denied, func(n kube.Permission) bool { return n.Resource == "namespaces" }) {
		l.scopeWarning = l.user + " may not watch Namespaces, so freezes and the settings on a Namespace may be missing here"
	}
	if required := slices.DeleteFunc(denied, func(n kube.Permission) bool { return n.Without != "" || n.Verb == "get" }); len(required) > 0 {
		return fmt.Errorf("%s may not %s; ask for the viewer role, or choose another namespace with --namespace", update.CleanMessage(l.user), kube.DescribePermissions(required))
	}
	return nil
}

func (l *local) wire(host string) error {
	cluster := kubernetes.NewClient(l.api, policy.Defaults{})
	l.Registry.Secrets, l.Registry.UserDockerConfig = cluster, true
	registries, err := registry.New(l.Registry)
	if err != nil {
		return err
	}
	records, err := store.NewRecordClient(l.Config, kubernetes.ManagerCommand)
	if err != nil {
		return err
	}
	upstreams := &upstream.Watcher{OnChange: func(key kubernetes.Key) { l.page.Changed(key) }}
	upstreams.Scope = kubernetes.Scope{Namespaces: []string{l.Namespace}, LabelSelector: l.Selector, Nodes: l.nodes, AlsoNotify: upstreams.IsFollowed}
	changed := func(key kubernetes.Key) {
		upstreams.Changed(key)
		l.page.Changed(key)
	}
	l.cache, l.records = kubernetes.NewCache(cluster, upstreams.Scope, changed), store.NewRecords(records, []string{l.Namespace}, changed)
	upstreams.Cache, upstreams.Records = l.cache, l.records
	log, token := logrus.New(), rand.Text()
	log.SetOutput(io.Discard) // The API server's audit log has the caller's own name.
	scope := []string{hostname(strings.TrimPrefix(l.Config.Host, "https://")), cmp.Or(l.Namespace, "all namespaces"), l.Selector}
	l.page = New(Options{
		Workloads: l.cache, Histories: l.records, Upstreams: upstreams, Registry: registries, Records: records,
		LastOutage: l.outages.Last,
		Guard:      tokenGuard(host, token, l.user),
		Cluster:    strings.TrimSuffix(strings.Join(scope, " · "), " · "), URL: "http://" + host + "/" + token + "/", Log: log,
		Namespaces: []string{l.Namespace}, Selector: l.Selector, ScopeWarning: l.scopeWarning, Logs: cluster, LogLines: maxLogLines,
	})
	l.page.permissions = &permissions{user: l.user, reviews: l.api.AuthorizationV1().SelfSubjectAccessReviews()}
	return nil
}

// isWatchFailure reports whether a watch has failed to start, as when a laptop is offline or a login has ended.
func isWatchFailure(request *http.Request, response *http.Response, err error) bool {
	switch {
	case !request.URL.Query().Has("watch"):
		return false
	case err != nil, response.StatusCode >= http.StatusInternalServerError, response.StatusCode == http.StatusUnauthorized:
		return true
	}
	// The page works for a person who may not read Namespaces.
	return response.StatusCode == http.StatusForbidden && !strings.HasSuffix(request.URL.Path, "/namespaces")
}
