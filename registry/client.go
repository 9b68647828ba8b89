// Package registry reads tags, digests and manifests from container registries,
// with one request for all callers that share a repository and a credential.
//
// Calls block and are safe for concurrent use. Where a call takes since, it
// returns the answer to a request that started at or after that instant,
// whether that request is new, in flight or over.
package registry

import (
	"context"
	"fmt"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry/internal/memo"
)

const (
	fetchTimeout   = 90 * time.Second
	listingTimeout = 5 * time.Minute
	errorCacheTTL  = 5 * time.Second
	// An answer that the next poll replaces is kept briefly. One that costs quota or
	// an API request outlasts a monthly schedule.
	shortCacheTTL   = 2 * time.Hour
	longCacheTTL    = 35 * 24 * time.Hour
	maxCacheEntries = 30_000
)

// Options configure a Client. The zero value reads public images over HTTPS.
type Options struct {
	// Insecure turns TLS checks off and lets every host fall back to HTTP.
	Insecure bool
	// PlainHTTP lists the hosts that are reached over HTTP.
	PlainHTTP []string
	// CAFiles maps a host to a PEM file of authorities, trusted beside the system's.
	CAFiles map[string]string
	// Mirrors maps a host to the HOST[:PORT][/PREFIX] that is asked in its place.
	// Credentials and the options above are matched against the host really asked.
	Mirrors map[string]string
	// DockerConfig is the JSON of a Docker config. Its logins serve every Access, after that one's own.
	DockerConfig string
	// UserDockerConfig adds the user's Docker config and its credential helpers.
	UserDockerConfig bool
	// CloudIdentity adds the process's AWS, Google or Azure identity, for that cloud's hosts.
	CloudIdentity bool
	// Secrets reads pull secrets. It may be nil.
	Secrets SecretReader
	// DropTag, unless nil, names the tags to leave out of every list. They take no memory, and do not change its Sum.
	DropTag func(tag string) bool
	// TrackChanges lets Tags.ChangesSince answer. Two equal sets of tags may then differ under ==.
	TrackChanges bool
	// UserAgent is "skeg" if empty.
	UserAgent string
	// Registerer takes the skeg_registry_* metrics. It may be nil.
	Registerer prometheus.Registerer
}

// SecretReader reads pull secrets by name. Its errors do not stop other sources from being tried.
type SecretReader interface {
	// PullSecrets returns the names in a ServiceAccount's imagePullSecrets; nil, nil if it is missing.
	PullSecrets(ctx context.Context, namespace, serviceAccount string) ([]string, error)
	// DockerConfig returns the .dockerconfigjson or .dockercfg bytes of a Secret;
	// nil, nil if it is missing or of another type.
	DockerConfig(ctx context.Context, namespace, name string) ([]byte, error)
}

// Access says whose credentials a call may use.
type Access struct {
	// Namespace is empty for a call that belongs to no workload.
	Namespace string
	// ServiceAccount is "default" if empty.
	ServiceAccount string
	// Secrets names the setting's pull secrets, then the pod template's.
	Secrets []string
}

// Client talks to all registries.
type Client struct {
	hosts   *hostPool
	sources *credentialSources
	lists   *listSettings

	workingCredentials *memo.Cache[cacheKey, workingCredential]
	authorizations     *memo.Cache[cacheKey, authorization]
	tags               *memo.Cache[cacheKey, cachedTags]
	digests            *memo.Cache[cacheKey, image.Digest]
	manifests          *memo.Cache[cacheKey, parsedManifest]
	configs            *memo.Cache[cacheKey, imageConfig]
	// recentReads has the manifests and the configs that a credential read last, newest first.
	recentReads *memo.Cache[cacheKey, []string]
}

// listSettings is how a Client reads and keeps tag lists.
type listSettings struct {
	dropTag      func(string) bool
	trackChanges bool
	budget       *semaphore.Weighted
	sizes        *listSizes
}

// cacheKey includes the credential, so that an answer reaches only those who could have fetched it.
type cacheKey struct {
	repository image.Repository
	credential fingerprint
	reference  string
}

// New checks the options and returns a Client. It sends nothing.
func New(options Options) (*Client, error) {
	sources, err := newCredentialSources(options)
	if err != nil {
		return nil, err
	}
	hosts, err := newHostPool(options)
	if err != nil {
		return nil, err
	}
	return &Client{
		hosts:   hosts,
		sources: sources,
		lists: &listSettings{
			dropTag: options.DropTag, trackChanges: options.TrackChanges, budget: semaphore.NewWeighted(listBudget), sizes: newListSizes(),
		},
		workingCredentials: memo.New[cacheKey, workingCredential](cacheLimits(fetchTimeout, shortCacheTTL)),
		authorizations:     memo.New[cacheKey, authorization](memo.Limits{Timeout: fetchTimeout, Idle: shortCacheTTL, Entries: maxCacheEntries}),
		tags:               memo.New[cacheKey, cachedTags](cacheLimits(listingTimeout, shortCacheTTL)),
		digests:            memo.New[cacheKey, image.Digest](cacheLimits(fetchTimeout, shortCacheTTL)),
		manifests:          memo.New[cacheKey, parsedManifest](cacheLimits(fetchTimeout, longCacheTTL)),
		configs:            memo.New[cacheKey, imageConfig](cacheLimits(fetchTimeout, longCacheTTL)),

		recentReads: memo.New[cacheKey, []string](cacheLimits(fetchTimeout, longCacheTTL)),
	}, nil
}

func cacheLimits(timeout, idle time.Duration) memo.Limits {
	return memo.Limits{Timeout: timeout, Idle: idle, Entries: maxCacheEntries, Failure: func(err error) time.Duration {
		if _, limited := RetryAt(err); limited {
			return 0 // The host knows when the wait ends.
		}
		return errorCacheTTL
	}}
}

// Forget frees what is kept of a repository that no caller needs any more.
func (c *Client) Forget(repo image.Repository) {
	resolved := c.hosts.target(repo).repository
	matches := func(key cacheKey) bool { return key.repository == resolved }
	for _, forget := range []func(func(cacheKey) bool){
		c.workingCredentials.ForgetWhere, c.authorizations.ForgetWhere, c.tags.ForgetWhere,
		c.digests.ForgetWhere, c.manifests.ForgetWhere, c.configs.ForgetWhere, c.recentReads.ForgetWhere,
	} {
		forget(matches)
	}
	if c.sources.userConfig != nil {
		c.sources.userConfig.cache.Forget(string(resolved))
	}
}

// CredentialSource names the credential that opens a repository, such as
// "Secret team-a/pull" or "anonymous". If none does, it names the first one tried.
func (c *Client) CredentialSource(ctx context.Context, a Access, repo image.Repository) string {
	s, _ := c.workingSession(ctx, a, repo)
	return s.credential.source
}

// Remote returns the repository that is really asked, and options that make
// go-containerregistry read it with this Client's credentials, tokens and limits.
func (c *Client) Remote(ctx context.Context, a Access, repo image.Repository) (name.Repository, []remote.Option, error) {
	s, err := c.workingSession(ctx, a, repo)
	if err != nil {
		return name.Repository{}, nil, fmt.Errorf("open %q: %w", repo, err)
	}
	registry, err := name.NewRegistry(s.host.address)
	if err != nil {
		return name.Repository{}, nil, fmt.Errorf("open %q: %w", repo, err)
	}
	// This marks the transport as complete, or the library would add a ping and retries of its own.
	complete, err := transport.FromToken(registry, authn.Anonymous, s, &transport.Challenge{}, nil)
	if err != nil {
		return name.Repository{}, nil, fmt.Errorf("open %q: %w", repo, err)
	}
	return registry.Repo(s.path), []remote.Option{remote.WithTransport(complete), remote.WithContext(ctx)}, nil
}
