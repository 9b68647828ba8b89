package policy

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/times"
)

// Schedule says when to poll. The zero value is "@every 1m".
type Schedule struct {
	text  string
	every time.Duration
	spec  cron.SpecSchedule // used if it has a Location
}

// ParseSchedule reads "@every 5m", a bare duration, a word such as "@daily" or
// cron fields. Five fields begin with the minute, six with the second. Times
// are UTC unless "CRON_TZ=ZONE" comes first. Empty text is the zero Schedule.
func ParseSchedule(text string) (Schedule, error) { return parseQuotedSchedule(text, false) }

// ParseKeelSchedule is ParseSchedule, except that five fields begin with the second.
func ParseKeelSchedule(text string) (Schedule, error) { return parseQuotedSchedule(text, true) }

func parseQuotedSchedule(text string, keel bool) (Schedule, error) {
	s, err := parseSchedule(text, keel)
	if err != nil {
		return Schedule{}, fmt.Errorf("parse schedule %s: %w", quote(text), err)
	}
	return s, nil
}

var errSchedule = errors.New(`want "@every DURATION", @hourly, @daily, @weekly, @monthly, @yearly, or five or six cron fields`)

func parseSchedule(text string, keel bool) (Schedule, error) {
	fields := strings.Fields(trimInvisible(text))
	if len(fields) == 0 {
		return Schedule{}, nil
	}
	zone := time.UTC
	if key, name, ok := strings.Cut(fields[0], "="); ok && (strings.EqualFold(key, "CRON_TZ") || strings.EqualFold(key, "TZ")) {
		var err error
		if zone, err = loadZone(name); err != nil {
			return Schedule{}, err
		}
		fields = fields[1:]
	}
	text = strings.ToLower(strings.Join(fields, " "))
	interval, isEvery := strings.CutPrefix(text, "@every")
	every, err := parseDuration(interval)
	switch {
	case err == nil && every >= time.Second:
		return Schedule{text: "@every " + times.FormatDuration(every), every: every}, nil
	case err == nil || isEvery:
		return Schedule{}, errors.New("want an interval from 1s to 3650d, such as @every 5m")
	case keel && len(fields) == 5:
		text += " *"
	}
	return parseCron(text, zone)
}

func parseCron(text string, zone *time.Location) (Schedule, error) {
	parser := cron.NewParser(cron.SecondOptional | cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.Descriptor)
	parsed, err := parser.Parse(text)
	if err != nil {
		return Schedule{}, fmt.Errorf("%w (%s)", errSchedule, printable(err.Error()))
	}
	spec, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return Schedule{}, errSchedule
	}
	spec.Location = zone
	// The library would search five years, second by second, for an empty field.
	if spec.Second == 0 || spec.Minute == 0 || spec.Hour == 0 || spec.Next(time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero() {
		return Schedule{}, errors.New("want a schedule that fires; no date matches this one")
	}
	if zone != time.UTC {
		text = "CRON_TZ=" + zone.String() + " " + text
	}
	return Schedule{text: text, spec: *spec}, nil
}

// String spells the schedule so that ParseSchedule reads it back.
func (s Schedule) String() string { return cmp.Or(s.text, "@every 1m") }

// Next returns the first time to poll a repository that is later than after.
// The times depend on schedule and repository alone: workloads that share both
// share each request, and different repositories are spread out.
func (s Schedule) Next(after time.Time, repository image.Repository) time.Time {
	if s.spec.Location == nil {
		every := cmp.Or(s.every, time.Minute)
		phase := hashOffset(repository, every)
		return after.Add(-phase).Truncate(every).Add(every + phase)
	}
	jitter := hashOffset(repository, s.maxJitter())
	next := s.spec.Next(after.Add(-jitter))
	if next.IsZero() {
		// The library looks only five years ahead.
		return after.AddDate(5, 0, 0)
	}
	return next.Add(jitter)
}

func (s Schedule) maxJitter() time.Duration {
	switch {
	case bits.OnesCount64(s.spec.Second) > 1:
		return 250 * time.Millisecond
	case bits.OnesCount64(s.spec.Minute) > 1:
		return 10 * time.Second
	}
	return 30 * time.Second
}

// hashOffset maps a repository evenly onto the durations below a limit. It goes in steps of up to a
// second, since waking the process costs more than a request does, and the polls of one step share that.
func hashOffset(repository image.Repository, limit time.Duration) time.Duration {
	sum := sha256.Sum256([]byte(repository))
	fraction := float64(binary.BigEndian.Uint32(sum[:])) / (1 << 32)
	return time.Duration(fraction * float64(limit)).Truncate(min(limit/60, time.Second))
}
