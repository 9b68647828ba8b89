// Command mkimage builds the same image as the Dockerfile and pushes it. It needs no container engine and no base
// image.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

type options struct {
	target, platforms, version string
	// program is the main package to compile.
	program string
}

func main() {
	opts := options{program: "./cmd/skeg"}
	flag.StringVar(&opts.target, "image", "", "HOST/REPO:TAG to push")
	flag.StringVar(&opts.platforms, "platforms", "", "such as linux/amd64,linux/arm64 (default: this machine's)")
	flag.StringVar(&opts.version, "version", "dev", "version to stamp in")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	pushed, err := opts.run(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "mkimage:", err)
		os.Exit(1)
	}
	fmt.Println(pushed)
}

// run returns the reference that it pushed, with its digest.
func (opts options) run(ctx context.Context) (string, error) {
	// Strict validation keeps a name without a host from defaulting to Docker Hub.
	tag, err := name.NewTag(strings.TrimSpace(opts.target), name.StrictValidation)
	if err != nil {
		return "", fmt.Errorf("read IMAGE=%q, which must be HOST/REPO:TAG: %w", opts.target, err)
	}
	architectures, err := parsePlatforms(opts.platforms)
	if err != nil {
		return "", err
	}
	var index v1.ImageIndex = empty.Index
	for _, architecture := range architectures {
		platform := v1.Platform{OS: "linux", Architecture: architecture}
		binary, err := opts.compile(ctx, platform)
		if err != nil {
			return "", fmt.Errorf("compile for %s: %w", platform, err)
		}
		image, err := assemble(binary, platform, opts.version)
		if err != nil {
			return "", fmt.Errorf("assemble the image for %s: %w", platform, err)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &platform}})
	}
	err = remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	if err != nil {
		return "", fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := index.Digest()
	return tag.String() + "@" + digest.String(), err
}

// parsePlatforms returns the architectures.
func parsePlatforms(text string) ([]string, error) {
	var architectures []string
	for platform := range strings.FieldsSeq(strings.ToLower(strings.ReplaceAll(text, ",", " "))) {
		architecture := strings.TrimPrefix(platform, "linux/")
		if architecture != "amd64" && architecture != "arm64" {
			return nil, fmt.Errorf("PLATFORMS has %q; use linux/amd64, linux/arm64 or both", platform)
		}
		architectures = append(architectures, architecture)
	}
	if len(architectures) == 0 {
		return []string{runtime.GOARCH}, nil
	}
	slices.Sort(architectures)
	return slices.Compact(architectures), nil
}

// compile builds the binary. It does not use -trimpath, so that it can reuse the build cache of `make build`.
func (opts options) compile(ctx context.Context, platform v1.Platform) (binary []byte, err error) {
	folder, err := os.MkdirTemp("", "skeg-image-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(folder)) }()
	output := filepath.Join(folder, "skeg")
	flags := "-s -w -X skeg.dev/skeg/internal/version.Version=" + opts.version
	args := []string{"build", "-ldflags", flags, "-o", output, opts.program}
	build := exec.CommandContext(ctx, "go", args...) //nolint:gosec // The caller's own flags.
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS="+platform.OS, "GOARCH="+platform.Architecture)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(filepath.Clean(output))
}
