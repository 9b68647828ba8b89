package main

import (
	"archive/tar"
	"bytes"
	"encoding/pem"
	"io"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const (
	binaryPath       = "/usr/local/bin/skeg"
	certificatesPath = "/etc/ssl/certs/ca-certificates.crt"
)

// assemble builds the image without timestamps, so that the same binary always gives the same digest.
func assemble(binary []byte, platform v1.Platform, version string) (v1.Image, error) {
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: platform.OS, Architecture: platform.Architecture, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			Entrypoint: []string{binaryPath}, Cmd: []string{"run"}, User: "65532:65532",
			Env: []string{"PATH=/usr/local/bin"}, ExposedPorts: map[string]struct{}{"9300/tcp": {}},
			Labels: map[string]string{
				"org.opencontainers.image.title":    "skeg",
				"org.opencontainers.image.version":  version,
				"org.opencontainers.image.licenses": "Apache-2.0",
			},
		},
	})
	if err != nil {
		return nil, err
	}
	certificatesLayer, err := fileLayer(certificatesPath, 0o644, certificates())
	if err != nil {
		return nil, err
	}
	program, err := fileLayer(binaryPath, 0o755, binary)
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, certificatesLayer, program)
}

// certificates returns Mozilla's root certificates. The build host's roots are not used, because they may include a
// proxy's CA, which no cluster should trust.
func certificates() []byte {
	var all []byte
	for root := range bundle.Roots() {
		// Skip roots with constraints, because a PEM file cannot express them.
		if root.Constraint == nil {
			all = append(all, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return all
}

// fileLayer returns a layer of one file and the folders above it.
func fileLayer(path string, mode int64, content []byte) (v1.Layer, error) {
	path = strings.TrimPrefix(path, "/")
	var headers []*tar.Header
	for i, r := range path {
		if r == '/' {
			headers = append(headers, &tar.Header{Typeflag: tar.TypeDir, Name: path[:i+1], Mode: 0o755})
		}
	}
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	for _, header := range append(headers, &tar.Header{Name: path, Mode: mode, Size: int64(len(content))}) {
		if err := writer.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if _, err := writer.Write(content); err != nil {
		return nil, err
	}
	if err := writer.Close(); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
