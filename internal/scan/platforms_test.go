package scan

import (
	"slices"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/provider/rollout"
)

// Where eightBuilds puts some of them.
const (
	atS390x = 0
	atARM64 = 6
	atAMD64 = 7
)

func eightBuilds() []v1.Image {
	var builds []v1.Image
	for _, architecture := range []string{"s390x", "386", "ppc64le", "riscv64", "arm/v6", "arm/v7", "arm64/v8", "amd64"} {
		builds = append(builds, build(architecture))
	}
	return builds
}

// withoutNodes is the query of a daemon that may not read nodes, for ready pods that report these digests.
func (f *fixture) withoutNodes(rule, current string, running ...image.Digest) update.Query {
	q := f.query(rule, current, running...)
	for i := range q.Running {
		q.Running[i].Platform = image.Platform{}
	}
	q.Platforms, q.Ready = nil, slices.Clone(q.Running)
	f.manifestGets.Store(0)
	return q
}

func (f *fixture) expectManifestGets(want int32) {
	f.t.Helper()
	if got := f.manifestGets.Load(); got != want {
		f.t.Errorf("got %d GETs of manifests, want %d", got, want)
	}
}

func TestWithoutNodesAnUpdateReadsOneBuildOfEachIndex(t *testing.T) {
	for name, prepare := range map[string]func(*update.Query){
		"a poll":               func(*update.Query) {},
		"a pod with no digest": func(q *update.Query) { q.Ready[0].ImageID = "app" },
		"no ready pods":        func(q *update.Query) { q.Ready = nil },
		// A hint is prefetched only while it is new.
		"a webhook": func(q *update.Query) {
			q.Hints = []update.Hint{{Hint: image.Hint{Tag: "1.1.0", Received: time.Now().Add(time.Hour)}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.push("1.1.0", index(eightBuilds()...))
			q := f.withoutNodes("minor", "1.0.0", f.push("1.0.0", index(eightBuilds()...)))
			prepare(&q)
			f.expectBest(q, "1.1.0")
			f.expectManifestGets(4)
		})
	}
}

func TestWithoutNodesAMovedTagReadsOneBuildOfEachIndex(t *testing.T) {
	for name, c := range map[string]struct {
		reported func(builds []v1.Image) pushable
		gone     bool
		want     int32
	}{
		"the index":              {func(builds []v1.Image) pushable { return index(builds...) }, false, 4},
		"a rare platform's part": {func(builds []v1.Image) pushable { return builds[atS390x] }, false, 3},
		"an index that is gone":  {func(builds []v1.Image) pushable { return index(builds...) }, true, 3},
	} {
		t.Run("the pods report "+name, func(t *testing.T) {
			f, old := newFixture(t), eightBuilds()
			oldIndex, moved := f.push("latest", index(old...)), f.push("latest", index(eightBuilds()...))
			if c.gone {
				f.remove(oldIndex)
			}
			if found := f.resolve(f.withoutNodes("digest", "latest", digestOf(c.reported(old)))); found.Moved == nil || found.Moved.Digest != moved {
				t.Errorf("got %+v", found)
			}
			f.expectManifestGets(c.want)
		})
	}
}

func TestWithoutNodesANewIndexAroundUnchangedBuildsIsNoUpdate(t *testing.T) {
	builds := eightBuilds()
	annotated := slices.Clone(builds)
	annotated[atAMD64] = mutate.Annotations(builds[atAMD64], map[string]string{"note": "same config"}).(v1.Image)
	rebuilt := eightBuilds()
	rebuilt[atARM64] = builds[atARM64]
	for name, c := range map[string]struct {
		imageID func(repository string) string
		served  []v1.Image
		want    int32
	}{
		"a platform was added":   {reporting(index(builds...)), append(slices.Clone(builds), build("mips64le")), 2},
		"a manifest was changed": {reporting(index(builds...)), annotated, 4},
		"others were rebuilt":    {reporting(builds[atARM64]), rebuilt, 1},
		"the pod has the config": {func(string) string { return must(builds[atARM64].ConfigName()).String() }, rebuilt, 4},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.push("latest", index(builds...))
			f.push("latest", index(c.served...))
			q := f.withoutNodes("digest", "latest")
			q.Running = []rollout.Sighting{{ImageID: c.imageID(f.repo.Name())}}
			if found := f.resolve(q); found.Moved != nil || len(found.Same) != 1 {
				t.Errorf("got %+v", found)
			}
			f.expectManifestGets(c.want)
		})
	}
}

func reporting(p pushable) func(string) string {
	return func(repository string) string { return repository + "@" + string(digestOf(p)) }
}

func TestWithoutNodesAnyRebuiltPlatformOfAReportedIndexIsAnUpdate(t *testing.T) {
	f, builds := newFixture(t), eightBuilds()
	running := f.push("latest", index(builds...))
	builds[atS390x] = build("s390x")
	f.push("latest", index(builds...))
	if found := f.resolve(f.withoutNodes("digest", "latest", running)); found.Moved == nil {
		t.Errorf("got %+v", found)
	}
}

func TestWithoutNodesAnImageMustHaveThePlatformsThatReadyPodsMayRunOn(t *testing.T) {
	old := eightBuilds()
	lacking := func(at int) pushable { return index(slices.Delete(eightBuilds(), at, at+1)...) }
	for name, c := range map[string]struct {
		running, next pushable
		objection     string
	}{
		"one platform for another":  {old[atAMD64], build("arm64"), "not built for linux/amd64"},
		"the pod's own is dropped":  {old[atS390x], lacking(atS390x), "not built for linux/s390x"},
		"another one is dropped":    {old[atAMD64], lacking(atARM64), ""},
		"an index drops amd64":      {index(old...), lacking(atAMD64), "not built for linux/amd64, on which the pods may run"},
		"an index drops arm64":      {index(old...), lacking(atARM64), "not built for linux/arm64, on which the pods may run"},
		"an index drops a rare one": {index(old...), lacking(atS390x), ""},
		"only rare ones are listed": {index(old[:2]...), lacking(atS390x), "not built for linux/s390x"},
		"a chart":                   {index(old...), chart(), "no image"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.push("1.1.0", c.next)
			q := f.withoutNodes("minor", "1.0.0", f.push("1.0.0", c.running))
			if c.objection == "" {
				f.expectBest(q, "1.1.0")
				return
			}
			expectPassed(t, f.expectBest(q, ""), "1.1.0", c.objection)
		})
	}
}

func TestWithoutNodesABuildCountsOnlyIfTheRegistryHasIt(t *testing.T) {
	f, old, next := newFixture(t), eightBuilds(), eightBuilds()
	f.push("1.1.0", index(next...))
	q := f.withoutNodes("minor", "1.0.0", f.push("1.0.0", index(old...)))
	f.remove(digestOf(next[atARM64]))
	expectPassed(t, f.expectBest(q, ""), "1.1.0", "not built for linux/arm64")

	// A mirror that never copied this platform has no pods on it.
	f.remove(digestOf(old[atARM64]))
	f.expectBest(q, "1.1.0")
}

func TestWithoutNodesAnImageForTheWrongPlatformDoesNotHoldBackItsFix(t *testing.T) {
	f := newFixture(t)
	good, wrong := f.push("latest", build("amd64")), f.push("latest", build("arm64"))
	f.push("latest", build("amd64"))
	for ready := range 2 {
		q := f.withoutNodes("digest", "latest", good, wrong)
		q.Ready = q.Ready[:ready]
		if found := f.resolve(q); found.Moved == nil {
			t.Errorf("with %d ready: got %+v", ready, found)
		}
	}
}

func TestWithoutNodesARollbackFindsTheIndexOfWhatThePodsReported(t *testing.T) {
	f, builds := newFixture(t), eightBuilds()
	good := f.push("1.0.0", index(builds...))
	for _, reported := range []image.Digest{digestOf(builds[atS390x]), image.Digest(must(builds[atARM64].ConfigName()).String())} {
		q := f.withoutNodes("digest", "1.1.0")
		q.Restore = update.Version{Tag: "1.0.0", Digest: reported}
		if got := f.resolve(q).Restore; got == nil || *got != (update.Restore{Digest: good, TagServesIt: true}) {
			t.Errorf("%s: got %v", reported, got)
		}
		f.expectManifestGets(2)
	}
}
