package cli

import (
	"strings"
	"testing"
	"time"
)

// berlinNoon is noon on the day before the clocks go forward.
func berlinNoon(t *testing.T) time.Time {
	t.Helper()
	berlin, err := time.LoadLocation("Europe/Berlin")
	if err != nil {
		t.Fatal(err)
	}
	return time.Date(2027, 3, 27, 12, 0, 0, 0, berlin)
}

func TestInstantsAreReadAsPeopleTypeThem(t *testing.T) {
	for want, texts := range map[string][]string{
		"2027-03-27T13:00:00Z": {"2h", " 2H ", "120m", "1h 60m", "14:00", "2pm", "2:00 PM", "13:00Z", "13:00 UTC"},
		"2027-03-30T11:00:00Z": {"3d"},
		"2027-03-28T07:00:00Z": {"09:00", "9:00", "9am"},
		"2027-04-03T22:00:00Z": {"2027-04-04", "2027-4-4", "2027/04/04", "2027-04-04\r\n"},
		"2027-04-04T07:00:00Z": {
			"2027-04-04 09:00", "2027-04-04T09:00", "2027-04-04t09:00:00", "2027-04-04  9am", "2027-04-04\u00a009:00",
			"2027-04-04T07:00:00Z", "2027-04-04T07:00:00.000Z", "2027-04-04 07:00:00 UTC", "2027-04-04T09:00:00+02:00",
			"2027-04-04 08:00:00 +0100",
		},
	} {
		for _, text := range texts {
			if got, err := parseInstant(text, berlinNoon(t), future); err != nil || got.UTC().Format(time.RFC3339) != want {
				t.Errorf("%q gave %v, %v, want %s", text, got.UTC(), err, want)
			}
		}
	}
	for text, want := range map[string]string{
		"7d": "2027-03-20T11:00:00Z", "09:00": "2027-03-27T08:00:00Z", "18:00": "2027-03-26T17:00:00Z",
	} {
		if got, err := parseInstant(text, berlinNoon(t), past); err != nil || got.UTC().Format(time.RFC3339) != want {
			t.Errorf("since %q gave %v, %v, want %s", text, got.UTC(), err, want)
		}
	}
}

func TestAFreezeNeedsAnEndThatIsClearAndYetToCome(t *testing.T) {
	for until, words := range map[string]string{
		"": "say when", "0": "has passed", "2027-03-27": "has passed", "2207-01-04": "10 years",
		"04/05/2027": "want a duration", "4.5.27": "want a duration", "5": "want a duration", "-2h": "want a duration",
		"2027-02-30": "want a duration", "2027-04-04 09:00 CST": "want a duration", "25:00": "want a duration",
	} {
		o := freezeOptions{until: until}
		if err := o.parse(berlinNoon(t)); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("%q gave %v, want %q", until, err, words)
		}
	}
}
