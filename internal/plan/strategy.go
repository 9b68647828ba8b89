package plan

import (
	"fmt"
	"slices"

	"skeg.dev/skeg/api/v1alpha1"
	"skeg.dev/skeg/image"
	"skeg.dev/skeg/internal/record"
	"skeg.dev/skeg/internal/resolve"
	"skeg.dev/skeg/policy"
	"skeg.dev/skeg/provider/kubernetes"
	"skeg.dev/skeg/provider/rollout"
)

// reference returns what the template should say for the container to run this version.
func (s Situation) reference(c Tracked, to resolve.Version) image.Reference {
	owned := s.unpinned(c.Container)
	moved := to.Tag == owned.EffectiveTag()
	// A node that has the tag will not pull it again, and an image volume cannot show what it got.
	cached := moved && (!c.PullAlways && s.Settings.Strategy == policy.StrategyAuto || c.Role == policy.RoleVolume)
	switch {
	case owned.Digest != "", cached, moved && s.needsPin(c), s.Settings.Gates.Pins(), s.Settings.Strategy == policy.StrategyPin:
		return owned.With(to.Tag, to.Digest)
	case moved:
		return owned
	}
	return owned.With(to.Tag, "")
}

// needsPin reports whether auto must give up on the container's bare tag: a node has
// answered it with the old image, and to try the tag again would take the workload down.
func (s Situation) needsPin(c Tracked) bool {
	u, _ := s.standing(c.Name)
	if u == nil || !record.Open(u) || record.IsRollback(u) {
		return false
	}
	// The record's reason changes whenever the registry is asked anew, but its notice stays.
	stale := slices.ContainsFunc(u.Status.Notices, func(n v1alpha1.Notice) bool { return n.Reason == string(rollout.ReasonStaleImage) })
	return stale && s.Settings.Strategy == policy.StrategyAuto && rollout.RetryCausesOutage(s.State, false)
}

func (s Situation) chooseStrategy(p *Proposal, answers Answers) {
	var writes, pins, restartsAny bool
	for _, change := range p.Containers {
		container, _ := s.Container(change.Name)
		to, _ := image.Parse(change.To.Image)
		writes = writes || change.To.Image != change.From.Image
		pins = pins || to.Digest != ""
		if to.Digest == "" && change.To.Tag == change.From.Tag && p.RollbackOf == "" {
			restartsAny = restartsAny || s.needsRestart(container, answers[change.Name].Finding)
			if !container.PullAlways {
				p.unworkable = fmt.Sprintf("strategy %s cannot fetch a moved tag, as the imagePullPolicy of %s is not Always; "+
					"set it to Always, or the strategy to auto", s.Settings.Strategy, change.Name)
			}
		}
	}
	switch {
	case pins:
		p.Strategy = v1alpha1.StrategyPin
	case writes:
		p.Strategy = v1alpha1.StrategyPatch
	case s.terminates(), !restartsAny, s.Settings.Strategy == policy.StrategyAuto && s.State.MaxUnavailable > 0 && s.State.Replicas > 0:
		p.Strategy = v1alpha1.StrategyTerminate
	default:
		p.Strategy = v1alpha1.StrategyRestart
	}
}

// needsRestart is false where the old pods are gone, or their controller is replacing them anyway. They need only be judged.
func (s Situation) needsRestart(container kubernetes.Container, found resolve.Finding) bool {
	return s.State.Replicas == 0 || slices.ContainsFunc(s.oldPods(Tracked{Container: container}, found), func(pod *rollout.Pod) bool {
		return pod.Current || s.State.OnDelete
	})
}

// Patch returns the write that the record calls for. It is false if the workload needs none.
func (s Situation) Patch(u *v1alpha1.ImageUpdate) (kubernetes.Patch, bool) {
	patch := kubernetes.Patch{Images: map[string]image.Reference{}}
	unpins := false
	for _, change := range u.Spec.Containers {
		if to, err := image.Parse(change.To.Image); err == nil && !s.ShowsChange(change) {
			patch.Images[change.Name] = to
			unpins = unpins || to.Digest == "" && change.To.Tag == change.From.Tag
		}
	}
	// Removing a pin brings an earlier template back. Pods that are left from it would pass for new.
	revives := unpins && slices.ContainsFunc(s.Pods, func(pod rollout.Pod) bool { return pod.Live() && !pod.Current })
	if revives || u.Spec.Strategy == v1alpha1.StrategyRestart && !record.Restarted(s.Workload, u) {
		patch.RestartFor = u.Name
	}
	return patch, len(patch.Images) > 0 || patch.RestartFor != ""
}

// Unfinished returns the changes of the rollout in progress that a new record must see through.
// A rollback's are in the template, and in another record its good images would pass for new ones.
func (s Situation) Unfinished(next *v1alpha1.ImageUpdate) []v1alpha1.ContainerUpdate {
	rolling := s.History.Rolling()
	if rolling == nil || record.IsRollback(rolling) {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(rolling.Spec.Containers), func(change v1alpha1.ContainerUpdate) bool {
		return record.Change(next, change.Name) != nil || !s.ShowsChange(change)
	})
}
