package cosign

import (
	"context"
	"encoding/json"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/cosign/cosigntest"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

type keyFunc func(namespace string) ([]byte, error)

func (f keyFunc) PublicKey(_ context.Context, namespace string, _ policy.KeyRef) ([]byte, error) {
	return f(namespace)
}

func keyRef() policy.KeyRef { return policy.KeyRef{Kind: "Secret", Name: "release"} }

// layout is one of the ways in which a signature ends up in a registry.
type layout struct {
	format       cosigntest.Format
	referrersAPI bool
}

func eachLayout(t *testing.T, test func(*testing.T, *fixture)) {
	t.Helper()
	for name, l := range map[string]layout{
		"sig tag": {cosigntest.SimpleSigning, false}, "referrers": {cosigntest.Bundle, true},
		"fallback tag": {cosigntest.Bundle, false},
	} {
		t.Run(name, func(t *testing.T) { test(t, newFixture(t, l)) })
	}
}

// fixture is a registry in memory, and a Verifier for namespaces that each have a key.
type fixture struct {
	layout
	t        *testing.T
	repo     name.Repository
	verifier *Verifier
	keys     map[string]string
	// outage, if it is not zero, is the status of the response to every request except a ping.
	outage atomic.Int32

	mu    sync.Mutex
	calls []string
}

func newFixture(t *testing.T, l layout) *fixture {
	t.Helper()
	f := &fixture{layout: l, t: t, keys: map[string]string{}}
	store := memory.New(memory.WithReferrersSupport(l.referrersAPI), memory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		f.mu.Lock()
		f.calls = append(f.calls, request.Method+" "+request.URL.Path)
		f.mu.Unlock()
		if status := f.outage.Load(); status != 0 && request.URL.Path != "/v2/" {
			reply.WriteHeader(int(status))
			return
		}
		store.ServeHTTP(reply, request)
	}))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	f.repo = must(name.NewRepository(host + "/team/app"))
	f.verifier = New(must(registry.New(registry.Options{PlainHTTP: []string{host}})),
		keyFunc(func(namespace string) ([]byte, error) {
			return []byte(f.keys[namespace]), nil
		}))
	return f
}

func (f *fixture) push() name.Digest {
	built := must(random.Image(16, 1))
	ref := f.repo.Digest(must(built.Digest()).String())
	if err := remote.Write(ref, built); err != nil {
		f.t.Fatal(err)
	}
	return ref
}

// expect checks the error that Verify returns for a namespace. An empty want means that the signature is valid.
func (f *fixture) expect(namespace string, ref name.Digest, want string) {
	f.t.Helper()
	var got string
	access, repo := registry.Access{Namespace: namespace}, image.Repository(f.repo.Name())
	if err := f.verifier.Verify(f.t.Context(), access, repo, image.Digest(ref.DigestStr()), keyRef(), time.Now()); err != nil {
		got = err.Error()
	}
	if got != want {
		f.t.Errorf("got verdict %q, want %q", got, want)
	}
}

// downloads returns the GETs of manifests and blobs since it was last called.
func (f *fixture) downloads() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	calls := f.calls
	f.calls = nil
	return slices.DeleteFunc(calls, func(call string) bool {
		return !strings.HasPrefix(call, "GET ") || strings.Contains(call, "/referrers/")
	})
}

func (f *fixture) sigTag(ref name.Digest) name.Tag {
	return f.repo.Tag(strings.Replace(ref.DigestStr(), ":", "-", 1) + ".sig")
}

// attached returns the manifest of an image's only signature or attestation.
func (f *fixture) attached(ref name.Digest) v1.Manifest {
	var at name.Reference = f.sigTag(ref)
	if f.format == cosigntest.Bundle {
		at = f.repo.Digest(must(must(remote.Referrers(ref)).IndexManifest()).Manifests[0].Digest.String())
	}
	var m v1.Manifest
	if err := json.Unmarshal(must(remote.Get(at)).Manifest, &m); err != nil {
		f.t.Fatal(err)
	}
	return m
}

type rawManifest []byte

func (r rawManifest) RawManifest() ([]byte, error)      { return r, nil }
func (rawManifest) MediaType() (types.MediaType, error) { return types.OCIManifestSchema1, nil }

// attach stores a manifest where cosign would put the image's signature.
func (f *fixture) attach(ref name.Digest, m v1.Manifest) {
	at := f.sigTag(ref)
	if f.format == cosigntest.Bundle {
		at, m.Subject = f.repo.Tag("attached"), must(remote.Head(ref))
	}
	if err := remote.Put(at, rawManifest(must(json.Marshal(m)))); err != nil {
		f.t.Fatal(err)
	}
}
