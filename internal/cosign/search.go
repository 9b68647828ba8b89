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

// maxSignatures limits how many manifests are read from one index, and how many layers from one manifest.
const maxSignatures = 64

// search looks for a signature of one image in each place where cosign stores signatures.
type search struct {
	*Verifier
	verifyKey
	access     registry.Access
	since      time.Time
	publicKeys keySet

	source name.Repository
	puller *remote.Puller

	best matchResult
	// requestErr is the error of a failed request. If it is set, the search may have missed a signature.
	requestErr error
}

func (s *search) run(ctx context.Context) error {
	source, options, err := s.registries.Remote(ctx, s.access, s.repo)
	if err == nil {
		s.source = source
		s.puller, err = remote.NewPuller(options...)
	}
	s.requestErr = err
	if err != nil {
		return s.resultError()
	}
	tag := strings.Replace(string(s.digest), ":", "-", 1)
	s.checkTag(ctx, tag+".sig")
	if s.best != signed {
		s.checkReferrers(ctx, options)
	}
	// A copied repository can have the fallback tag even where the registry lists referrers itself.
	if s.best != signed {
		s.checkTag(ctx, tag)
	}
	return s.resultError()
}

// checkTag resolves the tag with a HEAD request, so that an unchanged signature does not count against pull limits.
func (s *search) checkTag(ctx context.Context, tag string) {
	digest, err := s.registries.Digest(ctx, s.access, s.repo, tag, s.since)
	if err == nil {
		s.checkManifests(ctx, s.checkManifest(ctx, string(digest)))
	} else if !errors.Is(err, registry.ErrNotFound) {
		s.requestErr = err
	}
}

func (s *search) checkReferrers(ctx context.Context, options []remote.Option) {
	index, err := remote.Referrers(s.source.Digest(string(s.digest)), append(options, remote.WithReferrersTagFallback(false))...)
	if err != nil {
		// Registries without the referrers API refuse the request with various statuses, so only an outage counts as
		// an error.
		response, responded := errors.AsType[*transport.Error](err)
		unavailable := responded && isOutage(response.StatusCode)
		if _, unreachable := errors.AsType[*url.Error](err); unreachable || unavailable {
			s.requestErr = err
		}
		return
	}
	body, err := index.RawManifest()
	if err != nil {
		s.requestErr = err
		return
	}
	list, match := parseManifest(body)
	listed := filterReferrers(list.Manifests)
	s.best = max(s.best, match, listed.match)
	s.checkManifests(ctx, listed.referrers)
}

func isOutage(status int) bool {
	serverError := status >= http.StatusInternalServerError && status != http.StatusNotImplemented
	return serverError || status == http.StatusTooManyRequests
}

// checkManifests checks each manifest until one has a valid signature. It does not follow nested indexes.
func (s *search) checkManifests(ctx context.Context, manifests []string) {
	for _, digest := range manifests {
		if s.best == signed {
			return
		}
		s.checkManifest(ctx, digest)
	}
}

// checkManifest checks one manifest for a signature and updates s.best. If the manifest is an index, it returns the
// manifests in it that may be signatures.
func (s *search) checkManifest(ctx context.Context, digest string) []string {
	// The content behind a digest never changes, so a cached result of any age is valid.
	r := s.manifests.get(manifestKey{s.verifyKey, digest}, time.Time{}, func() (manifestResult, bool) {
		r := s.read(ctx, digest)
		return r, r.err == nil
	})
	s.best = max(s.best, r.match)
	// A 404 is not an error here, because an index can still list a signature that has been deleted.
	response, responded := errors.AsType[*transport.Error](r.err)
	notFound := responded && response.StatusCode == http.StatusNotFound
	if r.err != nil && !notFound {
		s.requestErr = r.err
	}
	return r.referrers
}

// filterReferrers returns the referrers that may be signatures, in reverse order.
func filterReferrers(listed []v1.Descriptor) manifestResult {
	var r manifestResult
	for _, d := range slices.Backward(listed) {
		predicate := d.Annotations[predicateAnnotation]
		switch {
		case !mayBeSignature(d.ArtifactType):
		case predicate != "" && predicate != signPredicate:
			r.match = max(r.match, attestationOnly)
		case len(r.referrers) == maxSignatures || d.Size > maxManifestBytes:
			r.match = overLimit
		default:
			r.referrers = append(r.referrers, d.Digest.String())
		}
	}
	return r
}

// mayBeSignature also accepts the media type of an empty config, because cosign writes that as the artifact type in
// the fallback tag's index.
func mayBeSignature(artifactType string) bool {
	return artifactType == "" || artifactType == "application/vnd.oci.empty.v1+json" ||
		artifactType == "application/vnd.dev.cosign.artifact.sig.v1+json" || strings.HasPrefix(artifactType, bundleTypePrefix)
}

// resultError returns nil if a valid signature was found, and otherwise the reason. It leaves out the text of
// requestErr, whose ports and times would change the message on every attempt. The registry client's health status has
// that text.
func (s *search) resultError() error {
	_, limited := registry.RetryAt(s.requestErr)
	switch {
	case s.best == signed:
		return nil
	case limited:
		return errors.New("the registry limits requests, so its signatures could not be read")
	case s.requestErr != nil:
		return errors.New("the signatures could not be read from the registry")
	case s.best == overLimit:
		return fmt.Errorf("the image's signatures are over the limit of %d, or of %d KiB each",
			maxSignatures, maxSignatureBytes>>10)
	case s.best == wrongImage:
		return errors.New("the signature is for another image")
	case s.best == wrongKey:
		return errors.New("the image is signed, but not by this key")
	case s.best == attestationOnly:
		return errors.New("the image has an attestation, but no signature")
	}
	return errors.New("the image has no signature")
}
