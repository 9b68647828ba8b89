package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
	"skeg.dev/skeg/registry"
)

// This file is for a query that has no platforms, because nodes cannot be read. Docker Hub counts
// each manifest as a pull, so an index is read first, and then only the builds that decide the matter.

// IndexOnly asks the registry client for no build of an index, since the zero platform matches none.
func IndexOnly() []image.Platform { return []image.Platform{{}} }

// commonPlatforms are those of nearly all nodes.
func commonPlatforms() []image.Platform {
	return []image.Platform{{OS: "linux", Architecture: "amd64"}, {OS: "linux", Architecture: "arm64"}}
}

// nodePlatforms returns the platforms whose builds should be read. If the nodes are not known, only the index is read.
func (s *search) nodePlatforms() []image.Platform {
	if len(s.Platforms) == 0 {
		return IndexOnly()
	}
	return s.Platforms
}

// withOneBuild reads the build of an index that the pods most likely run, or else the first that exists.
// It leaves out the builds that it could not read, since a HEAD may still find one that a pull does not.
func (s *search) withOneBuild(ctx context.Context, index image.Manifest) (image.Manifest, error) {
	var preferred []image.Platform
	for _, sighting := range s.Ready {
		_, platforms, err := s.possiblePlatforms(ctx, sighting)
		if err != nil {
			return image.Manifest{}, err
		}
		preferred = append(preferred, platforms...)
	}
	platforms := platformsOf(index, preferred...)
	for i, platform := range platforms {
		manifest, err := s.manifestFor(ctx, index.Digest, []image.Platform{platform})
		if err != nil || len(manifest.Builds) > 0 {
			manifest.Others = slices.DeleteFunc(manifest.Others, func(b image.Build) bool { return slices.Contains(platforms[:i], b.Platform) })
			return manifest, err
		}
	}
	return index, nil
}

// possiblePlatforms returns a pod's image, and the platforms on which the pod may be running it. A runtime
// that reports an index does not say which build it took. Only the common platforms are assumed then, since
// otherwise a new image that drops a rare platform would always be rejected.
func (s *search) possiblePlatforms(ctx context.Context, sighting rollout.Sighting) (image.Manifest, []image.Platform, error) {
	digest := image.DigestOfImageID(sighting.ImageID)
	if digest == "" {
		return image.Manifest{}, nil, nil
	}
	running, err := s.manifestFor(ctx, digest, IndexOnly())
	all := platformsOf(running)
	if slices.Contains(all, sighting.Platform) {
		return running, []image.Platform{sighting.Platform}, err
	}
	common := slices.DeleteFunc(commonPlatforms(), func(p image.Platform) bool { return !slices.Contains(all, p) })
	if len(common) > 0 {
		return running, common, err
	}
	return running, all, err
}

// checkPodPlatforms rejects an image that lacks a platform on which a ready pod may be running.
func (s *search) checkPodPlatforms(ctx context.Context, candidate image.Manifest) (rejection, error) {
	if len(s.Platforms) > 0 {
		return rejection{}, nil
	}
	for _, sighting := range s.Ready {
		running, platforms, err := s.possiblePlatforms(ctx, sighting)
		if err != nil {
			return rejection{}, err
		}
		for _, platform := range platforms {
			lost, err := s.losesPlatform(ctx, running, candidate, platform)
			switch {
			case err != nil:
				return rejection{}, err
			case lost && len(platforms) > 1:
				reason := fmt.Sprintf("not built for %s, on which the pods may run; with permission to read nodes Skeg could tell", platform)
				return rejection{reason: reason, temporary: true}, nil
			case lost:
				return rejection{reason: fmt.Sprintf("not built for %s", platform), temporary: true}, nil
			}
		}
	}
	return rejection{}, nil
}

// losesPlatform asks about the running image too, since a mirror may hold only some builds of each index.
func (s *search) losesPlatform(ctx context.Context, running, candidate image.Manifest, platform image.Platform) (bool, error) {
	if kept, err := s.servesPlatform(ctx, candidate, platform); kept || err != nil {
		return false, err
	}
	return s.servesPlatform(ctx, running, platform)
}

// servesPlatform checks a build that was not read by HEAD, which costs no pull.
func (s *search) servesPlatform(ctx context.Context, manifest image.Manifest, platform image.Platform) (bool, error) {
	if hasPlatform(manifest, platform) {
		return true, nil
	}
	for _, build := range manifest.Others {
		if build.Platform != platform {
			continue
		}
		_, err := s.Registry.Digest(ctx, s.access, s.repo, string(build.Manifest), s.Since)
		if !errors.Is(err, registry.ErrNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}

// isServedWithoutNodes is isServed for a pod whose digest is not the served one.
func (s *search) isServedWithoutNodes(ctx context.Context, sighting rollout.Sighting) (bool, error) {
	digest := image.DigestOfImageID(sighting.ImageID)
	served, err := s.manifestFor(ctx, s.result.Served, IndexOnly())
	if err != nil || served.Digest == "" {
		return false, err
	}
	if hasListedBuild(served, digest) {
		return true, nil
	}
	read := func(platforms []image.Platform) (image.Manifest, error) { return s.manifestFor(ctx, digest, platforms) }
	running, err := read(IndexOnly())
	if err != nil {
		return false, err
	}
	if running.Digest == "" {
		// A runtime reports a config's digest only without a repository, and a pin is never one.
		if !strings.Contains(sighting.ImageID, "@") && digest != s.Current.Digest {
			return s.hasConfig(ctx, served, digest)
		}
		read = func(platforms []image.Platform) (image.Manifest, error) {
			return s.manifestElsewhere(ctx, sighting.ImageID, platforms), nil
		}
		running = s.manifestElsewhere(ctx, sighting.ImageID, IndexOnly())
	}
	if slices.Contains(platformsOf(running), sighting.Platform) {
		return s.sameBuilds(ctx, running, served, []image.Platform{sighting.Platform}, read)
	}
	// Compare every platform, since a wrong guess at the pod's platform would silently miss an update.
	return s.sameBuilds(ctx, running, served, platformsOf(running), read)
}

// sameBuilds reports whether the served image has the running one's builds for these platforms. It reads,
// through readRunning, only those whose manifests differ, and stops at the first whose config does.
func (s *search) sameBuilds(
	ctx context.Context, running, served image.Manifest, platforms []image.Platform,
	readRunning func([]image.Platform) (image.Manifest, error),
) (bool, error) {
	compared := false
	for _, platform := range platforms {
		differs := func(b image.Build) bool { return b.Platform == platform && !hasListedBuild(served, b.Manifest) }
		if !slices.ContainsFunc(allBuilds(running), differs) {
			compared = true
			continue
		}
		before, err := readRunning([]image.Platform{platform})
		if err != nil {
			return false, err
		}
		if len(before.Builds) == 0 {
			continue // The registry does not have this build, so no pod can have pulled it.
		}
		after, err := s.manifestFor(ctx, served.Digest, []image.Platform{platform})
		if err != nil || !sameImage(before, after, platform) {
			return false, err
		}
		compared = true
	}
	return compared, nil
}

// hasBuildOrConfig reports whether the digest is that of one of an image's builds, or of a build's config.
func (s *search) hasBuildOrConfig(ctx context.Context, manifest image.Manifest, digest image.Digest) (bool, error) {
	if len(s.Platforms) > 0 {
		return hasReadBuild(manifest, digest), nil
	}
	if hasListedBuild(manifest, digest) {
		return true, nil
	}
	if other, err := s.manifestFor(ctx, digest, IndexOnly()); err != nil || other.Digest != "" {
		return false, err // The digest is that of another manifest, so it cannot be a config's.
	}
	return s.hasConfig(ctx, manifest, digest)
}

// hasConfig reads an index's builds until one has the config.
func (s *search) hasConfig(ctx context.Context, index image.Manifest, config image.Digest) (bool, error) {
	for _, platform := range platformsOf(index) {
		manifest, err := s.manifestFor(ctx, index.Digest, []image.Platform{platform})
		if err != nil || hasReadBuild(manifest, config) {
			return err == nil, err
		}
	}
	return false, nil
}

// platformsOf returns an image's platforms: the preferred ones first, then the common ones, then the rest.
func platformsOf(manifest image.Manifest, preferred ...image.Platform) []image.Platform {
	var listed, ordered []image.Platform
	for _, build := range allBuilds(manifest) {
		listed = append(listed, build.Platform)
	}
	for _, platform := range slices.Concat(preferred, commonPlatforms(), listed) {
		if slices.Contains(listed, platform) && !slices.Contains(ordered, platform) {
			ordered = append(ordered, platform)
		}
	}
	return ordered
}

func allBuilds(manifest image.Manifest) []image.Build {
	return slices.Concat(manifest.Builds, manifest.Others)
}

// hasListedBuild is like hasReadBuild, but also checks the manifest digests of the builds that were not read.
func hasListedBuild(manifest image.Manifest, digest image.Digest) bool {
	return hasReadBuild(manifest, digest) || slices.ContainsFunc(manifest.Others, func(b image.Build) bool { return b.Manifest == digest })
}
