// Package cosigntest signs images for tests with the real cosign, offline.
package cosigntest

import (
	"crypto"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Format is the flag that makes cosign store a signature in one way.
type Format string

// The formats.
const (
	SimpleSigning Format = "--new-bundle-format=false"
	Bundle        Format = "--new-bundle-format=true"
)

// Key is a key pair in a folder of its own.
type Key struct {
	// PublicFile is the path of cosign.pub, and Public its text.
	PublicFile, Public string

	t   *testing.T
	dir string
}

// NewKey generates a key pair. Without cosign it skips the test, or with CI set fails it.
func NewKey(t *testing.T) *Key {
	t.Helper()
	return create(t, "generate-key-pair")
}

// ImportKey turns a private key of any kind into a key pair of cosign's.
func ImportKey(t *testing.T, private crypto.PrivateKey) *Key {
	t.Helper()
	der, err := x509.MarshalPKCS8PrivateKey(private)
	if err != nil {
		t.Fatal(err)
	}
	return create(t, "import-key-pair", "--output-key-prefix=cosign", "--key",
		write(t, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
}

func create(t *testing.T, args ...string) *Key {
	t.Helper()
	if _, err := exec.LookPath("cosign"); err != nil && os.Getenv("CI") == "" {
		t.Skip(err)
	}
	k := &Key{t: t, dir: t.TempDir()}
	k.run("", args...)
	k.PublicFile = filepath.Join(k.dir, "cosign.pub")
	public, err := os.ReadFile(k.PublicFile)
	if err != nil {
		t.Fatal(err)
	}
	k.Public = string(public)
	return k
}

func write(t *testing.T, content []byte) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, content, 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

// Sign signs HOST/REPOSITORY@DIGEST.
func (k *Key) Sign(image string, format Format) {
	k.t.Helper()
	k.attach(image, "sign", string(format))
}

// Attest attaches a signed statement to the image, which is not a signature of it.
func (k *Key) Attest(image string, format Format) {
	k.t.Helper()
	k.attach(image, "attest", string(format), "--predicate", write(k.t, []byte(`{"scan": "failed"}`)))
}

func (k *Key) attach(image string, args ...string) {
	k.t.Helper()
	host, _, _ := strings.Cut(image, "/")
	k.run(host, append(args, "--key=cosign.key", "--yes", "--use-signing-config=false",
		"--tlog-upload=false", "--allow-http-registry", image)...)
}

// run gives cosign a proxy that fails the test, so that it can reach nothing but the registry.
func (k *Key) run(registry string, args ...string) {
	k.t.Helper()
	proxy := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		k.t.Errorf("cosign tried to reach %s", request.Host)
		reply.WriteHeader(http.StatusForbidden)
	}))
	defer proxy.Close()
	cmd := exec.CommandContext(k.t.Context(), "cosign", args...) //nolint:gosec // The tests' own arguments.
	cmd.Dir = k.dir
	cmd.Env = []string{
		"HOME=" + k.dir, "COSIGN_PASSWORD=", "HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL, "NO_PROXY=" + registry,
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		k.t.Fatalf("cosign %s: %v\n%s", strings.Join(args, " "), err, output)
	}
}
