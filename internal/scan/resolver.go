package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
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
	// Verifier may be nil. No signature is valid then.
	Verifier Verifier

	largeLists *largeLists
}

// Request is a Query to be answered by registry requests that start at Since or later.
type Request struct {
	update.Query
	Since time.Time
	// Absent has hinted tags that are assumed to be absent, with no request, unless they are listed.
	Absent []string
	// Last is the previous result, if that was for the same rule and image. It may be nil.
	Last *update.Result
}

// Resolve answers one request. An error means that nothing is known, and not that nothing is new.
func (r Resolver) Resolve(ctx context.Context, request Request) (update.Result, error) {
	s := r.newSearch(request)
	defer func() { r.largeLists.release(s.repo, s.listed) }()
	for _, step := range []func(context.Context) error{s.follow, s.restore, s.chooseTag, s.checkEligible} {
		if err := step(ctx); err != nil {
			return update.Result{}, err
		}
		if s.result.Restore != nil {
			return s.result, nil
		}
	}
	s.checkPin(ctx)
	return s.result, nil
}

// Same reports whether a pod runs the image with this digest, perhaps under another digest.
// Of the query it uses the repository, the access and the platforms.
func (r Resolver) Same(ctx context.Context, q update.Query, digest image.Digest, sighting rollout.Sighting) (bool, error) {
	s := r.newSearch(Request{Query: q})
	s.result.Served = digest
	return s.isServed(ctx, sighting)
}

// search is one call of Resolve.
type search struct {
	Resolver
	Request
	access registry.Access
	repo   image.Repository
	result update.Result
	// listed has the repository's tags, once they have been listed. Unlisted has the others that may exist.
	listed   registry.Tags
	unlisted []string
	// refusedTags are those that the registry refuses to serve.
	refusedTags []string
	// sawRefused is true once an upstream has been found to refuse a candidate.
	sawRefused bool
}

func (r Resolver) newSearch(request Request) *search {
	request.Absent = slices.Clone(request.Absent)
	return &search{Resolver: r, Request: request, access: registry.Access(request.Access), repo: request.Current.Repository}
}

// digest resolves a tag or a digest, with an answer from no earlier than Since. It is empty if that does not exist.
func (s *search) digest(ctx context.Context, tag string) (image.Digest, error) {
	digest, err := s.Registry.Digest(ctx, s.access, s.repo, tag, s.Since)
	if errors.Is(err, registry.ErrBlocked) {
		s.warnOfRefusal(tag)
	}
	if errors.Is(err, registry.ErrNotFound) {
		return "", nil
	}
	return digest, err
}

func (s *search) warnOfRefusal(tag string) {
	if !s.wasRefused(tag) {
		s.refusedTags = append(s.refusedTags, tag)
		s.warn("the registry refuses to serve %s of %s, though it accepts the credential; its own policy may block the image", tag, s.repo)
	}
}

func (s *search) wasRefused(tag string) bool {
	return slices.Contains(s.refusedTags, tag)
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
	manifest, err := s.Registry.Manifest(ctx, s.access, s.repo, digest, platforms)
	if errors.Is(err, registry.ErrNotFound) {
		return image.Manifest{}, nil
	}
	return manifest, err
}

// checkEligible finds the newest of the candidates that waited which can still be deployed.
func (s *search) checkEligible(ctx context.Context) error {
	for _, eligible := range s.Eligible {
		candidate, err := s.examineEligible(ctx, eligible)
		if err != nil {
			return err
		}
		if candidate == nil {
			s.result.Withdrawn = append(s.result.Withdrawn, eligible)
			continue
		}
		if s.result.Eligible = append(s.result.Eligible, *candidate); candidate.SignatureError == "" {
			break
		}
	}
	return nil
}

// examineEligible returns nil if the policy or the registry has withdrawn the candidate.
func (s *search) examineEligible(ctx context.Context, eligible update.Version) (*update.Candidate, error) {
	current := s.Current.EffectiveTag()
	// A followed tag has moved on by now. Any other tag must still lead to the image.
	name := string(eligible.Digest)
	if eligible.Tag != current || !s.Rule.FollowsDigest() || !s.Rule.Allows(current) {
		name = eligible.Tag
		if !slices.Contains(s.Rule.Choose(current, []string{eligible.Tag}, s.Announced).Candidates, eligible.Tag) {
			return nil, nil
		}
	}
	if served, err := s.digest(ctx, name); err != nil || served != eligible.Digest {
		return nil, err
	}
	if promotion, err := s.promotion(ctx, eligible); err != nil || promotion.Stability != update.Stable {
		return nil, err
	}
	candidate, _, err := s.examine(ctx, eligible)
	return candidate, err
}

func (s *search) candidate(ctx context.Context, version update.Version) *update.Candidate {
	for _, key := range s.Verify {
		if s.Verifier == nil {
			return &update.Candidate{Version: version, SignatureError: "signatures cannot be checked here"}
		}
		if err := s.Verifier.Verify(ctx, s.access, s.repo, version.Digest, key, s.Since); err != nil {
			return &update.Candidate{Version: version, SignatureError: err.Error()}
		}
	}
	return &update.Candidate{Version: version}
}

func (s *search) warn(format string, args ...any) {
	s.result.Warnings = append(s.result.Warnings, fmt.Sprintf(format, args...))
}
