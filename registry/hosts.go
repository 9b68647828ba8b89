package registry

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry/internal/keyring"
	"skeg.dev/skeg/registry/internal/memo"
)

const (
	dockerHubAddress = "registry-1.docker.io"
	keepHost         = 25 * time.Hour
)

// hosts maps repositories to the hosts that serve them.
type hosts struct {
	insecure  bool
	userAgent string
	plain     map[string]bool
	mirrors   map[string]string
	standard  http.RoundTripper
	private   map[string]http.RoundTripper // for hosts with their own CA
	metrics   *metrics
	pings     *memo.Cache[string, endpoint]

	mu    sync.Mutex
	known map[string]*host
}

// target is a repository at the host that is really asked.
type target struct {
	repository image.Repository
	host       *host
	path       string
}

func newHosts(options Options) (*hosts, error) {
	hs := &hosts{
		insecure:  options.Insecure,
		userAgent: cmp.Or(options.UserAgent, "skeg"),
		plain:     map[string]bool{},
		mirrors:   map[string]string{},
		standard:  newTransport(&tls.Config{InsecureSkipVerify: options.Insecure}), //nolint:gosec // The operator asked for it.
		private:   map[string]http.RoundTripper{},
		pings:     memo.New[string, endpoint](memo.Limits{Timeout: fetchTimeout, Idle: keepLong, Entries: cacheEntries}),
		known:     map[string]*host{},
	}
	for _, text := range options.PlainHTTP {
		name, err := parseHost(text)
		if err != nil {
			return nil, fmt.Errorf("use plain HTTP: %w", err)
		}
		hs.plain[name] = true
	}
	for from, to := range options.Mirrors {
		if err := hs.addMirror(from, to); err != nil {
			return nil, fmt.Errorf("set registry mirror: %w", err)
		}
	}
	for text, file := range options.CAFiles {
		if err := hs.addAuthority(text, file); err != nil {
			return nil, fmt.Errorf("trust registry CA: %w", err)
		}
	}
	var err error
	hs.metrics, err = newMetrics(options.Registerer)
	return hs, err
}

func (hs *hosts) addMirror(from, to string) error {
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
		hs.plain[mirror] = true
	}
	hs.mirrors[origin] = strings.TrimSuffix(mirror+"/"+prefix, "/")
	return nil
}

func (hs *hosts) addAuthority(text, file string) error {
	name, err := parseHost(text)
	if err != nil {
		return err
	}
	roots, err := loadAuthorities(strings.TrimSpace(file))
	if err != nil {
		return err
	}
	hs.private[name] = newTransport(&tls.Config{RootCAs: roots, InsecureSkipVerify: hs.insecure}) //nolint:gosec // As above.
	return nil
}

func (hs *hosts) target(repo image.Repository) target {
	if mirror, ok := hs.mirrors[repo.Host()]; ok {
		repo = image.Repository(mirror + "/" + repo.Path())
	}
	hs.mu.Lock()
	defer hs.mu.Unlock()
	h := hs.known[repo.Host()]
	if h == nil {
		hs.dropUnused()
		h = hs.newHost(repo.Host())
		hs.known[h.name] = h
	}
	h.used = time.Now()
	return target{repository: repo, host: h, path: repo.Path()}
}

func (hs *hosts) newHost(name string) *host {
	h := &host{all: hs, name: name, address: name, schemes: []string{"https"}, waits: waits{}}
	if name == keyring.DockerHub {
		h.address = dockerHubAddress
	}
	switch {
	case hs.plain[name]:
		h.schemes = []string{"http"}
	case hs.insecure, isLoopback(hostname(name)) && hs.private[name] == nil:
		h.schemes = []string{"https", "http"}
	}
	return h
}

func (hs *hosts) dropUnused() {
	for name, h := range hs.known {
		if time.Since(h.used) > keepHost {
			delete(hs.known, name)
			hs.metrics.forget(name)
		}
	}
}
