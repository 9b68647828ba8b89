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
	// signPredicate sets a signature apart from an attestation, which says something of an image but does not release it.
	signPredicate = "https://sigstore.dev/cosign/sign/v1"
)

// evidence is what an attachment shows. The later values come closer to a signature.
type evidence int

const (
	nothing evidence = iota
	attestation
	otherKey
	otherImage
	overLimit
	signed
)

// judgeSimpleSigning reads a layer of the .sig tag, whose signature is in an annotation.
func judgeSimpleSigning(body []byte, encodedSignature string, keys signers, digest image.Digest) evidence {
	sig, err := base64.StdEncoding.DecodeString(encodedSignature)
	if err != nil || !keys.signed(body, sig) {
		return otherKey
	}
	var said payload.SimpleContainerImage
	switch {
	case json.Unmarshal(body, &said) != nil, said.Critical.Type != payload.CosignSignatureType:
		return nothing
	case said.Critical.Image.DockerManifestDigest != string(digest):
		return otherImage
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

func judgeBundle(body []byte, keys signers, digest image.Digest) evidence {
	var bundle struct{ DSSEEnvelope envelope }
	var said statement
	e := &bundle.DSSEEnvelope
	algorithm, hex, _ := strings.Cut(string(digest), ":")
	switch {
	case json.Unmarshal(body, &bundle) != nil, e.PayloadType != statementType, json.Unmarshal(e.Payload, &said) != nil:
		return nothing
	case said.PredicateType != signPredicate:
		return attestation
	case !e.signedBy(keys):
		return otherKey
	case hex == "" || !slices.ContainsFunc(said.Subject, func(s subject) bool { return s.Digest[algorithm] == hex }):
		return otherImage
	}
	return signed
}

// signedBy checks the one signature that the bundle specification allows, over DSSE's pre-authentication encoding.
func (e envelope) signedBy(keys signers) bool {
	message := fmt.Appendf(nil, "DSSEv1 %d %s %d %s", len(e.PayloadType), e.PayloadType, len(e.Payload), e.Payload)
	return len(e.Signatures) == 1 && keys.signed(message, e.Signatures[0].Sig)
}
