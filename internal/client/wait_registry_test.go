package client

import (
	"errors"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/registry"
)

// headOnlyRegistry returns a client of a registry whose every tag serves one index, and which answers each GET of a manifest with a status.
func headOnlyRegistry(t *testing.T, index image.Digest, status int) (c *Client, host string) {
	t.Helper()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/v2/":
		case r.Method == http.MethodHead:
			w.Header().Set("Content-Type", "application/vnd.oci.image.index.v1+json")
			w.Header().Set("Content-Length", "100")
			w.Header().Set("Docker-Content-Digest", string(index))
		default:
			w.WriteHeader(status)
		}
	}))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	registries, err := registry.New(registry.Options{PlainHTTP: []string{host}})
	if err != nil {
		t.Fatal(err)
	}
	return &Client{Registry: registries, Resolver: scan.Resolver{Registry: registries}}, host
}

func TestWaitLeavesOutNoWorkloadWhoseIndexItCouldNotRead(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusNotFound} {
		c, host := headOnlyRegistry(t, digest("c"), status)
		wanted, err := image.Parse(host + "/web@" + string(digest("a")))
		if err != nil {
			t.Fatal(err)
		}
		w := &waiter{Client: c, wanted: wanted, indexHasWanted: map[image.Digest]bool{}}
		var targets []*target
		// One workload runs the wanted manifest. The other is known to run another, and its tag's index may hold the wanted one.
		for _, letter := range []string{"a", "b"} {
			s := running("digest", "main", letter)
			s.Containers[0].Image = wanted.With("main", "")
			sighting, _ := s.Pods[0].Sighting("app")
			p := s.target(wanted, "")
			p.Key.Name, p.same[sighting] = letter, letter == "a"
			w.askRegistry(t.Context(), p)
			p.refresh(true)
			targets = append(targets, p)
		}
		if report := summarize(wanted, targets); report.Result != Waiting || targets[0].report.Result != Live || targets[1].served != digest("c") {
			t.Errorf("status %d: got %+v, want one workload live, and a wait for the other", status, report)
		}
	}
}

// registryWith returns a client of a registry whose repository web has these tags, each built for one architecture.
func registryWith(t *testing.T, architectures map[string]string) (c *Client, host string) {
	t.Helper()
	server := httptest.NewServer(memory.New(memory.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(server.Close)
	host = server.Listener.Addr().String()
	for tag, architecture := range architectures {
		build, configErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: architecture})
		ref, nameErr := name.NewTag(host + "/web:" + tag)
		if err := errors.Join(configErr, nameErr, remote.Write(ref, build, remote.WithContext(t.Context()))); err != nil {
			t.Fatal(err)
		}
	}
	registries, err := registry.New(registry.Options{PlainHTTP: []string{host}})
	if err != nil {
		t.Fatal(err)
	}
	return &Client{Registry: registries, Resolver: scan.Resolver{Registry: registries}}, host
}

func TestWaitFailsWithTheDaemonsReasonForATagThatStaysPassedOver(t *testing.T) {
	c, host := registryWith(t, map[string]string{"1.0.0": "amd64", "1.1.0": "s390x"})
	wanted, err := image.Parse(host + "/web:1.1.0")
	if err != nil {
		t.Fatal(err)
	}
	s := running("minor", "1.0.0", "a")
	s.Containers[0].Image, s.Pods, s.State.Replicas = wanted.With("1.0.0", ""), nil, 0
	s.Platforms = []image.Platform{{OS: "linux", Architecture: "amd64"}}
	w, p := &waiter{Client: c, wanted: wanted}, s.target(wanted, "")
	poll := func(elapsed time.Duration) WorkloadReport {
		p.Now, p.askedAt = s.Now.Add(elapsed), time.Time{}
		w.askRegistry(t.Context(), p)
		p.wanted = w.wanted
		p.refresh(true)
		return p.report
	}
	poll(0)

	// The build for the nodes' platform may still be on its way at first.
	for _, step := range []struct {
		elapsed time.Duration
		want    Result
	}{{0, Waiting}, {passedOverTimeout - time.Second, Waiting}, {passedOverTimeout, Failed}} {
		if got := poll(step.elapsed); got.Result != step.want || got.Reason != reasonPassedOver || !strings.Contains(got.Message, "linux/amd64") {
			t.Errorf("after %s: got %s %s (%s), want %s for the platform", step.elapsed, got.Result, got.Reason, got.Message, step.want)
		}
	}
}
