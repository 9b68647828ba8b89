package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

func TestTheHighestAllowedTagWinsWithItsDigest(t *testing.T) {
	artifact := "sha256-" + strings.Repeat("ab", 32)
	for _, c := range []struct{ rule, current, tags, want string }{
		{"force", "7.9.1-1-ubi8", "3.0.0 7.9.1-1-ubi8", ""},
		{"minor", "1.0.0", "1.0.2 1.0.1 latest 2.0.0 1.0.3 1.0.0", "1.0.3"},
		{"minor", "0.0.1", "0.0.3 0.0.5-dev", "0.0.3"},
		{"major", "v1.0.0", "v1.0.0 v1.0.1-64.abc1234", ""},
		{"glob:3.*", "3.0.3.624-ls135", "3.0.3.624-ls135 3.0.3.624-ls136 3.0.3.1001-ls140", "3.0.3.1001-ls140"},
		{"minor", "1.12-alpine", "1.15 1.15-alpine 1.15-alpine-perl", "1.15-alpine"},
		{"minor", "1.10.6", "1.11 1.11.0", "1.11.0"},
		{"regexp:^.*-devel$", "225-devel", "26-devel 225-devel 226-devel", "226-devel"},
		{"regexp:.*", "main-0", fmt.Sprintf("main-1 %[1]s.sig %[1]s.att %[1]s.sbom %[1]s", artifact), "main-1"},
		{`regexp:^\d+\.\d+\.\d+$`, "1.0.1898", "1.0.999 1.0.1898", ""},
	} {
		f, digests := newFixture(t), map[string]image.Digest{}
		for tag := range strings.FieldsSeq(c.tags) {
			digests[tag] = f.push(tag, build("amd64"))
		}
		if best := f.expectBest(f.query(c.rule, c.current), c.want).Best; best != nil && best.Digest != digests[best.Tag] {
			t.Errorf("%s has digest %s, want %s", best.Tag, best.Digest, digests[best.Tag])
		}
	}
}

func TestAVanishedCurrentTagIsWarnedOfAndIsNoReasonToMoveDownOrToStay(t *testing.T) {
	f := newFixture(t, "1.3.0", "1.4.0")
	if warnings := f.expectBest(f.query("minor", "1.5.0"), "").Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "1.5.0 is not in the registry") {
		t.Errorf("got warnings %q", warnings)
	}
	f.expectBest(f.query("minor", "1.0.1"), "1.4.0")
}

func expectPassed(t *testing.T, found update.Result, tag, reason string) {
	t.Helper()
	if !slices.ContainsFunc(found.PassedOver, func(p policy.Passed) bool { return p.Tag == tag && strings.Contains(p.Reason, reason) }) {
		t.Errorf("passed over %q, want %s as %q", found.PassedOver, tag, reason)
	}
}

func TestAStrayIsPassedOverButAReproducibleBuildIsNot(t *testing.T) {
	f := newFixture(t, "5.2.3", "5.2.4")
	f.push("20.04.1", buildAt("amd64", time.Now().AddDate(-3, 0, 0)))
	expectPassed(t, f.expectBest(f.query("major", "5.2.3"), "5.2.4"), "20.04.1", "a stray")

	f.push("6.0.0", buildAt("amd64", time.Unix(0, 0)))
	f.expectBest(f.query("major", "5.2.3"), "6.0.0")
}

func TestAnArtifactUnderAVersionsTagIsPassedOver(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.1.0")
	f.push("1.2.0", chart())
	expectPassed(t, f.expectBest(f.query("minor", "1.0.0"), "1.1.0"), "1.2.0", "no image")
}

func TestAnImageIsFoundBelowManyChartsAndStraysAndIdlePollsStayCheap(t *testing.T) {
	f := newFixture(t, "1.2.0", "1.3.0")
	for i := range 30 {
		f.push(fmt.Sprintf("1.9.%d", i), chart())
		f.push(fmt.Sprintf("1.8.%d", i), buildAt("amd64", time.Now().AddDate(-3, 0, 0)))
	}
	f.expectBest(f.query("minor", "1.2.0"), "1.3.0")
	f.pulls.Store(0)
	f.requests.Store(0)

	f.expectBest(f.query("minor", "1.3.0"), "")

	if pulls, requests := f.pulls.Load(), f.requests.Load(); pulls > 0 || requests > 1+maxExamined {
		t.Errorf("an idle poll made %d requests, of which %d were pulls", requests, pulls)
	}
}

func TestASearchThatReachesItsLimitWarns(t *testing.T) {
	f, artifact := newFixture(t, "1.2.0", "1.3.0"), chart()
	for i := range maxExamined + maxSkipped {
		f.push(fmt.Sprintf("1.9.%d", i), artifact)
	}
	if warnings := f.expectBest(f.query("minor", "1.2.0"), "").Warnings; len(warnings) != 1 || !strings.Contains(warnings[0], "ignore-tags") {
		t.Errorf("got warnings %q", warnings)
	}
}

func TestATagWaitsUntilItHasEveryPlatformOfTheNodes(t *testing.T) {
	f := newFixture(t)
	f.push("3.11.10", index(build("amd64"), build("arm64/v8")))
	q := f.query("patch", "3.11.10")
	q.Platforms = append(q.Platforms, linux("arm64"))

	f.push("3.11.11", index(build("amd64")))
	expectPassed(t, f.expectBest(q, ""), "3.11.11", "not built for linux/arm64")

	late := build("arm64/v8")
	f.push("3.11.11", index(build("amd64"), late))
	f.remove(digestOf(late))
	expectPassed(t, f.expectBest(q, ""), "3.11.11", "not built for linux/arm64")

	whole := f.push("3.11.11", index(build("amd64"), build("arm64/v8")))
	if best := f.expectBest(q, "3.11.11").Best; best != nil && best.Digest != whole {
		t.Errorf("got digest %s, want the index %s", best.Digest, whole)
	}
}

func TestAPlatformThatTheRunningImageLacksIsNotAskedFor(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.1.0")
	q := f.query("minor", "1.0.0")
	q.Platforms = append(q.Platforms, linux("arm64"))
	f.expectBest(q, "1.1.0")
}

func TestABlockCoversItsDigestAndLowerTagsButNoRebuild(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.1.0")
	q := f.query("minor", "1.0.0")
	q.Blocks = []update.Block{{Version: update.Version{Tag: "1.2.0", Digest: f.push("1.2.0", build("amd64"))}, Why: "it failed"}}
	expectPassed(t, f.expectBest(q, ""), "1.1.0", "below 1.2.0")

	q.Blocks[0].SparesLowerTags = true
	expectPassed(t, f.expectBest(q, "1.1.0"), "1.2.0", "blocked: it failed")

	f.push("1.2.0", build("amd64"))
	f.expectBest(q, "1.2.0")
}

func TestAHintIsAwaitedUntilTheTagServesWhatWasAnnounced(t *testing.T) {
	f, announced := newFixture(t, "1.0.0"), build("amd64")
	q := f.query("minor", "1.0.0")
	q.Hints = []update.Hint{{Hint: image.Hint{Tag: "1.2.0", Digest: digestOf(announced)}}}
	awaited := [][]string{f.expectBest(q, "").AwaitedTags}
	f.push("1.2.0", build("amd64"))
	awaited = append(awaited, f.expectBest(q, "1.2.0").AwaitedTags)
	f.push("1.2.0", announced)
	awaited = append(awaited, f.expectBest(q, "1.2.0").AwaitedTags)
	if got := fmt.Sprint(awaited); got != "[[1.2.0] [1.2.0] []]" {
		t.Errorf("awaited %s", got)
	}
}

func TestMadeUpHintsHideNoRealTag(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.1.0")
	q := f.query("minor", "1.0.0")
	for i := range 2 * maxExamined {
		q.Hints = append(q.Hints, update.Hint{Hint: image.Hint{Tag: fmt.Sprintf("1.9.%d", i)}})
	}
	f.expectBest(q, "1.1.0")
}

func TestForceTakesAnUnorderedTagOnlyIfItIsVouchedFor(t *testing.T) {
	f := newFixture(t, "main-aaa", "feature-x")
	q := f.query("force", "main-aaa")
	q.Hints = []update.Hint{{Hint: image.Hint{Tag: "feature-x"}}}
	f.expectBest(q, "")
	q.Announced = []string{"feature-x"}
	f.expectBest(q, "feature-x")
}

func TestAnEligibleCandidateIsDroppedOnceItsTagLeadsElsewhere(t *testing.T) {
	f := newFixture(t, "1.0.0", "1.2.0")
	q := f.query("minor", "1.0.0")
	q.Eligible = []update.Version{{Tag: "1.1.0", Digest: f.push("1.1.0", build("amd64"))}}
	if eligible := f.resolve(q).Eligible; len(eligible) != 1 || eligible[0].Version != q.Eligible[0] {
		t.Errorf("got %v, want %v", eligible, q.Eligible)
	}
	f.push("1.1.0", build("amd64"))
	if result := f.resolve(q); result.Eligible != nil || !slices.Equal(result.Withdrawn, q.Eligible) {
		t.Errorf("got %+v after the tag moved", result)
	}
}

// onlySigned stands for a key that has signed one digest.
type onlySigned image.Digest

func (s onlySigned) Verify(_ context.Context, _ registry.Access, _ image.Repository, digest image.Digest, _ policy.KeyRef, _ time.Time) error {
	if digest != image.Digest(s) {
		return errors.New("unsigned")
	}
	return nil
}

func TestACandidateIsUnverifiedUnlessItsVeryDigestIsSigned(t *testing.T) {
	f := newFixture(t, "1.0.0")
	signed := onlySigned(f.push("1.1.0", build("amd64")))
	q := f.query("minor", "1.0.0")
	q.Verify = []policy.KeyRef{{Kind: "Secret", Name: "release"}}
	verdicts := []string{f.resolve(q).Best.SignatureError}
	f.Verifier = signed
	verdicts = append(verdicts, f.resolve(q).Best.SignatureError)
	f.push("1.1.0", build("amd64"))
	verdicts = append(verdicts, f.resolve(q).Best.SignatureError)
	if want := []string{"signatures cannot be checked here", "", "unsigned"}; !slices.Equal(verdicts, want) {
		t.Errorf("got %q, want %q", verdicts, want)
	}
}

func TestARegistryThatFailsIsAnErrorAndNotNothingNew(t *testing.T) {
	f := newFixture(t, "1.0.0")
	f.down.Store(true)
	for _, rule := range []string{"minor", "digest"} {
		if found, err := f.Resolve(t.Context(), Request{Query: f.query(rule, "1.0.0"), Since: time.Now()}); err == nil {
			t.Errorf("%s: got %+v", rule, found)
		}
	}
}

func TestTheLastChoiceStandsOnlyWhileNoChangeConcernsTheRule(t *testing.T) {
	f := newFixture(t, "1.0.0")
	f.Registry = must(registry.New(registry.Options{PlainHTTP: []string{f.repo.RegistryStr()}, TrackChanges: true}))
	request := Request{Query: f.query("patch", "1.0.0")}
	next := func() update.Result {
		request.Since = time.Now()
		result := must(f.Resolve(t.Context(), request))
		request.Last = &result
		return result
	}
	next()
	request.Last.Reason = "as before"

	f.push("2.0.0", build("amd64"))
	if r := next(); r.Reason != "as before" {
		t.Errorf("after a tag for others, the rule was applied again: %s", r.Reason)
	}
	f.push("1.0.1", build("amd64"))
	if r := next(); r.Best == nil || r.NoCandidates {
		t.Errorf("got %+v, want the new patch", r)
	}
}
