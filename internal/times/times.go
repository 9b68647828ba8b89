// Package times compares, formats and reads times in ways that the standard library lacks.
package times

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// Day is the longest unit that settings use.
const Day = 24 * time.Hour

// maxRetryAfter keeps a server's number from overflowing a Duration. Each caller has a lower limit of its own.
const maxRetryAfter = 365 * Day

// Earlier returns the earlier of two times. A zero time stands for none, and loses to any other.
func Earlier(a, b time.Time) time.Time {
	if !b.IsZero() && b.Before(a) {
		return b
	}
	return cmp.Or(a, b)
}

// Later returns the later of two times.
func Later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// FormatDuration spells a duration as people write it in a setting, such as 1d12h or 15m, with no zero parts.
func FormatDuration(d time.Duration) string {
	text := ""
	for _, unit := range []struct {
		size time.Duration
		name string
	}{{Day, "d"}, {time.Hour, "h"}, {time.Minute, "m"}} {
		if d >= unit.size {
			text += fmt.Sprintf("%d%s", d/unit.size, unit.name)
			d %= unit.size
		}
	}
	if d > 0 || text == "" {
		text += d.String()
	}
	return text
}

// RetryAfter reads the header of that name, which has seconds or a date (RFC 9110, 10.2.3). A date is taken by the
// server's own clock. The wait is never negative, and found is false if the header is missing or malformed.
func RetryAfter(header http.Header, now time.Time) (wait time.Duration, found bool) {
	text := strings.TrimSpace(header.Get("Retry-After"))
	seconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		date, err := http.ParseTime(text)
		if err != nil {
			return 0, false
		}
		if sent, err := http.ParseTime(header.Get("Date")); err == nil {
			now = sent
		}
		seconds = date.Sub(now).Seconds()
	}
	if seconds > 0 { // NaN fails this test too.
		wait = time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second))
	}
	return wait, true
}
