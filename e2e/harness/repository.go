package harness

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Behaviour is the shell command that a build runs before it serves.
type Behaviour string

const (
	// Good serves at once.
	Good Behaviour = ":"
	// Unready runs but never serves.
	Unready Behaviour = "sleep 86400 & wait"
	// Crash logs LastWords and exits with code 1.
	Crash Behaviour = "echo '" + LastWords + "'; exit 1"
	// Finish exits with code 0, as a Job should.
	Finish Behaviour = "exit 0"

	// LastWords is what a Crash logs.
	LastWords = "fatal: cannot open database"
)

// Slow serves after some seconds. A test that must act before it serves needs a Barrier.
func Slow(seconds int) Behaviour { return Behaviour(fmt.Sprintf("sleep %d & wait", seconds)) }

// Dies serves at once, and exits with code 1 that many seconds after each start.
func Dies(seconds int) Behaviour { return diesAfter(fmt.Sprint("sleep ", seconds)) }

// DiesOnRequest serves at once, and exits with code 1 when something connects to its port 8081.
func DiesOnRequest() Behaviour { return diesAfter("busybox nc -l -p 8081 -e busybox true") }

func diesAfter(command string) Behaviour {
	return Behaviour("trap 'exit 1' USR1; { " + command + "; kill -USR1 $$; } & :")
}

// Flaky crashes some times in each pod and then serves.
func Flaky(crashes int) Behaviour {
	return Behaviour(fmt.Sprintf("echo >>/state/runs; [ $(wc -l </state/runs) -gt %d ] || exit 1", crashes))
}

// Repository is one of a world's repositories in the real registry.
type Repository struct {
	// Path is its name in the registry: NAMESPACE/NAME.
	Path string
	// Image is its name in a pod's spec, without a tag.
	Image string

	w     *World
	front *Front
}

// Repository returns the repository of that name, reached through the shared front.
func (w *World) Repository(name string) *Repository { return w.repository(w.front, name) }

func (w *World) repository(front *Front, name string) *Repository {
	path := w.Namespace + "/" + name
	return &Repository{Path: path, Image: front.Host + "/" + path, w: w, front: front}
}

// Push pushes an app that answers GET :8080/ with the word build, and returns its digest.
func (r *Repository) Push(tag, build string, behaviour Behaviour) string {
	r.w.t.Helper()
	// The app keeps serving for two seconds after SIGTERM, while its endpoint is removed.
	script := fmt.Sprintf("trap 'sleep 2; exit 0' TERM; %s; echo %s >/www/index.html; httpd -f -p 8080 -h /www & wait",
		behaviour, build)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, Created: v1.Time{Time: time.Now()}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/bin/sh", "-c", script}, Env: []string{"PATH=/bin"}},
	})
	r.w.Must(err)
	// All builds share their one layer, so that the node unpacks nothing after the first.
	layer, err := r.w.busybox()
	r.w.Must(err)
	image, err = mutate.AppendLayers(image, layer)
	r.w.Must(err)
	r.w.Must(remote.Write(r.tag(tag), image, r.options()...))
	digest, err := image.Digest()
	r.w.Must(err)
	return digest.String()
}

// Retag points a tag at a digest that was pushed before.
func (r *Repository) Retag(tag, digest string) {
	r.w.t.Helper()
	manifest, err := remote.Get(r.tag(tag).Digest(digest), r.options()...)
	r.w.Must(err)
	r.w.Must(remote.Tag(r.tag(tag), manifest, r.options()...))
}

// tag returns a reference to the real registry, so that a fault in the Front does not affect the test's own pushes.
func (r *Repository) tag(tag string) name.Tag {
	reference, err := name.NewTag(r.w.Registry+"/"+r.Path+":"+tag, name.Insecure)
	r.w.Must(err)
	return reference
}

func (r *Repository) options() []remote.Option {
	return []remote.Option{remote.WithContext(r.w.t.Context()), remote.WithTransport(directTransport())}
}

func busyboxLayer() (v1.Layer, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return nil, err
	}
	program, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	entries := []*tar.Header{{Name: "bin/", Mode: 0o755}, {Name: "www/", Mode: 0o777}}
	for _, applet := range []string{"sh", "sleep", "httpd", "wget", "cat", "wc"} {
		entries = append(entries, &tar.Header{Name: "bin/" + applet, Typeflag: tar.TypeSymlink, Linkname: "busybox"})
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, entry := range append(entries, &tar.Header{Name: "bin/busybox", Mode: 0o755, Size: int64(len(program))}) {
		if err := writer.WriteHeader(entry); err != nil {
			return nil, err
		}
	}
	if _, err := writer.Write(program); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithCompressedCaching)
}
