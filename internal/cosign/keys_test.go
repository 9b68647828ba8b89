package cosign

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sigstore/sigstore/pkg/cryptoutils"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

func publicKey(t *testing.T) string {
	t.Helper()
	return string(must(cryptoutils.MarshalPublicKeyToPEM(must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)).Public())))
}

func TestAKeyIsReadOnceAMinuteForEachNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		text, reads := publicKey(t), map[string]int{}
		cache := newKeyCache(keyFunc(func(namespace string) ([]byte, error) {
			reads[namespace]++
			return []byte(text), nil
		}))
		first := must(cache.get(t.Context(), "a", keyRef()))
		text = publicKey(t)
		time.Sleep(keyTTL - time.Second)
		if must(cache.get(t.Context(), "a", keyRef())).sum != first.sum || reads["a"] != 1 {
			t.Errorf("the key was read %d times within its life", reads["a"])
		}
		if must(cache.get(t.Context(), "b", keyRef())).sum == first.sum {
			t.Error("another namespace got the first one's key")
		}
		time.Sleep(2 * time.Second)
		if must(cache.get(t.Context(), "a", keyRef())).sum == first.sum {
			t.Error("the old key outlived its rotation")
		}
	})
}

func TestAKeyThatCanNoLongerBeReadIsNoLongerUsed(t *testing.T) {
	notFound := apierrors.NewNotFound(schema.GroupResource{}, "release")
	forbidden := apierrors.NewForbidden(schema.GroupResource{}, "release", errors.New("no"))
	connectionReset := errors.New("read tcp 10.0.0.1:53122: connection reset")
	for want, failure := range map[string]error{
		"there is no Secret release in namespace shop":                                     notFound,
		"permission to get Secret release in namespace shop is missing":                    forbidden,
		"the API server did not serve Secret release":                                      connectionReset,
		"Secret release has no entry cosign.pub; name the entry, as in secret/release/KEY": nil,
	} {
		synctest.Test(t, func(t *testing.T) {
			text, err := []byte(publicKey(t)), error(nil)
			cache := newKeyCache(keyFunc(func(string) ([]byte, error) { return text, err }))
			must(cache.get(t.Context(), "shop", keyRef()))
			text, err = nil, failure
			time.Sleep(keyTTL + time.Second)
			if _, got := cache.get(t.Context(), "shop", keyRef()); got == nil || got.Error() != want {
				t.Errorf("got %v, want %s", got, want)
			}
		})
	}
}

func TestPastedKeysAreParsed(t *testing.T) {
	key := publicKey(t)
	for _, text := range []string{
		"\uFEFF" + key, strings.ReplaceAll(key, "\n", "\r\n"), "  " + strings.ReplaceAll(key, "\n", "\n  "),
		"# release\n" + strings.TrimSpace(key),
	} {
		if keys, err := parseKeys([]byte(text)); err != nil || len(keys.verifiers) == 0 {
			t.Errorf("%q: got %v", text, err)
		}
	}
}

func TestAnInvalidKeyIsRefusedAndNotQuoted(t *testing.T) {
	block := func(kind string) string {
		return "-----BEGIN " + kind + "-----\nhunter2A\n-----END " + kind + "-----\n"
	}
	for text, want := range map[string]string{
		"": "no public key", "hunter2": "no public key", block("ENCRYPTED SIGSTORE PRIVATE KEY"): "a private key",
		block("hunter2"): "something other", block("PUBLIC KEY"): "something other",
		strings.Repeat(publicKey(t), maxKeys+1): "more than 8",
	} {
		_, err := parseKeys([]byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q", text, err, want)
		}
	}
}
