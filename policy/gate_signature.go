package policy

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// ReasonAwaitingSignature holds an image that the named key has not signed.
const ReasonAwaitingSignature = "AwaitingSignature"

const keyVerify key = "verify"

type signatureGate struct{ keys []KeyRef }

func signatureKind() gateKind {
	return gateKind{keys: []key{keyVerify}, read: func(r *reader) (gate, bool) {
		var keys []KeyRef
		for _, e := range r.findBoth(keyVerify) {
			keys = append(keys, parseEntry(r, e, KeyRef{}, parseKeyRef))
		}
		return signatureGate{slices.Compact(keys)}, len(keys) > 0
	}}
}

// Verify returns the first of VerifyKeys, or the zero KeyRef.
func (g Gates) Verify() KeyRef { return cmp.Or(g.VerifyKeys()...) }

// VerifyKeys returns the keys that must each have signed an image: the workload's and its Namespace's. Callers must not change the slice.
func (g Gates) VerifyKeys() []KeyRef { return findGate[signatureGate](g).keys }

func (s signatureGate) hold(c Candidate, _ time.Time) (Hold, bool) {
	message := fmt.Sprintf("waiting for a signature by the key in %s: %s", s.names(), c.Unverified)
	return Hold{Reason: ReasonAwaitingSignature, Message: message}, c.Unverified != ""
}

func (signatureGate) bindsToDigest() {}

func (s signatureGate) String() string { return fmt.Sprint(keyVerify, " ", s.names()) }

func (s signatureGate) names() string {
	var names []string
	for _, ref := range s.keys {
		names = append(names, ref.String())
	}
	return strings.Join(names, " and ")
}
