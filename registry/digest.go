package registry

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/registry/internal/keyring"
)

const (
	digestHeader       = "Docker-Content-Digest"
	headUnsupportedTTL = time.Hour
)

// Digest resolves a tag by HEAD, which costs no pull quota. Given a digest in
// place of the tag, it checks that the registry still serves that manifest.
func (c *Client) Digest(ctx context.Context, a Access, repo image.Repository, tag string, since time.Time) (image.Digest, error) {
	if err := checkReference(tag); err != nil {
		return "", fmt.Errorf("resolve a tag of %q: %w", repo, err)
	}
	digest, err := withAccess(ctx, c, a, repo, func(s session) (image.Digest, error) {
		return c.digests.Get(ctx, s.key(tag), since, func(ctx context.Context) (image.Digest, error) { return s.head(ctx, tag) })
	})
	if err != nil {
		return "", fmt.Errorf("resolve %q: %w", string(repo)+":"+tag, err)
	}
	return digest, nil
}

// checkReference keeps anything but a tag or a digest out of a request's path.
func checkReference(reference string) error {
	if image.ValidTag(reference) {
		return nil
	}
	if digest, err := image.ParseDigest(reference); err != nil || string(digest) != reference {
		return fmt.Errorf("%.140q is neither a tag nor a digest: %w", reference, ErrNotFound)
	}
	return nil
}

func (s session) head(ctx context.Context, reference string) (image.Digest, error) {
	if time.Now().Unix() < s.host.headUnsupportedUntil.Load() {
		return s.download(ctx, reference)
	}
	got, err := s.requestManifest(ctx, http.MethodHead, reference)
	if status := statusOf(err); err != nil && status != http.StatusMethodNotAllowed && status != http.StatusNotImplemented {
		return "", err
	}
	if digest, err := image.ParseDigest(got.header.Get(digestHeader)); err == nil {
		return digest, nil
	}
	digest, err := s.download(ctx, reference)
	// On Docker Hub one odd answer must not turn an hour of polls into pulls.
	if err == nil && s.host.name != keyring.DockerHub {
		s.host.headUnsupportedUntil.Store(time.Now().Add(headUnsupportedTTL).Unix())
	}
	return digest, err
}

// download resolves a reference by GET, and keeps the manifest for those who ask by digest.
func (s session) download(ctx context.Context, reference string) (image.Digest, error) {
	digest, doc, err := s.getManifest(ctx, reference)
	if err == nil {
		s.client.manifests.Put(s.key(string(digest)), doc)
	}
	return digest, err
}
