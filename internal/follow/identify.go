package follow

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/survey"
	"skeg.dev/skeg/registry"
)

// knownDigests returns those by which the registry and the records may know the wanted image, newest first.
func (p *place) knownDigests() []image.Digest {
	digests := []image.Digest{p.next}
	if p.wanted.Tag == "" || p.wanted.Tag == p.c.Image.EffectiveTag() {
		digests = append(digests, p.served)
	}
	for _, u := range slices.Backward(p.History) {
		if change := record.Change(u, p.c.Name); change != nil && (p.wanted.Tag == "" || change.To.Tag == p.wanted.Tag) {
			digests = append(digests, image.Digest(change.To.Digest))
		}
	}
	return slices.DeleteFunc(digests, func(d image.Digest) bool { return d == "" })
}

// findIndex covers a caller who names one platform's manifest, where tags and records name the index.
func (w *waiter) findIndex(ctx context.Context, p *place) error {
	for _, digest := range p.knownDigests() {
		holds, known := w.holdsWanted[digest]
		if !known && digest != w.wanted.Digest {
			builds, err := w.buildsOf(ctx, p, digest)
			// An old index may be gone for good. One that the tag serves has only not been replicated yet.
			if err != nil && (!errors.Is(err, registry.ErrNotFound) || digest == p.served) {
				return err
			}
			holds = slices.ContainsFunc(builds, func(b image.Build) bool { return b.Manifest == w.wanted.Digest })
			w.holdsWanted[digest] = holds
		}
		if holds || digest == w.wanted.Digest {
			p.index = digest
			break
		}
	}
	return nil
}

// buildsOf returns the builds that the nodes can run. If nodes cannot be read, it
// returns all that an index lists, and spends no pull on any of them.
func (w *waiter) buildsOf(ctx context.Context, p *place, digest image.Digest) ([]image.Build, error) {
	if len(p.Platforms) > 0 {
		manifest, err := w.observer.Registry.Manifest(ctx, p.Access(), w.wanted.Repository, digest, p.Platforms)
		return manifest.Builds, err
	}
	// The zero platform matches no build, so only the index is read. It names every build's manifest.
	noPlatform := []image.Platform{{}}
	manifest, err := w.observer.Registry.Manifest(ctx, p.Access(), w.wanted.Repository, digest, noPlatform)
	return slices.Concat(manifest.Builds, manifest.Others), err
}

// presumed returns the digest that the cluster knows for a version, once the registry has twice failed to say.
// For a tag that is meant to move it returns none, since that would be the previous build's.
func (p *place) presumed() image.Digest {
	if p.err == nil || p.askedAt.Sub(p.failingSince) < registryInterval || p.c.Rule.FollowsDigest() || !strings.ContainsAny(p.wanted.Tag, "0123456789") {
		return ""
	}
	if u := p.recordOfTag(); u != nil {
		return image.Digest(record.Change(u, p.c.Name).To.Digest)
	} else if p.wanted.Tag == p.c.Image.EffectiveTag() {
		return survey.RunningDigest(p.Situation, p.c)
	}
	return ""
}

func (p *place) recordOfTag() *v1alpha1.ImageUpdate {
	return newest(p.History, func(u *v1alpha1.ImageUpdate) bool {
		change := record.Change(u, p.c.Name)
		return change != nil && change.To.Tag == p.wanted.Tag
	})
}

// answered notes how the registry's last question went.
func (p *place) answered(err error) {
	if p.err = err; err == nil {
		p.failingSince = time.Time{}
	} else if p.failingSince.IsZero() {
		p.failingSince = p.askedAt
	}
}
