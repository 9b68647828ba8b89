package registry

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"skeg.dev/skeg/image"
)

func linux(architecture string) []image.Platform {
	return []image.Platform{{OS: "linux", Architecture: architecture}}
}

func (w *fixture) wantBuilds(digest image.Digest, platforms []image.Platform, want ...image.Build) {
	w.t.Helper()
	got, err := w.Manifest(w.t.Context(), Access{}, app, digest, platforms)
	if err != nil || got.Digest != digest || !slices.Equal(got.Builds, want) {
		w.t.Errorf("for %v: got %+v, %v; want %+v", platforms, got, err, want)
	}
}

func TestAnIndexGivesTheBuildsForTheWantedPlatforms(t *testing.T) {
	w := newFixture(t, Options{})
	amd, arm, v6, v7 := w.push("a", "amd64"), w.push("b", "arm64/v8"), w.push("c", "arm/v6"), w.push("d", "arm/v7")
	attestation := w.push("e", "amd64")
	attestation.Platform = image.Platform{OS: "unknown", Architecture: "unknown"}
	index := w.pushIndex("dev", amd, arm, v6, v7, attestation)

	w.wantBuilds(index, linux("arm64"), arm)
	w.wantRequests("GET ping", "GET manifests", "GET manifests", "GET blobs")
	w.wantBuilds(index, linux("arm"), v6, v7)
	w.wantBuilds(index, linux("s390x"))
	w.wantBuilds(index, nil, amd, arm, v6, v7)
	w.takeRequests()
	w.wantBuilds(amd.Manifest, linux("arm64"), amd)
	w.wantRequests()
}

func TestTheZeroPlatformReadsOnlyTheIndex(t *testing.T) {
	w := newFixture(t, Options{})
	amd, arm := w.push("a", "amd64"), w.push("b", "arm64")
	got, err := w.Manifest(t.Context(), Access{}, app, w.pushIndex("dev", amd, arm), []image.Platform{{}})
	want := []image.Build{{Platform: amd.Platform, Manifest: amd.Manifest}, {Platform: arm.Platform, Manifest: arm.Manifest}}
	if err != nil || len(got.Builds) > 0 || !slices.Equal(got.Others, want) {
		t.Errorf("got %+v, %v", got, err)
	}
	w.wantRequests("GET ping", "GET manifests")
}

func TestAnIndexThatNamesNoPlatformsIsReadFromItsConfigs(t *testing.T) {
	w := newFixture(t, Options{})
	amd, arm := w.push("a", "amd64"), w.push("b", "arm64")
	inner := w.pushIndex("inner", image.Build{Manifest: amd.Manifest}, image.Build{Manifest: arm.Manifest})
	w.wantBuilds(w.pushIndex("outer", image.Build{Manifest: inner}), linux("arm64"), arm)
}

func TestArtifactsHaveNoBuilds(t *testing.T) {
	w := newFixture(t, Options{})
	w.wantBuilds(w.pushParts("chart", "application/vnd.cncf.helm.config.v1+json", `{}`, ociLayer).Manifest, nil)
	w.wantBuilds(w.pushParts("signature", ociConfig, `{"os":"linux","architecture":"amd64"}`, "application/vnd.dev.cosign.simplesigning.v1+json").Manifest, nil)
	w.wantBuilds(w.pushParts("bare", ociConfig, `{"os":"","architecture":""}`, ociLayer).Manifest, nil)
}

func TestALateChildAppearsAndABrokenOneIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, Options{})
		amd, arm := w.push("a", "amd64"), w.push("b", "arm64")
		index, status := w.pushIndex("dev", amd, arm), http.StatusNotFound
		w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
			return strings.HasSuffix(r.URL.Path, string(arm.Manifest)) && writeError(out, status, "UNKNOWN", "")
		}
		w.wantBuilds(index, nil, amd)

		time.Sleep(errorCacheTTL)
		status = http.StatusBadGateway
		_, err := w.Manifest(t.Context(), Access{}, app, index, nil)
		wantError(t, err, "502")

		time.Sleep(errorCacheTTL)
		w.intercept = nil
		w.takeRequests()
		w.wantBuilds(index, nil, amd, arm)
		w.wantRequests("GET manifests", "GET blobs")
	})
}

func TestPollsSpendNoQuotaUntilTheTagMoves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newFixture(t, Options{})
		follow := func(want image.Build) {
			time.Sleep(24 * time.Hour)
			digest, err := w.Digest(t.Context(), Access{}, app, "latest", time.Now())
			if err != nil {
				t.Fatal(err)
			}
			w.wantBuilds(digest, nil, want)
		}
		first := w.push("latest", "amd64")
		follow(first)
		for _, accepted := range []string{ociIndex, ociManifest, "manifest.list.v2+json", "manifest.v2+json"} {
			if !strings.Contains(w.sent[1].Header.Get("Accept"), accepted) {
				t.Errorf("%s is not accepted", accepted)
			}
		}
		w.takeRequests()
		for range 60 {
			follow(first)
			w.wantRequests("HEAD manifests")
		}
		follow(w.push("latest", "arm64"))
		w.wantRequests("HEAD manifests", "GET manifests", "GET blobs")
	})
}

func TestARegistryWhoseHeadGivesNoDigestIsHashed(t *testing.T) {
	for _, refusesHead := range []bool{false, true} {
		w := newFixture(t, Options{})
		build := w.push("latest", "amd64")
		w.intercept = func(out http.ResponseWriter, r *http.Request) bool {
			if refusesHead && r.Method == http.MethodHead {
				return writeError(out, http.StatusMethodNotAllowed, "", "")
			}
			recorder := httptest.NewRecorder()
			w.backend.ServeHTTP(recorder, r)
			_, _ = recorder.Body.WriteTo(out)
			return true
		}
		for _, want := range [][]string{{"GET ping", "HEAD manifests", "GET manifests"}, {"GET manifests"}} {
			if digest, err := w.Digest(t.Context(), Access{}, app, "latest", time.Now()); digest != build.Manifest {
				t.Errorf("got %s, %v", digest, err)
			}
			w.wantRequests(want...)
		}
	}
}

func TestFetchFillsTheCachesOfDigestAndManifest(t *testing.T) {
	w := newFixture(t, Options{})
	build, announced := w.push("1.2.0", "amd64"), time.Now()
	if got, err := w.Fetch(t.Context(), Access{}, app, "1.2.0", announced, nil); err != nil || !slices.Equal(got.Builds, []image.Build{build}) {
		t.Fatalf("got %+v, %v", got, err)
	}
	if digest, err := w.Digest(t.Context(), Access{}, app, "1.2.0", announced); digest != build.Manifest {
		t.Errorf("got %s, %v", digest, err)
	}
	w.wantBuilds(build.Manifest, nil, build)
	w.wantRequests("GET ping", "GET manifests", "GET blobs")
}

func TestATagThatArrivesLateResolvesOnTheNextRequest(t *testing.T) {
	w := newFixture(t, Options{})
	if _, err := w.Fetch(t.Context(), Access{}, app, "1.2.0", time.Now(), nil); !errors.Is(err, ErrNotFound) {
		t.Errorf("got %v", err)
	}
	build := w.push("1.2.0", "amd64")
	for _, reference := range []string{"1.2.0", string(build.Manifest)} {
		if digest, err := w.Digest(t.Context(), Access{}, app, reference, time.Now()); digest != build.Manifest {
			t.Errorf("got %s, %v", digest, err)
		}
	}
}

func TestBadAnswersAndBadTagsAreRefused(t *testing.T) {
	for body, want := range map[string]string{
		`{"schemaVersion":2}`:                   "the registry served",
		`<html>`:                                "no manifest",
		strings.Repeat(" ", maxManifestBytes+1): "limit of 4 MiB",
	} {
		w := newFixture(t, Options{})
		w.intercept = func(out http.ResponseWriter, _ *http.Request) bool { _, _ = fmt.Fprint(out, body); return true }
		_, err := w.Manifest(t.Context(), Access{}, app, digestOf(nil, ""), nil)
		wantError(t, err, want)
	}
	w := newFixture(t, Options{})
	_, err := w.Digest(t.Context(), Access{}, app, "../../other/manifests/latest", time.Now())
	wantError(t, err, "neither a tag nor a digest")
	w.wantRequests()
}

func TestOnlyTheForgottenRepositoryIsReadAgain(t *testing.T) {
	w := newFixture(t, Options{})
	build := w.push("1.0.0", "amd64")
	w.wantBuilds(build.Manifest, nil, build)
	w.takeRequests()

	w.Forget(app + "-other")
	w.wantBuilds(build.Manifest, nil, build)
	w.wantRequests()

	w.Forget(app)
	w.wantBuilds(build.Manifest, nil, build)
	if asked := w.takeRequests(); len(asked) != 2 {
		t.Errorf("asked %q, want the manifest and the config", asked)
	}
}
