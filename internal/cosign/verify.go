// Package cosign checks that a public key has signed an image, in either of cosign's formats. It contacts only the
// image's registry, and uses no transparency log or certificate authority.
package cosign

import (
	"context"
	"crypto/sha256"
	"strings"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

const verifyTimeout = time.Minute

// KeyReader reads public keys from the cluster.
type KeyReader interface {
	// PublicKey returns nil, nil if the object has no such entry, and the API server's error if it cannot be read.
	PublicKey(ctx context.Context, namespace string, key policy.KeyRef) ([]byte, error)
}

// Verifier checks signatures. It is safe for concurrent use.
type Verifier struct {
	registries *registry.Client
	keys       *keyCache
	results    *memo[verifyKey, error]
	manifests  *memo[manifestKey, manifestResult]
}

// verifyKey is the cache key for whether a set of keys has signed a digest. It includes the caller's namespace and
// credentials, so that a result is shared only with callers that have the same access to the registry.
type verifyKey struct {
	namespace, account, secrets string
	repo                        image.Repository
	digest                      image.Digest
	keys                        [sha256.Size]byte
}

// New returns a Verifier. It makes no requests.
func New(registries *registry.Client, keys KeyReader) *Verifier {
	return &Verifier{
		registries: registries, keys: newKeyCache(keys),
		results: newMemo[verifyKey, error](), manifests: newMemo[manifestKey, manifestResult](),
	}
}

// Verify returns nil only if the key, which is read from the namespace in a, has signed the digest. It may reuse a
// result that was fetched at or after since. An error's text stays the same for as long as its cause does, so that it
// can be stored in a record.
func (v *Verifier) Verify(
	ctx context.Context, a registry.Access, repo image.Repository, digest image.Digest, key policy.KeyRef, since time.Time,
) error {
	ctx, cancel := context.WithTimeout(ctx, verifyTimeout)
	defer cancel()
	keys, err := v.keys.get(ctx, a.Namespace, key)
	if err != nil {
		return err
	}
	cacheKey := verifyKey{a.Namespace, a.ServiceAccount, strings.Join(a.Secrets, " "), repo, digest, keys.sum}
	return v.results.get(cacheKey, since, func() (error, bool) { //nolint:revive,staticcheck // The error is the value.
		// The search must not use registry data from before now, because later callers judge how fresh this result is
		// by the time at which the search began.
		s := &search{Verifier: v, verifyKey: cacheKey, access: a, since: time.Now(), publicKeys: keys}
		return s.run(ctx), s.requestErr == nil
	})
}
