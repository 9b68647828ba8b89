package registry

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"skeg.dev/skeg/registry/internal/keyring"
)

const (
	anonymousSource  = "anonymous"
	daemonSource     = "DOCKER_REGISTRY_CFG"
	userConfigSource = "the user's Docker config"
)

// fingerprint stands for a credential in cache keys. It is zero for anonymous access.
type fingerprint [sha256.Size]byte

type credential struct {
	id     fingerprint
	source string
	login  authn.AuthConfig
	// renew is set in place of login for a cloud's identity. It replaces a login from
	// before refusedAt, and says when to ask again.
	renew func(ctx context.Context, refusedAt time.Time) (authn.AuthConfig, time.Time, error)
}

func newCredential(source string, login authn.AuthConfig) credential {
	id := sha256.Sum256(fmt.Appendf(nil, "%q%q%q%q", login.Username, login.Password, login.IdentityToken, login.RegistryToken))
	return credential{id: id, source: source, login: login}
}

// candidates are the credentials that match a repository, in the order in which they are tried.
type candidates struct {
	credentials []credential
	// problems names the sources that could not be used.
	problems []string
}

func (cs *candidates) add(c credential) {
	if !slices.ContainsFunc(cs.credentials, func(other credential) bool { return other.id == c.id }) {
		cs.credentials = append(cs.credentials, c)
	}
}

func (cs *candidates) addMatches(source string, ring keyring.Keyring, t target) {
	for _, entry := range ring {
		switch {
		case !entry.Matches(t.host.name, t.path):
		case entry.Err != nil:
			cs.addProblem("read "+source, entry.Err)
		default:
			cs.add(newCredential(source, entry.Login))
		}
	}
}

func (cs *candidates) addProblem(action string, err error) {
	if err != nil {
		cs.problems = append(cs.problems, action+": "+cleanServerText(err.Error()))
	}
}

func (cs *candidates) id() fingerprint {
	ids := make([]byte, 0, 4*sha256.Size)
	for _, c := range cs.credentials {
		ids = append(ids, c.id[:]...)
	}
	return sha256.Sum256(ids)
}

// credentialSources finds credentials.
type credentialSources struct {
	reader     SecretReader
	accounts   *lookupCache[[]string]
	secrets    *lookupCache[secret]
	daemon     keyring.Keyring
	userConfig *lookupCache[authn.AuthConfig] // nil if not used
	identities *identities                    // nil if not used
}

type secret struct {
	exists bool
	ring   keyring.Keyring
	// malformed differs from a failed read: reading again is no cure.
	malformed error
}

func newCredentialSources(options Options) (*credentialSources, error) {
	daemon, err := keyring.Parse([]byte(options.DockerConfig))
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", daemonSource, err)
	}
	s := &credentialSources{
		reader:   options.Secrets,
		accounts: newLookupCache(slices.Equal[[]string]),
		secrets:  newLookupCache(func(a, b secret) bool { return slices.Equal(a.ring, b.ring) }),
		daemon:   daemon,
	}
	if options.UserDockerConfig {
		s.userConfig = newLookupCache(func(a, b authn.AuthConfig) bool { return a == b })
	}
	if options.CloudIdentity {
		s.identities = newIdentities()
	}
	return s, nil
}

func (s *credentialSources) find(ctx context.Context, a Access, t target, refresh refreshReason) candidates {
	var found candidates
	if s.reader != nil && a.Namespace != "" {
		s.addPullSecrets(ctx, &found, a, t, refresh)
	}
	found.addMatches(daemonSource, s.daemon, t)
	if s.userConfig != nil {
		s.addUserConfig(ctx, &found, t, refresh)
	}
	if s.identities != nil {
		if identity, ok := s.identities.credential(t.host.name); ok {
			found.add(identity)
		}
	}
	found.add(credential{source: anonymousSource})
	return found
}

func (s *credentialSources) addPullSecrets(ctx context.Context, found *candidates, a Access, t target, refresh refreshReason) {
	account := cmp.Or(a.ServiceAccount, "default")
	inherited, err := s.accounts.get(ctx, a.Namespace+"/"+account, refresh, func(ctx context.Context) ([]string, error) {
		return s.reader.PullSecrets(ctx, a.Namespace, account)
	})
	found.addProblem("read ServiceAccount "+a.Namespace+"/"+account, err)

	names := slices.Concat(a.Secrets, inherited)
	for i, secretName := range names {
		if strings.TrimSpace(secretName) == "" || slices.Contains(names[:i], secretName) {
			continue
		}
		source := "Secret " + a.Namespace + "/" + secretName
		read, err := s.secrets.get(ctx, source, refresh, func(ctx context.Context) (secret, error) {
			data, err := s.reader.DockerConfig(ctx, a.Namespace, secretName)
			ring, malformed := keyring.Parse(data)
			return secret{exists: data != nil, ring: ring, malformed: malformed}, err
		})
		found.addProblem("read "+source, cmp.Or(err, read.malformed))
		if err == nil && !read.exists {
			found.problems = append(found.problems, source+" is missing or is no pull secret")
		}
		found.addMatches(source, read.ring, t)
	}
}

func (s *credentialSources) addUserConfig(ctx context.Context, found *candidates, t target, refresh refreshReason) {
	login, err := s.userConfig.get(ctx, string(t.repository), refresh, func(ctx context.Context) (authn.AuthConfig, error) {
		registry, err := name.NewRegistry(t.host.name)
		if err != nil {
			return authn.AuthConfig{}, err
		}
		return callWithContext(ctx, func() (authn.AuthConfig, error) { return userLogin(registry.Repo(t.path)) })
	})
	found.addProblem("read "+userConfigSource, err)
	if login != (authn.AuthConfig{}) {
		found.add(newCredential(userConfigSource, login))
	}
}

func userLogin(repository name.Repository) (authn.AuthConfig, error) {
	authenticator, err := authn.DefaultKeychain.Resolve(repository)
	if err != nil {
		return authn.AuthConfig{}, err
	}
	login, err := authenticator.Authorization()
	if err != nil {
		return authn.AuthConfig{}, err
	}
	return *login, nil
}

// callWithContext stops waiting for a call that takes no context, such as a credential helper at a prompt.
func callWithContext[V any](ctx context.Context, call func() (V, error)) (V, error) {
	var value, zero V
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = call()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		return zero, ctx.Err()
	}
}
