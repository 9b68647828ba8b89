package webhook

import (
	"net/http"
	"strings"
	"testing"
)

func TestNoActorCostsAPush(t *testing.T) {
	for written, want := range map[string]string{
		`" Zoë <zoe@example.com> "`:           "Zoë <zoe@example.com>",
		`"a\u001b[2J\nb\u202e"`:               "a b",
		`"` + strings.Repeat("é", 5000) + `"`: strings.Repeat("é", 62) + "…",
		`4711`:                                "4711",
		`""`:                                  "",
		`null`:                                "",
		`true`:                                "",
		`{"login": "ci"}`:                     "",
	} {
		w := newFixture(t, Options{}, web)
		expectResponse(t, w.post("native", `{"actor": `+written+`, `+nativeBody[1:]), http.StatusOK, "accepted")
		if len(w.hints) != 1 || w.hints[0].Actor != want {
			t.Errorf("actor %.40s gave %+v, want %q", written, w.hints, want)
		}
	}
}
