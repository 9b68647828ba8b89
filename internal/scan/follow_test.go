package scan

import (
	"slices"
	"testing"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
)

func TestAMovedTagIsFoundByWhatThePodsRun(t *testing.T) {
	f := newFixture(t)
	api, old := f.push("api", build("amd64")), f.push("cron", build("amd64"))
	moved := f.push("cron", build("amd64"))

	found := f.resolve(f.query("digest", "cron", old, moved))
	if found.Moved == nil || found.Moved.Version != (update.Version{Tag: "cron", Digest: moved}) || len(found.Same) != 1 || len(found.Other) != 1 {
		t.Errorf("got %+v, want a move to %s with one pod on either side", found, moved)
	}
	for _, q := range []update.Query{f.query("digest", "api", api), f.query("digest", "cron")} {
		if found := f.resolve(q); found.Moved != nil || found.Served == "" {
			t.Errorf("%s with pods on %v: got %+v, want no move", q.Current.Tag, q.Running, found)
		}
	}
}

func TestAMovedTagIsNoUpdateUnlessAllowTagsAllowsIt(t *testing.T) {
	f := newFixture(t)
	old := f.push("main", build("amd64"))
	f.push("main", build("amd64"))
	for allowed, want := range map[string]bool{"ma*": true, "release-*": false} {
		q := f.query("digest", "main", old)
		q.Rule = must(policy.Parse(policy.Metadata{
			Annotations: map[string]string{"skeg.dev/policy": "digest", "skeg.dev/allow-tags": allowed},
			Containers:  []policy.Container{{Name: "app", Role: policy.RoleMain}},
		}, policy.Defaults{})).Rules[0]
		if found := f.resolve(q); (found.Moved != nil) != want {
			t.Errorf("allow-tags=%s: got %+v", allowed, found)
		}
	}
}

func TestAnIdlePollPullsNothing(t *testing.T) {
	f := newFixture(t, "1.0.0")
	running := f.push("latest", index(build("amd64")))
	f.pulls.Store(0)
	f.resolve(f.query("digest", "latest", running))
	f.expectBest(f.query("minor", "1.0.0"), "")
	if pulls := f.pulls.Load(); pulls != 0 {
		t.Errorf("got %d pulls", pulls)
	}
}

func TestEveryNameOfTheServedImageIsTheSameImage(t *testing.T) {
	f, amd64, arm64 := newFixture(t), build("amd64"), build("arm64/v8")
	earlier := f.push("dev", index(amd64, build("arm64/v8")))
	served := f.push("dev", index(amd64, arm64))
	q := f.query("digest", "dev", served, digestOf(amd64), digestOf(arm64), image.Digest(must(amd64.ConfigName()).String()), earlier)
	q.Platforms = append(q.Platforms, linux("arm64"))
	if found := f.resolve(q); found.Moved != nil || len(found.Same) != len(q.Running) {
		t.Errorf("these count as other images: %v", found.Other)
	}

	// The earlier index did hold another build for arm64.
	q.Running[len(q.Running)-1].Platform = linux("arm64")
	if found := f.resolve(q); found.Moved == nil || found.Moved.Digest != served || len(found.Other) != 1 {
		t.Errorf("got %+v, want a move to the index for one pod", found)
	}
}

func TestATagThatMovedToWhatTheNodesCannotRunIsNoUpdate(t *testing.T) {
	f := newFixture(t)
	q := f.query("digest", "latest", f.push("latest", build("amd64")))
	f.push("latest", build("arm64"))
	found := f.resolve(q)
	if expectPassed(t, found, "latest", "not built for linux/amd64"); found.Moved != nil {
		t.Errorf("got a move to %v", found.Moved)
	}
}

func TestPodsWhoseImageWasCollectedAreStillUpdated(t *testing.T) {
	f := newFixture(t, "latest")
	if found := f.resolve(f.query("digest", "latest", digestOf(build("amd64")))); found.Moved == nil {
		t.Errorf("got %+v, want a move", found)
	}
}

func TestAFollowedTagThatIsGoneIsAWarningAndNoUpdate(t *testing.T) {
	f := newFixture(t, "other")
	if found := f.resolve(f.query("digest", "latest", digestOf(build("amd64")))); found.Moved != nil || len(found.Warnings) != 1 {
		t.Errorf("got %+v", found)
	}
}

func TestAHintForAFollowedTagIsAwaitedUntilSomethingNewIsServed(t *testing.T) {
	f, next := newFixture(t), build("amd64")
	old := f.push("latest", build("amd64"))
	hints := []update.Hint{{Hint: image.Hint{Tag: "latest"}}, {Hint: image.Hint{Tag: "latest"}, Before: old}, {Hint: image.Hint{Tag: "latest", Digest: digestOf(next)}}}
	for _, want := range [][]string{{"latest"}, nil} {
		for _, hint := range hints {
			q := f.query("digest", "latest", old)
			q.Hints = []update.Hint{hint}
			if got := f.resolve(q).AwaitedTags; !slices.Equal(got, want) {
				t.Errorf("%+v: awaits %q, want %q", hint, got, want)
			}
		}
		f.push("latest", next)
	}
}

func TestARollbackGetsOnlyAnImageThatStillResolves(t *testing.T) {
	f, child := newFixture(t), build("amd64")
	tagged, untagged := f.push("1.0.0", index(child)), f.push("latest", build("amd64"))
	f.push("latest", build("amd64"))
	for wanted, want := range map[update.Version]update.Restore{
		{Tag: "1.0.0", Digest: ""}:                        {Digest: tagged, TagServesIt: true},
		{Tag: "1.0.0", Digest: digestOf(child)}:           {Digest: tagged, TagServesIt: true},
		{Tag: "latest", Digest: untagged}:                 {Digest: untagged, TagServesIt: false},
		{Tag: "latest", Digest: digestOf(build("amd64"))}: {},
		{Tag: "0.9.0", Digest: ""}:                        {},
	} {
		q := f.query("digest", "latest")
		q.Restore = wanted
		var got update.Restore
		if restore := f.resolve(q).Restore; restore != nil {
			got = *restore
		}
		if got != want {
			t.Errorf("%v: got %v, want %v", wanted, got, want)
		}
	}
}
