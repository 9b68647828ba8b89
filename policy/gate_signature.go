package policy

import (
	"fmt"
	"time"
)

// ReasonAwaitingSignature holds an image that the named key has not signed.
const ReasonAwaitingSignature = "AwaitingSignature"

const keyVerify key = "verify"

type signatureGate struct{ key KeyRef }

func signatureKind() gateKind {
	return gateKind{keys: []key{keyVerify}, read: func(r *reader) (gate, bool) {
		ref := read(r, keyVerify, KeyRef{}, parseKeyRef)
		return signatureGate{ref}, ref != KeyRef{}
	}}
}

// Verify returns the key that must have signed an image, or the zero KeyRef.
func (g Gates) Verify() KeyRef { return findGate[signatureGate](g).key }

func (s signatureGate) hold(c Candidate, _ time.Time) (Hold, bool) {
	message := fmt.Sprintf("waiting for a signature by the key in %s: %s", s.key, c.Unverified)
	return Hold{Reason: ReasonAwaitingSignature, Message: message}, c.Unverified != ""
}

func (signatureGate) bindsToDigest() {}

func (s signatureGate) String() string { return fmt.Sprint(keyVerify, " ", s.key) }
