package policy

import (
	"fmt"
	"time"
)

// ReasonTooYoung holds an image that has not been known for long enough.
const ReasonTooYoung = "TooYoung"

const keyMinAge key = "min-age"

type ageGate struct{ least time.Duration }

func ageKind() gateKind {
	return gateKind{keys: []key{keyMinAge}, read: func(r *reader) (gate, bool) {
		least := read(r, keyMinAge, 0, parseDuration)
		return ageGate{least}, least > 0
	}}
}

// MinAge returns how long a digest must have been seen, or zero.
func (g Gates) MinAge() time.Duration { return find[ageGate](g).least }

func (a ageGate) hold(c Candidate, now time.Time) (Hold, bool) {
	ripe := c.FirstSeen.Add(a.least)
	message := fmt.Sprintf("the image reaches the minimum age of %s at %s", formatDuration(a.least), stamp(ripe.UTC()))
	return Hold{Reason: ReasonTooYoung, Message: message, Until: ripe}, now.Before(ripe)
}

func (ageGate) bindsToDigest() {}

func (a ageGate) String() string { return fmt.Sprint(keyMinAge, " ", formatDuration(a.least)) }
