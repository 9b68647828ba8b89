package policy

import (
	"strings"
	"testing"
	"time"
)

func TestAFreezeHoldsUntilItsEndAndSaysWhoAndWhy(t *testing.T) {
	end := at(t, "2027-01-04T00:00:00Z")
	for _, until := range []string{"2027-01-04", "2027-01-04T01:00:00+01:00", " 2027-01-04t00:00:00z\n"} {
		m := inNamespace("freeze-until="+until+"; freeze-by=ops; freeze-reason=holidays", "policy=minor; paused=false")
		gates := mustParseMetadata(t, m).Gates
		hold, held := gates.Hold(Candidate{}, end.Add(-time.Second))
		const message = "frozen by ops until 2027-01-04 00:00:00 UTC: holidays"
		if !held || hold.Reason != ReasonFrozen || hold.Message != message || !hold.Until.Equal(end) {
			t.Errorf("%q gave %+v", until, hold)
		}
		if hold, held := gates.Hold(Candidate{}, end); held || gates.Pins() || gates.Paused() {
			t.Errorf("%q still has an effect at its end: %+v", until, hold)
		}
	}
}

func TestAPauseOutlastsAFreeze(t *testing.T) {
	gates := mustParseMetadata(t, inNamespace("freeze-until=2027-01-04", "policy=minor; paused=true")).Gates
	if hold, _ := gates.Hold(Candidate{}, at(t, "2027-02-01T00:00:00Z")); hold.Reason != ReasonPaused {
		t.Errorf("got %+v", hold)
	}
}

func TestAWorkloadCannotSetOrShortenAFreeze(t *testing.T) {
	for _, k := range freezeKind().keys {
		for _, m := range ownSpellings("policy=minor; freeze-until=2027-01-04", k, "2020-01-01") {
			if _, err := Parse(m, Defaults{}); err == nil || !strings.Contains(err.Error(), "set on the Namespace") {
				t.Errorf("%v %v gave %v", m.Annotations, m.Labels, err)
			}
		}
	}
}

func TestAFreezeReadsWellWithoutANameOrAReason(t *testing.T) {
	got := ParseNamespace(annotationsOf("freeze-until=2027-01-04")).Freeze().String()
	if got != "frozen until 2027-01-04 00:00:00 UTC" {
		t.Errorf("got %q", got)
	}
}
