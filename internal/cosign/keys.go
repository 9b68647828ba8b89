package cosign

import (
	"bytes"
	"context"
	"crypto"
	"crypto/sha256"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	"github.com/sigstore/sigstore/pkg/signature"
	"github.com/sigstore/sigstore/pkg/signature/options"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"skeg.dev/skeg/policy"
)

const (
	// keyLife is how long a key that was rotated or revoked can still count.
	keyLife  = time.Minute
	mostKeys = 8
)

// signers are the public keys of one entry. A signature by any of them holds, so that keys can be rotated.
type signers struct {
	sum       [sha256.Size]byte
	verifiers []signature.Verifier
}

func (s signers) signed(message, sig []byte) bool {
	return slices.ContainsFunc(s.verifiers, func(v signature.Verifier) bool {
		return v.VerifySignature(bytes.NewReader(sig), bytes.NewReader(message)) == nil
	})
}

type keyCache struct {
	reader KeyReader
	held   *memo[keyPlace, keyAnswer]
}

type keyPlace struct {
	namespace string
	policy.KeyRef
}

type keyAnswer struct {
	signers signers
	err     error
}

func newKeyCache(reader KeyReader) *keyCache {
	return &keyCache{reader: reader, held: newMemo[keyPlace, keyAnswer]()}
}

func (c *keyCache) get(ctx context.Context, namespace string, key policy.KeyRef) (signers, error) {
	answer := c.held.get(keyPlace{namespace, key}, time.Now().Add(-keyLife), func() (keyAnswer, bool) {
		text, err := c.reader.PublicKey(ctx, namespace, key)
		switch {
		case apierrors.IsNotFound(err):
			err = fmt.Errorf("there is no %s %s in namespace %s", key.Kind, key.Name, namespace)
		case apierrors.IsForbidden(err):
			err = fmt.Errorf("permission to get %s %s in namespace %s is missing", key.Kind, key.Name, namespace)
		case err != nil:
			// The cause names addresses, which change from one try to the next.
			return keyAnswer{err: fmt.Errorf("the API server did not serve %s %s", key.Kind, key.Name)}, false
		case text == nil && key.Key == "":
			err = fmt.Errorf("%s %s has no entry cosign.pub; name the entry, as in %s/KEY", key.Kind, key.Name, key)
		case text == nil:
			err = fmt.Errorf("%s %s has no entry %s", key.Kind, key.Name, key.Key)
		default:
			parsed, err := parseKeys(text)
			return keyAnswer{parsed, err}, true
		}
		return keyAnswer{err: err}, true
	})
	return answer.signers, answer.err
}

// parseKeys quotes nothing in an error, since the text may be any Secret's.
func parseKeys(text []byte) (signers, error) {
	found := signers{sum: sha256.Sum256(text)}
	// Keys pasted into YAML are often indented.
	var rest []byte
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		rest = append(append(rest, bytes.TrimSpace(line)...), '\n')
	}
	for count := 0; ; count++ {
		var block *pem.Block
		switch block, rest = pem.Decode(rest); {
		case block == nil && count == 0:
			return signers{}, errors.New("the entry holds no public key in PEM form")
		case block == nil:
			return found, nil
		case count == mostKeys:
			return signers{}, fmt.Errorf("the entry holds more than %d keys", mostKeys)
		case strings.Contains(block.Type, "PRIVATE"):
			return signers{}, errors.New("the entry holds a private key; use the public one, cosign.pub")
		}
		verifiers, err := verifiersFor(block)
		if err != nil {
			return signers{}, errors.New("the entry holds something other than an ECDSA, Ed25519 or RSA (2048, 3072 or 4096 bits) public key")
		}
		found.verifiers = append(found.verifiers, verifiers...)
	}
}

// verifiersFor covers the hashes that cosign has used with a key: SHA-256 for
// any, and in later versions the one that suits the key, or prehashed Ed25519.
func verifiersFor(block *pem.Block) ([]signature.Verifier, error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(block))
	if err != nil {
		return nil, err
	}
	suited, err := signature.LoadDefaultVerifier(key, options.WithED25519ph())
	if err != nil {
		return nil, err
	}
	classic, err := signature.LoadVerifier(key, crypto.SHA256)
	return []signature.Verifier{suited, classic}, err
}
