package bench

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"skeg.dev/skeg/e2e/harness"
)

const (
	registryDelay     = 20 * time.Millisecond
	tagsPerRepository = 200
	// newestTag is the highest of the tags that every repository begins with.
	newestTag    = "1.0.199"
	manifestType = "application/vnd.oci.image.manifest.v1+json"
)

var registryRoute = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs|tags)/([^/]+)$`)

// registry is a fake registry in which every repository exists. Its images have no layers, so they cannot run.
type registry struct {
	host string

	mu sync.Mutex
	// builds counts the pushes of each tag, by repository.
	builds        map[string]map[string]int
	content       map[digest.Digest][]byte
	requestCounts requestCounts
	// lists answers in the registry's place for the tags of these repositories.
	lists map[string]http.HandlerFunc
}

// requestCounts counts requests by repository. Pings are under the empty name.
type requestCounts map[string]int

func (t requestCounts) total() int {
	sum := 0
	for n := range maps.Values(t) {
		sum += n
	}
	return sum
}

func (t requestCounts) repositories() int {
	if t[""] > 0 {
		return len(t) - 1
	}
	return len(t)
}

func (w bench) newRegistry() *registry {
	r := &registry{builds: map[string]map[string]int{}, content: map[digest.Digest][]byte{}, requestCounts: requestCounts{}, lists: map[string]http.HandlerFunc{}}
	server := httptest.NewServer(r)
	w.b.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
	return r
}

// useHTTP2 moves the registry to an address with TLS and HTTP/2, whose client buffers more of an answer than that of HTTP/1.1.
func (r *registry) useHTTP2(b *testing.B) {
	server := httptest.NewUnstartedServer(r)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.StartTLS()
	b.Cleanup(server.Close)
	r.host = server.Listener.Addr().String()
}

func (r *registry) name(repository string) string { return r.host + "/" + repository }

func (r *registry) image(repository, tag string) string { return r.name(repository) + ":" + tag }

// push adds a tag, or moves it to a new build.
func (r *registry) push(repository, tag string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tags(repository)[tag]++
}

func (r *registry) digest(repository, tag string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.manifest(repository, tag).String()
}

// requests returns the traffic since the last reset.
func (r *registry) requests() requestCounts {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.requestCounts)
}

func (r *registry) reset() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.requestCounts)
}

func (r *registry) ServeHTTP(reply http.ResponseWriter, request *http.Request) {
	var repository, resource, reference string
	if parts := registryRoute.FindStringSubmatch(request.URL.Path); parts != nil {
		repository, resource, reference = parts[1], parts[2], parts[3]
	}
	body, list := r.responseBody(repository, resource, reference), r.listOf(repository)
	time.Sleep(registryDelay)
	if resource == "tags" && list != nil {
		list(reply, request)
		return
	}
	if body == nil {
		harness.Refuse(reply, http.StatusNotFound, "MANIFEST_UNKNOWN")
		return
	}
	reply.Header().Set("Content-Type", "application/json")
	reply.Header().Set("Content-Length", strconv.Itoa(len(body)))
	if resource == "manifests" {
		reply.Header().Set("Content-Type", manifestType)
		reply.Header().Set("Docker-Content-Digest", digest.FromBytes(body).String())
	}
	_, _ = reply.Write(body) //nolint:gosec // No browser reads it.
}

func (r *registry) setList(groups []group, list http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, g := range groups {
		r.lists[g.repository] = list
	}
}

func (r *registry) listOf(repository string) http.HandlerFunc {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lists[repository]
}

func (r *registry) responseBody(repository, resource, reference string) []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.requestCounts[repository]++
	switch {
	case resource == "":
		return []byte("{}")
	case resource == "tags" && r.lists[repository] == nil:
		tags, _ := json.Marshal(slices.Sorted(maps.Keys(r.tags(repository)))) // Strings always encode.
		return fmt.Appendf(nil, `{"name":%q,"tags":%s}`, repository, tags)
	case r.tags(repository)[reference] > 0:
		return r.content[r.manifest(repository, reference)]
	}
	return r.content[digest.Digest(reference)]
}

func (r *registry) tags(repository string) map[string]int {
	if r.builds[repository] == nil {
		r.builds[repository] = map[string]int{}
		for n := range tagsPerRepository {
			r.builds[repository]["1.0."+strconv.Itoa(n)] = 1
		}
	}
	return r.builds[repository]
}

// manifest makes up the current build of a tag, and keeps it for requests by digest.
func (r *registry) manifest(repository, tag string) digest.Digest {
	config := fmt.Appendf(nil, `{"os":"linux","architecture":%q,"created":"2026-01-01T00:00:00Z",`+
		`"config":{"Labels":{"build":"%s:%s#%d"}},"rootfs":{"type":"layers","diff_ids":[]}}`,
		runtime.GOARCH, repository, tag, r.tags(repository)[tag])
	return r.storeBlob(fmt.Appendf(nil, `{"schemaVersion":2,"mediaType":%q,"layers":[],`+
		`"config":{"mediaType":"application/vnd.oci.image.config.v1+json","size":%d,"digest":%q}}`,
		manifestType, len(config), r.storeBlob(config)))
}

func (r *registry) storeBlob(content []byte) digest.Digest {
	d := digest.FromBytes(content)
	r.content[d] = content
	return d
}
