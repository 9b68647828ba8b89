// Package git reads and writes remote Git repositories, in memory and without a work tree.
//
// It uses go-git for the formats of objects, packs and protocol messages, but makes its own connections.
// The SSH client of go-git reads ~/.ssh, takes no dialer and ignores the context, and both of its
// clients take the capabilities that Azure DevOps requires out of a list that is global.
package git

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"golang.org/x/crypto/ssh"
)

const (
	// MaxRepositorySize limits a fetch, both as it is sent and once its objects are inflated.
	MaxRepositorySize = 64 << 20

	// operationTimeout ends a call to a server that has stalled, whatever the caller's context allows.
	operationTimeout = 5 * time.Minute
	// tokenMargin makes a GitHub App's token outlast the call that it is fetched for.
	tokenMargin = operationTimeout + time.Minute
)

// service is one of the two programs that a Git server runs for its clients.
type service string

const (
	uploadPack  service = "git-upload-pack"
	receivePack service = "git-receive-pack"
)

// session is one conversation with a service: the server lists its references, and answers one request at most.
type session interface {
	references(ctx context.Context) (*packp.AdvRefs, error)
	send(ctx context.Context, request []byte) (io.Reader, error)
	close()
}

// Remote is a repository on a server. It is safe for concurrent use, and keeps nothing that it fetched.
type Remote struct {
	url         URL
	credentials Credentials
	client      *http.Client
	sshConfig   *ssh.ClientConfig
	appToken    atomic.Pointer[installationToken]
}

// Open checks that the credentials suit the URL. It does no I/O.
func Open(url URL, c Credentials) (*Remote, error) {
	if url == (URL{}) {
		return nil, errURLSyntax
	}
	r := &Remote{url: url, credentials: c, client: newHTTPClient(c.roots)}
	if !url.IsSSH() {
		if c.identity != nil && !c.hasToken() {
			return nil, fmt.Errorf("open %s: the Secret holds an SSH key, so use the repository's SSH URL", url)
		}
		return r, nil
	}
	if c.identity == nil {
		return nil, fmt.Errorf(`open %s: SSH needs a Secret with the keys "identity" and "known_hosts"`, url)
	}
	config, err := c.knownHosts.clientConfig(url)
	if err != nil {
		return nil, fmt.Errorf("open %s: %w", url, err)
	}
	config.User = url.user
	config.Auth = []ssh.AuthMethod{ssh.PublicKeys(c.identity)}
	r.sshConfig = config
	return r, nil
}

// URL returns the address that the remote was opened with.
func (r *Remote) URL() URL { return r.url }

// HTTPClient returns a client for the forge's API. It trusts the Secret's certificate authority, applies the address
// guard and the rule on plain HTTP, and follows redirects only within a server. It adds no credentials.
func (r *Remote) HTTPClient() *http.Client { return r.client }

// Close closes idle connections.
func (r *Remote) Close() { r.client.CloseIdleConnections() }

// Token returns a token for the forge's API: that of the GitHub App, else
// bearerToken, else the HTTPS password. It is empty if the Secret has none.
func (r *Remote) Token(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, operationTimeout)
	defer cancel()
	token, err := r.token(ctx)
	return token, r.wrap(ctx, "authenticate to", err)
}

func (r *Remote) token(ctx context.Context) (string, error) {
	c := r.credentials
	if c.app == nil {
		return cmp.Or(c.bearerToken, c.password), nil
	}
	// Concurrent calls may each fetch a token, which is harmless and lets none wait for another's context.
	token := r.appToken.Load()
	if token == nil || time.Until(token.ExpiresAt) < tokenMargin {
		var err error
		if token, err = c.app.newToken(ctx, r.client); err != nil {
			return "", fmt.Errorf("get a token for the GitHub App: %w", err)
		}
		r.appToken.Store(token)
	}
	return token.Token, nil
}

// authorization returns the header for Git over HTTP, which is empty for anonymous access.
func (r *Remote) authorization(ctx context.Context) (string, error) {
	switch c := r.credentials; {
	case c.app != nil:
		token, err := r.token(ctx)
		return "Basic " + encodeBasic(appUsername, token), err
	case c.password != "":
		return "Basic " + encodeBasic(c.username, c.password), nil
	case c.bearerToken != "":
		return "Bearer " + c.bearerToken, nil
	}
	return "", nil
}

const appUsername = "x-access-token"

func encodeBasic(username, password string) string {
	return base64.StdEncoding.EncodeToString([]byte(username + ":" + password))
}

// secrets returns everything secret that a server has been sent.
func (r *Remote) secrets() []string {
	c := r.credentials
	secrets := []string{encodeBasic(c.username, c.password), c.password, c.bearerToken}
	if token := r.appToken.Load(); token != nil {
		secrets = append(secrets, encodeBasic(appUsername, token.Token), token.Token)
	}
	return secrets
}

// connect starts a session, which the caller must close, and reads the server's references.
func (r *Remote) connect(ctx context.Context, service service) (session, *packp.AdvRefs, error) {
	start := r.startHTTP
	if r.url.IsSSH() {
		start = r.startSSH
	}
	s, err := start(ctx, service)
	if err != nil {
		return nil, nil, err
	}
	references, err := s.references(ctx)
	if err != nil {
		s.close()
		return nil, nil, err
	}
	return s, references, nil
}

func decodeReferences(stream io.Reader) (*packp.AdvRefs, error) {
	references := packp.NewAdvRefs()
	err := references.Decode(&limitedReader{stream: stream})
	if unexpected, ok := errors.AsType[*packp.ErrUnexpectedData](err); ok {
		if bytes.Contains(unexpected.Data, []byte("object-format=sha256")) {
			return nil, errors.New("repositories that use SHA-256 are not supported")
		}
	}
	if err != nil && !errors.Is(err, packp.ErrEmptyAdvRefs) {
		return nil, fmt.Errorf("read the list of branches: %w", err)
	}
	return references, nil
}

// chooseCapabilities returns those of the wanted capabilities that the server has.
func chooseCapabilities(references *packp.AdvRefs, wanted ...capability.Capability) *capability.List {
	chosen := capability.NewList()
	for _, c := range wanted {
		if references.Capabilities.Supports(c) {
			_ = chosen.Set(c) // It fails only for a capability that takes a value.
		}
	}
	return chosen
}

// limitedReader fails with ErrTooLarge after MaxRepositorySize bytes, where an io.LimitedReader would just end.
type limitedReader struct {
	stream io.Reader
	count  int
}

func (l *limitedReader) Read(p []byte) (int, error) {
	if l.count > MaxRepositorySize {
		return 0, ErrTooLarge
	}
	n, err := l.stream.Read(p)
	l.count += n
	return n, err
}
