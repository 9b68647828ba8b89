package cli

import (
	"strings"
	"testing"

	"skeg.dev/skeg/internal/update"
)

func TestGetExplainsACurrentImageOnlyIfItsOwnerShouldAct(t *testing.T) {
	var out strings.Builder
	printRows(&printer{out: &out}, []update.ImageStatus{
		{Name: "web", State: update.StateCurrent, Why: "nothing is newer"},
		{Name: "db", State: update.StateCurrent, Reason: update.ReasonUnclearTag, Why: "8 is a floating tag"},
	}, false, false)
	if got := out.String(); !strings.Contains(got, "8 is a floating tag") || strings.Contains(got, "nothing is newer") {
		t.Errorf("got:\n%s", got)
	}
}
