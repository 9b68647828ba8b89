package policy

import (
	"strings"
	"testing"
	"time"
)

func windowsOf(t *testing.T, text string) windows {
	t.Helper()
	w, err := parseWindows(text)
	if err != nil {
		t.Fatalf("%q: %v", text, err)
	}
	return w
}

func TestGatesHoldInOrder(t *testing.T) {
	now := at(t, "2026-01-05T08:00:00Z")
	g := mustParse(t, "skeg.dev/policy=all", "skeg.dev/paused=true", "skeg.dev/notify-only=true", "skeg.dev/approvals=2",
		"skeg.dev/min-age=2h", "skeg.dev/verify=cosign", "skeg.dev/window=12:00-13:00 Europe/Berlin").Gates
	lift := func() { g.all = g.all[1:] }
	if got := strings.Join(g.List(), ", "); got != "paused, notify-only, verify secret/cosign, approvals 2, min-age 2h, window 12:00-13:00 Europe/Berlin" {
		t.Errorf("listed as %s", got)
	}
	c := Candidate{FirstSeen: now, Approvers: []string{"a", "", "a"}, Unverified: "not signed", SteadyUntil: now.Add(time.Hour)}
	for _, step := range []struct {
		want Hold
		open func()
	}{
		{Hold{Reason: "Paused", Message: "updates are paused"}, lift},
		{Hold{Reason: "NotifyOnly", Message: "updates are announced and not applied"}, lift},
		{Hold{"TagFlapping", "the tag flips between digests and must hold steady until 2026-01-05 09:00:00 UTC", c.SteadyUntil, false}, func() { now = c.SteadyUntil }},
		{Hold{Reason: "AwaitingSignature", Message: "waiting for a signature by the key in secret/cosign: not signed"}, func() { c.Unverified = "" }},
		{Hold{"AwaitingApproval", "1 of 2 approvals; the request expires at 2026-01-06 08:00:00 UTC", now.Add(day), false}, func() { c.Approvers[1] = "b" }},
		{Hold{"TooYoung", "the image reaches the minimum age of 2h at 2026-01-05 10:00:00 UTC", now.Add(2 * time.Hour), false}, func() { now = now.Add(time.Hour) }},
		{Hold{"WindowClosed", "the next update window opens at 2026-01-05 12:00:00 CET", now.Add(3 * time.Hour), false}, func() { now = now.Add(time.Hour) }},
	} {
		for _, asked := range []time.Time{now, now.Add(time.Minute)} {
			got, held := g.Hold(c, asked)
			if got.Until = got.Until.UTC(); !held || got != step.want {
				t.Fatalf("got %+v, want %+v", got, step.want)
			}
		}
		step.open()
	}
	if got, held := g.Hold(c, now); held {
		t.Errorf("still held: %+v", got)
	}
}

func TestOnlyAnUnapprovedRequestExpires(t *testing.T) {
	seen := at(t, "2026-01-05T08:00:00Z")
	g := Gates{[]gate{approvalsGate{1, time.Hour}}}
	if got, held := g.Hold(Candidate{FirstSeen: seen}, seen.Add(time.Hour)); !held || !got.Expired || got.Reason != "ApprovalExpired" {
		t.Errorf("at the deadline: %+v", got)
	}
	if got, held := g.Hold(Candidate{FirstSeen: seen, Approvers: []string{"a"}}, seen.Add(day)); held {
		t.Errorf("approved: %+v", got)
	}
}

func TestAgeCountsFromFirstSeen(t *testing.T) {
	now := at(t, "2026-01-10T00:00:00Z")
	for seen, want := range map[time.Time]bool{now.Add(-9 * day): false, now.Add(-7 * day): false, now: true, {}: true} {
		if _, held := (Gates{[]gate{ageGate{7 * day}}}).Hold(Candidate{FirstSeen: seen}, now); held != want {
			t.Errorf("first seen %v: held %v", seen, held)
		}
	}
}

func TestGatesThatBindToADigestPin(t *testing.T) {
	for line, want := range map[string]bool{"approvals=1": true, "min-age=1h": true, "verify=key": true, "approvals=0": false, "window=Mon": false} {
		if mustParse(t, "skeg.dev/policy=all", "skeg.dev/"+line).Gates.Pins() != want {
			t.Errorf("%s: want %v", line, want)
		}
	}
}

func TestWhenAWindowOpens(t *testing.T) {
	// 2026-01-02 is a Friday. Berlin skips 02:00-03:00 on 29 March and repeats it on 25 October.
	for _, c := range []struct{ window, now, opens string }{
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "2026-01-02T08:00:00Z", ""},
		{"Mon-Fri 09:00-17:00 Europe/Berlin", "2026-01-02T16:00:00Z", "2026-01-05T08:00:00Z"},
		{"monday – FRIDAY  9:00 - 17:00 europe/berlin;", "2026-03-27T16:00:00Z", "2026-03-30T07:00:00Z"},
		{"Fri 22:00-02:00", "2026-01-03T01:59:59Z", ""},
		{"Fri 22:00-02:00 utc", "2026-01-02T01:00:00Z", "2026-01-02T22:00:00Z"},
		{"Sat, Sun", "2026-01-04T23:59:59Z", ""},
		{"Sat-Mon 18:00-24:00", "2026-01-06T00:00:00Z", "2026-01-10T18:00:00Z"},
		{"Mon 09:00-10:00\r\nSat 09:00-10:00", "2026-01-02T00:00:00Z", "2026-01-03T09:00:00Z"},
		{"02:30-04:00 Europe/Berlin", "2026-03-29T00:00:00Z", "2026-03-29T01:00:00Z"},
		{"02:00-03:00 Europe/Berlin", "2026-03-29T00:00:00Z", "2026-03-30T00:00:00Z"},
		{"02:00-02:30 Europe/Berlin", "2026-10-25T00:45:00Z", "2026-10-25T01:00:00Z"},
		{"09:00-10:00 America/Port-au-Prince", "2040-12-31T00:00:00Z", "2040-12-31T14:00:00Z"},
	} {
		opens, closed := windowsOf(t, c.window).closedUntil(at(t, c.now))
		if closed != (c.opens != "") || closed && !opens.Equal(at(t, c.opens)) {
			t.Errorf("%+v: got %v, %v", c, opens.UTC(), closed)
		}
	}
}

func TestFirstOpenAgreesWithABruteForceSearch(t *testing.T) {
	for _, zone := range []string{"Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"} {
		for _, hours := range []string{"Sun 02:15-02:45", "Sat 23:30-00:30", "Sun", "01:45-02:15"} {
			w := windowsOf(t, hours+" "+zone).all[0]
			var opens time.Time
			for now := at(t, "2026-11-08T00:00:00Z"); now.Month() > time.February; now = now.Add(-15 * time.Minute) {
				if w.isOpen(now.In(w.zone)) {
					opens = now
				}
				if got := w.firstOpen(now); !opens.IsZero() && !got.Equal(opens) {
					t.Fatalf("%s %s at %v: got %v, want %v", hours, zone, now, got.UTC(), opens)
				}
			}
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	for _, text := range []string{
		";", "UTC", "Mon-Fry 09:00-17:00", "9-17", "09:00", "09:00-25:00", "24:00-01:00", "09:00-09:00", "Mon Tue",
		"Mon 09:00-17:00 Berlin", "Mon Local", "Mon 09:00-17:00 UTC extra", "Mon; Tue Europe/Berlin",
	} {
		if w, err := parseWindows(text); err == nil {
			t.Errorf("%q: got %s", text, w.text)
		}
	}
}
