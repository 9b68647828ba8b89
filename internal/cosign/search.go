package cosign

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"skeg.dev/skeg/registry"
)

// mostSignatures bounds the entries that are read from one list, or the layers from one manifest.
const mostSignatures = 64

// search is one look for a signature, in each place where cosign puts them.
type search struct {
	*Verifier
	claim
	access  registry.Access
	since   time.Time
	signers signers

	source name.Repository
	puller *remote.Puller

	best evidence
	// trouble is a request that failed, and so may have hidden a signature.
	trouble error
}

func (s *search) run(ctx context.Context) error {
	source, options, err := s.registries.Remote(ctx, s.access, s.repo)
	if err == nil {
		s.source = source
		s.puller, err = remote.NewPuller(options...)
	}
	if s.trouble = err; err != nil {
		return s.verdict()
	}
	tag := strings.Replace(string(s.digest), ":", "-", 1)
	if s.tryTag(ctx, tag+".sig"); s.best != signed {
		s.tryReferrers(ctx, options)
	}
	// A copied repository can have the fallback tag even where the registry lists referrers itself.
	if s.best != signed {
		s.tryTag(ctx, tag)
	}
	return s.verdict()
}

// tryTag asks by HEAD, so that a signature that has not changed costs no pull.
func (s *search) tryTag(ctx context.Context, tag string) {
	digest, err := s.registries.Digest(ctx, s.access, s.repo, tag, s.since)
	if err == nil {
		s.tryEach(ctx, s.try(ctx, string(digest)))
	} else if !errors.Is(err, registry.ErrNotFound) {
		s.trouble = err
	}
}

func (s *search) tryReferrers(ctx context.Context, options []remote.Option) {
	index, err := remote.Referrers(s.source.Digest(string(s.digest)), append(options, remote.WithReferrersTagFallback(false))...)
	if err != nil {
		// Registries without the referrers API refuse it in many ways. Only an outage is trouble.
		answer, answered := errors.AsType[*transport.Error](err)
		if _, unanswered := errors.AsType[*url.Error](err); unanswered || answered && isOutage(answer.StatusCode) {
			s.trouble = err
		}
		return
	}
	body, err := index.RawManifest()
	if err != nil {
		s.trouble = err
		return
	}
	list, found := parseManifest(body)
	listed := sift(list.Manifests)
	s.best = max(s.best, found, listed.evidence)
	s.tryEach(ctx, listed.referrers)
}

func isOutage(status int) bool {
	return status == http.StatusTooManyRequests || status >= http.StatusInternalServerError && status != http.StatusNotImplemented
}

// tryEach goes no deeper: a list inside a list is not followed.
func (s *search) tryEach(ctx context.Context, manifests []string) {
	for _, digest := range manifests {
		if s.best == signed {
			return
		}
		s.try(ctx, digest)
	}
}

// try takes in what one manifest shows, and returns the manifests that it lists.
func (s *search) try(ctx context.Context, digest string) []string {
	// Content does not change under its digest, so an answer of any age will do.
	r := s.readings.get(attachment{s.claim, digest}, time.Time{}, func() (reading, bool) {
		r := s.read(ctx, digest)
		return r, r.err == nil
	})
	s.best = max(s.best, r.evidence)
	// A list can outlive the signature that it names.
	if answer, ok := errors.AsType[*transport.Error](r.err); r.err != nil && (!ok || answer.StatusCode != http.StatusNotFound) {
		s.trouble = r.err
	}
	return r.referrers
}

// sift picks the referrers that may be signatures, the last ones first.
func sift(listed []v1.Descriptor) reading {
	var r reading
	for _, d := range slices.Backward(listed) {
		predicate := d.Annotations[predicateAnnotation]
		switch {
		case !mayBeSignature(d.ArtifactType):
		case predicate != "" && predicate != signPredicate:
			r.evidence = max(r.evidence, attestation)
		case len(r.referrers) == mostSignatures || d.Size > largestManifest:
			r.evidence = overLimit
		default:
			r.referrers = append(r.referrers, d.Digest.String())
		}
	}
	return r
}

// mayBeSignature includes the type of an empty config, which cosign writes into the fallback tag's list.
func mayBeSignature(artifactType string) bool {
	return artifactType == "" || artifactType == "application/vnd.oci.empty.v1+json" ||
		artifactType == "application/vnd.dev.cosign.artifact.sig.v1+json" || strings.HasPrefix(artifactType, bundleTypePrefix)
}

// verdict does not quote the trouble, which names ports and times. The registry client's health has it.
func (s *search) verdict() error {
	_, limited := registry.RetryAt(s.trouble)
	switch {
	case s.best == signed:
		return nil
	case limited:
		return errors.New("the registry limits requests, so its signatures could not be read")
	case s.trouble != nil:
		return errors.New("the signatures could not be read from the registry")
	case s.best == overLimit:
		return fmt.Errorf("the image's signatures are over the limit of %d, or of %d KiB each", mostSignatures, largestSignature>>10)
	case s.best == otherImage:
		return errors.New("the signature is for another image")
	case s.best == otherKey:
		return errors.New("the image is signed, but not by this key")
	case s.best == attestation:
		return errors.New("the image has an attestation, but no signature")
	}
	return errors.New("the image has no signature")
}
