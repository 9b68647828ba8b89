package scan

import (
	"fmt"
	"testing"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
)

// upstreamImage describes an image of the fixture's repository in an upstream's template.
func (f *fixture) upstreamImage(tag string, digest image.Digest, stability update.Stability) update.UpstreamImage {
	return update.UpstreamImage{
		Container: "app", Repository: must(image.Parse(f.repo.Name())).Repository, Version: update.Version{Tag: tag, Digest: digest},
		Stability: stability, Why: "is known", Deployed: true, InTemplate: true, Main: true,
	}
}

func following(q update.Query, images ...update.UpstreamImage) update.Query {
	q.Upstreams = update.Upstreams{{Name: "deployment/staging", Images: images}}
	return q
}

func TestAFollowerTakesTheHighestStableTagAndAwaitsAHigherOne(t *testing.T) {
	f := newFixture(t, "1.3.0")
	stable, newer := f.upstreamImage("1.4.0", f.push("1.4.0", build("amd64")), update.Stable), f.push("1.5.0", build("amd64"))
	for stability, awaited := range map[update.Stability]bool{update.Untried: true, update.OnTrial: true, update.Refused: false} {
		found := f.expectBest(following(f.query("minor", "1.3.0"), f.upstreamImage("1.5.0", newer, stability), stable), "1.4.0")
		if (found.Awaiting != nil) != awaited {
			t.Errorf("with 1.5.0 at stability %d it awaits %v", stability, found.Awaiting)
		}
		expectPassed(t, found, "1.5.0", "not promoted")
	}
	f.expectBest(following(f.query("patch", "1.3.0"), stable), "")
	f.push("1.4.0", build("amd64"))
	f.expectBest(following(f.query("minor", "1.3.0"), stable), "")
}

func TestAnUpstreamThatIsFarBehindStillLeads(t *testing.T) {
	f := newFixture(t, "1.0.0")
	stable := f.upstreamImage("1.1.0", f.push("1.1.0", build("amd64")), update.Stable)
	for i := range 2 * maxExamined {
		f.push(fmt.Sprint("1.2.", i), build("amd64"))
	}
	f.expectBest(following(f.query("minor", "1.0.0"), stable), "1.1.0")
}

func TestAnUpstreamsPodsMayReportOnePlatformOfTheImage(t *testing.T) {
	f, platform := newFixture(t, "1.0.0"), build("amd64")
	f.push("1.1.0", index(platform, build("arm64")))
	f.expectBest(following(f.query("minor", "1.0.0"), f.upstreamImage("1.1.0", digestOf(platform), update.Stable)), "1.1.0")
}

func TestAFollowedTagMovesToTheNewestStableDigestAndNeverBack(t *testing.T) {
	f := newFixture(t)
	var digests []image.Digest
	for i := range 4 {
		digests = append(digests, f.push("main", buildAt("amd64", time.Now().Add(time.Duration(i-4)*time.Hour))))
	}
	images := []update.UpstreamImage{f.upstreamImage("main", digests[3], update.OnTrial), f.upstreamImage("main", digests[1], update.Stable)}
	for running, want := range []image.Digest{digests[1], "", "", ""} {
		var got image.Digest
		if moved := f.resolve(following(f.query("digest", "main", digests[running]), images...)).Moved; moved != nil {
			got = moved.Digest
		}
		if got != want {
			t.Errorf("from build %d it moves to %q, want %q", running, got, want)
		}
	}
}
