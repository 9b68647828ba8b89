package registry

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
)

func serveTags(w *fixture, body func() string) {
	w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, tagsPath) {
			return false
		}
		_, _ = io.WriteString(out, body())
		return true
	}
}

func listOf(tags ...string) string { return `{"tags": ["` + strings.Join(tags, `","`) + `"]}` }

func numberedTags(format string, count int) []string {
	tags := make([]string, count)
	for i := range tags {
		tags[i] = fmt.Sprintf(format, i)
	}
	return tags
}

// endless is a body that never ends, and that counts how much of it is read.
type endless struct {
	io.Reader
	read int
}

func (e *endless) Read(p []byte) (int, error) {
	n, _ := e.Reader.Read(p)
	for ; n < len(p); n++ {
		p[n] = 'x'
	}
	e.read += n
	return n, nil
}

func TestAnAnswerThatIsNoTagListIsRefusedAfterLittleOfIt(t *testing.T) {
	for _, start := range []string{"<html>", `"`, `{"tags": ["`, `{"tags": ["1.0.0"], "other": "`, `{"manifest": {"key": "`, `{"tags": []}`} {
		body := &endless{Reader: strings.NewReader(start)}
		if err := decodePage(body, func(string) error { return nil }); !errors.Is(err, errNoTagList) || body.read > 3*maxValueBytes {
			t.Errorf("%s: got %v after %d bytes", start, err, body.read)
		}
	}
}

func TestAPageMayHaveOtherFieldsOfAnySizeAndMustBeWhole(t *testing.T) {
	manifests := `"` + strings.Join(numberedTags("sha256:%064d", 10000), `": {"tag": ["a"]}, "`) + `": {}`
	for body, want := range map[string]string{
		`{"child": [], "manifest": {` + manifests + `}, "name": "app", "tags": ["a", null, "b"]}`: "[a  b] <nil>",
		`{"name": "app", "tags": null, "errors": []}`:                                             "[] <nil>",
		`{"name": "app", "tags": ["a"`:                                                            "[a] the answer is no tag list",
		`{"name": "app", "tags": ["a"]`:                                                           "[a] the answer is no tag list",
		`{"name": "app", "tags": [1]}`:                                                            "[] the answer is no tag list",
	} {
		var tags []string
		err := decodePage(strings.NewReader(body), func(tag string) error { tags = append(tags, tag); return nil })
		if got := fmt.Sprint(tags, " ", err); got != want {
			t.Errorf("%.50s: got %s, want %s", body, got, want)
		}
	}
}

func TestDroppedTagsAreNotKeptAndChangesAreKnownSinceTheLastList(t *testing.T) {
	w := newFixture(t, Options{TrackChanges: true, DropTag: func(tag string) bool { return strings.HasSuffix(tag, ".sig") }})
	list := func(tags ...string) Tags {
		serveTags(w, func() string { return listOf(tags...) })
		got, err := w.Tags(t.Context(), Access{}, app, time.Now())
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	first := list("a", "b", "c")
	if signed := list(append(numberedTags("%d.sig", maxTags+1), "a", "b", "c")...); signed.Sum() != first.Sum() {
		t.Errorf("got %d tags and another sum", len(signed.List()))
	}
	second := list("a", "c", "d")
	if changes, known := second.ChangesSince(first.Sum()); !known || !slices.Equal(changes, []string{"b", "d"}) {
		t.Errorf("got changes %q, known: %t", changes, known)
	}
	if _, known := list("a").ChangesSince(first.Sum()); known {
		t.Error("the changes since an older list are said to be known")
	}
}

func TestLargeListsShareABudgetThatSmallOnesDoNotNeed(t *testing.T) {
	w, large := newFixture(t, Options{}), listOf(numberedTags("%0100d", 2001)...)
	list := func(body string) error {
		serveTags(w, func() string { return body })
		_, err := w.Tags(t.Context(), Access{}, app, time.Now())
		return err
	}
	w.lists.budget.TryAcquire(listBudget)
	if errLarge, errSmall := list(large), list(listOf("a")); !errors.Is(errLarge, errOverBudget) || errSmall != nil {
		t.Errorf("got %v for a large list, and %v for a small one", errLarge, errSmall)
	}
	w.lists.budget.Release(listBudget)
	if err := list(large); err != nil || !w.lists.budget.TryAcquire(listBudget) {
		t.Errorf("got %v, or the budget was not given back", err)
	}
}

func TestTheCacheDropsItsOldestLists(t *testing.T) {
	lists := newListSizes()
	key := func(name image.Repository) cacheKey { return cacheKey{repository: name} }
	for _, name := range []image.Repository{"a", "b", "a"} {
		if dropped := lists.add(key(name), cachedListBudget/2); dropped != nil {
			t.Errorf("dropped %v within the budget", dropped)
		}
	}
	if dropped := lists.add(key("c"), cachedListBudget/4); !slices.Equal(dropped, []cacheKey{key("b")}) {
		t.Errorf("dropped %v, want b", dropped)
	}
}

func TestManySmallListsShareTheBudgetOfTheCache(t *testing.T) {
	const size, count = 64 << 10, 2000
	lists, dropped := newListSizes(), 0
	for i := range count {
		dropped += len(lists.add(cacheKey{repository: image.Repository(fmt.Sprint(i))}, size))
	}
	if kept := count - dropped; kept != cachedListBudget/size {
		t.Errorf("kept %d lists", kept)
	}
}

func TestASetHasExactlyItsTags(t *testing.T) {
	for _, list := range [][]string{nil, {"1.1"}, {"1.1", "11.11", "2"}} {
		tags := NewTags(list...)
		for _, tag := range []string{"1.1", "11.11", "2", "1", "11", "1.11", "", "1.1 11.11"} {
			if got := tags.Has(tag); got != slices.Contains(list, tag) || tags.Len() != len(list) {
				t.Errorf("%q of %d in %q: got %t", tag, tags.Len(), list, got)
			}
		}
	}
}

func TestOnlyTheFirstEntriesOfAHugeIndexAreRead(t *testing.T) {
	entry := `{"digest": "sha256:` + strings.Repeat("a", 64) + `"},`
	parsed, err := parseManifest([]byte(`{"schemaVersion": 2, "manifests": [null,` + strings.Repeat(entry, 5*maxDescriptors) + `{}]}`))
	if err != nil || len(parsed.children) != maxDescriptors-1 {
		t.Errorf("got %d children and %v", len(parsed.children), err)
	}
}
