// Package flagvalue has the types of flag that the daemon and the other commands share.
package flagvalue

import (
	"fmt"
	"time"

	"skeg.dev/skeg/policy"
)

const day = 24 * time.Hour

// Duration parses a duration in the same way as the settings, so it accepts days.
type Duration time.Duration

// Type names the value in the help text.
func (*Duration) Type() string { return "duration" }

func (d *Duration) String() string {
	switch duration := time.Duration(*d); {
	case duration == 0:
		return "0"
	case duration%day == 0:
		return fmt.Sprintf("%dd", duration/day)
	default:
		return duration.String()
	}
}

// Set parses the flag's text.
func (d *Duration) Set(text string) error {
	parsed, err := policy.ParseDuration(text)
	*d = Duration(parsed)
	return err
}
