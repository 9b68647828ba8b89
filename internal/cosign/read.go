package cosign

import (
	"context"
	"encoding/json"
	"io"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	maxManifestBytes = 1 << 20
	// Even a bundle with a certificate chain and a transparency log's proof is under a tenth of this size.
	maxSignatureBytes = 256 << 10
)

// manifestKey is the cache key for the result of checking one manifest, named by its digest, for a signature.
type manifestKey struct {
	verifyKey
	manifest string
}

// manifestResult is the cached result of checking one manifest.
type manifestResult struct {
	match     matchResult
	referrers []string
	err       error
}

// manifest is an image manifest or an index.
type manifest struct {
	Layers, Manifests []v1.Descriptor
	Annotations       map[string]string
}

// parseManifest returns an empty manifest if the body is invalid or too large.
func parseManifest(body []byte) (manifest, matchResult) {
	var m manifest
	if len(body) > maxManifestBytes {
		return manifest{}, overLimit
	}
	if json.Unmarshal(body, &m) != nil {
		return manifest{}, noSignature
	}
	return m, noSignature
}

func (s *search) read(ctx context.Context, digest string) manifestResult {
	got, err := s.puller.Get(ctx, s.source.Digest(digest))
	if err != nil {
		return manifestResult{err: err}
	}
	m, match := parseManifest(got.Manifest)
	// Attestations can be large, so skip the download if the annotation says that this is one. The annotation is not
	// signed, so it is never used to accept a signature.
	if predicate := m.Annotations[predicateAnnotation]; predicate != "" && predicate != signPredicate {
		return manifestResult{match: attestationOnly}
	}
	r := filterReferrers(m.Manifests)
	r.match = max(r.match, match)
	if len(m.Layers) > maxSignatures {
		r.match, m.Layers = overLimit, m.Layers[len(m.Layers)-maxSignatures:]
	}
	for _, layer := range slices.Backward(m.Layers) {
		match, err := s.verifyLayer(ctx, layer)
		if match == signed {
			return manifestResult{match: signed}
		}
		r.match = max(r.match, match)
		if err != nil {
			r.err = err
		}
	}
	return r
}

func (s *search) verifyLayer(ctx context.Context, layer v1.Descriptor) (matchResult, error) {
	isBundle := strings.HasPrefix(string(layer.MediaType), bundleTypePrefix)
	if !isBundle && layer.MediaType != simpleSigningType {
		return noSignature, nil
	}
	if layer.Size > maxSignatureBytes {
		return overLimit, nil
	}
	body, err := s.download(ctx, layer.Digest)
	switch {
	case err != nil:
		return noSignature, err
	case len(body) > maxSignatureBytes:
		return overLimit, nil
	case isBundle:
		return verifyBundle(body, s.publicKeys, s.digest), nil
	}
	return verifySimpleSigning(body, layer.Annotations[signatureAnnotation], s.publicKeys, s.digest), nil
}

// download reads a blob from the image's own repository, whatever URLs its descriptor names.
func (s *search) download(ctx context.Context, digest v1.Hash) ([]byte, error) {
	blob, err := s.puller.Layer(ctx, s.source.Digest(digest.String()))
	if err != nil {
		return nil, err
	}
	body, err := blob.Compressed()
	if err != nil {
		return nil, err
	}
	defer func() { _ = body.Close() }()
	return io.ReadAll(io.LimitReader(body, maxSignatureBytes+1))
}
