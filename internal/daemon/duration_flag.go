package daemon

import (
	"fmt"
	"time"

	"skeg.dev/skeg/policy"
)

const day = 24 * time.Hour

// DurationFlag parses a duration in the same way as the settings, so it accepts days.
type DurationFlag time.Duration

// Type names the value in the help text.
func (*DurationFlag) Type() string { return "duration" }

func (d *DurationFlag) String() string {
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
func (d *DurationFlag) Set(text string) error {
	parsed, err := policy.ParseDuration(text)
	*d = DurationFlag(parsed)
	return err
}
