package times

import (
	"net/http"
	"testing"
	"time"
)

func TestEarlierTakesAZeroTimeForNone(t *testing.T) {
	var none time.Time
	first, second := time.Unix(1, 0), time.Unix(2, 0)
	for _, c := range [][3]time.Time{{first, second, first}, {second, first, first}, {none, second, second}, {second, none, second}, {}} {
		if got := Earlier(c[0], c[1]); !got.Equal(c[2]) {
			t.Errorf("Earlier(%v, %v) = %v, want %v", c[0], c[1], got, c[2])
		}
	}
}

func TestRetryAfterReadsSecondsAndDates(t *testing.T) {
	now := time.Date(2027, 1, 4, 9, 0, 0, 0, time.UTC)
	for _, c := range []struct {
		retryAfter, date string
		wait             time.Duration
		found            bool
	}{
		{retryAfter: ""},
		{retryAfter: "soon"},
		{retryAfter: " 30 ", wait: 30 * time.Second, found: true},
		{retryAfter: "1.5", wait: 1500 * time.Millisecond, found: true},
		{retryAfter: "-3", found: true},
		{retryAfter: "NaN", found: true},
		{retryAfter: "1e300", wait: maxRetryAfter, found: true},
		{retryAfter: "Mon, 04 Jan 2027 09:02:00 GMT", wait: 2 * time.Minute, found: true},
		{retryAfter: "Mon, 04 Jan 2027 08:02:00 GMT", found: true},
		{retryAfter: "Mon, 04 Jan 2027 08:02:00 GMT", date: "Mon, 04 Jan 2027 08:00:00 GMT", wait: 2 * time.Minute, found: true},
	} {
		wait, found := RetryAfter(http.Header{"Retry-After": {c.retryAfter}, "Date": {c.date}}, now)
		if wait != c.wait || found != c.found {
			t.Errorf("%q sent at %q: got %v and %t, want %v and %t", c.retryAfter, c.date, wait, found, c.wait, c.found)
		}
	}
}
