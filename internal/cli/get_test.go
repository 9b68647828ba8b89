package cli

import (
	"strings"
	"testing"

	"skeg.dev/skeg/internal/survey"
)

func TestGetExplainsACurrentImageOnlyIfItsOwnerShouldAct(t *testing.T) {
	var out strings.Builder
	printRows(&screen{out: &out}, []survey.Row{
		{Name: "web", State: survey.Current, Why: "nothing is newer"},
		{Name: "db", State: survey.Current, Reason: survey.ReasonUnclearTag, Why: "8 is a floating tag"},
	}, false, false)
	if got := out.String(); !strings.Contains(got, "8 is a floating tag") || strings.Contains(got, "nothing is newer") {
		t.Errorf("got:\n%s", got)
	}
}
