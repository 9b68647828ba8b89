// Package cosign checks that a public key has signed an image, in either of cosign's formats.
// It asks the image's registry alone: no transparency log, and no certificate authority.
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

const longestCheck = time.Minute

// KeyReader reads public keys from the cluster.
type KeyReader interface {
	// PublicKey returns nil, nil if the object has no such entry, and the API server's error if it cannot be read.
	PublicKey(ctx context.Context, namespace string, key policy.KeyRef) ([]byte, error)
}

// Verifier checks signatures. It is safe for concurrent use.
type Verifier struct {
	registries *registry.Client
	keys       *keyCache
	verdicts   *memo[claim, error]
	readings   *memo[attachment, reading]
}

// claim is that some keys have signed a digest. It includes who asks, so
// that an answer reaches only those who could have found it themselves.
type claim struct {
	namespace, account, secrets string
	repo                        image.Repository
	digest                      image.Digest
	keys                        [sha256.Size]byte
}

// New returns a Verifier. It sends nothing.
func New(registries *registry.Client, keys KeyReader) *Verifier {
	return &Verifier{
		registries: registries, keys: newKeyCache(keys),
		verdicts: newMemo[claim, error](), readings: newMemo[attachment, reading](),
	}
}

// Verify returns nil only if the key, read from the access's namespace, has signed
// the digest, by what the registry served at since or later. The text of an error
// is meant for a record: it stays the same for as long as the cause does.
func (v *Verifier) Verify(ctx context.Context, a registry.Access, repo image.Repository, digest image.Digest, key policy.KeyRef, since time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, longestCheck)
	defer cancel()
	keys, err := v.keys.get(ctx, a.Namespace, key)
	if err != nil {
		return err
	}
	c := claim{a.Namespace, a.ServiceAccount, strings.Join(a.Secrets, " "), repo, digest, keys.sum}
	return v.verdicts.get(c, since, func() (error, bool) { //nolint:revive,staticcheck // The error is the value.
		// From now, not from since: later callers take this answer by the time at which it began.
		s := &search{Verifier: v, claim: c, access: a, since: time.Now(), signers: keys}
		return s.run(ctx), s.trouble == nil
	})
}
