package scan

import (
	"fmt"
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
		if _, ok := fingerprintOf(q, &found); ok {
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

func TestATagThatIsNoVersionDoesNotMoveDown(t *testing.T) {
	for _, c := range []struct{ rule, current, serves, lower string }{
		{"patch", "latest", "2.1.2-alpine", "2.0.22"},
		{"minor", "slim", "9.14.1-slim-bookworm", "9.8.4-slim"},
		{"all", "latest", "2026.06-trixie", "2025.04"},
		{"semver:^1", "latest", "2.0.0", "1.9.0"},
	} {
		f, served := newFixture(t), build("amd64")
		f.push(c.current, served)
		f.push(c.serves, served)
		f.push(c.lower, buildAt("amd64", time.Now().Add(time.Hour)))
		found := f.expectBest(f.query(c.rule, c.current), "")
		if !found.Unclear || !strings.Contains(found.Reason, c.lower+" is lower than "+c.serves) {
			t.Errorf("%+v: got %+v", c, found)
		}

		f.push(c.serves, build("amd64"))
		f.expectBest(f.query(c.rule, c.current), c.lower)
	}
}

func TestLatestDoesNotMoveToAnEarlierBuild(t *testing.T) {
	f := newFixture(t, "latest")
	f.push("1.0.0", buildAt("amd64", time.Now().Add(-24*time.Hour)))
	expectPassed(t, f.expectBest(f.query("minor", "latest"), ""), "1.0.0", "an older build")

	f.push("1.0.0", buildAt("amd64", time.Now().Add(-time.Minute)))
	f.push("20.04.1", buildAt("amd64", time.Now().AddDate(-2, 0, 0)))
	f.expectBest(f.query("minor", "latest"), "1.0.0")
}

func TestAVariantIsComparedWithTheLikeliestOfManyHigherVersions(t *testing.T) {
	f, served := newFixture(t, "slim", "1.0.0-slim"), build("amd64")
	for minor := range maxAliases + 1 {
		f.push(fmt.Sprintf("2.%d.0", minor), build("amd64"))
	}
	f.push("1.5.0-slim-bookworm", served)
	f.expectBest(f.query("minor", "slim"), "1.0.0-slim")

	f.push("slim", served)
	expectPassed(t, f.expectBest(f.query("minor", "slim"), ""), "1.0.0-slim", "lower than 1.5.0-slim-bookworm")
}

func TestAShortNameForAPreReleaseIsPassedOver(t *testing.T) {
	for _, c := range []struct{ rule, current, short, preRelease, want string }{
		{"major", "5.0", "6.0", "6.0-alpha2", "5.1"},
		{"patch", "latest", "6.0", "6.0-alpha2", "5.1"},
		{"major", "10", "11", "11.0.0-M1", ""},
		{"minor", "5.0-php8.2", "5.3-php8.2", "5.3.0-beta1-php8.2", ""},
	} {
		f, early := newFixture(t, c.current, "5.1"), build("amd64")
		f.push(c.short, early)
		f.push(c.preRelease, early)
		found := f.expectBest(f.query(c.rule, c.current), c.want)
		expectPassed(t, found, c.short, "the pre-release "+c.preRelease)
		if len(found.Warnings) != 1 {
			t.Errorf("%+v: got the warnings %q", c, found.Warnings)
		}

		f.push(c.short, build("amd64"))
		f.expectBest(f.query(c.rule, c.current), c.short)
	}
}

func TestAReleaseCandidateMayBeReleasedUnchanged(t *testing.T) {
	f, promoted := newFixture(t, "1.1.0"), build("amd64")
	f.push("1.2.0-rc3", promoted)
	f.push("1.2.0", promoted)
	f.expectBest(f.query("minor", "1.1.0"), "1.2.0")
}
