package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/scan"
	"skeg.dev/skeg/internal/update"
	"skeg.dev/skeg/registry"
)

const (
	// registryInterval is how long a wait reuses a registry's answer.
	registryInterval = 5 * time.Second
	registryTimeout  = 10 * time.Second
)

// waiter asks the registry what the targets of one wait need to know.
type waiter struct {
	*Client
	wanted image.Reference
	// indexHasWanted caches, by digest, whether that index contains the wanted digest. It is nil if the caller gave only a tag.
	indexHasWanted map[image.Digest]bool
}

// registryView is what the registry has said about one target.
type registryView struct {
	// served is what the container's own tag serves, and next is what its policy would move to.
	served, next image.Digest
	// index is the digest that tags and records have for the wanted image, if that is known.
	index image.Digest
	// passedOver says why the daemon would not choose the wanted tag, and passedOverSince since when.
	passedOver      string
	passedOverSince time.Time

	askedAt    time.Time
	askedAbout image.Reference
	err        error
	// failingSince is when the present run of failed requests began. It is zero after a success.
	failingSince time.Time
}

func (w *waiter) askRegistry(ctx context.Context, t *target) {
	if t.wanted = w.wanted; t.wanted.Tag != "" && !t.mayMoveToTag() {
		return
	}
	isRecent := time.Since(t.askedAt) < registryInterval
	if t.err != nil && isRecent {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, registryTimeout)
	defer cancel()
	if !isRecent || t.askedAbout != t.img.Spec {
		t.askedAt, t.askedAbout, t.served = time.Now(), t.img.Spec, ""
		if t.err = w.resolveTags(ctx, t); t.err == nil {
			t.failingSince = time.Time{}
		} else {
			t.failingSince = cmp.Or(t.failingSince, t.askedAt)
		}
	}
	var indexErr error
	if w.indexHasWanted != nil && t.err == nil {
		indexErr = w.findIndex(ctx, t)
	}
	w.comparePods(ctx, t)
	if t.wanted.Tag == "" && !t.involved {
		// An index that could not be read may have the digest, so the target cannot be left out.
		t.err = cmp.Or(t.err, indexErr)
	}
}

func (w *waiter) resolveTags(ctx context.Context, t *target) (err error) {
	// Targets that ask in the same interval share one request.
	since := time.Now().Truncate(registryInterval)
	digest := func(tag string) (image.Digest, error) {
		digest, err := w.Registry.Digest(ctx, t.RegistryAccess(), w.wanted.Repository, tag, since)
		if errors.Is(err, registry.ErrNotFound) {
			return "", nil
		}
		return digest, err
	}
	if w.wanted.Digest == "" {
		if w.wanted.Digest, err = digest(w.wanted.Tag); err != nil {
			return err
		}
	}
	if tag := t.img.Spec.EffectiveTag(); tag != "" {
		if t.served, err = digest(tag); err != nil {
			return err
		}
	}
	return w.scanTarget(ctx, t, since)
}

// scanTarget runs the same scan as the daemon, until the daemon has acted on the image. That shows whether a
// digest that was given without a tag would be chosen next, and why a tag would be passed over.
func (w *waiter) scanTarget(ctx context.Context, t *target, since time.Time) error {
	mayBeNext := w.wanted.Tag == "" && !t.involved && t.img.Rule.ChoosesTags()
	awaitsDaemon := t.report.Reason == reasonNotSeen || t.report.Reason == reasonPassedOver
	needsScan := mayBeNext || awaitsDaemon
	if t.Invalid != nil || !needsScan {
		return nil
	}
	t.Scans = map[string]update.Scan{}
	w.scanImage(ctx, t.Workload, t.img, since)
	scan, reason := t.Scans[t.img.Name], ""
	if scan.Result == nil && mayBeNext {
		return scan.Err
	} else if scan.Result == nil {
		return nil
	}
	if scan.Result.Best != nil {
		t.next = scan.Result.Best.Digest
	}
	for _, passed := range scan.Result.PassedOver {
		if passed.Tag == w.wanted.Tag && (passed.Tag != t.img.Spec.EffectiveTag() || t.served == w.wanted.Digest) {
			reason = fmt.Sprintf("%s is passed over, as it is %s", passed.Tag, passed.Reason)
		}
	}
	if scan.Result.Unclear && t.img.Rule.OrdersByPush() {
		reason = scan.Result.Reason
	}
	if reason != t.passedOver {
		t.passedOver, t.passedOverSince = reason, t.Now
	}
	return nil
}

// comparePods asks, for each image that is new among the pods, whether it is the wanted one.
func (w *waiter) comparePods(ctx context.Context, t *target) {
	query := update.Query{Current: t.img.Spec, Access: t.Access, Platforms: t.Platforms}
	for i := range t.Pods {
		sighting, started := t.Pods[i].Sighting(t.img.Name)
		if _, known := t.same[sighting]; known || !started || w.wanted.Digest == "" || t.err != nil {
			continue
		}
		same, err := w.Resolver.Same(ctx, query, w.wanted.Digest, sighting)
		if t.err = err; err == nil {
			t.same[sighting] = same
		}
	}
}

// findIndex is for a caller who names one platform's manifest, while tags and records name the index.
func (w *waiter) findIndex(ctx context.Context, t *target) error {
	for _, digest := range t.knownDigests() {
		has, known := w.indexHasWanted[digest]
		if !known && digest != w.wanted.Digest {
			index, err := w.Registry.Manifest(ctx, t.RegistryAccess(), w.wanted.Repository, digest, scan.IndexOnly())
			// An old index may be gone for good. One that the tag serves has only not been replicated yet.
			if err != nil && (!errors.Is(err, registry.ErrNotFound) || digest == t.served) {
				return err
			}
			has = slices.ContainsFunc(slices.Concat(index.Builds, index.Others), func(b image.Build) bool {
				return b.Manifest == w.wanted.Digest && (len(t.Platforms) == 0 || slices.Contains(t.Platforms, b.Platform))
			})
			w.indexHasWanted[digest] = has
		}
		if has || digest == w.wanted.Digest {
			t.index = digest
			break
		}
	}
	return nil
}

// knownDigests returns the digests under which the registry and the records may know the wanted image, newest first.
func (t *target) knownDigests() []image.Digest {
	digests := []image.Digest{t.next}
	if t.wanted.Tag == "" || t.wanted.Tag == t.img.Spec.EffectiveTag() {
		digests = append(digests, t.served)
	}
	for _, c := range slices.Backward(t.img.Changes) {
		if t.wanted.Tag == "" || c.To.Tag == t.wanted.Tag {
			digests = append(digests, image.Digest(c.To.Digest))
		}
	}
	return slices.DeleteFunc(digests, func(d image.Digest) bool { return d == "" })
}

// assumedDigest returns the digest that the cluster knows for a version, once the registry has failed twice to say.
// For a tag that is meant to move it returns none, since that would be the previous build's.
func (t *target) assumedDigest() image.Digest {
	failedTwice := t.err != nil && t.askedAt.Sub(t.failingSince) >= registryInterval
	if !failedTwice || t.img.Rule.FollowsDigest() || update.IsMovingName(t.wanted.Tag) {
		return ""
	}
	if digest := t.img.RecordedDigest(t.wanted.Tag); digest != "" || t.wanted.Tag != t.img.Spec.EffectiveTag() {
		return digest
	}
	if t.img.Spec.Digest == "" && t.img.Running.Tag == t.wanted.Tag {
		return image.Digest(t.img.Running.Digest)
	}
	return t.img.Spec.Digest
}
