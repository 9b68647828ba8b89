package cli

import (
	"errors"
	"strings"
	"time"

	"skeg.dev/skeg/policy"
)

// direction says on which side of the present a duration or a time of day lies.
type direction int

const (
	past   direction = -1
	future direction = 1
)

var errInstant = errors.New(`want a duration (2h, 3d), a time of day (18:00), a date (2027-01-04), ` +
	`or both ("2027-01-04 09:00", 2027-01-04T09:00:00+01:00)`)

// parseInstant reads a point in time. Without a zone it is in that of now, and a date begins at midnight.
// Dates that begin with the day or the month are refused, and so are names of zones, since both are ambiguous.
func parseInstant(text string, now time.Time, towards direction) (time.Time, error) {
	if d, err := policy.ParseDuration(text); err == nil {
		return now.Add(time.Duration(towards) * d), nil
	}
	text = strings.ToUpper(strings.Join(strings.Fields(text), " "))
	text = strings.NewReplacer("/", "-", " UTC", "Z", "UTC", "Z", " AM", "AM", " PM", "PM").Replace(text)
	if t, err := time.ParseInLocation("2006-1-2", text, now.Location()); err == nil {
		return t, nil
	}
	for _, clock := range clockLayouts() {
		for _, date := range []string{"2006-1-2T", "2006-1-2 "} {
			if t, err := time.ParseInLocation(date+clock, text, now.Location()); err == nil {
				return t, nil
			}
		}
		if t, err := time.ParseInLocation(clock, text, now.Location()); err == nil {
			return nearestOccurrence(t, now, towards), nil
		}
	}
	return time.Time{}, errInstant
}

func clockLayouts() []string {
	var layouts []string
	for _, clock := range []string{"15:04:05", "15:04", "3:04PM", "3PM"} {
		for _, zone := range []string{"", "Z07:00", "Z0700", " Z07:00", " Z0700"} {
			layouts = append(layouts, clock+zone)
		}
	}
	return layouts
}

// nearestOccurrence returns the next or the most recent occurrence of a time of day, in the zone that it was given in.
func nearestOccurrence(clock, now time.Time, towards direction) time.Time {
	year, month, day := now.In(clock.Location()).Date()
	on := func(day int) time.Time {
		return time.Date(year, month, day, clock.Hour(), clock.Minute(), clock.Second(), 0, clock.Location())
	}
	if today := on(day); today.Compare(now) == int(towards) {
		return today
	}
	return on(day + int(towards))
}

// formatInstant shows a time in the local zone, with the weekday, so that a wrong date is easy to notice.
func formatInstant(t time.Time) string { return t.Local().Format("Mon 2006-01-02 15:04:05 MST") }
