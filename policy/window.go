package policy

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"
)

// windows are the weekly hours in which updates may begin.
type windows struct {
	text string
	all  []window
}

// window is judged by the clock on the wall of its zone. If it does not end
// after it starts, it runs past midnight and belongs to the day that it starts on.
type window struct {
	days       [7]bool
	start, end time.Duration
	zone       *time.Location
}

var (
	errWindow       = errors.New(`want "DAYS HH:MM-HH:MM ZONE", such as "Mon-Fri 09:00-17:00 Europe/Berlin", with ";" between windows`)
	spacedSeparator = regexp.MustCompile(` ?([-,]) ?`)
)

func parseWindows(text string) (windows, error) {
	var parsed windows
	var parts []string
	zoned := 0
	for part := range strings.SplitSeq(strings.NewReplacer("–", "-", "—", "-", "\n", ";").Replace(text), ";") {
		part = spacedSeparator.ReplaceAllString(strings.Join(strings.Fields(part), " "), "$1")
		if part == "" {
			continue
		}
		w, err := parseWindow(strings.Fields(part))
		if err != nil {
			return windows{}, err
		}
		if w.zone == nil {
			w.zone = time.UTC
		} else {
			zoned++
		}
		parts, parsed.all = append(parts, part), append(parsed.all, w)
	}
	if len(parts) == 0 {
		return windows{}, errWindow
	}
	// One zone at the end reads as if it covered all the windows.
	if zoned != 0 && zoned != len(parts) {
		return windows{}, errors.New("want a time zone on every window, or on none for UTC")
	}
	parsed.text = strings.Join(parts, "; ")
	return parsed, nil
}

func parseWindow(fields []string) (window, error) {
	w := window{days: [7]bool{true, true, true, true, true, true, true}, end: day}
	rest := fields
	if days, ok := parseDays(rest[0]); ok {
		w.days, rest = days, rest[1:]
	}
	if len(rest) > 0 && isDigit(rest[0][0]) {
		from, to, _ := strings.Cut(rest[0], "-")
		start, okStart := parseClock(from)
		end, okEnd := parseClock(to)
		if !okStart || !okEnd || start == day {
			return window{}, errWindow
		}
		if start == end {
			return window{}, errors.New("want a window that ends at another time than it starts; a whole day is 00:00-24:00")
		}
		w.start, w.end, rest = start, end, rest[1:]
	}
	if len(rest) == len(fields) || len(rest) > 1 {
		return window{}, errWindow
	}
	var err error
	if len(rest) == 1 {
		w.zone, err = loadZone(rest[0])
	}
	return w, err
}

func parseDays(text string) (days [7]bool, ok bool) {
	for part := range strings.SplitSeq(strings.ToLower(text), ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, last := weekday(from), weekday(to)
		if first < 0 || last < 0 {
			return days, false
		}
		for days[last] = true; first != last; first = (first + 1) % 7 {
			days[first] = true
		}
	}
	return days, true
}

func weekday(name string) int {
	names := []string{"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday"}
	return slices.IndexFunc(names, func(full string) bool { return len(name) >= 3 && strings.HasPrefix(full, name) })
}

func parseClock(text string) (time.Duration, bool) {
	if text == "24:00" {
		return day, true
	}
	t, err := time.Parse("15:04", text)
	return sinceMidnight(t), err == nil
}

// sinceMidnight is what the wall clock shows, not the time that has passed.
func sinceMidnight(t time.Time) time.Duration {
	hour, minute, second := t.Clock()
	return time.Duration(hour*3600+minute*60+second)*time.Second + time.Duration(t.Nanosecond())
}

// closedUntil returns when the next window opens, in its zone, if none is open.
func (w windows) closedUntil(now time.Time) (opens time.Time, closed bool) {
	for _, one := range w.all {
		next := one.firstOpen(now)
		if next.Equal(now) {
			return time.Time{}, false
		}
		if !closed || next.Before(opens) {
			opens, closed = next, true
		}
	}
	return opens, closed
}

func (w window) isOpen(local time.Time) bool {
	clock, today := sinceMidnight(local), local.Weekday()
	if w.start < w.end {
		return w.days[today] && w.start <= clock && clock < w.end
	}
	return w.days[today] && w.start <= clock || w.days[(today+6)%7] && clock < w.end
}

// firstOpen returns the first instant, from t on, at which the window is open.
// It stops at each change of the zone's offset, because the wall clock jumps
// there, into a window or over it.
func (w window) firstOpen(t time.Time) time.Time {
	for t = t.In(w.zone); !w.isOpen(t); {
		wait := w.start - sinceMidnight(t)
		for d := t.Weekday(); wait <= 0 || !w.days[d]; d = (d + 1) % 7 {
			wait += day
		}
		next := t.Add(wait)
		if _, change := t.ZoneBounds(); change.After(t) && change.Before(next) {
			next = change
		}
		t = next
	}
	return t
}
