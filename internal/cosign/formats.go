package cosign

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/sigstore/sigstore/pkg/signature/payload"

	"skeg.dev/skeg/image"
)

const (
	simpleSigningType   = "application/vnd.dev.cosign.simplesigning.v1+json"
	signatureAnnotation = "dev.cosignproject.cosign/signature"

	bundleTypePrefix    = "application/vnd.dev.sigstore.bundle"
	predicateAnnotation = "dev.sigstore.bundle.predicateType"
	statementType       = "application/vnd.in-toto+json"
	// signPredicate is the predicate type of a signature. Any other type is an attestation, such as a scan result,
	// which describes an image but does not approve it.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// matchResult is how close a manifest or layer comes to being a valid signature. Higher values are closer, and the
// highest that a search finds determines its result.
type matchResult int

const (
	noSignature matchResult = iota
	attestationOnly
	wrongKey
	wrongImage
	overLimit
	signed
)

// verifySimpleSigning checks a layer of the .sig tag. The layer is the signed payload, and an annotation on it holds
// the signature.
func verifySimpleSigning(body []byte, encodedSignature string, keys keySet, digest image.Digest) matchResult {
	sig, err := base64.StdEncoding.DecodeString(encodedSignature)
	if err != nil || !keys.verify(body, sig) {
		return wrongKey
	}
	var content payload.SimpleContainerImage
	switch {
	case json.Unmarshal(body, &content) != nil, content.Critical.Type != payload.CosignSignatureType:
		return noSignature
	case content.Critical.Image.DockerManifestDigest != string(digest):
		return wrongImage
	}
	return signed
}

// envelope is a DSSE envelope, the part of a Sigstore bundle that a key signs.
type envelope struct {
	Payload     []byte
	PayloadType string
	Signatures  []struct{ Sig []byte }
}

// statement is an in-toto statement.
type statement struct {
	PredicateType string
	Subject       []subject
}

type subject struct{ Digest map[string]string }

func verifyBundle(body []byte, keys keySet, digest image.Digest) matchResult {
	var bundle struct{ DSSEEnvelope envelope }
	var content statement
	e := &bundle.DSSEEnvelope
	algorithm, hex, _ := strings.Cut(string(digest), ":")
	switch {
	case json.Unmarshal(body, &bundle) != nil, e.PayloadType != statementType, json.Unmarshal(e.Payload, &content) != nil:
		return noSignature
	case content.PredicateType != signPredicate:
		return attestationOnly
	case !e.signedBy(keys):
		return wrongKey
	case hex == "" || !slices.ContainsFunc(content.Subject, func(s subject) bool { return s.Digest[algorithm] == hex }):
		return wrongImage
	}
	return signed
}

// signedBy verifies the envelope's signature, of which the bundle specification allows exactly one. The signed message
// is DSSE's pre-authentication encoding of the payload.
func (e envelope) signedBy(keys keySet) bool {
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
	return len(e.Signatures) == 1 && keys.verify(message, e.Signatures[0].Sig)
}
