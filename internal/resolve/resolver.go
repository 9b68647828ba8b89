package resolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/registry"
)

// Registry is the part of registry.Client that is used here.
type Registry interface {
	Tags(ctx context.Context, a registry.Access, repo image.Repository, since time.Time) (registry.Tags, error)
	Digest(ctx context.Context, a registry.Access, repo image.Repository, tag string, since time.Time) (image.Digest, error)
	Manifest(ctx context.Context, a registry.Access, repo image.Repository, digest image.Digest, platforms []image.Platform) (image.Manifest, error)
	Fetch(ctx context.Context, a registry.Access, repo image.Repository, tag string, since time.Time, platforms []image.Platform) (image.Manifest, error)
}

// Verifier checks signatures.
type Verifier interface {
	// Verify returns nil only if the key, read from the access's namespace, has signed the digest.
	Verify(ctx context.Context, a registry.Access, repo image.Repository, digest image.Digest, key policy.KeyRef, since time.Time) error
}

// Resolver answers queries.
type Resolver struct {
	Registry Registry
	// Verifier may be nil. No signature holds then.
	Verifier Verifier
}

// Resolve answers one request. An error means that nothing is known, not that nothing is new.
func (r Resolver) Resolve(ctx context.Context, request Request) (Finding, error) {
	s := &search{Resolver: r, Request: request, repo: request.Current.Repository}
	s.Absent = slices.Clone(request.Absent)
	steps := []func(context.Context) error{s.follow, s.restore, s.chooseTag, s.checkQueued}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return Finding{}, err
		}
		if s.found.Restore != nil {
			return s.found, nil
		}
	}
	s.checkPin(ctx)
	return s.found, nil
}

// search is one call of Resolve.
type search struct {
	Resolver
	Request
	repo  image.Repository
	found Finding
	// tags are the repository's, once they have been listed.
	tags []string
}

// digest asks the registry, not a cache, for a tag or a digest. It is empty if that does not exist.
func (s *search) digest(ctx context.Context, tag string) (image.Digest, error) {
	digest, err := s.Registry.Digest(ctx, s.Access, s.repo, tag, s.Since)
	if errors.Is(err, registry.ErrBlocked) {
		s.warnOfBlock(tag)
	}
	if errors.Is(err, registry.ErrNotFound) {
		return "", nil
	}
	return digest, err
}

func (s *search) blockWarning(tag string) string {
	return fmt.Sprintf("the registry refuses to serve %s of %s, though it accepts the credential; its own policy may block the image", tag, s.repo)
}

func (s *search) warnOfBlock(tag string) {
	if !s.warnedOfBlock(tag) {
		s.found.Warnings = append(s.found.Warnings, s.blockWarning(tag))
	}
}

func (s *search) warnedOfBlock(tag string) bool {
	return slices.Contains(s.found.Warnings, s.blockWarning(tag))
}

// manifest has the builds for the nodes' platforms or, if those are not known, for one platform.
func (s *search) manifest(ctx context.Context, digest image.Digest) (image.Manifest, error) {
	manifest, err := s.manifestFor(ctx, digest, s.nodePlatforms())
	if err != nil || len(s.Platforms) > 0 || len(manifest.Builds) > 0 {
		return manifest, err
	}
	return s.withOneBuild(ctx, manifest)
}

// manifestFor returns a zero manifest for a digest that does not exist.
func (s *search) manifestFor(ctx context.Context, digest image.Digest, platforms []image.Platform) (image.Manifest, error) {
	manifest, err := s.Registry.Manifest(ctx, s.Access, s.repo, digest, platforms)
	if errors.Is(err, registry.ErrNotFound) {
		return image.Manifest{}, nil
	}
	return manifest, err
}

// checkQueued makes sure that a candidate that waited has not been withdrawn meanwhile.
func (s *search) checkQueued(ctx context.Context) error {
	queued := s.Queued
	if queued == (Version{}) {
		return nil
	}
	current := s.Current.EffectiveTag()
	// A followed tag has moved on by now. Any other must still lead to the image.
	name := string(queued.Digest)
	if queued.Tag != current || !s.Rule.FollowsDigest() {
		name = queued.Tag
		if !slices.Contains(s.Rule.Choose(current, []string{queued.Tag}, s.Vouched).Candidates, queued.Tag) {
			return nil
		}
	}
	served, err := s.digest(ctx, name)
	if err != nil || served != queued.Digest {
		return err
	}
	s.found.Queued, _, err = s.examine(ctx, queued)
	return err
}

func (s *search) candidate(ctx context.Context, version Version) *Candidate {
	candidate := &Candidate{Version: version}
	switch {
	case s.Verify == policy.KeyRef{}:
	case s.Verifier == nil:
		candidate.Unverified = "signatures cannot be checked here"
	default:
		if err := s.Verifier.Verify(ctx, s.Access, s.repo, version.Digest, s.Verify, s.Since); err != nil {
			candidate.Unverified = err.Error()
		}
	}
	return candidate
}

func (s *search) warn(format string, args ...any) {
	s.found.Warnings = append(s.found.Warnings, fmt.Sprintf(format, args...))
}
