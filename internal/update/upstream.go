package update

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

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
	// Images are in the order in which the workload last got them, newest first.
	Images []UpstreamImage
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
	// Main is false for a sidecar or an init container, whose version may say nothing about the application's.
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
	u.RecheckAt = recheckAt
	for _, i := range filter(fromPods, s.isSetByOthers) {
		u.add(i)
	}
	for _, img := range s.Images {
		for _, c := range slices.Backward(img.Changes) {
			u.add(s.changeImage(c, now))
			if c.note.FromStable {
				earlier := s.upstreamImage(c.Name, c.From)
				earlier.Stability, earlier.Why, earlier.Deployed = Stable, "is stable", true
				u.add(earlier)
			}
		}
	}
	for _, i := range fromPods {
		u.add(i)
	}
	return u
}

func (s *State) isSetByOthers(i UpstreamImage) bool {
	img := s.Image(i.Container)
	return img == nil || img.Current == nil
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
	isMain := func(img *ImageState) bool { return img.Role == policy.RoleMain }
	main := container == s.FirstContainer
	if slices.ContainsFunc(s.Images, isMain) {
		main = s.Image(container) != nil && isMain(s.Image(container))
	}
	return UpstreamImage{Container: container, Repository: ref.Repository, Version: versionOf(i), Main: main}
}

// changeImage returns what a record shows about its image.
func (s *State) changeImage(c *Change, now time.Time) UpstreamImage {
	i, u := s.upstreamImage(c.Name, c.To), c.Update
	i.Deployed, i.InTemplate = u.Delivered(), c.InPlace
	switch soak := s.Soak(u, now); {
	case c.Blocked:
		i.Stability, i.Why = Refused, c.outcome()
	case c.InPlace && u.IsRollback() && u.hasStableStatus(metav1.ConditionFalse) && !u.retried():
		i.Stability, i.Why = Refused, "regressed"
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

// podImages returns what the pods show about the images that no rollout or soak is judging.
// Such an image is stable once the workload's rollout is complete and every pod has been ready for the soak.
func (s *State) podImages(now time.Time) (images []UpstreamImage, recheckAt time.Time) {
	outcome := rollout.Judge(s.Rollout, s.Pods, rollout.Goal{}, rollout.Progress{Started: now, LastProgress: now}, now)
	var pods []*rollout.Pod
	var stableAt time.Time
	for i := range s.Pods {
		if pod := &s.Pods[i]; pod.Current && rollout.Judged(s.Rollout, pod) {
			pods, stableAt = append(pods, pod), later(stableAt, upSince(pod).Add(s.Settings.Soak))
		}
	}
	trial := UpstreamImage{Stability: Stable, Why: "is stable"}
	if outcome.Verdict != rollout.Succeeded {
		trial, recheckAt = UpstreamImage{Stability: OnTrial, Why: "is not ready in every pod"}, outcome.Recheck
	} else if now.Before(stableAt) {
		trial, recheckAt = UpstreamImage{Stability: OnTrial, Why: "is soaking", Until: stableAt.UTC()}, stableAt
	}
	for _, running := range distinctImages(pods, now) {
		if s.isJudging(running) {
			continue
		}
		i := s.upstreamImage(running.container, running.Image)
		i.Stability, i.Why, i.Until, i.Deployed, i.InTemplate = trial.Stability, trial.Why, trial.Until, true, true
		if running.crashLoops*2 > max(len(pods), int(s.Rollout.Replicas)) && outcome.Verdict != rollout.Succeeded {
			i.Stability, i.Why, i.Until = Refused, "keeps crashing", time.Time{}
		}
		images = append(images, i)
	}
	return images, recheckAt
}

// isJudging reports whether a record answers for this image. None does for one that the pods have pulled by themselves from a bare tag.
func (s *State) isJudging(running runningImage) bool {
	img := s.Image(running.container)
	if img == nil || img.Current == nil {
		return false
	}
	c := img.Current
	return c.IsOpen() || c.To.Digest == running.Digest && (c.Health != Ready || c.Update.IsSoaking())
}

// runningImage is one container's image in some of the pods.
type runningImage struct {
	container string
	v1alpha1.Image
	// crashLoops counts the pods in which it keeps crashing.
	crashLoops int
}

// distinctImages returns the images that have started in these pods, in a fixed order.
func distinctImages(pods []*rollout.Pod, now time.Time) []runningImage {
	var all []runningImage
	for _, pod := range pods {
		for _, container := range pod.Containers {
			ref, err := image.Parse(container.Image)
			digest := cmp.Or(ref.Digest, image.DigestOfImageID(container.ImageID))
			if err != nil || digest == "" {
				continue
			}
			next := runningImage{container: container.Name, Image: ImageOf(ref, digest)}
			index := slices.IndexFunc(all, func(r runningImage) bool { return r.container == next.container && r.Image == next.Image })
			if index < 0 {
				index, all = len(all), append(all, next)
			}
			if isInCrashLoop(container, now) {
				all[index].crashLoops++
			}
		}
	}
	slices.SortFunc(all, func(a, b runningImage) int {
		return cmp.Or(cmp.Compare(a.container, b.container), cmp.Compare(a.Digest, b.Digest))
	})
	return all
}

// isInCrashLoop reports whether a container has been restarted often, and has yet to outlive its last run.
func isInCrashLoop(container rollout.Container, now time.Time) bool {
	run := container.LastRun
	if run == nil || run.ExitCode == 0 || run.Interrupted || container.Restarts < maxSoakRestarts {
		return false
	}
	length := run.Ended.Sub(run.Started)
	outlived := !container.RunningSince.IsZero() && now.Sub(container.RunningSince) > length+minRunAfterStart
	return length < policy.DefaultSoak && !outlived
}
