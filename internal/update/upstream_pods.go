package update

import (
	"cmp"
	"slices"
	"time"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/times"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// podImages returns what the pods show about the images that no rollout or soak is judging.
// Such an image is stable once the workload's rollout is complete and every pod has been ready for the soak.
func (s *State) podImages(now time.Time) (images []UpstreamImage, recheckAt time.Time) {
	outcome := rollout.Judge(s.Rollout, s.Pods, rollout.Goal{}, rollout.Progress{Started: now, LastProgress: now}, now)
	pods := filter(s.judgedPods(), func(pod *rollout.Pod) bool { return pod.Current })
	var stableAt time.Time
	for _, pod := range pods {
		stableAt = times.Later(stableAt, upSince(pod).Add(s.Settings.Soak))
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

// isJudging reports whether this image's stability comes from a record, and not from the pods.
// No record covers an image that the pods have pulled by themselves from a bare tag.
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
	// pods counts those that have it, unready those in which it is not ready, and crashLoops those in which it keeps crashing.
	pods, unready, crashLoops int
}

func (r runningImage) isDown() bool { return 2*r.unready > r.pods }

// repositories returns those of the workload's containers, in a fixed order. Only a pod shows the containers that have no policy.
func (s *State) repositories() []image.Repository {
	if len(s.Pods) == 0 {
		return nil
	}
	var all []image.Repository
	for _, img := range s.Images {
		all = append(all, img.Spec.Repository)
	}
	parsed := map[string]bool{}
	for i := range s.Pods {
		for _, container := range filter(s.Pods[i].Containers, func(c rollout.Container) bool { return !parsed[c.Image] }) {
			if ref, err := image.Parse(container.Image); err == nil {
				all, parsed[container.Image] = append(all, ref.Repository), true
			}
		}
	}
	slices.Sort(all)
	return slices.Compact(all)
}

func (s *State) judgedPods() (pods []*rollout.Pod) {
	for i := range s.Pods {
		if rollout.Judged(s.Rollout, &s.Pods[i]) {
			pods = append(pods, &s.Pods[i])
		}
	}
	return pods
}

// noteLateCrashes marks the stable images that keep crashing in most of their pods. Their soak is over, so nothing
// is blocked or rolled back. But followers must not get such an image on the strength of that soak, even once its pods are gone.
func (d *decision) noteLateCrashes() {
	if !slices.ContainsFunc(d.Images, func(img *ImageState) bool { return img.Failing }) {
		return
	}
	for _, running := range distinctImages(d.judgedPods(), d.now) {
		img := d.Image(running.container)
		if img == nil || 2*running.crashLoops <= running.pods {
			continue
		}
		for _, c := range filter(img.Changes, func(c *Change) bool { return c.IsStable() && c.To.Digest == running.Digest }) {
			d.edit(c.Update, func(record *v1alpha1.ImageUpdate) {
				editNote(record, c.Name, func(note *changeNote) { note.CrashedLater = true })
			})
		}
	}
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
			if all[index].pods++; !pod.Ready() && !container.Ready {
				all[index].unready++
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
