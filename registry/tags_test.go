package registry

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"skeg.dev/skeg/image"
)

// pager lists tags with one registry's quirks.
type pager struct {
	count        int
	pageSize     int    // the most it sends; 0 for no limit
	link         string // what comes before the query of a Link; empty for no Link
	refuseAbove  int    // the largest n that it takes; -1 for no n at all
	refusal      int
	ignoresQuery bool
}

func (p pager) handler() func(http.ResponseWriter, *http.Request) bool {
	all := make([]string, p.count)
	for i := range all {
		all[i] = fmt.Sprintf("1.0.%06d", i)
	}
	return func(out http.ResponseWriter, r *http.Request) bool {
		if r.URL.Path != "/v2/team/app/tags/list" || r.URL.Host != app.Host() {
			return false
		}
		n, _ := strconv.Atoi(r.URL.Query().Get("n"))
		last := r.URL.Query().Get("last")
		if p.refusal != 0 && n > max(p.refuseAbove, 0) {
			return writeError(out, p.refusal, "TOO_MANY_TAGS_REQUESTED", "too many")
		}
		if p.ignoresQuery {
			n, last = 0, ""
		}
		start, _ := slices.BinarySearch(all, last+"\x00")
		end := min(start+min(cmp.Or(n, p.count), cmp.Or(p.pageSize, p.count)), p.count)
		if p.link != "" && end < p.count {
			out.Header().Add("Link", `</docs>; rel="help"`)
			out.Header().Add("Link", fmt.Sprintf(`<%s?n=%d&last=%s>; rel="next"`, p.link, n, all[end-1]))
		}
		return writeJSON(out, map[string][]string{"tags": all[start:end]})
	}
}

func TestEveryKindOfPagingGivesTheWholeList(t *testing.T) {
	const own = "/v2/team/app/tags/list"
	for name, c := range map[string]struct {
		pager
		requests int // of a poll in steady state
	}{
		"one page":                   {pager{count: 200, link: own}, 1},
		"no tags":                    {pager{}, 1},
		"a full page and a Link":     {pager{count: 1088, link: own}, 2},
		"a full page and no Link":    {pager{count: 1088}, 2},
		"short pages with Links":     {pager{count: 1088, pageSize: 100, link: own}, 11},
		"a Link with a wrong path":   {pager{count: 1088, link: "/v2/app/tags/list"}, 2},
		"a Link to another host":     {pager{count: 1088, link: "http://inside.example:8081" + own}, 2},
		"a relative Link":            {pager{count: 1088, link: "list"}, 2},
		"large pages refused":        {pager{count: 250, link: own, refuseAbove: 100, refusal: 400}, 3},
		"large pages refused by 405": {pager{count: 250, refuseAbove: 100, refusal: 405}, 3},
		"any page size refused":      {pager{count: 250, refuseAbove: -1, refusal: 400}, 1},
		"paging ignored":             {pager{count: 1088, ignoresQuery: true}, 1},
		"50,000 tags":                {pager{count: 50_000, link: own}, 51},
	} {
		t.Run(name, func(t *testing.T) {
			w := newFixture(t, Options{})
			w.intercept = c.handler()
			for range 2 {
				w.takeRequests()
				if tags, err := w.poll(Access{}); err != nil || len(tags.List()) != c.count || tags.Warning() != "" {
					t.Fatalf("got %d tags, warning %q, %v", len(tags.List()), tags.Warning(), err)
				}
			}
			if got := len(w.takeRequests()); got != c.requests {
				t.Errorf("a poll took %d requests, want %d", got, c.requests)
			}
		})
	}
}

func TestACappedListComesWithAWarning(t *testing.T) {
	w := newFixture(t, Options{})
	w.intercept = pager{count: 10_500, pageSize: 10_000, ignoresQuery: true}.handler()
	tags, err := w.poll(Access{})
	if err != nil || len(tags.List()) != 10_000 || !strings.Contains(tags.Warning(), "cut short") {
		t.Errorf("got %d tags, warning %q, %v", len(tags.List()), tags.Warning(), err)
	}
	w.wantRequests("GET ping", "GET tags", "GET tags")
}

func TestAListingThatBreaksOffIsAFailure(t *testing.T) {
	for name, secondPage := range map[string]http.HandlerFunc{
		"500":       func(out http.ResponseWriter, _ *http.Request) { out.WriteHeader(http.StatusInternalServerError) },
		"404":       http.NotFound,
		"cut JSON":  func(out http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(out, `{"tags":["a",`) },
		"HTML":      func(out http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(out, `<html>`) },
		"200 error": func(out http.ResponseWriter, _ *http.Request) { writeError(out, http.StatusOK, "UNKNOWN", "") },
		"a circle": func(out http.ResponseWriter, _ *http.Request) {
			out.Header().Set("Link", `<list?last=a>; rel=next`)
			_, _ = fmt.Fprint(out, `{"tags":["a"]}`)
		},
	} {
		for _, link := range []string{"", "list"} {
			w, pages := newFixture(t, Options{}), pager{count: 1500, link: link}.handler()
			w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
				if !r.URL.Query().Has("last") {
					return pages(out, r)
				}
				secondPage(out, r)
				return true
			}
			tags, err := w.poll(Access{})
			if wantError(t, err, "broke off"); errors.Is(err, ErrNotFound) || tags != (Tags{}) {
				t.Errorf("%s: got %d tags, %v", name, len(tags.List()), err)
			}
		}
	}
}

func TestTheSumDependsOnTheSetAlone(t *testing.T) {
	list := func(tags ...string) Tags {
		w := newFixture(t, Options{})
		w.intercept = func(out http.ResponseWriter, _ *http.Request) bool {
			return writeJSON(out, map[string][]string{"tags": tags})
		}
		got, err := w.poll(Access{})
		if err != nil {
			t.Fatal(err)
		}
		return got
	}
	clean, messy := list("a", "b"), list("b", "", "x y", "../z", "a", "b")
	if clean != messy || clean.Sum() == list("ab").Sum() || !slices.Equal(messy.List(), []string{"a", "b"}) {
		t.Errorf("got %+v and %+v", clean, messy)
	}
}

func TestAMissingRepositoryIsNotFound(t *testing.T) {
	_, err := newFixture(t, Options{}).Tags(t.Context(), Access{}, app, time.Now())
	if wantError(t, err, string(app), "NAME_UNKNOWN"); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkPoll also reports the heap that 2,000 repositories of 200 tags hold.
func BenchmarkPoll(b *testing.B) {
	const repositories = 2000
	tags := make([]string, 200)
	for i := range tags {
		tags[i] = fmt.Sprint("1.0.", i)
	}
	body := must(json.Marshal(map[string][]string{"tags": tags}))
	client := must(New(Options{}))
	client.hosts.defaultTransport = roundTripFunc(func(r *http.Request) (*http.Response, error) {
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(bytes.NewReader(body)), Request: r}, nil
	})
	poll := func(n int) {
		must(client.Tags(b.Context(), Access{}, app+image.Repository(strconv.Itoa(n%repositories)), time.Now()))
	}
	before := liveHeap()
	for n := range repositories {
		poll(n)
	}
	cached := liveHeap() - before
	for n := 0; b.Loop(); n++ {
		poll(n)
	}
	b.ReportMetric(cached/(1<<20), "MiB-held")
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

func TestAnUnchangedFirstPageHidesNoChangeBehindIt(t *testing.T) {
	const own = "/v2/team/app/tags/list"
	w := newFixture(t, Options{})
	for _, now := range []pager{
		{count: 100},
		{count: 100},
		{count: 101},
		{count: 100},
		{count: 101, pageSize: 100, link: own},
		{count: 102, pageSize: 100, link: own},
		{count: 1000, link: own},
		{count: 1001},
		{count: 1002},
	} {
		w.intercept = now.handler()
		if tags, err := w.poll(Access{}); err != nil || len(tags.List()) != now.count {
			t.Errorf("%+v: got %d tags, %v", now, len(tags.List()), err)
		}
	}
}

func TestNewTagsKeepsEachValidTagOnce(t *testing.T) {
	given := []string{"b", "two words", "a", "", "b"}
	if tags := NewTags(given...); !slices.Equal(tags.List(), []string{"a", "b"}) || tags != NewTags("a", "b") || given[0] != "b" {
		t.Errorf("got %q, and the caller's list is %q", tags.List(), given)
	}
}
