package policy

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"skeg.dev/skeg/internal/times"
)

const (
	day = times.Day
	// maxDuration keeps sums of durations and times far from overflow.
	maxDuration = 3650 * day
)

var errDuration = errors.New("want a duration with a unit, such as 90s, 10m, 12h or 7d, of at most 3650d")

// ParseDuration reads a Go duration that may begin with days: "7d", "1d12h".
// A day is 24 hours. Negative durations are refused.
func ParseDuration(text string) (time.Duration, error) {
	d, err := parseDuration(text)
	if err != nil {
		return 0, fmt.Errorf("parse duration %s: %w", quote(text), err)
	}
	return d, nil
}

func parseDuration(text string) (time.Duration, error) {
	words := strings.Fields(strings.ToLower(trimInvisible(text)))
	for i := 1; i < len(words); i++ {
		// Joining "1 30m" would make it 130 minutes.
		if before := words[i-1]; !isLetter(before[len(before)-1]) && !isLetter(words[i][0]) {
			return 0, errDuration
		}
	}
	text = strings.Join(words, "")
	if strings.ContainsAny(text, "+-") {
		return 0, errDuration
	}
	var total time.Duration
	if days, rest, ok := strings.Cut(text, "d"); ok {
		hours, err := time.ParseDuration(days + "h")
		if err != nil || strings.Trim(days, "0123456789.") != "" || hours > maxDuration/24 {
			return 0, errDuration
		}
		if total, text = 24*hours, rest; text == "" {
			return total, nil
		}
	}
	d, err := time.ParseDuration(text)
	if err != nil || d > maxDuration-total {
		return 0, errDuration
	}
	return total + d, nil
}
