package resolve

import (
	"strings"
	"testing"
	"time"
)

func TestAFloatingTagDoesNotMoveToItsOwnImageOrBelow(t *testing.T) {
	f, served := newFixture(t, "7.0.13", "7.0.14-alpine"), build("amd64")
	f.push("7", served)
	f.push("7.0.14", served)
	for _, rule := range []string{"minor", "major", "all", "semver:7.x"} {
		q := f.query(rule, "7")
		found := f.expectBest(q, "")
		if !found.Unclear || !strings.Contains(found.Reason, "7.0.14 is the same image as the floating tag 7: use policy digest") {
			t.Errorf("%s: got %+v", rule, found)
		}
		if _, calm := CalmOf(q, found); calm {
			t.Errorf("%s: either tag could move unnoticed", rule)
		}
	}
	if pulls := f.pulls.Load(); pulls > 0 {
		t.Errorf("idle polls made %d pulls", pulls)
	}

	f.push("7.0.14", index(served, build("arm64")))
	f.expectBest(f.query("minor", "7"), "")
}

func TestAFloatingTagMovesOnlyToALaterBuild(t *testing.T) {
	f := newFixture(t)
	f.push("7.0.13", buildAt("amd64", time.Now().Add(-time.Hour)))
	f.push("7", build("amd64"))
	expectPassed(t, f.expectBest(f.query("minor", "7"), ""), "7.0.13", "an older build")

	f.push("7.0.15", buildAt("amd64", time.Now().Add(time.Hour)))
	if found := f.expectBest(f.query("minor", "7"), "7.0.15"); found.Unclear {
		t.Errorf("got %+v", found)
	}
}

func TestAPinnedFloatingTagIsComparedByItsPin(t *testing.T) {
	f, next := newFixture(t), buildAt("amd64", time.Now().Add(time.Hour))
	q := f.query("minor", "7")
	q.Current.Digest = f.push("7.0.13", build("amd64"))
	f.push("7", next)
	f.expectBest(q, "")

	f.push("7.0.14", next)
	f.expectBest(q, "7.0.14")
}

func TestLatestMovesToTheVersionThatItServes(t *testing.T) {
	f, served := newFixture(t), build("amd64")
	f.push("latest", served)
	f.push("7.0.14", served)
	f.expectBest(f.query("minor", "latest"), "7.0.14")
}
