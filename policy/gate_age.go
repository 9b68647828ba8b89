package policy

import (
	"fmt"
	"time"

	"skeg.dev/skeg/internal/times"
)

// ReasonTooYoung holds an image that has not been known for long enough.
const ReasonTooYoung = "TooYoung"

const keyMinAge key = "min-age"

type ageGate struct{ minAge time.Duration }

func ageKind() gateKind {
	stricter := func(_ key, a, b string) bool { return exceeds(parseDuration, a, b) }
	return gateKind{keys: []key{keyMinAge}, stricter: stricter, read: func(r *reader) (gate, bool) {
		minAge := read(r, keyMinAge, 0, parseDuration)
		return ageGate{minAge}, minAge > 0
	}}
}

// MinAge returns how long a digest must have been seen, or zero.
func (g Gates) MinAge() time.Duration { return findGate[ageGate](g).minAge }

func (a ageGate) hold(c Candidate, now time.Time) (Hold, bool) {
	eligibleAt := c.FirstSeen.Add(a.minAge)
	message := fmt.Sprintf("the image reaches the minimum age of %s at %s", times.FormatDuration(a.minAge), formatTime(eligibleAt.UTC()))
	return Hold{Reason: ReasonTooYoung, Message: message, Until: eligibleAt}, now.Before(eligibleAt)
}

func (ageGate) bindsToDigest() {}

func (a ageGate) String() string { return fmt.Sprint(keyMinAge, " ", times.FormatDuration(a.minAge)) }
