package main

import (
	"archive/tar"
	"bytes"
	"crypto/x509"
	"debug/elf"
	"errors"
	"io"
	"log"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/validate"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func files(t *testing.T, image v1.Image) map[string][]byte {
	t.Helper()
	all := map[string][]byte{}
	for archive := tar.NewReader(mutate.Extract(image)); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		if header.Typeflag != tar.TypeDir {
			all["/"+header.Name], err = io.ReadAll(archive)
			must(t, err)
		}
	}
}

func TestEachPlatformGetsItsOwnBinaryAndNothingButCertificates(t *testing.T) {
	t.Setenv("DOCKER_CONFIG", t.TempDir())
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	opts := options{
		target: server.Listener.Addr().String() + "/skeg:1", platforms: "Linux/ARM64, amd64",
		version: "v1.2.3", program: "./testdata/tiny",
	}
	pushed, err := opts.run(t.Context())
	must(t, err)
	reference, err := name.ParseReference(pushed)
	must(t, err)

	for architecture, machine := range map[string]elf.Machine{"amd64": elf.EM_X86_64, "arm64": elf.EM_AARCH64} {
		image, err := remote.Image(reference, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
		must(t, err)
		must(t, validate.Image(image))
		config, err := image.ConfigFile()
		must(t, err)
		if config.Architecture != architecture || config.Config.User != "65532:65532" {
			t.Errorf("the image for %s is for %s and runs as %q", architecture, config.Architecture, config.Config.User)
		}
		content := files(t, image)
		binary, err := elf.NewFile(bytes.NewReader(content[config.Config.Entrypoint[0]]))
		must(t, err)
		if binary.Machine != machine || binary.Section(".interp") != nil {
			t.Errorf("the binary for %s is for %s, or is not static", architecture, binary.Machine)
		}
		if len(content) != 2 || !x509.NewCertPool().AppendCertsFromPEM(content[certificatesPath]) {
			t.Errorf("the image for %s has %d files, or no certificates", architecture, len(content))
		}
	}
}

func TestBadInputIsRefusedBeforeAnythingIsBuilt(t *testing.T) {
	for opts, want := range map[options]string{
		{}:                           "HOST/REPO:TAG",
		{target: "skeg:1"}:           "HOST/REPO:TAG",
		{target: "127.0.0.1:1/skeg"}: "HOST/REPO:TAG",
		{target: "127.0.0.1:1/skeg:1", platforms: "windows/amd64"}: `"windows/amd64"`,
	} {
		opts.program = "./testdata/absent"
		if _, err := opts.run(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want a mention of %s", opts, err, want)
		}
	}
}
