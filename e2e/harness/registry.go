package harness

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// PushBuiltAt pushes a good build that claims to have been built at that time, and returns its digest.
func (r *Repository) PushBuiltAt(tag string, created time.Time) string {
	r.w.t.Helper()
	image, err := remote.Image(r.tag(tag).Digest(r.Push("undated", tag, Good)), r.options()...)
	r.w.Must(err)
	image, err = mutate.CreatedAt(image, v1.Time{Time: created})
	r.w.Must(err)
	r.w.Must(remote.Write(r.tag(tag), image, r.options()...))
	digest, err := image.Digest()
	r.w.Must(err)
	return digest.String()
}

// DeleteManifest removes an image and its tags, as a registry's retention policy does.
func (r *Repository) DeleteManifest(digest string) {
	r.w.t.Helper()
	r.w.Must(remote.Delete(r.tag("latest").Digest(digest), r.options()...))
}

// CopyTag pushes a tag to the repository of the same path in another registry.
func (r *Repository) CopyTag(tag, host string) {
	r.w.t.Helper()
	image, err := remote.Image(r.tag(tag), r.options()...)
	r.w.Must(err)
	target, err := name.NewTag(host+"/"+r.Path+":"+tag, name.Insecure)
	r.w.Must(err)
	r.w.Must(remote.Write(target, image, r.options()...))
}

// OwnRegistry runs a real docker-registry, out of the node's reach, with more
// lines of configuration. It returns the registry's host.
func (w *World) OwnRegistry(config string) string {
	w.t.Helper()
	host, file := w.FreeAddress(), filepath.Join(w.t.TempDir(), "registry.yaml")
	w.Must(os.WriteFile(file, fmt.Appendf(nil, "version: 0.1\nstorage: {inmemory: {}}\nhttp: {addr: %q}\n%s", host, config), 0o600))
	cmd := w.command(w.t.Context(), nil, "docker-registry", "serve", file)
	w.Must(cmd.Start())
	w.t.Cleanup(func() { _ = cmd.Wait() }) // The test's context has killed it.
	w.Eventually("the registry answers", func() bool {
		return Request(w.t.Context(), http.MethodGet, "http://"+host+"/v2/", "").Status == http.StatusOK
	})
	return host
}
