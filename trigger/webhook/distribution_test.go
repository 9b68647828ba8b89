package webhook

import (
	"bufio"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"skeg.dev/skeg/image"
)

const registryConfig = `version: 0.1
storage: {inmemory: {}}
http: {addr: "127.0.0.1:0"}
notifications:
  endpoints:
    - name: skeg
      url: %s/v1/webhooks/registry
      headers:
        Authorization: ["Bearer %s"]
`

// startRegistry runs distribution's own server and returns its address.
func startRegistry(t *testing.T, webhookURL string) string {
	t.Helper()
	if _, err := exec.LookPath("docker-registry"); err != nil && os.Getenv("CI") == "" {
		t.Skip("docker-registry is not on PATH")
	}
	config := filepath.Join(t.TempDir(), "config.yml")
	if err := os.WriteFile(config, fmt.Appendf(nil, registryConfig, webhookURL, token), 0o600); err != nil {
		t.Fatal(err)
	}
	server := exec.CommandContext(t.Context(), "docker-registry", "serve", config) //nolint:gosec // The test's own file.
	output, err := server.StderrPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = server.Wait() })
	listening := regexp.MustCompile(`listening on (127\.0\.0\.1:\d+)`)
	for lines := bufio.NewScanner(output); lines.Scan(); {
		if found := listening.FindStringSubmatch(lines.Text()); found != nil {
			go func() { _, _ = io.Copy(io.Discard, output) }()
			return found[1]
		}
		t.Log(lines.Text())
	}
	t.Fatal("docker-registry ended before it listened")
	return ""
}

func pushIndex(t *testing.T, reference string) string {
	t.Helper()
	tag, err := name.NewTag(reference, name.Insecure)
	if err != nil {
		t.Fatal(err)
	}
	index, err := random.Index(64, 2, 2)
	if err != nil {
		t.Fatal(err)
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(t.Context())); err != nil {
		t.Fatal(err)
	}
	served, err := remote.Head(tag, remote.WithContext(t.Context()))
	if err != nil {
		t.Fatal(err)
	}
	return reference + "@" + served.Digest.String()
}

// Each push also reports its blobs, its untagged children and a pull. The
// registry sends in order, so the second hint shows that all of those passed.
func TestARealRegistryAnnouncesEachPushOnce(t *testing.T) {
	w := newFixture(t, Options{Tokens: []string{token}})
	server := httptest.NewServer(w)
	t.Cleanup(server.Close)
	repository := startRegistry(t, server.URL) + "/acme/web"
	w.mu.Lock()
	w.tracked = []image.Repository{image.Repository(repository)}
	w.mu.Unlock()
	want := pushIndex(t, repository+":1.0.0") + " " + pushIndex(t, repository+":1.1.0")
	for deadline := time.Now().Add(30 * time.Second); w.stored() != want; time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("stored %q, want %q; log:\n%s", w.stored(), want, w.logged())
		}
	}
}
