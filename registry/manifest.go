package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"skeg.dev/skeg/image"
)

const (
	maxManifestBytes = 4 << 20 // what the distribution specification asks registries to take
	maxConfigBytes   = 8 << 20
	maxIndexDepth    = 2
	maxChildren      = 64
	parallelChildren = 4
)

// Manifest describes a digest. From an index it gives the builds for platforms, or for
// all if there are none, and leaves out those that do not resolve yet. A single
// manifest gives its one build, whatever was asked, and an artifact gives none.
// The zero Platform matches no build, so asking for it alone reads only the index.
func (c *Client) Manifest(ctx context.Context, a Access, repo image.Repository, digest image.Digest, platforms []image.Platform) (image.Manifest, error) {
	digest, err := image.ParseDigest(string(digest))
	if err != nil {
		return image.Manifest{}, fmt.Errorf("read a manifest of %q: %w", repo, err)
	}
	manifest, err := withAccess(ctx, c, a, repo, func(s session) (image.Manifest, error) {
		return s.manifest(ctx, digest, platforms)
	})
	if err != nil {
		return image.Manifest{}, fmt.Errorf("read manifest %q: %w", string(repo)+"@"+digest.Short(), err)
	}
	return manifest, nil
}

// Fetch is Digest and then Manifest, with one round trip fewer. It spends a pull
// even if the tag has not moved, so it is for a tag that was just announced.
func (c *Client) Fetch(ctx context.Context, a Access, repo image.Repository, tag string, since time.Time, platforms []image.Platform) (image.Manifest, error) {
	if err := checkReference(tag); err != nil {
		return image.Manifest{}, fmt.Errorf("fetch a tag of %q: %w", repo, err)
	}
	manifest, err := withAccess(ctx, c, a, repo, func(s session) (image.Manifest, error) {
		digest, err := c.digests.Get(ctx, s.key(tag), since, func(ctx context.Context) (image.Digest, error) {
			return s.download(ctx, tag)
		})
		if err != nil {
			return image.Manifest{}, err
		}
		return s.manifest(ctx, digest, platforms)
	})
	if err != nil {
		return image.Manifest{}, fmt.Errorf("fetch %q: %w", string(repo)+":"+tag, err)
	}
	return manifest, nil
}

func (s session) manifest(ctx context.Context, digest image.Digest, platforms []image.Platform) (image.Manifest, error) {
	builds, err := s.builds(ctx, indexEntry{digest: digest}, platforms, 0)
	manifest := image.Manifest{Digest: digest}
	for _, build := range builds {
		if build.Config == "" {
			manifest.Others = append(manifest.Others, build)
		} else {
			manifest.Builds = append(manifest.Builds, build)
		}
	}
	return manifest, err
}

// builds caches each manifest and config apart, so a child that is late costs no second pull of the rest.
// A build for a platform that is not wanted comes without its config.
func (s session) builds(ctx context.Context, of indexEntry, platforms []image.Platform, depth int) ([]image.Build, error) {
	doc, err := s.client.manifests.Get(ctx, s.key(string(of.digest)), time.Time{}, func(ctx context.Context) (parsedManifest, error) {
		_, doc, err := s.getManifest(ctx, string(of.digest))
		return doc, err
	})
	if err != nil {
		return nil, err
	}
	if doc.config == "" {
		return s.childBuilds(ctx, doc.children, platforms, depth+1)
	}
	found, err := s.client.configs.Get(ctx, s.key(string(doc.config)), time.Time{}, func(ctx context.Context) (imageConfig, error) {
		return s.getConfig(ctx, doc.config)
	})
	if err != nil {
		return nil, fmt.Errorf("read config %s: %w", doc.config.Short(), err)
	}
	platform := cmp.Or(of.platform, found.platform)
	if !isValidPlatform(platform) {
		return nil, nil
	}
	if depth > 0 && !isWantedPlatform(platform, platforms) {
		return []image.Build{{Platform: platform, Manifest: of.digest}}, nil
	}
	return []image.Build{{Platform: platform, Manifest: of.digest, Config: doc.config, Created: found.created}}, nil
}

func (s session) childBuilds(ctx context.Context, listed []indexEntry, platforms []image.Platform, depth int) ([]image.Build, error) {
	var children []indexEntry
	var others []image.Build
	for _, c := range listed {
		if c.platform == (image.Platform{}) || isWantedPlatform(c.platform, platforms) {
			children = append(children, c)
		} else {
			others = append(others, image.Build{Platform: c.platform, Manifest: c.digest})
		}
	}
	if len(children) > maxChildren || len(children) > 0 && depth > maxIndexDepth {
		return nil, fmt.Errorf("the index is over the limit of %d images or %d levels", maxChildren, maxIndexDepth)
	}
	builds := make([][]image.Build, len(children))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChildren)
	for i, c := range children {
		group.Go(func() (err error) {
			if builds[i], err = s.builds(ctx, c, platforms, depth); errors.Is(err, ErrNotFound) {
				return nil // not pushed or replicated yet
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return append(slices.Concat(builds...), others...), nil
}

func isWantedPlatform(platform image.Platform, platforms []image.Platform) bool {
	return len(platforms) == 0 || slices.Contains(platforms, platform)
}

func (s session) getManifest(ctx context.Context, reference string) (image.Digest, parsedManifest, error) {
	got, err := s.requestManifest(ctx, http.MethodGet, reference)
	if err != nil {
		return "", parsedManifest{}, err
	}
	doc, err := parseManifest(got.body)
	if err != nil {
		return "", parsedManifest{}, fmt.Errorf("%w (Content-Type %.60q)", err, got.header.Get("Content-Type"))
	}
	claimed, err := image.ParseDigest(reference)
	if err != nil {
		if claimed, err = image.ParseDigest(got.header.Get(digestHeader)); err != nil {
			return digestOf(got.body, ""), doc, nil
		}
	}
	if doc.schema1 {
		return claimed, doc, nil
	}
	return claimed, doc, verifyDigest(got.body, claimed)
}

func (s session) getConfig(ctx context.Context, digest image.Digest) (imageConfig, error) {
	got, err := s.requestConfig(ctx, digest)
	if err != nil {
		return imageConfig{}, err
	}
	if err := verifyDigest(got.body, digest); err != nil {
		return imageConfig{}, err
	}
	return parseConfig(got.body), nil
}
