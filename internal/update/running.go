package update

import (
	"cmp"
	"slices"
	"strings"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/provider/rollout"
)

// running returns the image that most ready pods run. Until Skeg's last change has been verified, the pods that
// already have it are left out as long as others are ready, since those others are what still serves for certain.
func (img *ImageState) running() v1alpha1.Image {
	ready := img.ready
	if c := img.Current; c != nil && c.Health != Ready {
		if old := filter(ready, func(i v1alpha1.Image) bool { return !c.isTarget(i) }); len(old) > 0 {
			ready = old
		}
	}
	counts := map[v1alpha1.Image]int{}
	var most v1alpha1.Image
	for _, i := range ready {
		counts[i]++
		// The digest breaks a tie, so that the order of the pods does not matter.
		if cmp.Or(cmp.Compare(counts[i], counts[most]), cmp.Compare(most.Digest, i.Digest)) > 0 {
			most = i
		}
	}
	return most
}

func (s *State) readyImages(img *ImageState) []v1alpha1.Image {
	var images []v1alpha1.Image
	var previous rollout.Container
	for i := range s.Pods {
		pod := &s.Pods[i]
		container, ok := pod.Container(img.Name)
		if !ok || !pod.Ready() {
			continue
		}
		if images != nil && container.Image == previous.Image && container.ImageID == previous.ImageID {
			images = append(images, images[len(images)-1]) // Most pods are alike, and parsing is slow.
			continue
		}
		ref := img.Spec
		if !s.hasTemplateImage(pod, img.Container) {
			ref, _ = image.Parse(container.Image)
		}
		images, previous = append(images, ImageOf(ref, cmp.Or(ref.Digest, image.DigestOfImageID(container.ImageID)))), container
	}
	return images
}

// hasDigest reports whether a pod's container has this image. Its pin counts too, since a runtime may report an index by one of its manifests.
func hasDigest(container rollout.Container, digest string) bool {
	return string(image.DigestOfImageID(container.ImageID)) == digest || strings.HasSuffix(container.Image, "@"+digest)
}

// isTarget reports whether a pod's image is the one that this change deploys.
func (c *Change) isTarget(i v1alpha1.Image) bool {
	if !c.movesTag() {
		// A runtime may report the image by another digest, such as that of one platform's manifest.
		return i.Tag == c.To.Tag
	}
	return c.isTargetDigest(i)
}

// lastGood returns the newest image that pods were seen ready on, and that has not failed since.
// If there is none, it returns the image that someone else put in the template.
func (s *State) lastGood(img *ImageState) v1alpha1.Image {
	owned, current := img.withoutTemporaryPin(), img.Current
	if current != nil && !s.countsAsGood(current) {
		return img.skipFailed(current.LastGood)
	}
	running, onTemplate := img.Running, img.Running.Image == img.Spec.String()
	usable := img.sameRepository(running) && !img.hasFailed(running.Digest)
	switch {
	// Skeg's verified change is the last good image, unless all ready pods have since pulled another one that is usable.
	case current != nil && (!usable || !onTemplate || slices.ContainsFunc(img.ready, current.isTargetDigest)):
		return ImageOf(owned, image.Digest(current.To.Digest))
	case usable && onTemplate:
		// Pods that restart pull whatever a bare tag serves, so they may have moved on without Skeg.
		return ImageOf(owned, image.Digest(running.Digest))
	case usable:
		return running
	}
	return ImageOf(owned, img.Spec.Digest)
}

// lastGoodOnArrival returns the LastGood of a change that has just reached the template. The stored one is out
// of date if the previous change has arrived, or has been verified, while this one was being written back.
func (s *State) lastGoodOnArrival(c *Change) v1alpha1.Image {
	img := s.Image(c.Name)
	if img == nil || img.Last == nil || c.Update.IsRollback() || c.Update.WriteBack.Method == "" {
		return c.LastGood
	}
	previous := img.Last
	arrivedMeanwhile := !previous.Update.Status.Rollout.StartedAt.Before(&c.Update.CreationTimestamp)
	isReplaced := previous.To.Image == c.From.Image || arrivedMeanwhile
	ref, err := image.Parse(previous.To.Image)
	switch {
	case err != nil, !isReplaced, previous.override != "", previous.sameTarget(c):
		return c.LastGood
	case !s.countsAsGood(previous):
		return img.skipFailed(previous.LastGood)
	case previous.isTarget(c.LastGood):
		return c.LastGood // It may have the digest that the pods have shown.
	case previous.TemporaryPin:
		ref.Digest = ""
	}
	return ImageOf(ref, image.Digest(previous.To.Digest))
}

// countsAsGood reports whether a rollback may return to the change's image. A CronJob has
// no pods that could verify an image, so any that has not failed counts.
func (s *State) countsAsGood(c *Change) bool {
	return c.Health == Ready || c.Health == Unverified && s.Rollout.Kind == rollout.KindCronJob
}

// neverGotReady reports whether there are pods with this digest, and none of them shows that it has ever been ready.
func (s *State) neverGotReady(img *ImageState, digest image.Digest) bool {
	found := false
	for i := range s.Pods {
		pod := &s.Pods[i]
		container, _ := pod.Container(img.Name)
		if image.DigestOfImageID(container.ImageID) != digest {
			continue
		}
		// A pod that has turned unready since one of its containers started was ready until then.
		wasReady := slices.ContainsFunc(pod.Containers, func(c rollout.Container) bool {
			return !c.RunningSince.IsZero() && pod.UnreadySince.After(c.RunningSince)
		})
		found = true
		if pod.Ready() || wasReady {
			return false
		}
	}
	return found
}

func (c *Change) isTargetDigest(i v1alpha1.Image) bool { return i.Digest == c.To.Digest }

// skipFailed goes further back if the stored last good image was rolled back or blocked after it had been stored.
func (img *ImageState) skipFailed(good v1alpha1.Image) v1alpha1.Image {
	for _, c := range slices.Backward(img.Changes) {
		isBlocked := c.Update.Delivered() && c.isTarget(good) && img.ManualBlockOf(c.target()) != nil
		if isBlocked || c.isBad() && c.To.Digest == good.Digest {
			good = c.LastGood
		}
	}
	return good
}

// RollbackImage returns the image that a rollback of the change would restore.
func (img *ImageState) RollbackImage(c *Change) Version { return VersionOf(img.skipFailed(c.LastGood)) }

// hasFailed reports whether the image with this digest failed or was rolled back.
func (img *ImageState) hasFailed(digest string) bool {
	return slices.ContainsFunc(img.Changes, func(c *Change) bool { return c.isBad() && c.To.Digest == digest })
}
