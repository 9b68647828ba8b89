package update

import (
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// An upstream is a workload that another one names in its after setting. That other one is its follower.
// This file says what an upstream has shown about its images, and promotion.go what that means for a follower.

// Upstream is what is known about one upstream.
type Upstream struct {
	// Name is as the follower's setting has it.
	Name string
	// Problem says why no image can pass here now. It completes a sentence that begins with the name.
	Problem string
	// Unread is true if the only problem is that the caller has not read the workload, or has yet to.
	Unread bool
	// Images are in the order in which the workload got them, newest first. Going back to an image does not make it newer.
	Images []UpstreamImage
	// Repositories are those of all its containers, including the ones that have yet to start. It is empty while it has no pods.
	Repositories []image.Repository
	// OnceStable has the digests of the follower's pending updates that have been stable here. An upstream
	// that keeps no records forgets an image as soon as it gets the next one.
	OnceStable []image.Digest
	// RecheckAt is when this may change although no object does. It may be zero.
	RecheckAt time.Time
}

// Stability is what an upstream has shown about an image. If there is evidence for several values, the highest counts.
type Stability int

// The values of Stability.
const (
	// Untried means that the upstream does not have the image, or gave it up before it had shown anything.
	Untried Stability = iota
	// OnTrial means that the image is pending, rolling or soaking.
	OnTrial
	Stable
	// Refused means that the image has failed or regressed, or that a person has rejected it or rolled it back.
	Refused
)

// UpstreamImage is one image that an upstream has or had.
type UpstreamImage struct {
	Container  string
	Repository image.Repository
	Version
	Stability Stability
	// Why completes a sentence that begins with the image, as "is soaking" does.
	Why string
	// Until is when its soak will end, if that is known.
	Until time.Time
	// Deployed is true if the image has reached the pod template, and InTemplate if it is still there.
	Deployed, InTemplate bool
	// Main is true for the first container with a policy. The version of any other may say nothing about the application's.
	Main bool
}

// AsUpstream returns what this workload has shown about its images.
func (s *State) AsUpstream(name string, now time.Time) Upstream {
	u := Upstream{Name: name}
	switch {
	case s.Invalid != nil:
		u.Problem = "has invalid settings"
		return u
	case s.Rollout.Replicas == 0 && s.Rollout.Kind != rollout.KindDaemonSet, s.Rollout.Replicas == 0 && len(s.Pods) == 0:
		u.Problem = "has no pods"
	}
	fromPods, recheckAt := s.podImages(now)
	u.RecheckAt, u.Repositories = recheckAt, s.repositories()
	for _, i := range slices.Concat(filter(fromPods, s.isUnrecorded), s.recordedImages(now), fromPods) {
		u.add(i)
	}
	s.refuseBlocked(&u)
	for _, running := range distinctImages(s.judgedPods(), now) {
		if running.isDown() {
			u.suspend(s.upstreamImage(running.container, running.Image))
		}
	}
	return u
}

// refuseBlocked marks the images that a person has blocked here.
func (s *State) refuseBlocked(u *Upstream) {
	for index, i := range u.Images {
		img := s.Image(i.Container)
		if img == nil || i.Repository != img.Spec.Repository {
			continue
		}
		if block := img.ManualBlockOf(i.Version); block != nil {
			u.Images[index].Stability, u.Images[index].Why = Refused, block.outcome()
		}
	}
}

func (s *State) isUnrecorded(i UpstreamImage) bool {
	img := s.Image(i.Container)
	return img == nil || !slices.ContainsFunc(img.Changes, func(c *Change) bool {
		return c.Update.Delivered() && (c.target() == i.Version || VersionOf(c.From) == i.Version)
	})
}

// recordedImages returns what the records show, newest first, with the rollbacks last.
func (s *State) recordedImages(now time.Time) []UpstreamImage {
	var images, restored []UpstreamImage
	for _, u := range slices.Backward(s.Updates) {
		for _, c := range u.Changes {
			switch i := s.changeImage(c, now); {
			case s.Image(c.Name) == nil && i.Stability != Refused:
				continue // Of a container that has lost its policy, only the failures still count.
			case u.IsRollback():
				restored = append(restored, i)
			default:
				images = append(images, i)
			}
			if c.note.FromStable {
				earlier := s.upstreamImage(c.Name, c.From)
				earlier.Stability, earlier.Why, earlier.Deployed = Stable, "is stable", true
				images = append(images, earlier)
			}
		}
	}
	return append(images, restored...)
}

// suspend keeps an image from passing while its pods are down, whatever it has shown before.
func (u *Upstream) suspend(down UpstreamImage) {
	down.Stability, down.Why, down.Deployed = OnTrial, "is not ready in most of its pods", true
	u.add(down)
	for index, i := range u.Images {
		if i.Digest == down.Digest && i.Stability == Stable {
			u.Images[index].Stability, u.Images[index].Why = down.Stability, down.Why
		}
	}
}

// add merges further evidence about an image with what there is.
func (u *Upstream) add(next UpstreamImage) {
	index := slices.IndexFunc(u.Images, func(i UpstreamImage) bool { return i.Container == next.Container && i.Version == next.Version })
	if index < 0 {
		u.Images = append(u.Images, next)
		return
	}
	known := &u.Images[index]
	known.Deployed, known.InTemplate = known.Deployed || next.Deployed, known.InTemplate || next.InTemplate
	if next.Stability > known.Stability {
		known.Stability, known.Why, known.Until = next.Stability, next.Why, next.Until
	}
}

func (s *State) upstreamImage(container string, i v1alpha1.Image) UpstreamImage {
	ref, _ := image.Parse(i.Image)
	main := s.FirstContainer
	if tracked := filter(s.Images, func(img *ImageState) bool { return img.Role == policy.RoleMain }); len(tracked) > 0 {
		main = tracked[0].Name
	}
	return UpstreamImage{Container: container, Repository: ref.Repository, Version: VersionOf(i), Main: container == main}
}

// changeImage returns what a record shows about its image.
func (s *State) changeImage(c *Change, now time.Time) UpstreamImage {
	i, u := s.upstreamImage(c.Name, c.To), c.Update
	i.Deployed, i.InTemplate = u.Delivered(), c.InPlace
	switch soak := s.Soak(u, now); {
	case c.Blocked, s.Image(c.Name) == nil && c.hasFailed() && c.mayBlock():
		i.Stability, i.Why = Refused, c.outcome()
	case c.IsStable() && c.note.CrashedLater:
		i.Why = "kept crashing after its soak"
	case c.IsStable():
		i.Stability, i.Why = Stable, "is stable"
	case soak != nil && c.Health == Ready:
		i.Stability, i.Why = OnTrial, "is soaking"
		if soak.Until.After(now) {
			i.Until = soak.Until
		}
	case u.Stage == Gated:
		i.Stability, i.Why = OnTrial, "is pending"
	case c.IsOpen():
		i.Stability, i.Why = OnTrial, "is rolling out"
	case c.InPlace:
		i.Stability, i.Why = OnTrial, "has yet to run in every pod"
	default:
		i.Why = "was replaced before it was stable"
	}
	return i
}
