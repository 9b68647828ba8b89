package registry

import (
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/crypto/bcrypt"

	"skeg.dev/skeg/image"
)

// distribution runs the real docker-registry server, over TLS with the private CA of httptest.
type distribution struct {
	t                 *testing.T
	host              string
	certFile, keyFile string
	tokenService      *httptest.Server
	tokens            atomic.Int32
}

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func newDistribution(t *testing.T) *distribution {
	t.Helper()
	if _, err := exec.LookPath("docker-registry"); err != nil {
		if os.Getenv("CI") != "" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	d := &distribution{t: t}
	d.tokenService = httptest.NewTLSServer(http.HandlerFunc(d.issueToken))
	t.Cleanup(d.tokenService.Close)
	key := must(x509.MarshalPKCS8PrivateKey(d.tokenService.TLS.Certificates[0].PrivateKey))
	d.certFile = d.write(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: d.tokenService.Certificate().Raw}))
	d.keyFile = d.write(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
	return d
}

func (d *distribution) write(content []byte) string {
	file := filepath.Join(d.t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		d.t.Fatal(err)
	}
	return file
}

func (d *distribution) issueToken(out http.ResponseWriter, r *http.Request) {
	if _, password, _ := r.BasicAuth(); password != "right" {
		writeError(out, http.StatusUnauthorized, "UNAUTHORIZED", "")
		return
	}
	d.tokens.Add(1)
	encode := base64.RawURLEncoding.EncodeToString
	header := fmt.Appendf(nil, `{"alg":"RS256","x5c":[%q]}`, base64.StdEncoding.EncodeToString(d.tokenService.Certificate().Raw))
	claims := fmt.Appendf(nil, `{"iss":"test","aud":"test","exp":%d,"access":[{"type":"repository","name":"team/app","actions":["pull","push"]}]}`,
		time.Now().Add(time.Hour).Unix())
	payload := encode(header) + "." + encode(claims)
	sum := sha256.Sum256([]byte(payload))
	signature := must(rsa.SignPKCS1v15(rand.Reader, d.tokenService.TLS.Certificates[0].PrivateKey.(*rsa.PrivateKey), crypto.SHA256, sum[:]))
	_, _ = fmt.Fprintf(out, `{"token":"%s.%s","expires_in":3600}`, payload, encode(signature))
}

func (d *distribution) start(auth string) {
	free := must(new(net.ListenConfig).Listen(d.t.Context(), "tcp", "127.0.0.1:0"))
	d.host = free.Addr().String()
	_ = free.Close()
	config := fmt.Appendf(nil, "version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: %q, tls: {certificate: %q, key: %q}}\nauth: %s\n",
		d.host, d.certFile, d.keyFile, auth)
	server := exec.CommandContext(d.t.Context(), "docker-registry", "serve", d.write(config)) //nolint:gosec // The test wrote the file.
	if err := server.Start(); err != nil {
		d.t.Fatal(err)
	}
	d.t.Cleanup(func() { _ = server.Wait() })
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(20 * time.Millisecond) {
		connection, err := new(net.Dialer).DialContext(d.t.Context(), "tcp", d.host)
		if err == nil {
			_ = connection.Close()
			return
		}
		if time.Now().After(deadline) {
			d.t.Fatalf("docker-registry did not start: %v", err)
		}
	}
}

func (d *distribution) push(tag string) image.Digest {
	built := must(random.Image(64, 1))
	config := must(built.ConfigFile())
	config.OS, config.Architecture = "linux", "amd64"
	index := mutate.AppendManifests(must(random.Index(0, 0, 0)), mutate.IndexAddendum{
		Add:        must(mutate.ConfigFile(built, config)),
		Descriptor: v1.Descriptor{Platform: config.Platform()},
	})
	// The library takes a realm on loopback only if it has the registry's port, so the push gets its token itself.
	login := authn.AuthConfig{Username: "user", Password: "right"}
	session := session{client: d.client("right"), credential: newCredential("", login)}
	session.target = session.client.hosts.target(image.Repository(d.host + "/team/app"))
	granted := must(session.currentAuthorization(d.t.Context(), must(session.host.endpoint(d.t.Context())).challenge))
	authorized := roundTripFunc(func(r *http.Request) (*http.Response, error) { return session.send(r, granted.header) })
	if err := remote.WriteIndex(must(name.NewTag(d.host+"/team/app:"+tag)), index, remote.WithTransport(authorized)); err != nil {
		d.t.Fatal(err)
	}
	return image.Digest(must(index.Digest()).String())
}

func (d *distribution) client(password string) *Client {
	return newClient(d.t, Options{CAFiles: map[string]string{d.host: d.certFile}, DockerConfig: dockerConfig(d.host, password)})
}

func (d *distribution) checkReading(digest image.Digest) {
	t, ctx, repo, client := d.t, d.t.Context(), image.Repository(d.host+"/team/app"), d.client("right")
	if source := client.CredentialSource(ctx, Access{}, repo); source != daemonSource {
		t.Errorf("source is %q", source)
	}
	if tags, err := client.Tags(ctx, Access{}, repo, time.Now()); !slices.Equal(tags.List(), []string{"1.0.0"}) {
		t.Errorf("got %q, %v", tags.List(), err)
	}
	if got, err := client.Digest(ctx, Access{}, repo, "1.0.0", time.Now()); got != digest {
		t.Errorf("got %s, %v", got, err)
	}
	if got, err := client.Manifest(ctx, Access{}, repo, digest, linux("amd64")); len(got.Builds) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := client.Digest(ctx, Access{}, repo, "gone", time.Now()); !errors.Is(err, ErrNotFound) {
		t.Errorf("a missing tag: %v", err)
	}
	repository, options, err := client.Remote(ctx, Access{}, repo)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := remote.Get(repository.Tag("1.0.0"), options...); err != nil || got.Digest.String() != string(digest) {
		t.Errorf("through the library: %v", err)
	}
	_, err = d.client("wrong").Tags(ctx, Access{}, repo, time.Now())
	wantError(t, err, "access denied", "DOCKER_REGISTRY_CFG: ", "401")
}

func TestRealRegistryWithBasicAuthenticationAndAPrivateCA(t *testing.T) {
	d := newDistribution(t)
	users := d.write(append([]byte("user:"), must(bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost))...))
	d.start(fmt.Sprintf("{htpasswd: {realm: test, path: %q}}", users))
	d.checkReading(d.push("1.0.0"))

	for _, insecure := range []bool{false, true} {
		client := newClient(t, Options{Insecure: insecure, DockerConfig: dockerConfig(d.host, "right")})
		_, err := client.Tags(t.Context(), Access{}, image.Repository(d.host+"/team/app"), time.Now())
		if !insecure {
			wantError(t, err, "unknown authority")
		} else if err != nil {
			t.Error(err)
		}
	}
}

func TestRealRegistryWithTokenAuthentication(t *testing.T) {
	d := newDistribution(t)
	d.start(fmt.Sprintf("{token: {realm: %q, service: test, issuer: test, rootcertbundle: %q}}", d.tokenService.URL, d.certFile))
	digest := d.push("1.0.0")
	d.tokens.Store(0)
	if d.checkReading(digest); d.tokens.Load() != 1 {
		t.Errorf("%d tokens were issued", d.tokens.Load())
	}
}
