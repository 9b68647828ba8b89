package scan

import (
	"crypto/rand"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	memory "github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func linux(architecture string) image.Platform {
	return image.Platform{OS: "linux", Architecture: architecture}
}

// fixture is one repository in memory, read through the real registry client.
type fixture struct {
	Resolver
	t    *testing.T
	repo name.Repository
	// pulls counts the GETs of manifests and blobs.
	pulls atomic.Int32
	// manifestGets counts those of manifests alone, as Docker Hub does.
	manifestGets atomic.Int32
	// requests counts every request.
	requests atomic.Int32
	down     atomic.Bool
	// refusal gives the status with which a request is refused, or zero to let it through.
	refusal atomic.Pointer[func(*http.Request) int]
}

// refuse answers with the status to each request whose method and path, as in "GET /v2/", contain one of the parts.
func (f *fixture) refuse(status int, parts ...string) {
	f.refusal.Store(new(func(request *http.Request) int {
		line := request.Method + " " + request.URL.Path
		if slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(line, part) }) {
			return status
		}
		return 0
	}))
}

func newFixture(t *testing.T, tags ...string) *fixture {
	t.Helper()
	f := &fixture{t: t}
	store := memory.New(memory.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		if request.Method == http.MethodGet && (strings.Contains(request.URL.Path, "/manifests/") || strings.Contains(request.URL.Path, "/blobs/")) {
			f.pulls.Add(1)
		}
		if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/manifests/") {
			f.manifestGets.Add(1)
		}
		f.requests.Add(1)
		if f.down.Load() {
			reply.WriteHeader(http.StatusInternalServerError)
			return
		}
		if refusal := f.refusal.Load(); refusal != nil && (*refusal)(request) != 0 {
			reply.WriteHeader((*refusal)(request))
			return
		}
		store.ServeHTTP(reply, request)
	}))
	t.Cleanup(server.Close)
	host := server.Listener.Addr().String()
	f.repo, f.Registry = must(name.NewRepository(host+"/team/app")), must(registry.New(registry.Options{PlainHTTP: []string{host}}))
	for _, tag := range tags {
		f.push(tag, build("amd64"))
	}
	return f
}

// build returns a new image for an architecture, such as "arm64/v8".
func build(architecture string) v1.Image { return buildAt(architecture, time.Now()) }

func buildAt(architecture string, created time.Time) v1.Image {
	architecture, variant, _ := strings.Cut(architecture, "/")
	return must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Variant: variant, Created: v1.Time{Time: created}, Author: rand.Text(),
	}))
}

func chart() v1.Image {
	return mutate.ConfigMediaType(mutate.MediaType(build("amd64"), types.OCIManifestSchema1), "application/vnd.cncf.helm.config.v1+json")
}

func index(builds ...v1.Image) v1.ImageIndex {
	var all v1.ImageIndex = empty.Index
	for _, b := range builds {
		all = mutate.AppendManifests(all, mutate.IndexAddendum{Add: b, Descriptor: v1.Descriptor{Platform: must(b.ConfigFile()).Platform()}})
	}
	return all
}

type pushable interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

func digestOf(p pushable) image.Digest { return image.Digest(must(p.Digest()).String()) }

func (f *fixture) push(tag string, p pushable) image.Digest {
	f.t.Helper()
	if err := remote.Push(f.repo.Tag(tag), p); err != nil {
		f.t.Fatal(err)
	}
	return digestOf(p)
}

func (f *fixture) remove(digest image.Digest) {
	f.t.Helper()
	if err := remote.Delete(f.repo.Digest(string(digest))); err != nil {
		f.t.Fatal(err)
	}
}

// query is what a polled container on amd64 nodes asks, whose pods run these digests.
func (f *fixture) query(rule, current string, running ...image.Digest) update.Query {
	settings := must(policy.Parse(policy.Metadata{
		Annotations: map[string]string{"skeg.dev/policy": rule}, Containers: []policy.Container{{Name: "app", Role: policy.RoleMain}},
	}, policy.Defaults{}))
	q := update.Query{Rule: settings.Rules[0], Current: must(image.Parse(f.repo.Name() + ":" + current)), Platforms: []image.Platform{linux("amd64")}}
	q.List, q.Follow = q.Rule.ChoosesTags(), q.Rule.FollowsDigest()
	for _, digest := range running {
		q.Running = append(q.Running, rollout.Sighting{ImageID: f.repo.Name() + "@" + string(digest), Platform: linux("amd64")})
	}
	return q
}

func (f *fixture) resolve(q update.Query) update.Result {
	f.t.Helper()
	found, err := f.Resolve(f.t.Context(), Request{Query: q, Since: time.Now()})
	if err != nil {
		f.t.Fatal(err)
	}
	return found
}

// expectBest checks the chosen tag, which is empty for none.
func (f *fixture) expectBest(q update.Query, want string) update.Result {
	f.t.Helper()
	found, got := f.resolve(q), ""
	if found.Best != nil {
		got = found.Best.Tag
	}
	if got != want || found.Reason == "" {
		f.t.Errorf("%s from %s: got %q (%s), want %q", q.Rule, q.Current.Tag, got, found.Reason, want)
	}
	return found
}
