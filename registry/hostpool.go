package registry

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/netguard"
	"skeg.dev/skeg/registry/internal/keyring"
	"skeg.dev/skeg/registry/internal/memo"
)

const (
	dockerHubAddress = "registry-1.docker.io"
	hostTTL          = 25 * time.Hour
)

// hostPool maps repositories to the hosts that serve them.
type hostPool struct {
	insecure         bool
	userAgent        string
	plainHTTP        map[string]bool
	mirrors          map[string]string
	defaultTransport http.RoundTripper
	caTransports     map[string]http.RoundTripper // for hosts with their own CA
	metrics          *metrics
	pings            *memo.Cache[string, endpoint]
	bodyBudget       *semaphore.Weighted

	mu     sync.Mutex
	byName map[string]*host
}

// target is a repository at the host that is really asked.
type target struct {
	repository image.Repository
	host       *host
	path       string
}

func newHostPool(options Options) (*hostPool, error) {
	p := &hostPool{
		insecure:         options.Insecure,
		userAgent:        cmp.Or(options.UserAgent, "skeg"),
		plainHTTP:        map[string]bool{},
		mirrors:          map[string]string{},
		defaultTransport: newTransport(&tls.Config{InsecureSkipVerify: options.Insecure}), //nolint:gosec // The operator asked for it.
		caTransports:     map[string]http.RoundTripper{},
		pings:            memo.New[string, endpoint](memo.Limits{Timeout: fetchTimeout, Idle: longCacheTTL, Entries: maxCacheEntries}),
		bodyBudget:       semaphore.NewWeighted(bodyBudget),
		byName:           map[string]*host{},
	}
	for _, text := range options.PlainHTTP {
		name, err := parseHost(text)
		if err != nil {
			return nil, fmt.Errorf("use plain HTTP: %w", err)
		}
		p.plainHTTP[name] = true
	}
	for from, to := range options.Mirrors {
		if err := p.addMirror(from, to); err != nil {
			return nil, fmt.Errorf("set registry mirror: %w", err)
		}
	}
	for text, file := range options.CAFiles {
		if err := p.addCA(text, file); err != nil {
			return nil, fmt.Errorf("trust registry CA: %w", err)
		}
	}
	var err error
	p.metrics, err = newMetrics(options.Registerer)
	return p, err
}

func (p *hostPool) addMirror(from, to string) error {
	origin, err := parseHost(from)
	if err != nil {
		return err
	}
	mirror, prefix, err := parseLocation(to)
	if err != nil {
		return err
	}
	if _, err := image.Parse("example.com/" + strings.TrimPrefix(prefix+"/app", "/")); err != nil {
		return fmt.Errorf("prefix %q is not a repository path", prefix)
	}
	if strings.HasPrefix(strings.ToLower(strings.TrimSpace(to)), "http://") {
		p.plainHTTP[mirror] = true
	}
	p.mirrors[origin] = strings.TrimSuffix(mirror+"/"+prefix, "/")
	return nil
}

func (p *hostPool) addCA(text, file string) error {
	name, err := parseHost(text)
	if err != nil {
		return err
	}
	roots, err := loadCAPool(strings.TrimSpace(file))
	if err != nil {
		return err
	}
	p.caTransports[name] = newTransport(&tls.Config{RootCAs: roots, InsecureSkipVerify: p.insecure}) //nolint:gosec // As above.
	return nil
}

func newTransport(config *tls.Config) *http.Transport {
	transport := netguard.Transport(config)
	transport.HTTP2.MaxReceiveBufferPerStream = streamBuffer
	return transport
}

func (p *hostPool) target(repo image.Repository) target {
	if mirror, ok := p.mirrors[repo.Host()]; ok {
		repo = image.Repository(mirror + "/" + repo.Path())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	h := p.byName[repo.Host()]
	if h == nil {
		p.dropUnused()
		h = p.newHost(repo.Host())
		p.byName[h.name] = h
	}
	h.lastUsed = time.Now()
	return target{repository: repo, host: h, path: repo.Path()}
}

func (p *hostPool) newHost(name string) *host {
	h := &host{pool: p, name: name, address: name, schemes: []string{"https"}, rateLimits: rateLimits{}}
	if name == keyring.DockerHub {
		h.address = dockerHubAddress
	}
	switch {
	case p.plainHTTP[name]:
		h.schemes = []string{"http"}
	case p.insecure, netguard.IsLoopback(hostname(name)) && p.caTransports[name] == nil:
		h.schemes = []string{"https", "http"}
	}
	return h
}

func (p *hostPool) dropUnused() {
	for name, h := range p.byName {
		if time.Since(h.lastUsed) > hostTTL {
			delete(p.byName, name)
			p.metrics.forget(name)
		}
	}
}
