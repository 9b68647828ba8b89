package scan

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/registry"
)

// eachBlock runs a test for each way in which a registry blocks an image: by 403 or 412, and with or without its HEAD.
func eachBlock(t *testing.T, test func(f *fixture, block func(tag string, digest image.Digest))) {
	for _, status := range []int{http.StatusForbidden, http.StatusPreconditionFailed} {
		for _, method := range []string{"", http.MethodGet} {
			t.Run(fmt.Sprint(status, method), func(t *testing.T) {
				f := newFixture(t)
				test(f, func(tag string, digest image.Digest) {
					const path = " /v2/team/app/manifests/"
					f.refuse(status, method+path+tag, method+path+string(digest))
				})
			})
		}
	}
}

func TestABlockedRunningImageIsReplacedByItsFix(t *testing.T) {
	for _, rule := range []string{"minor", "force"} {
		eachBlock(t, func(f *fixture, block func(string, image.Digest)) {
			running := f.push("1.0.0", build("amd64"))
			f.push("1.0.1", build("amd64"))
			block("1.0.0", running)
			f.expectBest(f.query(rule, "1.0.0", running), "1.0.1")
		})
	}
}

func TestABlockedRunningDigestIsReplacedWhenItsTagMoves(t *testing.T) {
	eachBlock(t, func(f *fixture, block func(string, image.Digest)) {
		running, fix := f.push("latest", build("amd64")), f.push("latest", build("amd64"))
		block("no-tag", running)
		for _, current := range []string{"latest", "latest@" + string(running)} {
			if found := f.resolve(f.query("digest", current, running)); found.Moved == nil || found.Moved.Digest != fix {
				f.t.Errorf("from %s: got %+v", current, found)
			}
		}
	})
}

func TestABlockedCandidateIsPassedOver(t *testing.T) {
	eachBlock(t, func(f *fixture, block func(string, image.Digest)) {
		f.push("1.0.0", build("amd64"))
		f.push("1.1.0", build("amd64"))
		blocked := f.push("1.2.0", build("amd64"))
		block("1.2.0", blocked)
		found := f.expectBest(f.query("minor", "1.0.0"), "1.1.0")
		expectPassed(f.t, found, "1.2.0", "refused by the registry")
		expectWarning(f.t, found, "refuses to serve 1.2.0")
	})
}

func TestATagThatMovedToABlockedImageIsNoUpdate(t *testing.T) {
	eachBlock(t, func(f *fixture, block func(string, image.Digest)) {
		running := f.push("latest", build("amd64"))
		f.push("1.0.0", build("amd64"))
		block("latest", f.push("latest", build("amd64")))
		for _, q := range []update.Query{f.query("digest", "latest", running), f.withoutNodes("digest", "latest", running)} {
			if found := f.resolve(q); found.Moved != nil {
				f.t.Errorf("got %+v", found)
			}
		}
	})
}

func TestABlockedCurrentTagIsNotCalledMissing(t *testing.T) {
	f := newFixture(t, "other", "latest")
	f.refuse(http.StatusForbidden, "/manifests/latest")
	found := f.resolve(f.query("digest", "latest"))
	if expectWarning(t, found, "refuses to serve latest"); len(found.Warnings) != 1 || found.Reason != "the registry refuses to serve tag latest" {
		t.Errorf("got %+v", found)
	}
}

func TestACredentialThatMayListButNotPullIsAnError(t *testing.T) {
	for _, refused := range []string{"/manifests/", "GET /v2/team/app/manifests/"} {
		for _, rule := range []string{"minor", "digest", "force"} {
			f := newFixture(t, "1.1.0")
			running := f.push("1.0.0", build("amd64"))
			f.push("1.0.0", build("amd64"))
			f.refuse(http.StatusForbidden, refused)
			if err := f.expectError(f.query(rule, "1.0.0", running), time.Now()); !errors.Is(err, registry.ErrDenied) {
				t.Errorf("%s, refusing %q: got %v", rule, refused, err)
			}
		}
	}
}

func TestAnImageWhoseConfigIsRefusedIsBlocked(t *testing.T) {
	for _, status := range []int{http.StatusForbidden, http.StatusPreconditionFailed} {
		f, running, blocked := newFixture(t), build("amd64"), build("amd64")
		f.push("1.0.0", running)
		f.push("1.0.1", build("amd64"))
		f.refuse(status, "/blobs/"+must(running.ConfigName()).String())
		f.expectBest(f.query("minor", "1.0.0"), "1.0.1")

		f.push("1.1.0", blocked)
		f.refuse(status, "/blobs/"+must(blocked.ConfigName()).String())
		expectWarning(t, f.expectBest(f.query("minor", "1.0.0"), "1.0.1"), "refuses to serve 1.1.0")
	}
}

func TestWithoutNodesABuildThatOnlyHEADFindsIsLacking(t *testing.T) {
	f, blocked := newFixture(t), build("amd64")
	running := f.push("1.0.0", index(build("amd64"), build("arm64")))
	f.push("1.1.0", index(blocked, build("arm64")))
	f.refuse(http.StatusForbidden, "GET /v2/team/app/manifests/"+string(digestOf(blocked)))
	expectPassed(t, f.expectBest(f.withoutNodes("minor", "1.0.0", running), ""), "1.1.0", "not built for linux/amd64")
}
