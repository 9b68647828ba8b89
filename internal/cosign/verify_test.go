package cosign

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/static"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/cosign/cosigntest"
	"skeg.dev/skeg/registry"
)

const (
	verified         = ""
	unsigned         = "the image has no signature"
	signedByOtherKey = "the image is signed, but not by this key"
	unreachable      = "the signatures could not be read from the registry"
)

func TestASignatureIsValidOnlyForItsKeyAndItsImage(t *testing.T) {
	ours, theirs := cosigntest.NewKey(t), cosigntest.NewKey(t)
	eachLayout(t, func(_ *testing.T, f *fixture) {
		f.keys = map[string]string{"ours": ours.Public, "theirs": theirs.Public, "rotating": ours.Public + theirs.Public}
		release, other := f.push(), f.push()
		f.expect("ours", release, unsigned)

		theirs.Sign(release.String(), f.format)
		f.expect("theirs", release, verified)
		f.expect("rotating", release, verified)
		f.expect("ours", release, signedByOtherKey)

		f.attach(other, f.attached(release))
		f.expect("theirs", other, "the signature is for another image")

		ours.Sign(release.String(), f.format)
		f.expect("ours", release, verified)
		f.expect("theirs", release, verified)
	})
}

func TestAnAttestationIsNotASignatureEvenIfAnnotatedAsOne(t *testing.T) {
	key := cosigntest.NewKey(t)
	eachLayout(t, func(_ *testing.T, f *fixture) {
		f.keys["shop"] = key.Public
		ref := f.push()
		key.Attest(ref.String(), f.format)
		if f.format == cosigntest.SimpleSigning {
			f.expect("shop", ref, unsigned)
			return
		}
		relabelled := f.attached(ref)
		relabelled.Annotations[predicateAnnotation] = signPredicate
		f.attach(ref, relabelled)
		f.expect("shop", ref, "the image has an attestation, but no signature")

		key.Sign(ref.String(), f.format)
		f.expect("shop", ref, verified)
	})
}

func TestKeysOfEveryKindThatCosignImports(t *testing.T) {
	for kind, private := range map[string]crypto.PrivateKey{
		"P-384":   must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"RSA":     must(rsa.GenerateKey(rand.Reader, 2048)),
		"Ed25519": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	} {
		t.Run(kind, func(t *testing.T) {
			key, f := cosigntest.ImportKey(t, private), newFixture(t, layout{})
			f.keys["shop"] = key.Public
			for _, format := range []cosigntest.Format{cosigntest.SimpleSigning, cosigntest.Bundle} {
				ref := f.push()
				key.Sign(ref.String(), format)
				f.expect("shop", ref, verified)
			}
		})
	}
}

func TestAnUnchangedSignatureIsDownloadedOnceButCheckedEachTime(t *testing.T) {
	key := cosigntest.NewKey(t)
	eachLayout(t, func(t *testing.T, f *fixture) {
		f.keys = map[string]string{"shop": key.Public, "other": publicKey(t)}
		ref := f.push()
		key.Sign(ref.String(), f.format)
		for range 2 {
			f.downloads()
			f.expect("shop", ref, verified)
			f.expect("other", ref, signedByOtherKey)
		}
		if again := f.downloads(); len(again) > 0 {
			t.Errorf("the second round downloaded %q", again)
		}

		f.outage.Store(http.StatusServiceUnavailable)
		f.expect("shop", ref, unreachable)
	})
}

func TestADeletedSignatureIsNoLongerValid(t *testing.T) {
	key, f := cosigntest.NewKey(t), newFixture(t, layout{format: cosigntest.SimpleSigning})
	f.keys["shop"] = key.Public
	ref := f.push()
	key.Sign(ref.String(), f.format)
	f.expect("shop", ref, verified)
	if err := remote.Delete(f.sigTag(ref)); err != nil {
		t.Fatal(err)
	}
	f.expect("shop", ref, unsigned)
}

func TestARegistryErrorFailsClosedWithAStableMessage(t *testing.T) {
	for status, want := range map[int32]string{
		http.StatusInternalServerError: unreachable, http.StatusForbidden: unreachable,
		http.StatusTooManyRequests: "the registry limits requests, so its signatures could not be read",
	} {
		f := newFixture(t, layout{})
		f.keys["shop"] = publicKey(t)
		ref := f.push()
		f.outage.Store(status)
		f.expect("shop", ref, want)
		f.expect("shop", ref, want)
	}
}

func TestWorkloadsOfOnePollShareTheRequests(t *testing.T) {
	f := newFixture(t, layout{referrersAPI: true})
	f.keys["shop"] = publicKey(t)
	digest, since := image.Digest(f.push().DigestStr()), time.Now()
	for range 2 {
		f.downloads()
		err := f.verifier.Verify(t.Context(), registry.Access{Namespace: "shop"},
			image.Repository(f.repo.Name()), digest, keyRef(), since)
		if err == nil || err.Error() != unsigned {
			t.Errorf("got %v", err)
		}
	}
	if len(f.calls) > 0 {
		t.Errorf("the second workload sent %q", f.calls)
	}
}

func TestSignaturesPastTheLimitsAreNotRead(t *testing.T) {
	const overLimitMessage = "the image's signatures are over the limit of 64, or of 256 KiB each"
	for _, c := range []struct {
		size, declaredSize, count, maxDownloads int
	}{
		{size: 10, declaredSize: 10, count: 1000, maxDownloads: maxSignatures + 2},
		{size: 1 << 20, declaredSize: 1 << 20, count: 1, maxDownloads: 2},
		{size: 1 << 20, declaredSize: 10, count: 1, maxDownloads: 3},
	} {
		f := newFixture(t, layout{format: cosigntest.SimpleSigning})
		f.keys["shop"] = publicKey(t)
		ref, blob := f.push(), static.NewLayer([]byte(strings.Repeat("x", c.size)), simpleSigningType)
		if err := remote.WriteLayer(f.repo, blob); err != nil {
			t.Fatal(err)
		}
		layer := v1.Descriptor{MediaType: simpleSigningType, Size: int64(c.declaredSize), Digest: must(blob.Digest())}
		f.attach(ref, v1.Manifest{SchemaVersion: 2, Config: layer, Layers: slices.Repeat([]v1.Descriptor{layer}, c.count)})
		f.downloads()
		f.expect("shop", ref, overLimitMessage)
		if got := len(f.downloads()); got > c.maxDownloads {
			t.Errorf("%+v: %d downloads", c, got)
		}
	}
}
