package update

import (
	"fmt"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/rollout"
)

// referenceTo returns what the template should say for the container to run this version.
func (s *State) referenceTo(img *ImageState, to Version) image.Reference {
	owned := img.withoutTemporaryPin()
	if owned.Digest != "" || s.Settings.Gates.Pins() || s.Settings.Strategy == policy.StrategyPin {
		return owned.With(to.Tag, to.Digest)
	}
	if img.mayHaveStaleCache(to) {
		return owned.With(to.Tag, to.Digest)
	}
	if to.Tag != owned.EffectiveTag() {
		return owned.With(to.Tag, "")
	}
	// A node that has the tag will not pull it again, and an image volume cannot show which digest it got.
	// With write-back, only a pin makes a moved tag a change to the source.
	cached := !img.PullAlways && s.Settings.Strategy == policy.StrategyAuto
	if cached || img.Role == policy.RoleVolume || s.needsPin(img) || s.writeBackMethod() != "" {
		return owned.With(to.Tag, to.Digest)
	}
	return owned
}

// mayHaveStaleCache reports whether the container returns to a tag that it once had with another image, as when
// a fix is pushed over a version that was rolled back. A node that has the tag would start that image again.
func (img *ImageState) mayHaveStaleCache(to Version) bool {
	return !img.PullAlways && to.Tag != img.Spec.EffectiveTag() && slices.ContainsFunc(img.Changes, func(c *Change) bool {
		return c.Update.Delivered() && img.sameRepository(c.To) && c.To.Tag == to.Tag && c.target() != to
	})
}

// needsPin reports whether strategy auto must switch to a pin. That is the case when a replacement pod
// got the old image from the bare tag, and replacing it again would take the workload down.
func (s *State) needsPin(img *ImageState) bool {
	c := img.Current
	if c == nil || !c.IsOpen() || c.Update.IsRollback() || c.Update.condition(conditionStaleImage) == nil {
		return false
	}
	return s.Settings.Strategy == policy.StrategyAuto && rollout.RetryCausesOutage(s.Rollout, false)
}

// strategyFor returns how the update reaches the pods, and why the strategy that the user chose cannot work, if it cannot.
func (d *decision) strategyFor(u *Update) (strategy v1alpha1.Strategy, strategyProblem string) {
	var writes, pins, restarts bool
	for _, c := range u.Changes {
		img := d.Image(c.Name)
		to, _ := image.Parse(c.To.Image)
		writes, pins = writes || c.To.Image != c.From.Image, pins || to.Digest != ""
		if to.Digest != "" || !c.movesTag() || u.IsRollback() {
			continue
		}
		restarts = restarts || d.needsRestart(img)
		if !img.PullAlways {
			strategyProblem = fmt.Sprintf("strategy %s cannot fetch a moved tag, as the imagePullPolicy of %s is not Always; "+
				"set it to Always, or the strategy to auto", d.Settings.Strategy, c.Name)
		}
	}
	autoMayEvict := d.Settings.Strategy == policy.StrategyAuto && d.Rollout.MaxUnavailable > 0 && d.Rollout.Replicas > 0
	switch {
	case pins:
		return v1alpha1.StrategyPin, strategyProblem
	case writes:
		return v1alpha1.StrategyPatch, strategyProblem
	case d.usesTerminateStrategy(), autoMayEvict, !restarts:
		return v1alpha1.StrategyTerminate, strategyProblem
	}
	return v1alpha1.StrategyRestart, strategyProblem
}

// needsRestart reports whether old pods would stay without a restart. If they are gone, or
// their controller is replacing them anyway, the pods only have to be judged.
func (d *decision) needsRestart(img *ImageState) bool {
	return d.Rollout.Replicas == 0 || slices.ContainsFunc(d.oldPods(img, d.facts.Scans[img.Name].Result), func(pod *rollout.Pod) bool {
		return pod.Current || d.Rollout.OnDelete
	})
}
