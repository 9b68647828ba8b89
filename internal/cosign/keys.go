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
	// keyTTL is how long a key is cached, and so how long it is still accepted after it was rotated or revoked.
	keyTTL  = time.Minute
	maxKeys = 8
)

// keySet is the public keys in one entry of a Secret or ConfigMap. A signature by any of them is valid, so that keys
// can be rotated.
type keySet struct {
	sum       [sha256.Size]byte
	verifiers []signature.Verifier
}

func (s keySet) verify(message, sig []byte) bool {
	return slices.ContainsFunc(s.verifiers, func(v signature.Verifier) bool {
		return v.VerifySignature(bytes.NewReader(sig), bytes.NewReader(message)) == nil
	})
}

type keyCache struct {
	reader KeyReader
	cache  *memo[keyCacheKey, keyResult]
}

type keyCacheKey struct {
	namespace string
	policy.KeyRef
}

type keyResult struct {
	keys keySet
	err  error
}

func newKeyCache(reader KeyReader) *keyCache {
	return &keyCache{reader: reader, cache: newMemo[keyCacheKey, keyResult]()}
}

func (c *keyCache) get(ctx context.Context, namespace string, key policy.KeyRef) (keySet, error) {
	result := c.cache.get(keyCacheKey{namespace, key}, time.Now().Add(-keyTTL), func() (keyResult, bool) {
		text, err := c.reader.PublicKey(ctx, namespace, key)
		switch {
		case apierrors.IsNotFound(err):
			err = fmt.Errorf("there is no %s %s in namespace %s", key.Kind, key.Name, namespace)
		case apierrors.IsForbidden(err):
			err = fmt.Errorf("permission to get %s %s in namespace %s is missing", key.Kind, key.Name, namespace)
		case err != nil:
			// The cause is left out, because it has addresses that would change the message on every attempt.
			return keyResult{err: fmt.Errorf("the API server did not serve %s %s", key.Kind, key.Name)}, false
		case text == nil && key.Key == "":
			err = fmt.Errorf("%s %s has no entry cosign.pub; name the entry, as in %s/KEY", key.Kind, key.Name, key)
		case text == nil:
			err = fmt.Errorf("%s %s has no entry %s", key.Kind, key.Name, key.Key)
		default:
			parsed, err := parseKeys(text)
			return keyResult{parsed, err}, true
		}
		return keyResult{err: err}, true
	})
	return result.keys, result.err
}

// parseKeys never includes the text in an error, because a workload can name any Secret in its namespace.
func parseKeys(text []byte) (keySet, error) {
	found := keySet{sum: sha256.Sum256(text)}
	// Keys pasted into YAML are often indented.
	var rest []byte
	for line := range bytes.Lines(bytes.TrimPrefix(text, []byte("\uFEFF"))) {
		rest = append(append(rest, bytes.TrimSpace(line)...), '\n')
	}
	for count := 0; ; count++ {
		var block *pem.Block
		switch block, rest = pem.Decode(rest); {
		case block == nil && count == 0:
			return keySet{}, errors.New("the entry holds no public key in PEM form")
		case block == nil:
			return found, nil
		case count == maxKeys:
			return keySet{}, fmt.Errorf("the entry holds more than %d keys", maxKeys)
		case strings.Contains(block.Type, "PRIVATE"):
			return keySet{}, errors.New("the entry holds a private key; use the public one, cosign.pub")
		}
		verifiers, err := verifiersFor(block)
		if err != nil {
			return keySet{}, errors.New(
				"the entry holds something other than an ECDSA, Ed25519 or RSA (2048, 3072 or 4096 bits) public key")
		}
		found.verifiers = append(found.verifiers, verifiers...)
	}
}

// verifiersFor returns a verifier for each hash that cosign may have used with a key. Older versions always use
// SHA-256. Later ones choose the hash by the type of the key, and prehash for Ed25519.
func verifiersFor(block *pem.Block) ([]signature.Verifier, error) {
	key, err := cryptoutils.UnmarshalPEMToPublicKey(pem.EncodeToMemory(block))
	if err != nil {
		return nil, err
	}
	defaultVerifier, err := signature.LoadDefaultVerifier(key, options.WithED25519ph())
	if err != nil {
		return nil, err
	}
	sha256Verifier, err := signature.LoadVerifier(key, crypto.SHA256)
	return []signature.Verifier{defaultVerifier, sha256Verifier}, err
}
