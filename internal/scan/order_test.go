package scan

import (
	"context"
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

// watcher scans as a container with a newest policy does, and stores each order that a scan returns.
type watcher struct {
	*fixture
	update.Query
}

func newWatcher(t *testing.T, tags ...string) *watcher {
	f := newFixture(t, tags...)
	w := &watcher{f, f.query("newest:sha-*", tags[0])}
	w.expect("")
	return w
}

// expect scans twice, since the answer must be the same before and after the order has been stored.
func (w *watcher) expect(want string) update.Result {
	w.t.Helper()
	if order := w.expectBest(w.Query, want).TagOrder; order != nil {
		w.TagOrder = order
	}
	w.Rule = w.TagOrder.Apply(w.Rule, w.Blocks)
	again := w.expectBest(w.Query, want)
	if again.TagOrder != nil {
		w.t.Errorf("the second scan changed the order to %+v", again.TagOrder)
	}
	return again
}

func (w *watcher) announce(tag string, at time.Time) {
	w.Hints = slices.Insert(w.Hints, 0, update.Hint{Hint: image.Hint{Tag: tag, Received: at}})
}

func day(n int) time.Time { return time.Date(2025, time.March, n, 0, 0, 0, 0, time.UTC) }

func TestNewestTakesTheTagThatAppearedLastWhateverItsNameOrDate(t *testing.T) {
	w := newWatcher(t, "sha-8", "sha-f")
	w.push("sha-5", build("amd64"))
	w.expect("sha-5")
	w.push("sha-1", buildAt("amd64", time.Now().AddDate(-3, 0, 0)))
	w.push("pr-7", build("amd64"))
	w.expect("sha-1")

	w.Current.Tag = "sha-1"
	w.announce("sha-5", time.Now())
	w.announce("sha-f", time.Now())
	w.expect("")
}

func TestTagsThatAppearTogether(t *testing.T) {
	epoch := time.Unix(0, 0)
	for name, c := range map[string]struct {
		a, b      time.Time
		announced []string
		want      string
	}{
		"the later build":                      {a: day(2), b: day(1), want: "sha-a"},
		"equal dates":                          {a: day(1), b: day(1)},
		"one date is made up":                  {a: day(1), b: epoch},
		"one webhook does not decide":          {a: epoch, b: epoch, announced: []string{"sha-a"}},
		"two webhooks do":                      {a: epoch, b: epoch, announced: []string{"sha-b", "sha-a"}, want: "sha-a"},
		"webhooks that the dates contradict":   {a: day(1), b: day(2), announced: []string{"sha-b", "sha-a"}},
		"webhooks that the dates are true for": {a: day(1), b: day(2), announced: []string{"sha-a", "sha-b"}, want: "sha-b"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWatcher(t, "sha-0")
			w.push("sha-a", buildAt("amd64", c.a))
			w.push("sha-b", buildAt("amd64", c.b))
			for i, tag := range c.announced {
				w.announce(tag, time.Now().Add(time.Duration(i-10)*time.Second))
			}
			if r := w.expect(c.want); c.want == "" && (!r.Unclear || !strings.Contains(r.Reason, "appeared together")) {
				t.Errorf("got reason %q, want one that explains the wait", r.Reason)
			}
			w.push("sha-c", buildAt("amd64", epoch))
			w.expect("sha-c")
		})
	}
}

func TestATieEndsWithABlockAndNeverBeginsBetweenNamesOfOneImage(t *testing.T) {
	w := newWatcher(t, "sha-0")
	w.push("sha-a", buildAt("amd64", day(1)))
	w.push("sha-b", buildAt("amd64", day(1)))
	w.expect("")
	w.Blocks = []update.Block{{Version: update.Version{Tag: "sha-b"}, WholeTag: true}}
	w.expect("") // The block of a rollback says nothing for the other tag.
	w.Blocks[0].SparesLowerTags = true
	w.Rule = w.TagOrder.Apply(w.Rule, w.Blocks)
	w.expect("sha-a")

	same := buildAt("amd64", day(1))
	w.push("sha-c", same)
	w.push("sha-c0ffee", same)
	w.push("sha-c-chart", chart())
	w.expect("sha-c0ffee")
}

func TestATagThatTheRegistryServesLateKeepsThePlaceOfItsWebhook(t *testing.T) {
	w := newWatcher(t, "sha-0")
	w.announce("sha-slow", time.Now().Add(-time.Minute))
	if r := w.expect(""); !slices.Equal(r.AwaitedTags, []string{"sha-slow"}) {
		t.Errorf("awaited %v, want the announced tag", r.AwaitedTags)
	}
	w.push("sha-next", build("amd64"))
	w.expect("sha-next")
	w.push("sha-slow", build("amd64"))
	w.expect("sha-next")
}

// laggingRegistry leaves the tags that are hidden out of its list.
type laggingRegistry struct {
	Registry
	hidden *[]string
}

func (r laggingRegistry) Tags(ctx context.Context, a registry.Access, repo image.Repository, since time.Time) (registry.Tags, error) {
	tags, err := r.Registry.Tags(ctx, a, repo, since)
	return registry.NewTags(slices.DeleteFunc(tags.List(), func(tag string) bool { return slices.Contains(*r.hidden, tag) })...), err
}

func TestAListThatLagsNeverMakesAnEarlierPushSeemNew(t *testing.T) {
	for name, c := range map[string]struct {
		built     time.Time
		announced bool
		want      string
	}{
		"a late webhook":                {day(1), true, "sha-b"},
		"the list catches up":           {day(1), false, "sha-b"},
		"an equal date, and no webhook": {day(2), false, "sha-b"},
		"an equal date, and a webhook":  {day(2), true, "sha-a"},
		"a later build":                 {day(3), false, "sha-a"},
	} {
		t.Run(name, func(t *testing.T) {
			w, hidden := newWatcher(t, "sha-0"), []string{"sha-a", "sha-b"}
			w.Registry = laggingRegistry{w.Registry, &hidden}
			w.push("sha-a", buildAt("amd64", c.built))
			w.push("sha-b", buildAt("amd64", day(2)))
			w.announce("sha-b", time.Now())
			w.expect("sha-b")
			if c.announced {
				w.announce("sha-a", time.Now())
			} else {
				hidden = nil
			}
			if r := w.expect(c.want); (c.want == "sha-b") != strings.Contains(strings.Join(r.Warnings, ""), "sha-a is not deployed") {
				t.Errorf("got warnings %q", r.Warnings)
			}
			hidden = nil
			w.expect(c.want)
			w.push("sha-cached", buildAt("amd64", day(1)))
			w.expect("sha-cached")
		})
	}
}

func TestARepeatedWebhookKeepsThePlaceOfTheFirst(t *testing.T) {
	w := newWatcher(t, "sha-0")
	w.push("sha-a", buildAt("amd64", day(1)))
	w.push("sha-b", buildAt("amd64", day(1)))
	w.announce("sha-b", time.Now().Add(-time.Second))
	w.announce("sha-a", time.Now())
	w.Hints[0].FirstReceived = time.Now().Add(-time.Minute)
	w.expect("sha-b")
}

// paddedRegistry lists further tags that it has no images for.
type paddedRegistry struct {
	Registry
	extra *[]string
}

func (r paddedRegistry) Tags(ctx context.Context, a registry.Access, repo image.Repository, since time.Time) (registry.Tags, error) {
	tags, err := r.Registry.Tags(ctx, a, repo, since)
	return registry.NewTags(append(tags.List(), *r.extra...)...), err
}

func hashes(count int) (tags []string) {
	for i := range count {
		tags = append(tags, fmt.Sprintf("sha-%07x", i))
	}
	return tags
}

func TestALargeRepositoryCostsNoRequestPerTag(t *testing.T) {
	f, extra := newFixture(t, "sha-0"), hashes(5000)
	f.Registry = paddedRegistry{f.Registry, &extra}
	w := &watcher{f, f.query("newest:sha-*", "sha-0")}
	w.push("sha-unused", build("amd64"))
	before := f.requests.Load()
	w.expect("")
	w.push("sha-new", build("amd64"))
	w.expect("sha-new")

	// A list that lacks most tags for a while must not make them new.
	extra = nil
	w.expect("sha-new")
	extra = hashes(5000)
	w.expect("sha-new")

	extra = hashes(5001 + maxDatedTags)
	if r := w.expect(""); !r.Unclear || !strings.Contains(r.Reason, "101 tags appeared together") {
		t.Errorf("got %q, want a wait for too many new tags", r.Reason)
	}
	w.push("sha-last", build("amd64"))
	w.expect("sha-last")
	if requests := f.requests.Load() - before; requests > 70 {
		t.Errorf("made %d requests", requests)
	}

	extra = hashes(maxWatchedTags + 1)
	if r := w.expect(""); !r.Unclear || !strings.Contains(r.Reason, "narrow its pattern") {
		t.Errorf("got %q, want a refusal", r.Reason)
	}
}

func TestForceIgnoresAWebhookForAnImageThatItHasLeft(t *testing.T) {
	f := newFixture(t, "sha-b")
	old := f.push("sha-a", build("amd64"))
	q := f.query("force", "sha-b")
	q.Announced, q.Left = []string{"sha-a"}, []update.Version{{Tag: "sha-a", Digest: old}}
	f.expectBest(q, "")

	platform := build("amd64")
	f.push("sha-a", index(platform))
	f.expectBest(q, "sha-a")
	q.Left[0].Digest = digestOf(platform)
	f.expectBest(q, "")
	q.Left[0].Digest = ""
	f.expectBest(q, "")
}

func TestABlockOfWhatAPodReportsHoldsForTheWholeIndex(t *testing.T) {
	f, platform := newFixture(t, "1.0.0"), build("amd64")
	f.push("1.1.0", index(platform, build("arm64")))
	q := f.query("minor", "1.0.0")
	q.Blocks = []update.Block{{Version: update.Version{Digest: digestOf(platform)}, SparesLowerTags: true}}
	f.expectBest(q, "")
}

func TestSortingCommitHashesGetsAWarningThatNamesNewest(t *testing.T) {
	for rule, warns := range map[string]bool{"glob:sha-*": true, "regexp:^sha-": true, "glob:build-*": false, "newest:sha-*": false} {
		f := newFixture(t, "sha-1a2b3c4", "sha-9f8e7d6", "build-1234567", "build-1234568")
		warnings := strings.Join(f.resolve(f.query(rule, "sha-1a2b3c4")).Warnings, "")
		if strings.Contains(warnings, "newest:") != warns {
			t.Errorf("%s: got warnings %q", rule, warnings)
		}
	}
}

func TestAChosenVersionMustBeEarlierRunnableAndSigned(t *testing.T) {
	f := newFixture(t)
	f.push("sha-now", buildAt("amd64", day(10)))
	older, later := f.push("sha-older", buildAt("amd64", day(10).AddDate(-2, 0, 0))), f.push("sha-later", buildAt("amd64", day(11)))
	f.push("sha-arm", buildAt("arm64", day(1)))
	for _, c := range []struct {
		tag     string
		edit    func(*update.Query)
		refusal string
	}{
		{tag: "sha-older"},
		{tag: "sha-typo", refusal: "does not have it"},
		{tag: "sha-arm", refusal: "amd64"},
		{tag: "sha-later", refusal: "built after"},
		{tag: "sha-later", edit: func(q *update.Query) { q.RestoreCheck.HasRun, q.Restore.Digest = true, later }},
		{tag: "sha-older", edit: func(q *update.Query) { q.RestoreCheck.Pending = []image.Digest{older} }, refusal: "past the gates"},
		{tag: "sha-older", edit: func(q *update.Query) { q.Blocks = []update.Block{{Version: update.Version{Digest: older}}} }, refusal: "blocked"},
		{tag: "sha-older", edit: func(q *update.Query) { q.Verify = []policy.KeyRef{{Name: "release"}} }, refusal: "signature"},
	} {
		q := f.query("force", "sha-now")
		if q.Restore, q.RestoreCheck = (update.Version{Tag: c.tag}), new(update.RestoreCheck); c.edit != nil {
			c.edit(&q)
		}
		r := f.resolve(q)
		if (r.Restore == nil) != (c.refusal != "") || !strings.Contains(r.RestoreRefusal, c.refusal) {
			t.Errorf("%s: got %+v and refusal %q, want %q", c.tag, r.Restore, r.RestoreRefusal, c.refusal)
		}
	}
}

func TestATagThatWaitsAtAGateStaysACandidateWhileTheListLags(t *testing.T) {
	f, hidden := newFixture(t, "1.0.0", "1.1.0"), []string{"1.1.0"}
	f.Registry = laggingRegistry{f.Registry, &hidden}
	q := f.query("minor", "1.0.0")
	f.expectBest(q, "")
	q.Held = []string{"1.1.0", "1.2.0"}
	f.expectBest(q, "1.1.0")
}
