package registry

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"time"

	"github.com/Masterminds/semver/v3"

	"skeg.dev/skeg/image"
)

// A 403 for a manifest has two meanings. The registry may block that one image, as Artifactory
// does a vulnerable one, or the credential may read no manifest at all. Only a request for another
// manifest tells them apart: an ECR role, for one, can be allowed to list tags and not to pull.
// The same goes for a config, since a role can also be allowed manifests and no blobs.

const (
	// maxRecentReads is how many manifests, and how many configs, are remembered for each repository and credential.
	maxRecentReads = 4
	// maxProbedTags is how many listed tags are tried if none of those can be read any more.
	maxProbedTags = 8

	manifestsPath = "manifests/"
	blobsPath     = "blobs/"
)

// requestManifest returns an error that matches ErrBlocked, and not ErrDenied, for a 403 that concerns this manifest alone.
func (s session) requestManifest(ctx context.Context, method, reference string) (httpResult, error) {
	read := func(reference string) (httpResult, error) { return s.readManifest(ctx, method, reference) }
	// The other manifest is asked for by the same method, since a registry may allow HEAD and refuse every GET.
	return readOrBlocked(read, reference, func() bool {
		if readsAny(read, without(s.recentReads(manifestsPath), reference)) {
			return true
		}
		list, err := s.tags(ctx, time.Now().Add(-errorCacheTTL))
		return err == nil && readsAny(read, tagsToProbe(without(list.List(), reference)))
	})
}

// requestConfig is requestManifest for a config. It compares only with configs that
// were read before, because finding another would spend a pull at every poll.
func (s session) requestConfig(ctx context.Context, digest image.Digest) (httpResult, error) {
	read := func(reference string) (httpResult, error) {
		got, err := s.request(ctx, http.MethodGet, blobsPath+reference, maxConfigBytes)
		if err == nil {
			s.recordRead(blobsPath, reference)
		}
		return got, err
	}
	return readOrBlocked(read, string(digest), func() bool { return readsAny(read, without(s.recentReads(blobsPath), string(digest))) })
}

// readFunc sends one request for a tag or a digest.
type readFunc func(reference string) (httpResult, error)

func readOrBlocked(read readFunc, reference string, readsAnother func() bool) (httpResult, error) {
	got, err := read(reference)
	if !isForbidden(err) || !readsAnother() {
		return got, err
	}
	// The credential may have been refused altogether, and let in again a moment later.
	if got, err = read(reference); isForbidden(err) {
		return httpResult{}, fmt.Errorf("%w: %w", ErrBlocked, withoutStatus(err))
	}
	return got, err
}

// isForbidden is true for the repository's own 403. That of a token service arrives wrapped.
func isForbidden(err error) bool {
	return statusOf(err) == http.StatusForbidden && errors.Unwrap(err) == nil
}

// readManifest sends one request, and remembers a manifest that could be read.
func (s session) readManifest(ctx context.Context, method, reference string) (httpResult, error) {
	got, err := s.request(ctx, method, manifestsPath+reference, maxManifestBytes)
	if err != nil {
		return got, err
	}
	// The digest is the better name to keep, since the tag may move to a blocked image.
	if digest, err := image.ParseDigest(got.header.Get(digestHeader)); err == nil {
		reference = string(digest)
	}
	s.recordRead(manifestsPath, reference)
	return got, nil
}

// recentReads returns what the credential read last under a path of the repository, newest first.
func (s session) recentReads(path string) []string {
	recent, _ := s.client.recentReads.Peek(s.key(path))
	return recent
}

func (s session) recordRead(path, reference string) {
	if recent := s.recentReads(path); len(recent) == 0 || recent[0] != reference {
		recent = slices.Concat([]string{reference}, without(recent, reference))
		s.client.recentReads.Put(s.key(path), recent[:min(len(recent), maxRecentReads)])
	}
}

func readsAny(read readFunc, references []string) bool {
	for _, reference := range references {
		_, err := read(reference)
		if !isForbidden(err) && !errors.Is(err, ErrNotFound) {
			return err == nil
		}
	}
	return false
}

// tagsToProbe reorders tags. It takes the highest versions, among which a fix is likely to be,
// and as many others at random, so that later polls find any tag that can be read.
func tagsToProbe(tags []string) []string {
	rand.Shuffle(len(tags), func(i, j int) { tags[i], tags[j] = tags[j], tags[i] })
	var versions []*semver.Version
	for _, tag := range tags {
		if version, err := semver.NewVersion(tag); err == nil {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, func(a, b *semver.Version) int { return b.Compare(a) })
	var chosen []string
	for _, version := range versions[:min(len(versions), maxProbedTags/2)] {
		chosen = append(chosen, version.Original())
	}
	for _, tag := range tags {
		if len(chosen) < maxProbedTags && !slices.Contains(chosen, tag) {
			chosen = append(chosen, tag)
		}
	}
	return chosen
}

func without(references []string, unwanted string) []string {
	return slices.DeleteFunc(slices.Clone(references), func(reference string) bool { return reference == unwanted })
}
