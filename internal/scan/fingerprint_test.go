package scan

import (
	"slices"
	"testing"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

func (f *fixture) expectFingerprint(q update.Query) fingerprint {
	f.t.Helper()
	got, ok := fingerprintOf(q, new(f.resolve(q)))
	if unchanged, _ := f.isUnchanged(f.t.Context(), got, time.Now()); !ok || !unchanged {
		f.t.Fatalf("the result has no fingerprint, or one that has changed already: %+v", got)
	}
	return got
}

func TestAFingerprintChangesWithANewTagAMovedTagOrAFailure(t *testing.T) {
	for name, disturb := range map[string]func(*fixture){
		"new tag":   func(f *fixture) { f.push("1.1.0", build("amd64")) },
		"moved tag": func(f *fixture) { f.push("1.0.0", build("amd64")) },
		"failure":   func(f *fixture) { f.down.Store(true) },
	} {
		f := newFixture(t)
		q := f.query("force", "1.0.0")
		q.List, q.Follow, q.Running = true, true, []rollout.Sighting{{ImageID: string(f.push("1.0.0", build("amd64")))}}
		before := f.expectFingerprint(q)

		disturb(f)

		if unchanged, _ := f.isUnchanged(t.Context(), before, time.Now()); unchanged {
			t.Errorf("the fingerprint is unchanged after a %s", name)
		}
	}
}

func TestAResultThatPassedATagOverHasNoFingerprint(t *testing.T) {
	f := newFixture(t, "1.0.0")
	f.push("1.1.0", build("arm64"))
	q := f.query("minor", "1.0.0")
	q.Platforms = []image.Platform{linux("amd64")}

	if _, ok := fingerprintOf(q, new(f.expectBest(q, ""))); ok {
		t.Error("a tag that may be pushed again for this platform would never be looked at")
	}
}

func TestWorkloadsWithOtherCredentialsShareNoFingerprint(t *testing.T) {
	f := newFixture(t, "1.0.0")
	q := f.query("minor", "1.0.0")
	first, same := f.expectFingerprint(q), f.expectFingerprint(f.query("patch", "1.0.0"))
	q.Access.Secrets = []string{"pull"}

	if first != same || first == f.expectFingerprint(q) {
		t.Error("want fingerprints to be equal across policies, and only with equal access")
	}
}

func TestASecretNameWithASpaceGivesNoFingerprint(t *testing.T) {
	f := newFixture(t, "1.0.0")
	q := f.query("minor", "1.0.0")
	q.Access.Secrets = []string{"team pull"}

	if _, ok := fingerprintOf(q, new(f.resolve(q))); ok {
		t.Error(`a poll would read the secrets "team" and "pull"`)
	}
}

func TestATagTakenToBeAbsentIsFoundOnceItIsListed(t *testing.T) {
	f := newFixture(t, "1.0.0")
	request := Request{Query: f.query("minor", "1.0.0"), Since: time.Now(), Absent: []string{"1.1.0"}}
	request.Hints = []update.Hint{{Hint: image.Hint{Tag: "1.1.0", Received: time.Now()}}}
	found := must(f.Resolve(t.Context(), request))
	if !slices.Equal(found.Absent, request.Absent) || !slices.Equal(found.AwaitedTags, request.Absent) || f.pulls.Load() > 0 {
		t.Errorf("found %+v with %d pulls", found, f.pulls.Load())
	}

	f.push("1.1.0", build("amd64"))
	request.Since = time.Now()

	if found := must(f.Resolve(t.Context(), request)); found.Best == nil {
		t.Errorf("found %+v", found)
	}
}
