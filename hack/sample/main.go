// Command sample pushes a small web server for docs/getting-started.md. It needs no container engine and no base image.
// Each push has a new digest.
package main

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

func main() {
	crash := flag.Bool("crash", false, "push a build that exits with an error as it starts")
	architecture := flag.String("arch", runtime.GOARCH, "the architecture of the cluster's nodes")
	flag.Parse()
	if flag.NArg() != 1 {
		fmt.Fprintln(os.Stderr, "usage: go run ./hack/sample [-crash] [-arch amd64|arm64] HOST/REPO:TAG")
		os.Exit(2)
	}
	if err := push(context.Background(), flag.Arg(0), *architecture, *crash); err != nil {
		fmt.Fprintln(os.Stderr, "sample:", err)
		os.Exit(1)
	}
	fmt.Println("pushed", flag.Arg(0))
}

func push(ctx context.Context, target, architecture string, crash bool) error {
	// Strict validation keeps a name without a host from defaulting to Docker Hub.
	tag, err := name.NewTag(target, name.StrictValidation)
	if err != nil {
		return fmt.Errorf("read %q, which must be HOST/REPO:TAG: %w", target, err)
	}
	layer, err := appLayer(ctx, architecture)
	if err != nil {
		return fmt.Errorf("build the app for %q: %w", architecture, err)
	}
	now := time.Now()
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: architecture, Created: v1.Time{Time: now}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{"/app"},
			User:       "65532",
			Env:        []string{"BUILD=" + now.Format(time.RFC3339Nano), "CRASH=" + strconv.FormatBool(crash)},
		},
	})
	if err != nil {
		return err
	}
	if image, err = mutate.AppendLayers(image, layer); err != nil {
		return err
	}
	return remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
}

// appLayer compiles the app, and returns a layer that holds it as /app.
func appLayer(ctx context.Context, architecture string) (layer v1.Layer, err error) {
	folder, err := os.MkdirTemp("", "skeg-sample-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	output := filepath.Join(folder, "app")
	build := exec.CommandContext(ctx, "go", "build", "-o", output, "./hack/sample/app") //nolint:gosec // Our own folder.
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+architecture)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	// The image's user must be able to run the file, whatever the umask.
	if err := os.Chmod(output, 0o755); err != nil { //nolint:gosec // It is a program.
		return nil, err
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	if err := errors.Join(writer.AddFS(os.DirFS(folder)), writer.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	})
}
