package ui

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/provider/kubernetes"
)

func newFixtureWith(t testing.TB, workloads int) *fixture {
	f := newFixture(t)
	for i := range workloads {
		f.deploy(fmt.Sprintf("app-%05d", i))
	}
	return f
}

func TestWithNoViewerNothingIsReadOrKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWith(t, 100)
		expectEqual(t, "reads before a viewer", f.reads, 0)
		get[overview](f, "/api/v1/overview")

		time.Sleep(viewTTL + time.Second)
		synctest.Wait()
		f.deploy("late")

		expectEqual(t, "reads", f.reads, 100)
		expectEqual(t, "anything kept", f.cache.view != nil || f.cache.stale != nil, false)
		expectEqual(t, "images for the next viewer", get[overview](f, "/api/v1/overview").Counts.Images, 101)
	})
}

func TestABurstOfChangesCostsOneReadOfEachChangedWorkload(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixtureWith(t, 100)
		gone := f.deploy("gone")
		before := get[overview](f, "/api/v1/overview")
		f.reads = 0
		delete(f.snapshots, gone.Key)
		f.Changed(gone.Key)
		for range 50 {
			f.deploy("web")
			expectEqual(t, "revision within the burst", get[overview](f, "/api/v1/overview").Revision, before.Revision)
		}

		time.Sleep(coalesceInterval)

		expectEqual(t, "new rows", get[imagePage](f, "/api/v1/images?q=web").Total, 1)
		expectEqual(t, "deleted rows", get[imagePage](f, "/api/v1/images?q=gone").Total, 0)
		expectEqual(t, "reads", f.reads, 2)

		f.deploy("web")
		time.Sleep(coalesceInterval)
		expectEqual(t, "workloads after one went, and one came and changed", get[overview](f, "/api/v1/overview").Counts.Workloads, 101)
	})
}

func TestAViewerWaitsForAChangeOrAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		wait := func() (change, time.Duration) {
			start := time.Now()
			return get[change](f, "/api/v1/changes?after="+f.cache.revision()), time.Since(start)
		}
		_, took := wait()
		expectEqual(t, "wait with no change", took, longPollTimeout)

		time.AfterFunc(900*time.Millisecond, func() { f.Changed(kubernetes.Key{}) })
		_, took = wait()
		expectEqual(t, "wait for a change", took, time.Second)

		outage := time.Now().Add(2 * time.Second)
		f.options.LastOutage = func() time.Time {
			if time.Now().Before(outage) {
				return time.Time{}
			}
			return outage
		}
		reply, took := wait()
		expectEqual(t, "wait for an outage", took, 2*time.Second)
		expectEqual(t, "outage", reply.OutageAt, outage)
	})
}

func TestSearchAndPaging(t *testing.T) {
	f := newFixtureWith(t, 120)
	f.addUpdate(f.deploy("web"), "1.1.0-RC", v1alpha1.PhaseTimedOut, "PodNotReady")
	for query, want := range map[string]string{
		"":                      "121 from 0: 50, web",
		"offset=100":            "121 from 100: 21, app-00099",
		"offset=900":            "121 from 100: 21, app-00099",
		"q=+SHOP/App-0011+":     "10 from 0: 10, app-00110",
		"q=timed+out+rc":        "1 from 0: 1, web",
		"q=app-0001&offset=50":  "10 from 0: 10, app-00010",
		"q=current&limit=%2010": "120 from 0: 10, app-00000",
	} {
		page := get[imagePage](f, "/api/v1/images?"+query)
		expectEqual(t, query, fmt.Sprintf("%d from %d: %d, %s", page.Total, page.Offset, len(page.Images), page.Images[0].Name), want)
	}
	expectResponse(t, f.call(http.MethodGet, "/api/v1/images?q=nothing", ""), http.StatusOK, `"images":[]`)
	for _, query := range []string{"limit=0", "limit=1001", "offset=-1", "offset=two"} {
		expectResponse(t, f.call(http.MethodGet, "/api/v1/images?"+query, ""), http.StatusBadRequest, "not a whole number")
	}
}

func BenchmarkTenThousandImages(b *testing.B) {
	f := newFixtureWith(b, 10_000)
	web := f.deploy("web")
	for _, c := range []struct {
		name, target string
		before       func()
	}{
		{"first view", "/api/v1/images", f.cache.drop},
		{"after a change", "/api/v1/images", func() { f.Changed(web.Key); f.cache.current().createdAt = time.Time{} }},
		{"overview", "/api/v1/overview", func() {}},
		{"page", "/api/v1/images?offset=9000", func() {}},
		{"search", "/api/v1/images?q=shop+app-099", func() {}},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.before()
				if reply := f.call(http.MethodGet, c.target, ""); reply.Code != http.StatusOK {
					b.Fatal(reply.Body)
				}
			}
		})
	}
}
