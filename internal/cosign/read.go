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
	largestManifest = 1 << 20
	// A bundle with a certificate chain and a log's proof is under a tenth of this.
	largestSignature = 256 << 10
)

// attachment is a manifest that may bear out a claim.
type attachment struct {
	claim
	manifest string
}

// reading is the little that is kept of an attachment.
type reading struct {
	evidence  evidence
	referrers []string
	err       error
}

// manifest is an image manifest or an index.
type manifest struct {
	Layers, Manifests []v1.Descriptor
	Annotations       map[string]string
}

// parseManifest returns an empty manifest for a body that is none or is too large.
func parseManifest(body []byte) (manifest, evidence) {
	var m manifest
	if len(body) > largestManifest {
		return manifest{}, overLimit
	}
	if json.Unmarshal(body, &m) != nil {
		return manifest{}, nothing
	}
	return m, nothing
}

func (s *search) read(ctx context.Context, digest string) reading {
	got, err := s.puller.Get(ctx, s.source.Digest(digest))
	if err != nil {
		return reading{err: err}
	}
	m, found := parseManifest(got.Manifest)
	// Attestations can be large. An annotation is trusted to rule one out, never to let one in.
	if predicate := m.Annotations[predicateAnnotation]; predicate != "" && predicate != signPredicate {
		return reading{evidence: attestation}
	}
	r := sift(m.Manifests)
	r.evidence = max(r.evidence, found)
	if len(m.Layers) > mostSignatures {
		r.evidence, m.Layers = overLimit, m.Layers[len(m.Layers)-mostSignatures:]
	}
	for _, layer := range slices.Backward(m.Layers) {
		found, err := s.judgeLayer(ctx, layer)
		if found == signed {
			return reading{evidence: signed}
		}
		if r.evidence = max(r.evidence, found); err != nil {
			r.err = err
		}
	}
	return r
}

func (s *search) judgeLayer(ctx context.Context, layer v1.Descriptor) (evidence, error) {
	isBundle := strings.HasPrefix(string(layer.MediaType), bundleTypePrefix)
	if !isBundle && layer.MediaType != simpleSigningType {
		return nothing, nil
	}
	if layer.Size > largestSignature {
		return overLimit, nil
	}
	body, err := s.download(ctx, layer.Digest)
	switch {
	case err != nil:
		return nothing, err
	case len(body) > largestSignature:
		return overLimit, nil
	case isBundle:
		return judgeBundle(body, s.signers, s.digest), nil
	}
	return judgeSimpleSigning(body, layer.Annotations[signatureAnnotation], s.signers, s.digest), nil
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
	return io.ReadAll(io.LimitReader(body, largestSignature+1))
}
